"""The reply store: one SQLite file in the run folder."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from zlib import crc32

import orjson

from rankjudge.core.errors import InputError
from rankjudge.core.text import digest
from rankjudge.models.chat import Reply, Request
from rankjudge.models.upgrade import upgrade

logger = logging.getLogger(__name__)

FILE_NAME = "replies.sqlite"
VERSION = 2
SPARE_BYTES = 8 << 20  # room for several hundred replies
_ALIASES_HELD = 1000  # before they are written; one that is lost costs only time

_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, model TEXT, reply TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS failures (key TEXT NOT NULL, model TEXT, reply TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS failures_by_key ON failures (key);
CREATE TABLE IF NOT EXISTS limits (identity TEXT, max_tokens INT, UNIQUE (identity, max_tokens));
CREATE TABLE IF NOT EXISTS weights (identity TEXT, mark TEXT, tied TEXT, UNIQUE (identity, mark));
DROP TABLE IF EXISTS aliases;
CREATE TABLE aliases (alias BLOB PRIMARY KEY, key TEXT, answer INT) WITHOUT ROWID;
"""

# Other code may make another request of the same alias, so aliases last as long as these layers.
_PACKAGE, _LAYERS = Path(__file__).parents[1], ("core", "models", "judging")
_CODE = sorted(file for layer in _LAYERS for file in _PACKAGE.glob(f"{layer}/*.py"))
_CODE_HASH = crc32(b"".join(map(Path.read_bytes, _CODE))) >> 1
# The rowid saves a search, and the key shows whether it still holds.
_ALIASED = """
SELECT key, CAST(reply AS BLOB) FROM aliases JOIN answers USING (key)
WHERE alias = ? AND answers.rowid = answer
"""


def request_keys(identities: Iterable[str], request: Request) -> list[str]:
    """For each identity, the start of `digest([identity, messages, schema, attempt])`."""
    parts = [request.messages, request.schema, request.attempt, *["keep_cut"] * request.keep_cut]
    rest = orjson.dumps(parts)[1:]
    return [sha256(b'["%s",%s' % (one.encode(), rest)).hexdigest()[:32] for one in identities]


