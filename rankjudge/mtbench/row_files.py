"""Putting a run's rows into an answer or judgment file, which may hold other rows too."""

import json
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted
from rankjudge.models.running import StageResult
from rankjudge.readers.files import read_text, write_file
from rankjudge.readers.table_files import local_path, parse_json

Row = dict[str, Any]


@dataclass(frozen=True)
class RunResult(StageResult):
    """What `answer` and `judge` return."""

    name: str  # of the model or judge, in the folder
    file: Path
    rows: int  # that this run finished, whether new or from the store

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "file": str(self.file), "rows": self.rows} | super().to_dict()


class RowFile:
    """A JSON Lines file with one row for each `key`. It is checked before anything is paid."""

    def __init__(self, path: str | Path, key: Callable[[Row], Hashable], field: str) -> None:
        """Every row of this kind of file has `field`."""
        self.path = local_path(path)
        self._key = key
        self._field = field
        self._read()

    def store(self, name: str) -> Path:
        """The folder for the replies of `name`."""
        return self.path.parent / "replies" / name

    def merge(self, rows: Sequence[Row]) -> list[str]:
        """Add `rows`. Those that they displace move to a file beside this one. Returns notes."""
        from filelock import FileLock

        if not rows:
            return []
        fresh = {self._key(row): row for row in rows}
        aside = self.path.with_name(f"{self.path.name}.replaced")
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            kept, displaced, present = [], [], set()
            for line, row in self._read():
                key = self._key(row)
                if key not in fresh:
                    kept.append(line)
                elif key not in present and row == fresh[key] | {"tstamp": row.get("tstamp")}:
                    kept.append(line)
                    present.add(key)
                else:
                    displaced.append(line)
            stamp = {"tstamp": time.time()}
            added = [json.dumps(row | stamp) for key, row in fresh.items() if key not in present]
            if displaced:
                _write(aside, [*_lines(aside), *displaced])
            if added or displaced:
                _write(self.path, [*kept, *added])
        moved = f"{counted(len(displaced), 'earlier row')} gave way to this run's; see {aside}."
        return [moved] if displaced else []

    def _read(self) -> list[tuple[str, Row]]:
        rows = []
        for number, line in enumerate(_lines(self.path), 1):
            if line := line.lstrip("\ufeff").strip():
                try:
                    row = parse_json(line)
                except ValueError:
                    row = None
                if not isinstance(row, dict) or self._field not in row:
                    raise InputError(
                        f"{self.path}, line {number}: not a JSON object with {self._field}. "
                        "Mend that line, or write to another file."
                    )
                rows.append((line, row))
        return rows


def _lines(path: Path) -> list[str]:
    return read_text(path).removesuffix("\n").split("\n") if path.exists() else []


def _write(path: Path, lines: Sequence[str]) -> None:
    write_file(path.resolve(), "".join(f"{line}\n" for line in lines))
