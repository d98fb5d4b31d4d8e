"""Bringing a reply store from version 1 to version 2. Nothing that was paid for is deleted."""

import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import orjson

from rankjudge.models.chat import Reply

_USUAL_LIMITS = {0, *(base << shift for base in (500, 512) for shift in range(7))}
_OWN_PROCESS = ("python:", "local:", "reward:")


def upgrade(db: sqlite3.Connection, folder: Path) -> None:
    """Find the limits that the keys hide, and retract what was wrongly taken for an answer."""
    if not (rows := _rows(db)):
        return
    cut_at = Counter(reply.completion_tokens for *_, reply in rows if reply.cut)
    limits = _USUAL_LIMITS | {count for count, _ in cut_at.most_common(8) if count}
    with suppress(OSError):
        record = (folder / "run.json").read_bytes()
        limits |= set(map(int, re.findall(rb'"max_tokens": ?(\d+)', record)))
    db.executemany("INSERT INTO limits VALUES ('', ?)", [(limit,) for limit in sorted(limits)])

    served = defaultdict(list)
    for *_, model, reply in rows:
        served[model].append(reply)
    contexts = {model: _contexts(served[model]) for model in served if model.startswith("server:")}
    for table, rowid, key, model, reply in rows:
        if model.startswith(_OWN_PROCESS):
            continue
        was_cut = reply.prompt_tokens in contexts.get(model, ())
        mended = reply.to_cut_prompt() if was_cut else reply.unless_empty()
        if mended is not reply:
            db.execute(f"DELETE FROM {table} WHERE rowid = ?", (rowid,))
            row = key, model or None, orjson.dumps(mended).decode()
            home = "answers" if mended.answered else "failures"
            db.execute(f"INSERT INTO {home} VALUES (?, ?, ?)", row)


def _rows(db: sqlite3.Connection) -> list[tuple[str, int, str, str, Reply]]:
    return [
        (table, rowid, key, model or "", Reply(**orjson.loads(reply)))
        for table in ("answers", "failures")
        for rowid, key, model, reply in db.execute(f"SELECT rowid, * FROM {table}")
    ]


def _contexts(replies: list[Reply]) -> set[int]:
    """The lengths to which a server cut prompts: where it was caught, or counts pile up."""
    counts = Counter(reply.prompt_tokens for reply in replies if reply.prompt_tokens)
    caught = {r.prompt_tokens for r in replies if "server cut the prompt" in (r.error or "")}
    longest = max(counts, default=0)

    def is_context(count: int) -> bool:
        near = sum(counts[count + step] for step in range(-10, 11) if step)
        piles_up = counts[count] > max(near, 2) and len(counts) > 1
        if count % 512 == 0:
            return count == longest or piles_up
        return count % 100 == 0 and 500 < count == longest and piles_up

    return {count for count in counts if count in caught or is_context(count)}
