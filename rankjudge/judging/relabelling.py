"""Which earlier matches outlast a change to their items, and their credit against new labels."""

from collections import defaultdict
from collections.abc import Mapping
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_among, is_true, with_column
from rankjudge.core.records import MEASURES, UNDIAGNOSED, WHOLE_LABEL, Answer, Form, Item, Judgment
from rankjudge.judging.matches import Row, by_name, credited, item_columns, of_items
from rankjudge.judging.protocols import PROTOCOLS

_OF_JUDGE = ("judge", "model", "threshold", "higher", "protocol", "prompt_hash")


def still_valid(
    matches: pa.Table, judgments: pa.Table, before: Mapping[str, Item], now: Mapping[str, Item]
) -> pa.Table:
    """Those whose items would be asked about as before, with what the items say now."""
    alike = {name: item for name, item in now.items() if _asked_alike(before.get(name), item)}
    columns = of_items(matches["pair_id"], item_columns(alike.values()))
    valid = ~_stale(matches, columns, alike)
    return _relabelled(matches.filter(valid), columns.filter(valid), judgments, alike)


def among(rows: pa.Table, others: pa.Table) -> Any:
    """Which rows are of a judge and an item that met in `others`."""
    keys = [pc.binary_join_element_wise(t["judge"], t["pair_id"], "\0") for t in (rows, others)]
    return is_true(pc.is_in(keys[0], keys[1].combine_chunks()))


def _asked_alike(before: Item | None, now: Item) -> bool:
    """The generator decides who sits on a jury."""
    asked = attrgetter("conversations", "context", "reference", "taxonomy", "generator")
    return before is not None and asked(before) == asked(now)


def _stale(matches: pa.Table, now: pa.Table, items: Mapping[str, Item]) -> Any:
    """The hash tells of an edit that was made in the run's own table."""
    edited = is_true(now["pair_id"].is_null())
    edited = edited | is_true(pc.not_equal(now["item_hash"], matches["item_hash"]))
    # A pair's prompt asks where the flaw is only if its label says.
    before, after = (
        is_true(pc.or_(table["label_round"].is_valid(), table["label_type"].is_valid()))
        for table in (matches, now)
    )
    pairs = [name for name, item in items.items() if item.is_pair]
    return edited | ((before != after) & is_among(matches["pair_id"], pairs))


def _relabelled(
    matches: pa.Table, now: pa.Table, judgments: pa.Table, items: Mapping[str, Item]
) -> pa.Table:
    """With what their items say now. One of format 1 has no judgments, and leaves if relabelled."""
    differs = np.zeros(len(matches), bool)
    for name in now.column_names:
        if name in WHOLE_LABEL.values():
            before, after = (table[name].cast("string").fill_null("") for table in (matches, now))
            differs |= is_true(pc.not_equal(before, after))
        elif name != "item_hash":
            matches = with_column(matches, name, now[name])
    if not differs.any():
        return matches
    judges = matches["judge"].filter(differs).unique().to_pylist()
    again = among(matches, judgments) & is_among(matches["judge"], judges)
    parts = [matches.filter(~again & ~differs)]
    for judge in judges:
        if own := matches.filter(again & is_among(matches["judge"], [judge])):
            parts.append(_rescored(own, judgments.filter(among(judgments, own)), items))
    return pa.concat_tables(parts)


def _rescored(matches: pa.Table, judgments: pa.Table, items: Mapping[str, Item]) -> pa.Table:
    """One judge's matches against their items' present labels, from the judgments behind them."""
    given: dict[str, list[Judgment]] = defaultdict(list)
    protocols = set(matches["protocol"].to_pylist())
    form: Form | None = "diagnosis" if protocols.isdisjoint(UNDIAGNOSED) else None
    for row in judgments.to_pylist():
        given[row["pair_id"]].append(_judgment(row, form))
    judged = [(items[name], given[name]) for name in matches["pair_id"].to_pylist()]
    shown = {one.sides for item, judgments in judged if item.is_pair for one in judgments}
    # A verdict-only match does not name its protocol, and a single's names no pair's.
    names = [*sorted(protocols & PROTOCOLS.keys()), *PROTOCOLS]
    higher_is_worse = "worse" in matches["higher"].to_pylist()
    known = (resolve_name(PROTOCOLS[n])(len(shown) > 1, higher_is_worse) for n in names)
    if not (protocol := next((one for one in known if shown in (set(), set(one.sides()))), None)):
        return matches[:0]
    repeats = pc.max(judgments["repeat"]).as_py()
    shared = {name: matches[name] for name in _OF_JUDGE}
    shared |= by_name(item_columns([item for item, _ in judged]))
    return credited(shared, protocol, repeats, judged)


def _judgment(row: Row, form: Form | None) -> Judgment:
    """A row of `judgments_table` as the judgment that it was."""
    sides, verdict = tuple(map("AB".index, row["shown"])), row["verdict"]
    verdict = "AB"[row["shown"].index(verdict)] if verdict in ("A", "B") else verdict
    passed = None if row["passed"] is None else bool(row["passed"])
    answer = Answer(verdict, row["flawed_round"], row["failure_type"], passed, row["score"])
    read = row["status"], answer, row["reply"], row["error"], form
    return Judgment(*read, sides, row["repeat"] - 1, *(row[name] for name in MEASURES))
