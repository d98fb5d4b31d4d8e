"""LOGS: files and folders of real conversations, as distinct singles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from rankjudge.core.conversations import Conversation, conversation
from rankjudge.core.errors import InputError
from rankjudge.core.records import Item, Label
from rankjudge.core.text import counted, digest, plain_name
from rankjudge.readers.fastchat import read_answers, read_questions
from rankjudge.readers.folders import folder_files, noting, refuse_all
from rankjudge.readers.items import ITEM_HEADERS, collect_items
from rankjudge.readers.table_files import is_table, local_path
from rankjudge.readers.tables import Table, read_table

Log = tuple[str, Item]  # with where to find it again
_NOTHING: tuple[object, ...] = (None, [], "", "[]")


def read_logs(
    logs: str | Path | Sequence[str | Path],
    columns: Mapping[str, str] | None = None,
    domain: str | None = None,
) -> tuple[dict[str, Item], list[str]]:
    """The conversations in which an assistant speaks, by their place, and notes on the others.

    They come in the order of their hashes, so the first few are a fair sample.
    """
    notes: list[str] = []
    found: list[Log] = []
    problems: list[str] = []
    given = [logs] if isinstance(logs, str | Path) else logs
    files = [file for path in given for file in _files(local_path(path), notes)]
    for file in files:
        with noting(problems):
            table = read_table(file, ITEM_HEADERS, columns=columns, alone=len(files) == 1)
            found += _read(table, file, notes)
    refuse_all(problems)
    answered = [log for log in found if any(m["role"] == "assistant" for m in _said(log))]
    if not (distinct := _distinct(answered)):
        raise InputError(" ".join(["The logs hold no conversation with an answer.", *notes]))
    if skipped := len(found) - len(distinct):
        notes.append(
            f"Skipped: {counted(skipped, 'conversation')} without an answer, or repeating another "
            "or its start."
        )
    distinct.sort(key=lambda log: digest(_said(log)))
    domain = plain_name(domain or "")
    return {place: replace(log, domain=domain or log.domain) for place, log in distinct}, notes


def _said(log: Log) -> Conversation:
    return log[1].conversations[0]


def _distinct(logs: Sequence[Log]) -> list[Log]:
    """A log of requests holds a conversation once for each turn. Only the longest counts."""
    marks = [[log[1].context, *(digest(said)[:16] for said in _said(log))] for log in logs]
    order = sorted(range(len(logs)), key=marks.__getitem__, reverse=True)
    longest = [b for a, b in pairwise(order) if marks[a][: len(marks[b])] != marks[b]]
    return [logs[index] for index in order[:1] + longest]


def _files(path: Path, notes: list[str]) -> list[Path]:
    if (path / "question.jsonl").exists() and (path / "model_answer").is_dir():
        path /= "model_answer"
    return folder_files(path, is_table, notes) if path.is_dir() else [path]


def _read(table: Table, file: Path, notes: list[str]) -> Iterator[Log]:
    if "choices" in table and "question_id" in table:
        yield from _bench_answers(table, file)
        return
    if "role" not in table and 0 < len(table.coded("id").names) < len(table):
        # An id that repeats names a thread, and no one conversation.
        table = table.renamed(
            {"pair_id": ""} | ({} if "document_id" in table else {"document_id": "id"})
        )
    if "messages" in table:  # a session in which nothing was said is no fault of the file
        cells = {header: table.values(header) for header in table.headers}
        rows = [row for row, cell in enumerate(table.values("messages")) if cell not in _NOTHING]
        if 0 < len(rows) < len(table):
            notes.append(f"{table.name}: skipped {counted(len(table) - len(rows), 'empty row')}.")
            table = table.regrouped({h: [c[r] for r in rows] for h, c in cells.items()}, rows, ())
    items, its_notes, places, _ = collect_items([table])
    notes += its_notes
    for item in items:
        place = places[item.item_id]
        if not item.is_pair:
            yield place, item
            continue
        for side, said in zip("AB", item.conversations, strict=True):
            yield (
                f"{place}, {item.item_id} {side}",
                replace(item, conversations=(said,), label=Label()),
            )


def _bench_answers(answers: Table, file: Path) -> Iterator[Log]:
    """A model's answers in FastChat's layout, where the questions lie one folder up."""
    questions = read_questions(file.resolve().parents[1] / "question.jsonl")
    asked = {question.key: question.turns for question in questions}
    for key, turns in read_answers(answers, questions)[0].items():
        said = conversation(asked.get(key, ()), turns)
        yield f"{file}, question {key}", Item(key, (said,), document_id=key)
