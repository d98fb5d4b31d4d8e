"""From one user's table to columns in the match layout, scored where it gives no credit."""

from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_true, nullable
from rankjudge.core.errors import InputError
from rankjudge.core.records import (
    LABEL_COLUMNS,
    MATCH_SCHEMA,
    UNDIAGNOSED,
    UNSCORED,
    WRONG,
    Status,
    matches_table,
)
from rankjudge.core.scoring import award_credit
from rankjudge.core.text import name_key
from rankjudge.readers.tables import Table

SIDES = {"a": "A", "b": "B"}
VERDICTS = SIDES | {"tie": "tie"}
CREDITS = [name for name in MATCH_SCHEMA.names if name.startswith("correct")]
MATCH_HEADERS = (*MATCH_SCHEMA.names, "label")

_STATUSES = {status: status for status in get_args(Status)}
_FIELDS = {name_key(field.name): field for field in MATCH_SCHEMA}


def plain_columns(table: Table) -> tuple[dict[str, Any], list[str]]:
    """Every column but `judge` and `pair_id` that holds anything, and notes."""
    fields = [_FIELDS[key] for key in map(name_key, table.headers) if key in _FIELDS]
    read = {f.name: _column(table, f) for f in fields if f.name not in ("judge", "pair_id")}
    columns = {name: cells for name, cells in read.items() if cells.null_count < len(cells)}
    if "label_verdict" not in columns and "verdict" in columns and "label" in table:
        columns["label_verdict"] = table.choices("label", SIDES, strict="correct" not in columns)

    if "label_verdict" in columns and "verdict" in read:
        unanswered = [a for a, label in LABEL_COLUMNS.items() if label in columns and a not in read]
        if "correct" not in columns:
            table.require(*unanswered)
            return scored(columns, len(table)), []
        if "correct_verdict" not in columns:  # the other criteria follow from the diagnoses
            earned = scored(columns, len(table))
            unscored = columns["correct"].is_null()
            columns = {n: pc.if_else(unscored, None, earned[n]) for n in CREDITS} | columns
    elif "correct" not in read:
        raise InputError(
            f"{table.name} needs a column correct, or the columns label and verdict. "
            + table.listing()
        )
    overruled = _apply_statuses(columns, len(table))
    note = f"{table.name}: in {overruled:,} rows the status overrules the value of correct."
    return columns, [note] if overruled else []


def scored(columns: dict[str, Any], rows: int) -> dict[str, Any]:
    """The columns with their credit, and with a status wherever they had none."""
    columns = dict(columns)
    absent = pa.nulls(rows, pa.string())
    for order in ("", "_swapped") if "verdict_swapped" in columns else ("",):
        if "failure_type" + order in columns and "label_type" in columns:
            answers = columns["failure_type" + order]
            columns["failure_type" + order] = _spelled_like(answers, columns["label_type"])
        complete = np.ones(rows, bool)
        for answer, label in LABEL_COLUMNS.items():
            given = is_true(columns.get(answer + order, absent).is_valid())
            complete &= given | is_true(columns.get(label, absent).is_null())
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
        return table.flags(name)
    if name in CREDITS or name.startswith("passed"):
        return nullable(table.credits(name))
    if field.type == pa.float64():
        return nullable(table.decimals(name))
    if field.type != pa.string():
        return table.integers(name, field.type)
    if name.startswith("status"):
        return table.choices(name, _STATUSES)
    if "verdict" in name:
        return table.choices(name, SIDES if name == "label_verdict" else VERDICTS)
    if name.startswith(("reply", "error")):
        written = table.text(name)
        return pc.if_else(pc.equal(written, ""), None, written)
    return table.names(name)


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
    failed = np.any([is_true(pc.is_in(s, pa.array(UNSCORED))) for s in orders], 0)
    answered = np.any([is_true(pc.equal(s, "ok")) for s in orders], 0)
    invalid = np.any([is_true(pc.is_in(s, pa.array(WRONG))) for s in orders], 0) & ~answered
    columns.setdefault("correct", pa.nulls(rows, pa.float64()))
    overruled = int(((invalid | failed) & (np.asarray(columns["correct"]) > 0)).sum())
    bare = is_true(
        pc.is_in(columns.get("protocol", pa.nulls(rows, pa.string())), pa.array(UNDIAGNOSED))
    )
    for name in CREDITS:
        if name == "correct" or (name in columns and columns[name].null_count < rows):
            wrong = invalid if name == "correct_verdict" else invalid & ~bare
            earned = np.where(wrong, 0.0, np.asarray(columns[name]))
            columns[name] = nullable(np.where(failed, np.nan, earned))
    return overruled
