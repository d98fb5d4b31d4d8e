"""Some of a set of matches: chosen rows, the tune or holdout part, or those with no label."""

from dataclasses import replace

import numpy as np

from rankjudge.core.columns import is_true
from rankjudge.core.errors import InputError
from rankjudge.core.parts import Part, check_part, part_of
from rankjudge.rating.arrays import Flags, Indices
from rankjudge.readers.cells import Coded, coded
from rankjudge.readers.matchset import MatchSet


def only_rows(matches: MatchSet, rows: Indices) -> MatchSet:
    """These rows in this order, without the judges and items that none of them has."""

    def recoded(column: Coded) -> Coded:
        codes = column.codes[rows]
        used = np.bincount(codes, minlength=len(column.names)) > 0
        names = [column.names[code] for code in np.flatnonzero(used).tolist()]
        return Coded(names, (np.cumsum(used, dtype=np.int32) - 1)[codes])

    if np.array_equal(rows, np.arange(len(matches.table))):
        return matches
    table = matches.table.take(rows)
    return replace(
        matches, table=table, judges=recoded(matches.judges), pairs=recoded(matches.pairs)
    )


def in_part(matches: MatchSet, part: Part | None) -> MatchSet:
    check_part(part)
    if part is None:
        return matches
    documents = coded(matches.table["document_id"])
    of_item = np.full(len(matches.pairs.names), -1)
    np.maximum.at(of_item, matches.pairs.codes, documents.codes)
    names = [*documents.names, None]
    items = zip(of_item.tolist(), matches.pairs.names, strict=True)
    inside = np.array([part_of(names[document], item) == part for document, item in items])
    if not inside.any():
        raise InputError(
            f"No match of {', '.join(matches.judges.names):.200} is in the {part} part. Either "
            "only the other part was judged, or there are too few documents to split."
        )
    note = f"This is the {part} part: {inside.sum():,} of {len(inside):,} items."
    found = only_rows(matches, np.flatnonzero(inside[matches.pairs.codes]))
    return replace(found, notes=(*found.notes, note))


def unlabelled_rows(matches: MatchSet) -> Flags:
    """The matches on items that have no label, and on which no judge has credit."""
    table, items = matches.table, matches.pairs
    known = [table[n] for n in ("label_verdict", "label_passed", "correct", "correct_verdict")]
    # In a table of credit alone, a gap is a failed call.
    of_items = ("verdict", "passed", "score", "item_hash")
    credit_alone = all(table[name].null_count == len(table) for name in of_items)
    if credit_alone or not all(column.null_count for column in known):
        return np.zeros(len(table), bool)
    labelled = np.any([is_true(column.is_valid()) for column in known], axis=0)
    return np.asarray(np.bincount(items.codes, labelled)[items.codes] == 0)
