"""Labels from a separate sheet, as in `--column passed=labels.csv:ok`, joined on the items' ids."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rankjudge.core.errors import InputError
from rankjudge.core.records import WHOLE_LABEL
from rankjudge.core.text import counted
from rankjudge.readers.cells import PASSES

if TYPE_CHECKING:
    from rankjudge.readers.tables import Table

SHEET = re.compile(
    r"(?i)(?P<file>.+?\.(?:[ct]sv|jsonl?|ndjson|parquet|xlsx)(?:\.gz)?):(?P<column>.+)"
)
# Each of these names one item, so any may stand for another.
ITEM_IDS = (
    *("pair_id", "item_id", "conversation_id", "dialogue_id", "chat_id", "session_id"),
    *("trace_id", "id"),
)
_ANY_ID = re.compile(r"(?i:(.*[\W_])?(uu)?id)|.*[a-z]I[dD]")
_OF_GROUPS = ("domain", "document_id")  # one row may give these to several items


def without_sheets(columns: Mapping[str, str]) -> dict[str, str]:
    """These give the same text to judge: a sheet adds none."""
    return {ours: theirs for ours, theirs in columns.items() if not SHEET.fullmatch(theirs)}


def joined(table: "Table", sheet: "Table", ours: str, alone: bool) -> tuple[list[Any], str]:
    """The sheet's column `ours` for each row of `table`, and a note on how the rows matched.

    Unless the table is `alone`, the sheet may be wholly about other tables.
    """
    if ours not in (known := (*WHOLE_LABEL, *_OF_GROUPS, *WHOLE_LABEL.values())):
        raise InputError(f"{ours} cannot come from another file. These can: {', '.join(known)}.")
    on, keys, theirs = _keys(table, sheet, ours)
    given: dict[str, Any] = {}
    for row, (key, value) in enumerate(zip(theirs, _values(sheet, ours), strict=True)):
        if value is not None and not key:
            raise sheet.error(row, f"it gives {ours}, but no {on}")
        if value is not None and given.setdefault(key, value) != value:
            raise sheet.error(row, f"{key!r} has {ours} {value}, and {given[key]} further up")
    if not given:
        raise InputError(f"{sheet.name} gives {ours} in no row.")
    found = [key for key in keys if key in given]
    if alone and not found:
        raise InputError(
            f"{sheet.name} and {table.name} share no {on}: one has {next(iter(given))!r}, the "
            f"other {keys[0]!r}. Ids are compared as text; did a spreadsheet retype them?"
        )
    is_items = "role" not in table and "judge" not in table  # or else rows share an item
    if is_items and ours not in _OF_GROUPS and len(set(found)) < len(found):
        raise InputError(
            f"{on} repeats in {table.name}, so {sheet.name} cannot say which item it labels. "
            "Give both an id that is unique."
        )
    note = f"{sheet.name} gives {ours} for {len(found):,} of {len(keys):,} rows of {table.name}"
    unmatched = sorted(given.keys() - found)
    rest = unmatched and f"; no match for {counted(len(unmatched), 'id')}, such as {unmatched[0]!r}"
    return [given.get(key) for key in keys], f"{note}, by {on}{rest or ''}."


def _values(sheet: "Table", ours: str) -> list[Any]:
    """Read here, so that a refusal names the sheet's line."""
    if ours.endswith("passed"):
        column = sheet.choices(ours, PASSES)
    elif ours.endswith("verdict"):
        column = sheet.verdicts(ours)
    else:
        column = sheet.integers(ours) if ours.endswith("round") else sheet.names(ours)
    return list(column.to_pylist())


def _keys(table: "Table", sheet: "Table", ours: str) -> tuple[str, list[str], list[str]]:
    """What they are joined on, and the key of each row of either."""
    own, its = table.first_of(*ITEM_IDS), sheet.first_of(*ITEM_IDS)
    if shared := next((name for name in ITEM_IDS if name in table and name in sheet), None):
        return shared, _spelled(table, [shared]), _spelled(sheet, [shared])
    if own and its:
        return f"{own} and {its}", _spelled(table, [own]), _spelled(sheet, [its])
    places = [table.place(row).rsplit(" ", 2)[1:] for row in range(len(table))]
    if (word := places[0][0]) in sheet:  # `line` or `row`, counted as our messages count them
        if "0" in (numbers := _spelled(sheet, [word])):
            raise sheet.error(numbers.index("0"), f"{word}s count from 1")
        return word, [number for _, number in places], numbers
    if ids := [h for h in sheet.headers if _ANY_ID.fullmatch(h) and h in table and h != ours]:
        return " and ".join(ids), _spelled(table, ids), _spelled(sheet, ids)
    raise InputError(
        f"{sheet.name} needs a column of ids that {table.name} has too, or one called {word}. "
        f"{sheet.listing()} Name the id of both with --column pair_id=THEIRS."
    )


def _spelled(table: "Table", columns: list[str]) -> list[str]:
    parts = zip(*(table.names(column).to_pylist() for column in columns), strict=True)
    return ["\t".join(key) if all(key) else "" for key in parts]