class Store:
    """Answers by key, of which the first stays, and failures, of which cut replies are served.

    An alias is a quicker way to a key, and holds nothing that cannot be worked out again.
    """

    def __init__(self, folder: Path | None, *, read_only: bool = False) -> None:
        """A read-only store takes writes, in memory."""
        self.path = folder / FILE_NAME if folder else Path(FILE_NAME)
        self._spare = self.path.with_name(".replies.spare")
        self._spare_made = False
        self._aliases: list[tuple[bytes, str]] = []
        self._on_disk = folder is not None and not read_only
        with explained(self.path):
            self._db = sqlite3.connect(self.path if self._on_disk else ":memory:", timeout=60)
            try:
                if folder and read_only and self.path.exists():
                    with closing(sqlite3.connect(self.path, timeout=60)) as stored:
                        stored.backup(self._db)
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def _prepare(self) -> None:
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise InputError(f"{self.path} is from a newer rankjudge; upgrade to open it.")
        # A commit then survives a killed process without waiting for the disk.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        self._db.execute("PRAGMA cache_size = -16000")  # kB: the aliases of 200,000 replies
        [code] = self._db.execute("PRAGMA application_id").fetchone()
        if (version, code) != (VERSION, _CODE_HASH):
            with self._db:
                self._db.executescript(_SCHEMA)
                if version == 1:
                    upgrade(self._db, self.path.parent)
                self._db.execute(f"PRAGMA user_version = {VERSION}")
                self._db.execute(f"PRAGMA application_id = {_CODE_HASH}")

    def answer(self, key: str) -> Reply | None:
        return self._reply("SELECT CAST(reply AS BLOB) FROM answers WHERE key = ?", key)

    def final(self, key: str) -> Reply | None:
        """The answer, or else a reply that the token limit cut, as it would cut the next."""
        query = "SELECT reply FROM failures WHERE key = ? AND json_extract(reply, '$.cut')"
        return self.answer(key) or self._reply(query, key)

    def aliased(self, alias: bytes) -> tuple[str, Reply] | None:
        """The key that `alias` stands for and its answer, if there are both."""
        row = self._row(_ALIASED, alias)
        return row and (row[0], Reply(**orjson.loads(row[1])))

    def add_alias(self, alias: bytes, key: str) -> None:
        self._aliases.append((alias, key))
        if len(self._aliases) == _ALIASES_HELD:
            self._write_aliases()

    def _write_aliases(self) -> None:
        query = "REPLACE INTO aliases SELECT ?, key, rowid FROM answers WHERE key = ?"
        with suppress(sqlite3.Error), self._db:
            self._db.executemany(query, self._aliases)
        self._aliases.clear()

    def _reply(self, query: str, key: str) -> Reply | None:
        row = self._row(query, key)
        return row and Reply(**orjson.loads(row[0]))

    def _row(self, query: str, key: str | bytes) -> Any:
        try:
            if not self._db.in_transaction:
                self._db.execute("BEGIN")  # until the next write, or each read would lock the file
            return self._db.execute(query, (key,)).fetchone()
        except sqlite3.Error:
            with explained(self.path):  # only now, since entering it takes as long as the query
                raise

    def whole_answer(self, limits: Mapping[str, int | None], wanted: int | None) -> Reply | None:
        """An answer that fits `wanted`, among the keys of one request under other `limits`."""
        marks = ",".join("?" * len(limits))
        query = f"SELECT key, reply FROM answers WHERE key IN ({marks}) ORDER BY rowid"
        with explained(self.path):
            rows = self._db.execute(query, list(limits)).fetchall()
        for key, stored in rows:
            reply = Reply(**orjson.loads(stored))
            bounds = [bound for bound in (limits[key], reply.completion_tokens) if bound]
            if not reply.cut and (wanted is None or min(bounds, default=wanted + 1) <= wanted):
                return reply
        return None

    def limits(self, identity: str) -> set[int | None]:
        """Each `max_tokens` that may have been used with this identity, which itself has none."""
        query = "SELECT max_tokens FROM limits WHERE identity IN (?, '')"
        with explained(self.path):
            return {limit or None for (limit,) in self._db.execute(query, (identity,))}

    def tied(self, identity: str, marks: list[str]) -> str:
        """The identity of a Hub model whose weights have any of these marks; with none, the last.

        The first weights seen keep the plain identity, and so the replies stored under it before.
        """
        query = "SELECT mark, tied FROM weights WHERE identity = ? ORDER BY rowid DESC"
        with explained(self.path):
            seen: dict[str, str] = dict(self._db.execute(query, (identity,)).fetchall())
        unseen = digest([identity, marks]) if seen else identity
        tied = next((seen[mark] for mark in marks or seen if mark in seen), unseen)
        with suppress(sqlite3.OperationalError), self._db:
            rows = [(identity, mark, tied) for mark in marks]
            self._db.executemany("INSERT OR REPLACE INTO weights VALUES (?, ?, ?)", rows)
        return tied

    def note_limit(self, identity: str, max_tokens: int | None) -> None:
        # A full disk is reported when it has no room for the reply.
        with suppress(sqlite3.OperationalError), self._db:
            row = identity, max_tokens or 0
            self._db.execute("INSERT OR IGNORE INTO limits VALUES (?, ?)", row)

    def add(self, replies: Iterable[tuple[str, Reply]], model: str | None = None) -> None:
        """Commit replies. Raises `InputError` if there is no room for them."""
        with explained(self.path), self._db:
            for key, reply in replies:
                table = "answers" if reply.answered else "failures"
                row = (key, model, orjson.dumps(reply).decode())
                self._db.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?)", row)

    def has_failure(self, key: str, reply: Reply) -> bool:
        query = "SELECT 1 FROM failures WHERE key = ? AND reply = ?"
        with explained(self.path):
            return bool(self._db.execute(query, (key, orjson.dumps(reply).decode())).fetchone())

    def keep_spare_room(self) -> None:
        """Hold disk space that a full disk can give back to the calls then in flight."""
        if self._on_disk and not self._spare_made:
            self._spare_made = True
            with suppress(OSError):
                self._spare.write_bytes(bytes(SPARE_BYTES))

    def free_spare_room(self) -> None:
        if self._on_disk:
            self._spare.unlink(missing_ok=True)

    def close(self) -> None:
        self._write_aliases()
        self.free_spare_room()
        self._db.close()


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into advice."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(_unwritable(path, str(error))) from error
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is damaged or is not rankjudge's ({error}). Restore it from a copy, or move "
            "it away to ask again for what it held."
        ) from error


def has_answers_from(folder: Path | None, model: str) -> bool:
    if not folder or not (folder / FILE_NAME).exists():
        return False
    with suppress(sqlite3.Error), closing(sqlite3.connect(folder / FILE_NAME)) as db:
        query = (
            "SELECT 1 FROM answers WHERE model = ?1 UNION ALL "
            "SELECT 1 FROM failures WHERE model = ?1 AND json_extract(reply, '$.cut')"
        )
        return bool(db.execute(query, (model,)).fetchone())
    return True  # opening the store will say what is wrong with it


@asynccontextmanager
async def sole_use(folder: Path) -> AsyncIterator[None]:
    """Wait until no other process is calling from this folder, so that none pays twice."""
    from filelock import FileLock, Timeout

    lock, waiting = FileLock(folder / ".replies.lock"), False
    while not lock.is_locked:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            if not waiting:
                logger.warning("Another run is using %s; waiting for it to finish.", folder)
            waiting = True
            await asyncio.sleep(0.2)
        except OSError as error:
            raise InputError(_unwritable(folder, str(error.strerror))) from error
    try:
        yield
    finally:
        lock.release()


def _unwritable(path: Path, cause: str) -> str:
    return f"Cannot write to {path} ({cause}). Check that the disk has room and can be written to."
