"""The five kinds of model call that make and check one candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from rankjudge.core.conversations import Message, transcript
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import digest
from rankjudge.generation import replies
from rankjudge.generation.asking import Asker
from rankjudge.generation.sampling import Candidate
from rankjudge.judging.parsing import UnusableReply
from rankjudge.judging.prompt import Prompt
from rankjudge.models.chat import Request
from rankjudge.models.spec import Model

Side = Literal["better", "worse"]
Conversations = dict[Side, list[Message]]

BOTH_SIDES: tuple[Side, ...] = ("better", "worse")
STEP_NAMES = ("blueprint", "coherence", "render", "adherence", "grounding")


@cache
def step_prompt(step: str) -> Prompt:
    return Prompt(Path(__file__).with_name("prompts") / f"{step}.jinja")


@dataclass
class Steps:
    """One candidate's calls. Each raises `UnusableReply` if the model will not keep the format."""

    candidate: Candidate
    taxonomy: Taxonomy
    generator: Model
    verifier: Model
    asker: Asker
    seed: int
    repairs: int = 0
    reached: str = STEP_NAMES[0]  # the step of the latest call

    async def blueprint(
        self, draft: replies.Blueprints | None = None, objection: str = ""
    ) -> replies.Blueprints:
        n_rounds = self.candidate.n_rounds

        def check(blueprints: replies.Blueprints) -> None:
            self._expect_every_round(blueprints.better)
            self._expect_every_round(blueprints.worse)

        request = self._request(
            "blueprint",
            replies.reply_schema(replies.Blueprints, better=n_rounds, worse=n_rounds),
            draft=draft and draft.model_dump_json(),
            objection=objection,
        )
        return await self.asker.ask(self.generator, request, replies.Blueprints, check)

    async def coherence(self, blueprints: replies.Blueprints) -> replies.Coherence:
        schema = replies.reply_schema(replies.Coherence)
        request = self._request("coherence", schema, **_outlines(blueprints))
        return await self.asker.ask(self.verifier, request, replies.Coherence)

    async def render(
        self,
        side: Side,
        blueprints: replies.Blueprints,
        draft: Sequence[Message] = (),
        objection: str = "",
    ) -> list[Message]:
        # Batch files go by position, so that whoever answers one writes sound and flawed
        # conversations alike, and no style of theirs marks the label.
        position = "a" if (side == "better") == (self.candidate.verdict == "A") else "b"
        request = self._request(
            "render",
            replies.reply_schema(replies.Rendering, rounds=self.candidate.n_rounds),
            stage=f"render-{position}",
            blueprint=_outline(getattr(blueprints, side)),
            flaw=blueprints.flaw if side == "worse" else "",
            draft=transcript(draft),
            objection=objection,
        )
        rendering = await self.asker.ask(
            self.generator,
            request,
            replies.Rendering,
            lambda rendering: self._expect_every_round(rendering.rounds),
        )
        return [
            Message(role=role, content=content)
            for exchange in rendering.rounds
            for role, content in exchange
        ]

    async def adherence(
        self, blueprints: replies.Blueprints, conversations: Conversations
    ) -> replies.Adherence:
        schema = replies.reply_schema(replies.Adherence)
        values = _outlines(blueprints) | _transcripts(conversations)
        request = self._request("adherence", schema, **values)
        return await self.asker.ask(self.verifier, request, replies.Adherence)

    async def grounding(self, conversations: Conversations) -> replies.Grounding:
        def check(grounding: replies.Grounding) -> None:
            rounds = set(range(1, self.candidate.n_rounds + 1))
            unchecked = rounds - {claims.round for claims in grounding.better}
            rounds.remove(self.candidate.flawed_round)
            if unchecked := unchecked | rounds - {claims.round for claims in grounding.worse}:
                raise UnusableReply(f"round {min(unchecked)} was not checked")

        schema = replies.reply_schema(replies.Grounding)
        request = self._request("grounding", schema, **_transcripts(conversations))
        return await self.asker.ask(self.verifier, request, replies.Grounding, check)

    def _expect_every_round(self, rounds: Sequence[object]) -> None:
        if len(rounds) != self.candidate.n_rounds:
            raise UnusableReply(f"it has {len(rounds)} rounds, not {self.candidate.n_rounds}")

    def _request(
        self, step: str, schema: dict[str, Any], stage: str | None = None, **values: Any
    ) -> Request:
        candidate, self.reached = self.candidate, step
        known = vars(candidate) | {
            "document": candidate.document.text,
            "failure_types": self.taxonomy.failure_types,
        }
        # Two slots that happen to draw the same must not share a stored reply.
        attempt = int(digest([self.seed, candidate.candidate_id, self.repairs])[:7], 16)
        messages = step_prompt(step).messages(**known, **values)
        return Request(messages, schema, attempt, stage or step)


def _outline(blueprint: Sequence[replies.PlannedRound]) -> str:
    return "\n".join(
        f"Round {number}. User: {planned.user} Answer: {planned.answer}"
        for number, planned in enumerate(blueprint, start=1)
    )


def _outlines(blueprints: replies.Blueprints) -> dict[str, Any]:
    return {
        "better_blueprint": _outline(blueprints.better),
        "worse_blueprint": _outline(blueprints.worse),
        "flaw": blueprints.flaw,
    }


def _transcripts(conversations: Conversations) -> dict[str, Any]:
    return {side: transcript(conversation) for side, conversation in conversations.items()}
