"""Labels given by hand. They are kept with their items, in a file that is a SOURCE by itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock

from rankjudge.analysis.style import Row
from rankjudge.core.errors import InputError
from rankjudge.core.records import Item
from rankjudge.readers.cells import PASSES
from rankjudge.readers.files import read_text, write_file
from rankjudge.readers.items import read_items
from rankjudge.readers.tables import read_table

_FIELDS = ("passed", "verdict", "flawed_round", "failure_type", "note")


@dataclass(frozen=True)
class Change:
    """One field of one item, so that two tabs never write over each other's other fields."""

    pair: str
    field: str
    value: str  # empty clears it
    was: str = ""  # a note as the tab last knew it

    def note(self, stored: str) -> str:
        """The new note, after whatever another tab has written meanwhile."""
        stored, was, new = stored.strip(), self.was.strip(), self.value.strip()
        if stored == was or stored in new:
            return new
        if new and stored.endswith(f" / {new}"):  # sent again, since the answer was lost
            return stored
        return " / ".join(filter(None, [stored.removesuffix(was).removesuffix(" / "), new]))


class LabelledFile:
    """JSON Lines: a row for each item that has a label or a note."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read: tuple[object, dict[str, Row]] = ((), {})

    def rows(self) -> dict[str, Row]:
        if (stamp := file_stamp(self.path)) != self._read[0]:
            self._read = stamp, self._parsed() if stamp else {}
        return self._read[1]

    def of(self, item: Item) -> Row:
        """What is saved of it. A label is void once the conversation under its id has changed."""
        row = self.rows().get(item.item_id, {})
        same = row.get("item_hash") in (None, item.content_hash)
        return {field: row.get(field) if same else None for field in _FIELDS}

    def done(self, items: Mapping[str, Item]) -> set[str]:
        begun = (items[name] for name in self.rows() if name in items)
        return {item.item_id for item in begun if self.of(item)[_decision(item)] is not None}

    def save(self, item: Item, change: Change) -> None:
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            saved = _changed(item, self.of(item), change)
            own = (_decision(item), "flawed_round", "failure_type", "note")
            row = item.row() | {name: saved[name] for name in own}
            read_items([row])  # never write what `judge` would refuse
            rows = self.rows() | {item.item_id: row | {"item_hash": item.content_hash}}
            if all(value is None for value in saved.values()):
                del rows[item.item_id]
            write_file(self.path, b"".join(orjson.dumps(row) + b"\n" for row in rows.values()))
            self._read = file_stamp(self.path), rows

    def _parsed(self) -> dict[str, Row]:
        if not read_text(self.path).strip():
            return {}
        table = read_table(self.path)
        typed = {
            "pair_id": table.names("pair_id", required=True),
            "passed": table.choices("passed", PASSES),
            "verdict": table.verdicts("verdict"),
            "flawed_round": table.integers("flawed_round"),
        }
        columns = {header: table.values(header) for header in table.headers}
        columns |= {name: column.to_pylist() for name, column in typed.items()}
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return {row["pair_id"]: row for row in rows}


def file_stamp(path: Path | None) -> tuple[int, ...]:
    """Changes whenever the file does, which an editor may also cause."""
    found = path.stat() if path and path.exists() else None
    return (found.st_mtime_ns, found.st_size, found.st_ino) if found else ()


def _decision(item: Item) -> str:
    return "verdict" if item.is_pair else "passed"


def _changed(item: Item, saved: Row, change: Change) -> Row:
    """Only a failure has a round and a type, and naming either one marks a failure."""
    value: Any = change.value or None
    if change.field == "note":
        return saved | {"note": change.note(saved["note"] or "") or None}
    if change.field == _decision(item) == "verdict":
        return saved | {"verdict": value}
    if change.field == _decision(item):
        flaw = {} if value == "fail" else dict.fromkeys(("flawed_round", "failure_type"))
        return saved | flaw | {"passed": value and value == "pass"}
    if item.is_pair or change.field not in ("flawed_round", "failure_type"):
        raise InputError(f"This item takes no {change.field!r}.")
    if change.field == "flawed_round" and change.value.isdecimal():
        value = int(value)
    return saved | {change.field: value} | ({"passed": False} if value else {})
