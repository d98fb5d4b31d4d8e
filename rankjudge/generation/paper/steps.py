"""The five kinds of call that make and check one candidate, and the shapes of their replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rankjudge.core.conversations import Conversation, Message, transcript
from rankjudge.generation.calls import (
    Asker,
    Shape,
    Text,
    attempt_number,
    expect_rounds,
    prompt,
    reply_schema,
)
from rankjudge.generation.jobs import Settings
from rankjudge.generation.sampling import Candidate
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.chat import Request
from rankjudge.models.spec import Model

Side = Literal["better", "worse"]
Conversations = dict[Side, Conversation]

BOTH_SIDES: tuple[Side, ...] = ("better", "worse")


class PlannedRound(Shape):
    user: Text
    answer: Text


class Blueprints(Shape):
    better: list[PlannedRound]
    worse: list[PlannedRound]
    flaw: Text


class Coherence(Shape):
    reason: str
    fits_document: bool
    fits_behavior: bool
    flaw_fits: bool
    rest_is_sound: bool


class Failure(Shape):
    round: int
    failure_type: str


class SideAdherence(Shape):
    reason: str
    failures: list[Failure]
    follows_blueprint: bool
    gives_itself_away: bool


class Adherence(Shape):
    better: SideAdherence
    worse: SideAdherence


class RoundClaims(Shape):
    round: int
    supported: list[str]
    unsupported: list[str]


class Grounding(Shape):
    better: list[RoundClaims]
    worse: list[RoundClaims]


@dataclass
class Steps:
    """One candidate's calls. Each raises `UnusableReply` if the model will not keep the format."""

    candidate: Candidate
    settings: Settings
    asker: Asker
    repairs: int = 0
    reached: str = "blueprint"  # the step of the latest call

    @property
    def generator(self) -> Model:
        return self.settings.generator(self.candidate.generator)

    async def blueprint(self, draft: Blueprints | None = None, objection: str = "") -> Blueprints:
        n_rounds = self.candidate.n_rounds

        def check(blueprints: Blueprints) -> None:
            expect_rounds(len(blueprints.better), n_rounds)
            expect_rounds(len(blueprints.worse), n_rounds)

        request = self._request(
            "blueprint",
            reply_schema(Blueprints, better=n_rounds, worse=n_rounds),
            draft=draft and draft.model_dump_json(),
            objection=objection,
        )
        return await self.asker.ask(self.generator, request, Blueprints, check)

    async def coherence(self, blueprints: Blueprints) -> Coherence:
        schema = reply_schema(Coherence)
        request = self._request("coherence", schema, **_outlines(blueprints))
        return await self.asker.ask(self.settings.verifier, request, Coherence)

    async def render(
        self,
        side: Side,
        blueprints: Blueprints,
        draft: Sequence[Message] = (),
        objection: str = "",
    ) -> Conversation:
        # Batch files go by position, so that whoever answers one writes sound and flawed
        # conversations alike, and no style of theirs marks the label.
        position = "a" if (side == "better") == (self.candidate.verdict == "A") else "b"
        request = self._request(
            "render",
            None,
            stage=f"render-{position}",
            blueprint=_outline(getattr(blueprints, side)),
            flaw=blueprints.flaw if side == "worse" else "",
            draft=transcript(draft),
            objection=objection,
        )
        return await self.asker.conversation(self.generator, request, self.candidate.n_rounds)

    async def adherence(self, blueprints: Blueprints, conversations: Conversations) -> Adherence:
        schema = reply_schema(Adherence)
        values = _outlines(blueprints) | _transcripts(conversations)
        request = self._request("adherence", schema, **values)
        return await self.asker.ask(self.settings.verifier, request, Adherence)

    async def grounding(self, conversations: Conversations) -> Grounding:
        def check(grounding: Grounding) -> None:
            rounds = set(range(1, self.candidate.n_rounds + 1))
            unchecked = rounds - {claims.round for claims in grounding.better}
            rounds.remove(self.candidate.flawed_round)
            if unchecked := unchecked | rounds - {claims.round for claims in grounding.worse}:
                raise UnusableReply(f"round {min(unchecked)} was not checked")

        schema = reply_schema(Grounding)
        request = self._request("grounding", schema, **_transcripts(conversations))
        return await self.asker.ask(self.settings.verifier, request, Grounding, check)

    def _request(
        self, step: str, schema: dict[str, Any] | None, stage: str | None = None, **values: Any
    ) -> Request:
        candidate, self.reached = self.candidate, step
        known = vars(candidate) | {
            "document": candidate.document.text,
            "failure_types": self.settings.taxonomy.failure_types,
            "language": self.settings.language,
        }
        attempt = attempt_number(self.settings.seed, candidate.candidate_id, self.repairs)
        messages = prompt(step).messages(**known, **values)
        return Request(messages, schema, attempt, stage or step)


def _outline(blueprint: Sequence[PlannedRound]) -> str:
    return "\n".join(
        f"Round {number}. User: {planned.user} Answer: {planned.answer}"
        for number, planned in enumerate(blueprint, start=1)
    )


def _outlines(blueprints: Blueprints) -> dict[str, Any]:
    return {
        "better_blueprint": _outline(blueprints.better),
        "worse_blueprint": _outline(blueprints.worse),
        "flaw": blueprints.flaw,
    }


def _transcripts(conversations: Conversations) -> dict[str, Any]:
    return {side: transcript(conversation) for side, conversation in conversations.items()}
