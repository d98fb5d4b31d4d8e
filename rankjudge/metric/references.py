"""References, in the forms that callers have them, as labels under a match's column names."""

from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.errors import InputError
from rankjudge.core.records import WHOLE_LABEL, Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import name_key
from rankjudge.readers.cells import PASSES
from rankjudge.readers.item_columns import holds_items
from rankjudge.readers.items import ITEM_HEADERS, read_items
from rankjudge.readers.sources import Source, is_source, open_source
from rankjudge.readers.tables import read_table

Columns = dict[str, list[Any]]

_ABOUT = ("pair_id", "n_rounds", "domain", "document_id", "twin_id", "taxonomy")
_KINSHIP = ("context", "document_id", "twin_id", "base_id")  # what `Item.cluster` goes by
REFERENCE_COLUMNS = (*WHOLE_LABEL, *_ABOUT)


def read_references(references: Any, columns: Mapping[str, str] | None = None) -> Columns:
    """The columns that they have, unchecked. Conversations are read only where they must be."""
    if is_source(references):
        return item_labels(open_source(references, columns).items)
    if isinstance(references, Mapping) and not hasattr(references, "with_format"):
        references = {name: as_list(column) for name, column in references.items()}
    elif not hasattr(references, "columns") and not hasattr(references, "with_format"):
        references = as_list(references)
    if isinstance(references, list | tuple):
        kinds = set(map(type, references))
        if (
            kinds <= {dict}
            and not columns
            and (held := set().union(*references)) <= {*WHOLE_LABEL, *_ABOUT}
        ):
            return {name: [row.get(name) for row in references] for name in held or ["verdict"]}
        if kinds <= {str, bool}:
            words = {str(label).strip().casefold() for label in set(references)}
            return {"verdict" if words <= {"a", "b", "tie"} else "passed": list(references)}
        if kinds <= {int, float}:
            raise InputError(
                "A number may mean passed or flawed; give references as True or False."
            )
    table = read_table(references, ITEM_HEADERS, name="references", columns=columns)
    label = table.first_of("verdict", "passed")
    if holds_items(table) and not (label and "n_rounds" in table):
        return item_labels(read_items(table))
    if not label:
        raise InputError(f"references need a column verdict or passed. {table.listing()}")
    found = {name: table.values(name) for name in REFERENCE_COLUMNS if name in table}
    if kinship := {name: table.text(name).to_pylist() for name in _KINSHIP if name in table}:
        rows = (dict(zip(kinship, row, strict=True)) for row in zip(*kinship.values(), strict=True))
        found["document_id"] = [Item("", (), **row).cluster for row in rows]
    return found


def as_list(column: Any) -> Any:
    """An array or a tensor as Python's own values, and anything else as it is."""
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    return column.tolist() if hasattr(column, "tolist") else column


def checked_labels(columns: Columns, taxonomy: Taxonomy) -> pa.Table:
    table = read_table(columns, name="references")
    if not len(table):
        raise InputError("There are no predictions to score.")
    types = table.coded("failure_type")
    spelling = {name_key(name): name for name in taxonomy.type_names}
    names = pa.array([spelling.setdefault(name_key(n), n) for n in types.names], pa.string())
    verdicts, passed = table.verdicts("verdict"), table.choices("passed", PASSES)
    rounds, last = (table.integers(name, pa.int32()) for name in ("flawed_round", "n_rounds"))
    if verdicts.null_count == passed.null_count == len(table):
        raise InputError("No reference has a label: a verdict for a pair, or passed for a single.")
    beyond = pc.or_(pc.less(rounds, 1), pc.greater(rounds, pc.coalesce(last, rounds)))
    if (row := pc.index(beyond, True).as_py()) >= 0:
        raise table.error(row, "there is no such flawed_round")
    labels = {
        "label_verdict": pc.if_else(pc.equal(verdicts, "tie"), None, verdicts),
        "label_round": rounds,
        "label_type": names.take(pa.array(types.codes, mask=types.codes < 0)),
        "label_passed": pc.if_else(verdicts.is_valid(), None, passed),
        "n_rounds": last,
    }
    return pa.table({name: table.names(name) for name in _ABOUT if name != "n_rounds"} | labels)


def label_types(labels: pa.Table) -> list[tuple[str | None, str | None]]:
    """Each taxonomy name and failure type that checked labels have together."""
    if labels["taxonomy"].null_count == len(labels):
        return [(None, name) for name in labels["label_type"].unique().to_pylist()]
    distinct = labels.group_by(["taxonomy", "label_type"]).aggregate([])
    return list(zip(*distinct.to_pydict().values(), strict=True))


def open_panel(panel: Any) -> Source | None:
    if panel is None:
        return None
    if not is_source(panel):
        raise InputError(
            "A panel is 'starter', a matches file, a run or release folder or a Hub id, "
            f"not a {type(panel).__name__}."
        )
    source = panel if isinstance(panel, Source) else replace(open_source(panel), with_replies=False)
    if source.matches is None:
        raise InputError(f"{source.given} has no matches, so it cannot be a panel.")
    return source


def on_panel(labels: pa.Table, panel: Source) -> pa.Table:
    """The panel's own rows for these labels, which must be about its items and agree with it."""
    assert panel.matches is not None
    if labels["pair_id"].null_count:
        raise InputError("With a panel, every reference needs its pair_id.")
    theirs = checked_labels(item_labels(panel.items), panel.taxonomy) if panel.has_pairs else None
    known = theirs["pair_id"] if theirs else pa.array(panel.matches.pairs.names)
    at = pc.index_in(labels["pair_id"], known)
    if at.null_count:
        unknown = labels["pair_id"].filter(at.is_null())
        raise InputError(
            f"{len(unknown):,} references are not items of {panel.given}, such as "
            f"{unknown[0].as_py()!r}. Use the release that the references came from as the panel."
        )
    if not theirs:
        return labels
    theirs = theirs.take(at)
    for name, column in WHOLE_LABEL.items():
        if (row := pc.index(pc.not_equal(labels[column], theirs[column]), True).as_py()) >= 0:
            ours, other = (table[column][row].as_py() for table in (labels, theirs))
            raise InputError(
                f"Item {labels['pair_id'][row].as_py()!r} has {name} {ours!r} in the references "
                f"and {other!r} in {panel.given}."
            )
    return theirs


def item_labels(items: list[Item]) -> Columns:
    fields = {"pair_id": "item_id", "document_id": "cluster"} | {
        n: f"label.{n}" for n in WHOLE_LABEL
    }
    return {n: list(map(attrgetter(fields.get(n, n)), items)) for n in REFERENCE_COLUMNS}
