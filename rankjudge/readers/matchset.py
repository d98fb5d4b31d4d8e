"""Matches from one or more tables, checked so that each judge meets each pair at most once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.columns import is_true, with_column
from rankjudge.core.errors import InputError
from rankjudge.core.records import DEFAULT_DOMAIN, MATCH_SCHEMA, Item, matches_table
from rankjudge.readers.cells import Coded, coded
from rankjudge.readers.match_columns import ID_HEADERS, plain_columns
from rankjudge.readers.released import under_released_names
from rankjudge.readers.tables import Table
from rankjudge.readers.upstream import is_upstream, upstream_columns

_OF_THE_PAIR = ("domain", "label_verdict", "label_round", "label_type")
# Two records of one judgment may differ in these and still be the same match.
_INCIDENTAL = (
    *("reply", "error", "prompt_tokens", "completion_tokens", "cost_usd", "model"),
    "document_id",  # a release may rename documents
)


@dataclass(frozen=True, eq=False)
class MatchSet:
    """A table in the match layout with one row for each judge and pair that met."""

    table: pa.Table
    judges: Coded  # the `judge` column, as sorted names and each row's index into them
    pairs: Coded  # the same for `pair_id`
    notes: tuple[str, ...]
    already_cut: bool  # upstream's matches are published with the hardest pairs removed
    rating: dict[str, Any]  # a release's `method`, `trim` and `criterion`
    labels: Callable[[], dict[str, str]] = dict  # reads its sources' audit labels
    items: Callable[[], dict[str, Item]] = dict  # reads its sources' items, by id
    places: Callable[[], dict[str, str]] = dict  # where the user finds items that had no id
    whole: Callable[[], "MatchSet"] | None = None  # reads it again, if it was without its replies
    unranked: frozenset[str] = frozenset()  # a release's judges that do not answer its criterion

    def with_documents(self, documents: Callable[[], dict[str, str | None]]) -> "MatchSet":
        """Matches of format 1 name no document. `documents` gives each pair's, if it is needed."""
        named = self.table["document_id"]
        if not (named.null_count and self.table["item_hash"].null_count and (known := documents())):
            return self
        found = self.pairs.mapped([known.get(name) for name in self.pairs.names], pa.string())
        return replace(
            self, table=with_column(self.table, "document_id", pc.coalesce(named, found))
        )


def collect_matches(
    tables: Sequence[Table], rating: dict[str, Any], *, keep_names: bool = False
) -> MatchSet:
    """Unless `keep_names`, a judge that one table has under its released name gets it in all."""
    parts = [_read(table) for table in tables if len(table)]
    if not parts:
        raise InputError(f"{' and '.join(table.name for table in tables)} holds no matches.")
    table, judges, pairs = parts[0].table, parts[0].judges, parts[0].pairs
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if len(parts) > 1:
        pieces = [part.table for part in parts]
        if not keep_names:
            pieces, recognised = under_released_names(pieces)
            notes += recognised
        table = pa.concat_tables(pieces)
        judges, pairs = coded(table["judge"]), coded(table["pair_id"])

    def place(row: int) -> str:
        for source in tables:
            if row < len(source):
                break
            row -= len(source)
        return source.place(row)

    for name in _OF_THE_PAIR:
        if table[name].null_count < table.num_rows:
            table = _agreed_per_pair(table, name, pairs, place)
    meetings = len(judges.names) * len(pairs.names)
    keys = judges.codes.astype(np.int64) * len(pairs.names) + pairs.codes
    if len(repeated := _repeated(keys, meetings)):
        kept = _without_repeats(table, keys, np.isin(keys, repeated), place)
        table = table.filter(kept)
        judges, pairs = (Coded(column.names, column.codes[kept]) for column in (judges, pairs))
        notes.append(f"{len(repeated):,} duplicate rows were counted once, scored rows first.")
    notes += _look_alikes("judges", judges.names)
    if table.num_rows < meetings:
        notes += _look_alikes("pairs", pairs.names)
    already_cut = all(part.already_cut for part in parts)
    return MatchSet(table, judges, pairs, tuple(notes), already_cut, rating)


