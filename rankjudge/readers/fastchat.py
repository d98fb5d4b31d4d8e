"""FastChat's files of questions and of answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rankjudge.core.text import digest, encodable
from rankjudge.core.thinking import without_thinking
from rankjudge.readers.tables import Table, read_table

_FAILED = ("$ERROR$", "ERROR")

Turns = tuple[str, ...]
Answers = dict[str, Turns]  # by question key; the turns before the first failed or outdated one


@dataclass(frozen=True)
class BenchQuestion:
    key: str  # `question_id` as text, so that 81 and "81" are one question
    question_id: Any  # as written
    category: str | None
    turns: Turns
    reference: Turns = ()
    temperature: float | None = None

    @cached_property
    def hashes(self) -> list[str]:
        """What an answer records of each turn, so that a later rewording shows."""
        return [digest(turn)[:8] for turn in self.turns]


def read_questions(path: Path) -> list[BenchQuestion]:
    table = read_table(path)
    table.require("question_id", "turns")
    columns = zip(
        question_keys(table),
        table.values("question_id"),
        table.names("category").to_pylist(),
        table.values("turns"),
        table.values("reference"),
        table.decimals("required_temperature").tolist(),
        strict=True,
    )
    questions: dict[str, BenchQuestion] = {}
    for row, (key, written, category, cell, reference, temperature) in enumerate(columns):
        turns = _turns(cell)
        if not turns or not all(map(str.strip, turns)) or _FAILED[0] in turns:
            raise table.error(row, "turns must be a list of the user's messages, none empty")
        if (references := _turns(reference or ("0" if reference == 0 else []))) is None:
            raise table.error(row, "reference must be a list of texts, one for each turn")
        if key in questions:
            raise table.error(row, f"question_id {key} is used twice")
        if temperature < 0:
            raise table.error(row, "required_temperature is negative")
        required = temperature if temperature >= 0 else None
        questions[key] = BenchQuestion(key, written, category, turns, references, required)
    return list(questions.values())


def question_keys(table: Table) -> list[str]:
    return list(table.names("question_id", required=True).to_pylist())


def read_answers(
    table: Table, questions: Sequence[BenchQuestion]
) -> tuple[Answers, dict[str, range]]:
    """The first choice of each question's last row, as far as it answers today's wording.

    Thinking is no part of an answer. The ranges number each failed turn and those after it.
    """
    table.require("question_id", "choices")
    asked = {question.key: question.hashes for question in questions}
    cells = (table.values("choices"), table.values("question_hashes"))
    answers, lost = {}, {}
    for row, (key, cell, hashes) in enumerate(zip(question_keys(table), *cells, strict=True)):
        first = cell[0] if isinstance(cell, list) and cell else None
        turns = _turns(first.get("turns")) if isinstance(first, dict) else None
        if turns is None:
            raise table.error(row, 'choices must look like [{"turns": ["an answer", ...]}]')
        wordings = zip(_turns(hashes) or (), asked.get(key, ()), strict=False)
        ends = [index for index, (then, now) in enumerate(wordings) if then != now]
        failed = [index for index, text in enumerate(turns) if text.strip() in _FAILED]
        last = len(asked.get(key, ()))
        lost[key] = range(min(failed, default=last) + 1, last + 1)
        answers[key] = tuple(map(without_thinking, turns[: min(ends + failed, default=None)]))
    return answers, lost


def _turns(cell: Any) -> Turns | None:
    turns = cell if isinstance(cell, list) else [cell]
    if cell is None or any(isinstance(turn, dict | list) for turn in turns):
        return None
    return tuple(_FAILED[0] if turn is None else encodable(str(turn)) for turn in turns)
