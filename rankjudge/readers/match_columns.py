"""From one user's table to columns in the match layout, scored where it gives no credit."""

from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.columns import is_among, is_true, nullable
from rankjudge.core.errors import InputError
from rankjudge.core.records import (
    CREDITS,
    LABEL_COLUMNS,
    MATCH_SCHEMA,
    PASS_FAIL,
    UNDIAGNOSED,
    UNSCORED,
    VERDICT_ONLY,
    WRONG,
    Status,
    matches_table,
)
from rankjudge.core.scoring import award_credit
from rankjudge.core.text import name_key
from rankjudge.readers.cells import PASSES
from rankjudge.readers.tables import Table

SIDES = {"a": "A", "b": "B"}
ID_HEADERS = ("pair_id", "item_id", "id")
REPLY_COLUMNS = ("reply", "reply_b", "reply_swapped")
_DOCUMENT_HEADERS = ("doc_id", "task_id", "thread_id", "document")
MATCH_HEADERS = (*MATCH_SCHEMA.names, "label")

_STATUSES = {status: status for status in get_args(Status)}
_FIELDS = {name_key(field.name): field for field in MATCH_SCHEMA}


def plain_columns(table: Table) -> tuple[dict[str, Any], list[str]]:
    """Every column but `judge` and `pair_id` that holds anything, and notes."""
    if {name_key(cell) for cell in table.sample("verdict")} & {"pass", "fail"}:
        raise InputError(
            f"In {table.name}, verdict says pass or fail, where ours is the better of two "
            "conversations. Read that column as passed, as with --column passed=verdict."
        )
    fields = [_FIELDS[key] for key in map(name_key, table.headers) if key in _FIELDS]
    read = {f.name: _column(table, f) for f in fields if f.name not in ("judge", "pair_id")}
    columns = {name: cells for name, cells in read.items() if cells.null_count < len(cells)}
    if "document_id" not in columns and (found := [h for h in _DOCUMENT_HEADERS if h in table]):
        columns["document_id"] = table.names(found[0])
    if "label" in table and not {"label_verdict", "label_passed"} & set(columns):
        if "verdict" in columns:
            columns["label_verdict"] = _side(table, "label", strict="correct" not in columns)
        elif {"passed", "score"} & set(read):
            columns["label_passed"] = table.choices(
                "label", PASSES, strict="correct" not in columns
            )

    pairs = "label_verdict" in columns and "verdict" in read
    if pairs or ("label_passed" in columns and {"passed", "score"} & set(read)):
        unanswered = [a for a, label in LABEL_COLUMNS.items() if label in columns and a not in read]
        if (
            unanswered
            and "protocol" not in columns
            and not {"flawed_round", "failure_type"} & set(read)
        ):
            columns["protocol"] = pa.repeat(VERDICT_ONLY if pairs else PASS_FAIL, len(table))
        if "correct" not in columns and "correct_verdict" not in columns:
            table.require(*(() if "protocol" in columns else unanswered))
            return scored(columns, len(table)), []
        if "correct_verdict" not in columns:  # the other criteria follow from the diagnoses
            earned = scored(columns, len(table))
            unscored = columns["correct"].is_null()
            columns = {n: pc.if_else(unscored, None, earned[n]) for n in CREDITS} | columns
    elif "correct" not in read and "correct_verdict" not in columns:
        if "label" not in table and {"verdict", "passed", "score"} & set(columns):
            advice = "If a column holds them, give --column label=THEIRS."
            return columns, [f"{table.name} has no labels, so no judge is ranked. {advice}"]
        raise InputError(
            f"{table.name} needs a column correct, or the columns label and verdict (for single "
            f"conversations, label and passed or score). {table.listing()} "
            "Name yours with --column OURS=THEIRS."
        )
    overruled = _apply_statuses(columns, len(table))
    _mark_gaps_as_failed(columns, len(table))
    note = f"{table.name}: in {overruled:,} rows the status overrules the value of correct."
    return columns, [note] if overruled else []


def _mark_gaps_as_failed(columns: dict[str, Any], rows: int) -> None:
    """A row with no status, credit or answer was asked and not scored, so it lifts no judge."""
    told = [columns[n] for n in ("status", *CREDITS, "verdict", "passed", "score") if n in columns]
    if not told or not all(cells.null_count for cells in told):
        return
    gaps = np.all([is_true(cells.is_null()) for cells in told], axis=0)
    columns["status"] = pc.if_else(
        gaps, "error", columns.get("status", pa.nulls(rows, pa.string()))
    )


