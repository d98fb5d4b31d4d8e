"""Which answers are judged, alone or against which others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted
from rankjudge.judging.jury import Jury
from rankjudge.mtbench.folder import Bench, Mode, Question, Turns
from rankjudge.mtbench.naming import Referee


@dataclass(frozen=True)
class Match:
    """One turn of one question, with the answers of one model or of two."""

    question: Question
    turn: int
    models: tuple[str, ...]
    answers: tuple[Turns, ...]

    @property
    def turns(self) -> Turns:
        return self.question.turns[: self.turn]


def plan_matches(
    bench: Bench, questions: Sequence[Question], lineups: Sequence[tuple[str, ...]]
) -> tuple[list[Match], list[str]]:
    """A match for every turn that all of a line-up answered, and notes on the others."""
    matches = []
    for question in questions:
        for models in lineups:
            answers = tuple(bench.answers(model).get(question.key, ()) for model in models)
            turns = min(len(question.turns), *map(len, answers))
            matches += [Match(question, turn, models, answers) for turn in range(1, turns + 1)]
    lacking: Counter[str] = Counter()
    for model in sorted({model for models in lineups for model in models}):
        for question in questions:
            answered = bench.answers(model).get(question.key, ())
            lacking[model] += len(question.turns[len(answered) :])
    return matches, [
        f"Not judged: {counted(count, 'turn')} for which {model} has no answer, a failed one, "
        "or one to an earlier wording."
        for model, count in (+lacking).items()
    ]


def judgeable(matches: Sequence[Match], referee: Referee) -> tuple[list[Match], list[str]]:
    """Without the matches from which a jury excludes all its members, and a note on those."""
    kept = [m for m in matches if not isinstance(referee, Jury) or referee.seated(m.models)]
    left = len(matches) - len(kept)
    note = f"Not judged: {counted(left, 'turn')} with a model of every jury member's family."
    return kept, [note] if left else []


def lineups_for(
    bench: Bench, models: list[str], mode: Mode, baseline: str
) -> list[tuple[str, ...]]:
    if mode == "single":
        return [(model,) for model in models]
    lineups: list[tuple[str, ...]] = list(combinations(models, 2))
    if mode == "pairwise-baseline":
        (baseline,) = bench.models([baseline])
        lineups = [(model, baseline) for model in models if model != baseline]
    if not lineups:
        raise InputError(f"--mode {mode} needs the answers of two models.")
    return lineups
