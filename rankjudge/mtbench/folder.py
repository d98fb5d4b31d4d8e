"""A benchmark folder in FastChat's layout: its questions and the models' answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from rankjudge.core.errors import InputError
from rankjudge.core.text import digest
from rankjudge.mtbench.names import find_name
from rankjudge.readers.fastchat import Answers, BenchQuestion, Turns, read_answers, read_questions
from rankjudge.readers.table_files import local_path
from rankjudge.readers.tables import read_table

DEFAULT_FOLDER = Path("data/mt_bench")
DEFAULT_BASELINE = "gpt-3.5-turbo"

Mode = Literal["single", "pairwise-baseline", "pairwise-all"]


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
        answers, self._failed[path] = read_answers(read_table(path), self.questions)
        return answers


def bench_around(source: Any) -> Bench | None:
    """The benchmark in one of whose subfolders `source` is a file."""
    if not isinstance(source, str | Path):
        return None
    bench = Bench(local_path(source).absolute().parent.parent)
    return bench if bench.question_file.exists() else None


def turns_hash(speakers: Sequence[Turns], turn: int) -> str:
    """What a judgment records of the texts that it saw, so that a later change shows."""
    return digest([turns[:turn] for turns in speakers])[:16]
