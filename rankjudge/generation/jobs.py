"""What the plantings share: a build's settings, and a job with its record and its estimate."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rankjudge.core.records import Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.generation.calls import Asker, prompt
from rankjudge.models.caller import Caller
from rankjudge.models.report import Plan, total
from rankjudge.models.spec import Model
from rankjudge.models.tokens import estimate_tokens

# A call that is still to come: its prompt, its model, and the tokens that it reads and writes
# besides the prompt's own text.
Call = tuple[str, Model, int, int]
REPORT_TOKENS = 200  # a verifier's typical reply


@dataclass(frozen=True)
class Settings:
    caller: Caller
    taxonomy: Taxonomy
    generators: Sequence[Model]
    verifier: Model
    rounds: tuple[int, int]
    pairs_per_base: int
    language: str | None
    max_repairs: int
    max_candidates: int
    avoid: Mapping[str, Sequence[str]]
    seed: int

    def generator(self, turn: int) -> Model:
        return self.generators[turn % len(self.generators)]


class Job(ABC):
    """A part of a build that depends on no other: a pair of the paper's, a base or a log.

    `items` and `checks` grow as it runs, so a job that is left waiting still shows how far it got.
    """

    def __init__(self, settings: Settings, wanted: int) -> None:
        self.settings = settings
        self.wanted = wanted  # flaws to plant
        self.items: list[Item] = []  # one for each flaw that is verified
        self.checks: list[dict[str, Any]] = []  # rows of the verification table
        self.asker = Asker(settings.caller)
        self.finished = False

    @abstractmethod
    async def run(self) -> None: ...

    @abstractmethod
    def calls_to_come(self) -> Iterator[Call]:
        """From where `run` was left waiting, if every remaining check passes."""

    def record(self, check: str, objection: str = "", **columns: Any) -> None:
        """Add a row, with what the job has spent since its previous one."""
        spent = {"calls": len(self.asker.received), **total(self.asker.received)}
        self.asker.received.clear()
        outcome = {"check": check, "passed": not objection, "reason": objection or None}
        self.checks.append(columns | outcome | spent | {"verifier": self.settings.verifier.label})

    def keep(self, item: Item, candidate_id: str) -> None:
        self.items.append(item)
        for row in self.checks:
            if row["candidate_id"] == candidate_id:
                row["pair_id"] = item.item_id


def conversation_tokens(answer_words: Iterable[int]) -> int:
    return sum(round(1.4 * words) + 40 for words in answer_words)


def estimate(waiting: Iterable[Job]) -> dict[str, dict[str, Any]]:
    """Calls, tokens and cost for each model."""
    planned: dict[str, Plan] = {}
    for job in waiting:
        types = "".join(failure.description for failure in job.settings.taxonomy.failure_types)
        for step, model, reads, writes in job.calls_to_come():
            reads += estimate_tokens(prompt(step).source + types)
            plan, batched = planned.get(model.label, Plan()), job.settings.caller.is_batched(model)
            planned[model.label] = plan.adding(model, reads, writes, batched)
    return {label: asdict(plan) for label, plan in planned.items()}
