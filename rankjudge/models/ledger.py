"""`batches.sqlite`: what has been submitted to a provider's batches, and what has come back."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from rankjudge.core.text import counted
from rankjudge.models.store import explained

FILE_NAME = "batches.sqlite"

Result = tuple[int, Any]  # an HTTP status, and the body in the provider's format

# Each commit waits for the disk, since a batch that is forgotten would be bought again.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS batches (token TEXT PRIMARY KEY, identity, size, bytes, time, id);
CREATE TABLE IF NOT EXISTS requests (key TEXT PRIMARY KEY, token TEXT, result TEXT);
CREATE INDEX IF NOT EXISTS requests_by_token ON requests (token);
CREATE TABLE IF NOT EXISTS ended (id TEXT PRIMARY KEY);
"""


@dataclass(frozen=True)
class Batch:
    token: str  # our name for it
    identity: str  # its model's
    size: int
    bytes: int
    time: float
    id: str | None = None  # the provider's name for it, once that is known

    @property
    def earliest(self) -> float:
        """When the provider may think that it began, given that clocks differ."""
        return self.time - 86_400


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._taken: set[str] = set()
        with explained(self.path):
            self._db = sqlite3.connect(self.path)
            self._db.executescript(_SCHEMA)

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / FILE_NAME).exists()

    def notes(self) -> list[str]:
        [(size,)] = self._read("SELECT sum(size) FROM batches")
        told = "in batches that have not been collected: run the command again later."
        return [f"{counted(size, 'request')} {'is' if size == 1 else 'are'} {told}"] if size else []

    def open_batches(self, identity: str) -> list[Batch]:
        query = "SELECT * FROM batches WHERE identity = ? ORDER BY rowid"
        return [Batch(*row) for row in self._read(query, identity)]

    def known_ids(self) -> set[str]:
        return {row[0] for row in self._read("SELECT id FROM batches UNION SELECT id FROM ended")}

    def keys(self, batch: Batch) -> set[str]:
        query = "SELECT key FROM requests WHERE token = ?"
        return {key for (key,) in self._read(query, batch.token)}

    def holds(self, key: str) -> bool:
        """Whether the request is in a running batch, or has a result that is not yet taken."""
        query = "SELECT 1 FROM requests WHERE key = ?"
        return key not in self._taken and bool(self._read(query, key))

    def take(self, key: str) -> Result | None:
        """A result, once. It stays on disk until `finish`, in case the run dies with it."""
        rows = self._read("SELECT result FROM requests WHERE key = ? AND result NOT NULL", key)
        if not rows or key in self._taken:
            return None
        self._taken.add(key)
        status, body = json.loads(rows[0][0])
        return status, body

    def open(self, batch: Batch, keys: list[str]) -> None:
        with explained(self.path), self._db:
            self._db.execute("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?)", astuple(batch))
            rows = ((key, batch.token) for key in keys)
            self._db.executemany("REPLACE INTO requests VALUES (?, ?, NULL)", rows)
        self._taken.difference_update(keys)

    def name(self, batch: Batch, batch_id: str) -> None:
        with explained(self.path), self._db:
            self._db.execute("UPDATE batches SET id = ? WHERE token = ?", (batch_id, batch.token))

    def disown(self, batch_id: str) -> None:
        with explained(self.path), self._db:
            self._db.execute("REPLACE INTO ended VALUES (?)", (batch_id,))

    def close(self, batch: Batch, results: Mapping[str, Result]) -> None:
        """Keep its results. If it has none it never ran, and its requests are free again."""
        lost = (499, "the batch ended without its result") if results else None
        rows = [(json.dumps(results.get(key, lost)), key) for key in self.keys(batch)]
        with explained(self.path), self._db:
            self._db.executemany("UPDATE requests SET result = ? WHERE key = ?", rows)
            forget = "DELETE FROM requests WHERE token = ? AND result = 'null'"
            self._db.execute(forget, (batch.token,))
            self._db.execute("DELETE FROM batches WHERE token = ?", (batch.token,))
            self._db.execute("REPLACE INTO ended VALUES (?)", (batch.id or "",))

    def finish(self, unsaved: Iterable[str]) -> None:
        """Forget the results that have reached the reply store."""
        try:
            with self._db:
                rows = ((key,) for key in self._taken.difference(unsaved))
                self._db.executemany("DELETE FROM requests WHERE key = ?", rows)
        except sqlite3.OperationalError:
            pass  # the disk is full, and they do no harm
        finally:
            self._db.close()

    def _read(self, query: str, *values: str) -> list[Any]:
        with explained(self.path):
            return self._db.execute(query, values).fetchall()
