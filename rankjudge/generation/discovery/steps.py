"""The two kinds of call: label one dialogue, and merge proposed types."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from rankjudge.core.conversations import transcript
from rankjudge.core.taxonomy import FailureType, Taxonomy
from rankjudge.core.text import name_key
from rankjudge.generation.asking import Asker
from rankjudge.generation.discovery.dialogues import Dialogue
from rankjudge.generation.replies import Shape, Text, reply_schema
from rankjudge.judging.parsing import UnusableReply
from rankjudge.judging.prompt import Prompt
from rankjudge.models.chat import Request
from rankjudge.models.spec import Model

NEW, SINGLE_TURN = "new", "single_turn"


class Label(Shape):
    round: int
    quote: str
    what_went_wrong: Text
    failure_type: str
    proposed_name: str


class Labels(Shape):
    failures: list[Label]


class NewType(Shape):
    proposals: list[int]
    name: Text
    description: Text
    good: str
    planting: str
    earliest_round: int


class Merger(Shape):
    new_types: list[NewType]
    covered: list[int]
    single_turn: list[int]


@dataclass(frozen=True)
class Finding:
    dialogue: str
    round: int
    failure_type: str  # of the taxonomy, or NEW or SINGLE_TURN
    proposed_name: str
    what_went_wrong: str
    quote: str | None  # None where the model's quotation is not in that round


@dataclass(frozen=True)
class Proposal:
    failure: FailureType
    evidence: list[Finding]

    @property
    def dialogues(self) -> int:
        return len({finding.dialogue for finding in self.evidence})


@dataclass
class Sorted:
    proposals: list[Proposal] = field(default_factory=list)
    covered: list[Finding] = field(default_factory=list)
    single_turn: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Steps:
    model: Model
    taxonomy: Taxonomy
    asker: Asker

    async def label(self, dialogue: Dialogue) -> list[Finding]:
        answers = dialogue.answers()
        kinds = {name_key(name): name for name in (NEW, SINGLE_TURN, *self.taxonomy.type_names)}

        def check(labels: Labels) -> None:
            if any(label.round not in answers for label in labels.failures):
                raise UnusableReply("it names a round without an answer")

        request = self._request("label", Labels, dialogue=transcript(dialogue.messages))
        labels = await self.asker.ask(self.model, request, Labels, check)
        return [
            Finding(
                dialogue.name,
                label.round,
                kinds.get(name_key(label.failure_type), NEW),
                label.proposed_name or label.failure_type,
                label.what_went_wrong,
                label.quote if name_key(label.quote) in name_key(answers[label.round]) else None,
            )
            for label in labels.failures
        ]

    async def merge(self, proposals: Sequence[Proposal]) -> Sorted:
        def check(merger: Merger) -> None:
            merged = [number for new in merger.new_types for number in new.proposals]
            numbers = sorted(merged + merger.covered + merger.single_turn)
            if numbers != list(range(1, len(proposals) + 1)):
                raise UnusableReply("it does not account for every proposal exactly once")

        def evidence(numbers: Sequence[int]) -> list[Finding]:
            return [finding for number in numbers for finding in proposals[number - 1].evidence]

        request = self._request("merge", Merger, proposals=proposals)
        merger = await self.asker.ask(self.model, request, Merger, check)
        result = Sorted([], evidence(merger.covered), evidence(merger.single_turn))
        for new in merger.new_types:
            described = new.model_dump(exclude={"proposals"})
            failure = FailureType(**described | {"earliest_round": max(new.earliest_round, 1)})
            result.proposals.append(Proposal(failure, evidence(new.proposals)))
        return result

    def _request(self, step: str, shape: type[Shape], **values: Any) -> Request:
        messages = _prompt(step).messages(failure_types=self.taxonomy.failure_types, **values)
        return Request(messages, reply_schema(shape), stage=step)


@cache
def _prompt(step: str) -> Prompt:
    return Prompt(Path(__file__).with_name("prompts") / f"{step}.jinja")
