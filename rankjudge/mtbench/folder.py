"""Reading a benchmark folder in FastChat's layout: its questions and the models' answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from rankjudge.core.errors import InputError
from rankjudge.core.text import digest, encodable
from rankjudge.judging.parsing import without_thinking
from rankjudge.mtbench.names import find_name
from rankjudge.readers.table_files import local_path
from rankjudge.readers.tables import Table, read_table

DEFAULT_FOLDER = Path("data/mt_bench")
DEFAULT_BASELINE = "gpt-3.5-turbo"
_FAILED = ("$ERROR$", "ERROR")

Mode = Literal["single", "pairwise-baseline", "pairwise-all"]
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


class Bench:
    """A folder with `question.jsonl`, `model_answer/`, `reference_answer/`, `model_judgment/`."""

    def __init__(self, folder: str | Path = DEFAULT_FOLDER) -> None:
        self.path = local_path(folder)
        self.question_file = self.path / "question.jsonl"
        self._answers: dict[str, Answers] = {}
        self._failed: dict[Path | None, dict[str, range]] = defaultdict(dict)

    @cached_property
    def questions(self) -> list[BenchQuestion]:
        if not self.question_file.exists():
            raise InputError(
                f"There is no {self.question_file}. Name the folder that holds question.jsonl."
            )
        return read_questions(self.question_file)

    def files(self, subfolder: str) -> dict[str, Path]:
        """By name, which for answers is the model's."""
        return {path.stem: path for path in sorted((self.path / subfolder).glob("[!.]*.jsonl"))}

    def models(self, wanted: Iterable[str] = ()) -> list[str]:
        """The names of the `wanted` models, or of all that have answers."""
        known = self.files("model_answer")
        if not known:
            raise InputError(
                f"{self.path / 'model_answer'} holds no answers; run `rankjudge mtbench answer`."
            )
        return list(dict.fromkeys(find_name(name, known, "answers") for name in wanted) or known)

    def answers(self, model: str) -> Answers:
        """None are found for a model without a file."""
        if model not in self._answers:
            path = self.files("model_answer").get(model)
            self._answers[model] = self.read_answers(path) if path and path.stat().st_size else {}
        return self._answers[model]

    def failed_turns(self, model: str) -> set[tuple[str, int]]:
        """By question key and number: each failed answer, and the turns after it."""
        self.answers(model)
        failed = self._failed[self.files("model_answer").get(model)]
        return {(key, turn) for key, turns in failed.items() for turn in turns}

    def read_answers(self, path: Path) -> Answers:
        """The first choice of each question's last row, as far as it answers today's wording.

        A model's thinking is no part of its answer.
        """
        table = read_table(path)
        table.require("question_id", "choices")
        asked = {question.key: question.hashes for question in self.questions}
        cells = (table.values("choices"), table.values("question_hashes"))
        answers = {}
        for row, (key, cell, hashes) in enumerate(zip(question_keys(table), *cells, strict=True)):
            first = cell[0] if isinstance(cell, list) and cell else None
            turns = _turns(first.get("turns")) if isinstance(first, dict) else None
            if turns is None:
                raise table.error(row, 'choices must look like [{"turns": ["an answer", ...]}]')
            wordings = zip(_turns(hashes) or (), asked.get(key, ()), strict=False)
            ends = [index for index, (then, now) in enumerate(wordings) if then != now]
            failed = [index for index, text in enumerate(turns) if text.strip() in _FAILED]
            last = len(asked.get(key, ()))
            self._failed[path][key] = range(min(failed, default=last) + 1, last + 1)
            answers[key] = tuple(map(without_thinking, turns[: min(ends + failed, default=None)]))
        return answers


def bench_around(source: Any) -> Bench | None:
    """The benchmark in one of whose subfolders `source` is a file."""
    if not isinstance(source, str | Path):
        return None
    bench = Bench(local_path(source).absolute().parent.parent)
    return bench if bench.question_file.exists() else None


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


def turns_hash(speakers: Sequence[Turns], turn: int) -> str:
    """What a judgment records of the texts that it saw, so that a later change shows."""
    return digest([turns[:turn] for turns in speakers])[:16]


def _turns(cell: Any) -> Turns | None:
    turns = cell if isinstance(cell, list) else [cell]
    if cell is None or any(isinstance(turn, dict | list) for turn in turns):
        return None
    return tuple(_FAILED[0] if turn is None else encodable(str(turn)) for turn in turns)
