"""Logs as dialogues: chat `messages`, MT-Bench answers, or MT-Bench-101 histories."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from rankjudge.core.conversations import Message, conversation
from rankjudge.core.errors import InputError
from rankjudge.core.text import counted, digest, encodable, name_key
from rankjudge.mtbench.folder import Bench
from rankjudge.readers.document_files import folder_files, some
from rankjudge.readers.table_files import TABLE_SUFFIXES, local_path, parse_json, table_suffix
from rankjudge.readers.tables import Table, read_table

_COLUMNS = ("messages", "conversation", "conversations", "history")
_IDS = ("conversation_id", "dialogue_id", "session_id", "chat_id", "thread_id", "session")
_HEADERS = (*_COLUMNS, *_IDS, "role", "content")
_ROLES = dict.fromkeys(("human", "customer"), "user")
_ROLES |= dict.fromkeys(("gpt", "bot", "model", "ai", "agent"), "assistant")
_KNOWN_ROLES = {"user", "assistant", "system", "developer", "tool", "function"}


@dataclass(frozen=True)
class Dialogue:
    name: str  # where to find it again; no two share one
    messages: list[Message]

    def answers(self) -> dict[int, str]:
        """What the assistant said in each round."""
        answers: dict[int, str] = {}
        round_number = 0
        for message in self.messages:
            round_number += message["role"] == "user"
            if message["role"] == "assistant":
                answers[round_number] = f"{answers.get(round_number, '')} {message['content']}"
        return answers


def read_dialogues(logs: Sequence[str | Path]) -> tuple[list[Dialogue], list[str]]:
    """The distinct dialogues in which an assistant speaks, and notes on the others."""
    notes: list[str] = []
    found = [dialogue for log in logs for dialogue in _read(local_path(log), notes)]
    distinct = _distinct([dialogue for dialogue in found if dialogue.answers()])
    if unknown := {message["role"] for one in found for message in one.messages} - _KNOWN_ROLES:
        notes.append(f"These roles count as neither user nor assistant: {sorted(unknown)!r:.200}.")
    if not distinct:
        raise InputError(
            " ".join(["The logs hold no dialogue in which an assistant answers.", *notes])
        )
    if skipped := len(found) - len(distinct):
        notes.append(
            f"Skipped: {counted(skipped, 'dialogue')} without an answer, or repeating another "
            "or its start."
        )
    return sorted(distinct, key=lambda dialogue: digest(dialogue.messages)), notes


def _distinct(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """A log of requests holds a dialogue once for each turn. Only the longest counts."""
    ordered = sorted(
        dialogues, key=lambda one: [(m["role"], m["content"]) for m in one.messages], reverse=True
    )
    return ordered[:1] + [
        one
        for before, one in pairwise(ordered)
        if before.messages[: len(one.messages)] != one.messages
    ]


def _read(path: Path, notes: list[str]) -> Iterator[Dialogue]:
    if (bench := Bench(path)).question_file.exists():
        for model in bench.models():
            yield from _bench_dialogues(bench, bench.files("model_answer")[model])
    elif path.is_dir():
        files = folder_files(path, notes)
        if others := [str(file) for file in files if table_suffix(file) not in TABLE_SUFFIXES]:
            notes.append(f"Skipped as not a table: {some(others)}.")
        for file in files:
            if table_suffix(file) in TABLE_SUFFIXES:
                yield from _read(file, notes)
    elif "choices" in (table := read_table(path, _HEADERS)) and "question_id" in table:
        yield from _bench_dialogues(Bench(path.resolve().parents[1]), path)
    else:
        yield from _table_dialogues(table, notes)


def _bench_dialogues(bench: Bench, file: Path) -> Iterator[Dialogue]:
    answers = bench.read_answers(file)
    for question in bench.questions:
        if question.key in answers:
            messages = conversation(question.turns, answers[question.key])
            yield Dialogue(f"{file}, question {question.key}", messages)


def _gathered(table: Table, notes: list[str]) -> Table:
    """From a row for each message to a row for each dialogue."""
    column = table.first_of(*_IDS, "conversation", "dialogue")
    if not column and 0 < len(table.coded("id").names) < len(table):  # so not the messages' ids
        column = "id"
    if not column:
        notes.append(f"{table.name} has no column {_IDS[0]}, so it is read as one dialogue.")
    ids = table.names(column or _IDS[0], required=bool(column)).to_pylist()
    logs: dict[str | None, list[dict[str, Any]]] = {}
    for key, role, content in zip(ids, table.values("role"), table.values("content"), strict=True):
        logs.setdefault(key, []).append({"role": role, "content": content})
    return read_table({"id": [*logs], "messages": [*logs.values()]}, name=table.name)


def _table_dialogues(table: Table, notes: list[str]) -> Iterator[Dialogue]:
    if "role" in table and "content" in table:
        table = _gathered(table, notes)
    if not (column := table.first_of(*_COLUMNS)):
        raise InputError(f"{table.name} needs a column messages or history. {table.listing()}")
    ids = table.names(table.first_of("id", *_IDS) or "id").to_pylist()
    uses = Counter(ids)
    for row, cell in enumerate(table.values(column)):
        try:
            entries = parse_json(cell) if isinstance(cell, str) else cell or ()
            messages = [message for entry in entries for message in _messages(entry)]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise table.error(row, f"{column} must be a list of messages") from None
        by_id = ids[row] and uses[ids[row]] == 1
        yield Dialogue(f"{table.name}, id {ids[row]}" if by_id else table.place(row), messages)


def _messages(entry: Mapping[str, Any]) -> Iterator[Message]:
    if "role" in entry:
        said = [(entry["role"], entry.get("content"))]
    elif "from" in entry:
        said = [(entry["from"], entry["value"])]
    else:
        said = [("user", entry["user"]), ("assistant", entry["bot"])]
    for speaker, content in said:
        if isinstance(content, list):
            content = "\n".join(part.get("text") or f"[{part['type']}]" for part in content)
        if content is not None:  # None: a call to a tool
            role = name_key(speaker.strip())
            yield Message(role=_ROLES.get(role, role), content=encodable(str(content)))