def scored(columns: dict[str, Any], rows: int) -> dict[str, Any]:
    """The columns with their credit, and with a status wherever they had none."""
    columns = dict(columns)
    absent = pa.nulls(rows, pa.string())
    bare = is_among(columns.get("protocol", absent), UNDIAGNOSED)
    single = is_true(columns.get("label_passed", absent).is_valid())
    for order in ("", "_swapped") if "verdict_swapped" in columns else ("",):
        if "failure_type" + order in columns and "label_type" in columns:
            answers = columns["failure_type" + order]
            columns["failure_type" + order] = _spelled_like(answers, columns["label_type"])
        answers = (columns.get(name, absent).is_valid() for name in ("passed", "score"))
        complete = ~single | np.any([is_true(given) for given in answers], axis=0)
        for answer, label in LABEL_COLUMNS.items():
            given = is_true(columns.get(answer + order, absent).is_valid())
            optional = single | (bare & (answer != "verdict"))
            complete &= given | optional | is_true(columns.get(label, absent).is_null())
        stated = columns.get("status" + order, absent)
        implied = pc.if_else(complete, "ok", "invalid")
        if order and stated.null_count < rows:  # an empty status then means one order only
            implied = pc.if_else(columns["verdict_swapped"].is_valid(), implied, None)
        columns["status" + order] = pc.coalesce(stated, implied)
    earned = award_credit(matches_table(columns | {"pair_id": absent}))
    return columns | {name: earned[name] for name in CREDITS}


def _column(table: Table, field: pa.Field) -> Any:
    name = field.name
    if field.type == pa.bool_():
        return table.choices(name, PASSES)
    if name.startswith("passed"):
        stated = table.choices(name, PASSES, strict=False)
        if stated.null_count == table.names(name).null_count:  # and else shares of repeats
            return stated.cast(pa.float64())
    if name in CREDITS or name.startswith("passed"):
        return nullable(table.credits(name))
    if field.type == pa.float64():
        return nullable(table.decimals(name))
    if field.type != pa.string():
        return table.integers(name, field.type)
    if name.startswith("status"):
        return table.choices(name, _STATUSES)
    if "verdict" in name:
        return _side(table, name) if name == "label_verdict" else table.verdicts(name)
    if name.startswith(("reply", "error")):
        written = table.text(name)
        empty = pc.equal(written, "")
        return pc.if_else(empty, None, written) if pc.any(empty).as_py() else written
    return table.names(name)


def _side(table: Table, name: str, *, strict: bool = True) -> Any:
    """A label. One of a tie is no label."""
    verdicts = table.verdicts(name, strict=strict)
    return pc.if_else(pc.equal(verdicts, "tie"), None, verdicts)


def _spelled_like(answers: Any, labels: Any) -> Any:
    """Failure types as the labels spell them; the letters A to G name the default types."""
    known = {name_key(name): name for name in pc.unique(labels).drop_null().to_pylist()}
    given = pc.unique(answers).drop_null()
    keys = [name_key(name) for name in given.to_pylist()]
    if any(len(key) == 1 for key in keys):
        from rankjudge.readers.taxonomy_files import default_taxonomy

        for letter, name in zip("abcdefg", default_taxonomy().type_names, strict=False):
            known.setdefault(letter, known.get(name_key(name), name))
    respelled = pc.coalesce(pa.array([known.get(key) for key in keys], pa.string()), given)
    return respelled.take(pc.index_in(answers, given))


def _apply_statuses(columns: dict[str, Any], rows: int) -> int:
    """Whatever `correct` says, an invalid or cut reply earns 0, and a failed call is unscored."""
    orders = [columns[name] for name in ("status", "status_swapped") if name in columns]
    if not orders:
        return 0

    def either(*statuses: str) -> NDArray[np.bool_]:
        return np.asarray(np.any([is_among(s, statuses) for s in orders], 0))

    def given(*names: str) -> NDArray[np.bool_]:
        found = [is_true(columns[name].is_valid()) for name in names if name in columns]
        return np.asarray(np.any([np.zeros(rows, bool), *found], 0))

    failed, wrong = either(*UNSCORED), either(*WRONG)
    if not (failed | wrong).any():
        return 0
    columns.setdefault("correct", pa.nulls(rows, pa.float64()))
    nothing, labelled = wrong & ~either("ok"), given("label_verdict", "label_passed")
    overruled = int(((nothing | failed) & (np.asarray(columns["correct"]) > 0)).sum())
    # Format 1 left a cut reply unscored, and with it the other order of its match.
    unmarked = wrong & labelled & ~failed & ~given(*CREDITS)
    afresh = scored(columns, rows) if unmarked.any() else {}
    nothing &= labelled | ~given("item_hash")  # an item without a label earns no credit at all
    for name in CREDITS:
        if name == "correct" or given(name).any() or afresh:
            earned = np.asarray(columns.get(name, pa.nulls(rows, pa.float64())))
            applies = ~np.isnan(earned) | (~labelled & (name == "correct" or given(name).any()))
            earned = np.where(nothing & applies, 0.0, earned)
            if afresh:
                earned = np.where(unmarked, np.asarray(afresh[name]), earned)
            columns[name] = nullable(np.where(failed, np.nan, earned))
    return overruled
