"""`batch:` models: request files out, result files in, both in OpenAI's Batch format."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, count
from pathlib import Path
from typing import Any

import orjson

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted
from rankjudge.models.body import Body, request_body, with_extras
from rankjudge.models.chat import Reply, Request
from rankjudge.models.spec import Model
from rankjudge.models.store import Store
from rankjudge.models.wire import reply_from
from rankjudge.readers.files import write_file

MOST_LINES = 50_000
MOST_BYTES = 200_000_000
MOST_PROBLEMS_SHOWN = 10
_OWN_ID = re.compile(rb'\{"custom_id":"([0-9a-f]{32})"')


class BatchFolder:
    def __init__(self, run_folder: Path) -> None:
        self._root = run_folder / "batch"
        self._results = self._root / "results"
        self._labels: dict[str, str] = {}  # by slug
        self._wanted: dict[str, tuple[Model, Request]] = {}
        self._apart: dict[str, set[str]] = defaultdict(set)  # by request key
        self._problems: list[str] = []
        self._unclaimed: set[str] = set()  # answers just taken in, that nothing has asked for yet
        self.failures: dict[str, Reply] = {}
        self.request_files: tuple[Path, ...] = ()

    def enrol(self, model: Model) -> None:
        """Make this run responsible for the model's request files."""
        other = self._labels.setdefault(_slug(model.label).lower(), model.label)
        if other != model.label:
            raise InputError(f"{other!r} and {model.label!r} would share files; rename one.")

    def want(self, key: str, model: Model, request: Request) -> None:
        self._wanted.setdefault(key, (model, request))
        if request.apart:
            self._apart[key].add(request.apart)

    def claim(self, key: str) -> bool:
        """Whether this answer is new in this run, and has not been claimed before."""
        is_new = key in self._unclaimed
        self._unclaimed.discard(key)
        return is_new

    def take_in(self, store: Store) -> None:
        """Store every result in the folder, whether or not this run will ask for it."""
        files = [path for path in self._root.rglob("[!.]*") if path.is_file()]
        # Oldest first, so that the first answer to arrive is the one that stays.
        for path in sorted(files, key=lambda path: (path.stat().st_mtime_ns, path)):
            if path.suffix.lower() == ".jsonl":
                store.add(self._news(path, store))
            elif path.parent == self._results:
                self._problems.append(f"{path} was not read: result files end in .jsonl.")

    def _news(self, path: Path, store: Store) -> Iterator[tuple[str, Reply]]:
        for number, line in _other_than_requests(path):
            try:
                key, (status, body) = result_in(line)
            except ValueError as error:
                self._problems.append(f"{path}, line {number} was skipped: {error}.")
                continue
            if store.answer(key):
                continue
            reply = _reply(status, body)
            if not (reply.answered or reply.cut):
                self.failures[key] = reply
            if reply.answered or not store.has_failure(key, reply):
                if reply.answered or reply.cut:
                    self._unclaimed.add(key)
                yield key, reply

    def write_requests(self, store: Store) -> None:
        """Replace the enrolled models' request files with what they still lack."""
        folder, written = self._root / "requests", []
        earlier = set(filter(_holds_requests, folder.glob("*.jsonl")))
        groups = defaultdict(list)
        for key, (model, request) in sorted(self._wanted.items()):
            groups[f"{_slug(model.label)}-{_slug(request.stage)}"].append(key)
        for name, keys in sorted(groups.items()):
            sets = self._kept_apart(keys)
            parts = ((lines, last) for one in sets for lines, last in self._parts(one))
            for number, (lines, is_last) in enumerate(parts, start=1):
                suffix = "" if number == 1 and is_last and len(sets) == 1 else f"-{number}"
                path = folder / f"{name}{suffix}.jsonl"
                if path.exists() and path not in earlier:
                    self._set_aside(path)
                write_file(path, b"".join(lines))
                written.append(path)
        for path in earlier - set(written):
            if path.name.partition("-")[0].lower() in self._labels:
                path.unlink()
            else:
                self._prune(path, store)
        if written:
            self._results.mkdir(exist_ok=True)
        self.request_files = tuple(written)

    def _prune(self, path: Path, store: Store) -> None:
        """Another judge's file gives up what is answered or filed anew, lest it be paid twice."""
        lines = path.read_bytes().splitlines(keepends=True)
        keys = (found[1].decode() if (found := _OWN_ID.match(line)) else "" for line in lines)
        kept = list(compress(lines, (not (k in self._wanted or store.final(k)) for k in keys)))
        if lines and not kept:
            path.unlink()
        elif len(kept) < len(lines):
            write_file(path, b"".join(kept))

    def _kept_apart(self, keys: list[str]) -> list[list[str]]:
        """Each request joins the first set that holds none of its kin."""
        sets: dict[int, list[str]] = defaultdict(list)
        taken: dict[str, set[int]] = defaultdict(set)
        for key in keys:
            closed = {number for apart in self._apart[key] for number in taken[apart]}
            number = next(number for number in count() if number not in closed)
            sets[number].append(key)
            for apart in self._apart[key]:
                taken[apart].add(number)
        return list(sets.values())

    def _parts(self, keys: list[str]) -> Iterator[tuple[list[bytes], bool]]:
        lines: list[bytes] = []
        size = 0
        for key in keys:
            model, request = self._wanted[key]
            line = request_line(key, with_extras(request_body(model, request), model))
            if lines and (len(lines) == MOST_LINES or size + len(line) > MOST_BYTES):
                yield lines, False
                lines, size = [], 0
            lines.append(line)
            size += len(line)
        yield lines, True

    def _set_aside(self, path: Path) -> None:
        """Results were saved over their requests; they must outlive the new requests."""
        self._results.mkdir(exist_ok=True)
        path.rename(self._results / f"{path.stem}-{path.stat().st_mtime_ns}.jsonl")

    def notes(self) -> list[str]:
        notes = self._problems[:MOST_PROBLEMS_SHOWN]
        if more := len(self._problems) - len(notes):
            notes.append(f"{more:,} more lines or files were skipped.")
        if self._unclaimed:
            notes.append(
                f"This run had no use for {counted(len(self._unclaimed), 'new result')} (such as "
                f"{min(self._unclaimed)}), now kept for a run that does."
            )
        if self.request_files:
            notes.append(
                f"Waiting for the results of {counted(len(self._wanted), 'request')} in:\n"
                + "".join(f"  {path}\n" for path in self.request_files)
                + "Run them with OpenAI's Batch API, `vllm run-batch` or the like, put the result "
                f"files (*.jsonl) in {self._results}, and run this command again."
            )
        return notes


