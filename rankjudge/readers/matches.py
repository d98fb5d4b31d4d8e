"""Matches from anything that `rank` accepts."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from functools import cache, partial
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.records import Item
from rankjudge.readers.audit_labels import merge_labels
from rankjudge.readers.match_columns import MATCH_HEADERS
from rankjudge.readers.matchset import MatchSet, collect_matches
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.sources import Source, check_columns, is_source, open_source
from rankjudge.readers.tables import read_table


def read_matches(
    matches: Any, columns: Mapping[str, str] | None = None, *, replies: bool = True
) -> MatchSet:
    """A DataFrame, Dataset, Arrow table, list of dicts or SOURCE, or a list of tables and SOURCEs.

    The rating settings are those of the releases among the sources, if they agree. Without
    `replies`, a lone folder's are left for `whole`; among several, they tell judges apart.
    """
    if isinstance(matches, MatchSet):
        return matches
    several = isinstance(matches, list | tuple) and matches and not isinstance(matches[0], Mapping)
    parts = matches if several else [matches]
    tables, ratings, sources, whole = [], [], [], None
    for number, part in enumerate(parts, 1):
        if is_source(part):
            source = open_source(part, columns)
            read = source
            if not replies and len(parts) == 1 and source.folder:
                read, whole = (
                    replace(source, with_replies=False),
                    cache(partial(read_matches, source)),
                )
            if not (found := read.tables("matches")):
                raise InputError(
                    f"{source.given} has no matches; `rankjudge judge` makes them. If it does "
                    "hold a judge's results, name the judge's column with --column judge=THEIRS."
                )
            tables += found
            sources.append(source)
            ratings += [source.rating] if source.rating else []
        else:
            table = part.table if isinstance(part, MatchSet) else part
            if is_dataclass(table):  # the result of `judge`
                table = getattr(table, "matches", table)
            name = f"Table {number}" if len(parts) > 1 else None
            theirs = None if table is not part else columns
            tables.append(read_table(table, MATCH_HEADERS, name=name, columns=theirs))
    if len(sources) == len(parts):
        check_columns(sources)
    agreed = ratings and all(rating == ratings[0] for rating in ratings)
    settled = any(isinstance(part, MatchSet) for part in parts)  # their callers know the names
    merged = collect_matches(tables, ratings[0] if agreed else {}, keep_names=settled)
    for source in sources:
        merged = merged.with_documents(source.documents)

    @cache
    def items() -> dict[str, Item]:
        found = {i.item_id: i for one in sources if one.has_pairs for i in one.items}
        for part in parts:
            found |= part.items() if isinstance(part, MatchSet) else {}
        return found

    def places() -> dict[str, str]:
        folders = [s.folder for s in sources if s.is_run]
        folders += [part.folder for part in parts if is_dataclass(part) and hasattr(part, "folder")]
        found = {n: at for f in folders if f for n, at in RunFolder(f).places().items()}
        for part in parts:
            found |= part.places() if isinstance(part, MatchSet) else {}
        return found

    opened: list[Source | MatchSet] = [
        *sources,
        *(part for part in parts if isinstance(part, MatchSet)),
    ]
    return replace(
        merged,
        notes=(*merged.notes, *(note for source in sources for note in source.staleness)),
        labels=lambda: merge_labels(s.labels for s in sources),
        items=items,
        places=places,
        whole=whole,
        unranked=frozenset(name for one in opened for name in one.unranked),
    )


def read_with_sources(
    matches: Any, columns: Mapping[str, str] | None = None
) -> tuple[MatchSet, list[Source]]:
    """As `read_matches` without replies, and the SOURCEs among them, each opened once."""
    parts = matches if isinstance(matches, list | tuple) and matches else [matches]
    sources = [open_source(part, columns) for part in parts if is_source(part)]
    given = sources if len(sources) == len(parts) else matches
    return read_matches(given, columns, replies=False), sources
