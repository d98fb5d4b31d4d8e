"""Recognising a run's judges, generators and documents under their redacted, released names."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.records import DIAGNOSIS
from rankjudge.core.redaction import redactions, renamed

_RESULT = ("status", "correct", "correct_verdict", *DIAGNOSIS, "reply", "prompt_hash")


def under_released_names(tables: Sequence[pa.Table]) -> tuple[list[pa.Table], list[str]]:
    """Matches tables in which what one of them has released has that name in all, and notes."""
    judges = _released_judges(tables)
    generators = dict(redactions(set().union(*(_names(table, "generator") for table in tables))))
    notes = [
        f"{name} is also here under its name before the release, and counts as one judge."
        for name in sorted(judges.values())
    ]
    documents = _released_documents(tables)
    for column, names in (("judge", judges), ("generator", generators), ("document_id", documents)):
        tables = [renamed(table, column, names) for table in tables]
    return list(tables), notes


def _released_documents(tables: Sequence[pa.Table]) -> dict[str, str]:
    """Two paths may end alike, so the items that they share decide."""
    if not (candidates := redactions(set().union(*(_names(t, "document_id") for t in tables)))):
        return {}
    about = pa.concat_tables(table.select(["document_id", "pair_id"]) for table in tables)
    grouped = about.group_by("document_id").aggregate([("pair_id", "distinct")]).to_pylist()
    items = {row["document_id"]: set(row["pair_id_distinct"]) for row in grouped}
    return {private: public for private, public in candidates if items[private] & items[public]}


def _released_judges(tables: Sequence[pa.Table]) -> dict[str, str]:
    """A redacted name fits many judges, so the results on shared pairs decide."""
    rosters = [_names(table, "judge") for table in tables]
    candidates = [
        (private, public)
        for private, public in redactions(set().union(*rosters))
        if not any({private, public} <= roster for roster in rosters)
    ]
    results = {name: _results(tables, name) for name in set().union(*candidates)}
    evidence = [(-_agreement(results[a], results[b]), a, b) for a, b in candidates]
    released: dict[str, str] = {}
    for agreement, private, public in sorted(evidence):
        if agreement and private not in released and public not in released.values():
            released[private] = public
    return released


def _names(table: pa.Table, column: str) -> set[str]:
    return set(table[column].unique().drop_null().to_pylist())


def _results(tables: Sequence[pa.Table], judge: str) -> dict[str, dict[str, Any]]:
    rows = pa.concat_tables(tables).select(["judge", "pair_id", *_RESULT])
    own = rows.filter(pc.field("judge") == judge).drop_columns("judge")
    # A scored row goes last, and so wins.
    return {row["pair_id"]: row for row in sorted(own.to_pylist(), key=_is_scored)}


def _agreement(one: dict[str, dict[str, Any]], other: dict[str, dict[str, Any]]) -> int:
    """On how many pairs two judges' results are the same; 0 if any scored ones differ."""
    shared = [(one[pair_id], other[pair_id]) for pair_id in one.keys() & other.keys()]
    if any(a != b and _is_scored(a) and _is_scored(b) for a, b in shared):
        return 0
    return sum(a == b for a, b in shared)


def _is_scored(row: dict[str, Any]) -> bool:
    return row["correct"] is not None or row["correct_verdict"] is not None