def request_line(key: str, body: Body) -> bytes:
    row = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
    line = orjson.dumps(row) + b"\n"
    for character in "\x85\u2028\u2029":  # some readers split lines at these
        line = line.replace(character.encode(), b"\\u%04x" % ord(character))
    return line


def _slug(name: str) -> str:
    """Without hyphens, which separate the parts of a file's name."""
    return re.sub(r"\W+", "_", name).strip("_")[-120:] or "model"


def _other_than_requests(path: Path) -> Iterator[tuple[int, bytes]]:
    # As bytes: a file cut inside a character must still give up its whole lines.
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if line.strip() and not _is_request(line):
                    yield number, line
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _holds_requests(path: Path) -> bool:
    return not any(_other_than_requests(path))


def _is_request(line: bytes) -> bool:
    # Quotes inside a text are escaped, so these match keys, and most lines need no parsing.
    if b'"url"' not in line:
        return False
    if b'"response"' not in line and b'"error"' not in line:
        return True
    try:
        return not {"response", "error"} & set(_row(line))
    except ValueError:
        return False


def _row(line: bytes) -> dict[str, Any]:
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("it is cut short or is not UTF-8") from None
    except (ValueError, RecursionError):
        raise ValueError("it is cut short or is not JSON") from None
    if not isinstance(row, dict):
        raise ValueError("it is not a JSON object")
    return row


def result_in(line: bytes) -> tuple[str, tuple[int, Any]]:
    """The key, status and body in a line of results. Raises `ValueError` with the cause."""
    row = _row(line)
    key = row.get("custom_id")
    if not isinstance(key, str) or not re.fullmatch("[0-9a-f]{32}", key):
        raise ValueError(f"its custom_id, {key!r:.60}, is not one that rankjudge wrote")
    if not isinstance(row.get("response"), dict):
        if not row.get("error"):
            raise ValueError("it has neither a response object nor an error")
        return key, (408 if "expired" in str(row["error"]) else 499, {"error": row["error"]})
    status = row["response"].get("status_code")
    return key, (status if type(status) is int else 200, row["response"].get("body") or row)


def _reply(status: int, body: Any) -> Reply:
    is_completion = isinstance(body, dict) and (status != 200 or body.keys() & {"choices", "error"})
    reply = reply_from(body if is_completion else {"choices": None}, status)
    if reply.outcome == "error":
        return replace(reply, error=f"the batch request failed: {reply.error}")
    return reply