def _read(table: Table) -> MatchSet:
    pair = next((header for header in ID_HEADERS if header in table), "pair_id")
    judge, read_columns = "judge", plain_columns
    if upstream := is_upstream(table):
        table = table.unnested("pair", "model", "judge", "usage")
        judge, pair, read_columns = "model.name", "id", upstream_columns
    table.require(judge, pair)
    judges, pairs = table.coded(judge, required=True), table.coded(pair, required=True)
    columns, notes = read_columns(table)
    matches = matches_table(columns | {"judge": judges.column(), "pair_id": pairs.column()})
    return MatchSet(matches, judges, pairs, (*table.notes, *notes), upstream, {})


def _look_alikes(what: str, names: list[str]) -> list[str]:
    """A spreadsheet turns 007 into 7 or 7.0, and people type one name in two cases."""
    first: dict[str, str] = {}
    for name in names:
        other = first.setdefault(name.casefold().removesuffix(".0").lstrip("0"), name)
        if other != name:
            return [f"{other!r} and {name!r} look alike, but count as different {what}."]
    return []


def _agreed_per_pair(
    table: pa.Table, name: str, pairs: Coded, place: Callable[[int], str]
) -> pa.Table:
    """Refuse one id for two different pairs, and give every row its pair's domain."""
    values = coded(table[name])
    if name == "domain" and DEFAULT_DOMAIN in values.names:  # it gives way to a named domain
        unnamed = values.codes == values.names.index(DEFAULT_DOMAIN)
        values = Coded(values.names, np.where(unnamed, -1, values.codes))
    of_pair = np.full(len(pairs.names), -1, np.int32)
    np.maximum.at(of_pair, pairs.codes, values.codes)
    agreed = of_pair[pairs.codes]
    if (differs := (values.codes != agreed) & (values.codes >= 0)).any():
        one = int(differs.argmax())
        other = int(np.argmax((pairs.codes == pairs.codes[one]) & (values.codes == agreed)))
        raise InputError(
            f"Pair {table['pair_id'][one].as_py()!r} has {_both(table, name, one, other, place)}. "
            "Spell it one way, or give different pairs different ids."
        )
    if name != "domain" or values.codes.min() >= 0:
        return table
    domains = Coded(values.names, agreed).column().fill_null(DEFAULT_DOMAIN)
    return with_column(table, name, domains)


def _repeated(keys: NDArray[np.int64], possible: int) -> NDArray[np.int64]:
    if possible <= 8 * len(keys):  # ticking off the keys is quicker than sorting them
        seen = np.zeros(possible, bool)
        seen[keys] = True
        if np.count_nonzero(seen) == len(keys):
            return keys[:0]
    ordered = np.sort(keys)
    repeats: NDArray[np.int64] = ordered[1:][ordered[1:] == ordered[:-1]]
    return repeats


def _without_repeats(
    table: pa.Table, keys: NDArray[np.int64], shared: NDArray[np.bool_], place: Callable[[int], str]
) -> NDArray[np.bool_]:
    """Which rows to keep: of those that share a key, a scored one, chosen by content alone."""
    rows = np.flatnonzero(shared)
    names = [name for name in MATCH_SCHEMA.names[2:] if table[name].null_count < table.num_rows]
    compared = [name for name in names if not name.startswith(_INCIDENTAL)]
    earned = pc.coalesce(table["correct"], table["correct_verdict"])
    ranking = {"key": keys[rows], "unscored": earned.take(rows).is_null()}
    ranked = pa.table(ranking | {name: table[name].take(rows) for name in names})
    order = pc.sort_indices(ranked, [(name, "ascending") for name in ranked.column_names])
    rows, ranked = rows[np.asarray(order)], ranked.take(order)
    repeats = keys[rows[1:]] == keys[rows[:-1]]
    rivals = repeats & ~is_true(ranked["unscored"][1:])
    for name in compared:
        if (differs := rivals & is_true(pc.not_equal(ranked[name][1:], ranked[name][:-1]))).any():
            one, other = (int(row) for row in rows[differs.argmax() :][:2])
            raise InputError(
                f"Judge {table['judge'][one].as_py()!r} has two results for pair "
                f"{table['pair_id'][one].as_py()!r}: {_both(table, name, one, other, place)}. "
                "Remove one, or give the two runs of the judge different names."
            )
    kept = np.ones(table.num_rows, bool)
    kept[rows[1:][repeats]] = False
    return kept


def _both(table: pa.Table, name: str, one: int, other: int, place: Callable[[int], str]) -> str:
    found = (f"{table[name][row].as_py()!r} ({place(row)})" for row in sorted((one, other)))
    return f"{name} {' and '.join(found)}"
