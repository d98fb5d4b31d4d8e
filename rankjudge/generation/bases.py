"""Twins from a document: two sound conversations are written, and each type is planted in both."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rankjudge.core.conversations import Conversation, transcript
from rankjudge.core.records import Document, Item, Verdict
from rankjudge.core.taxonomy import FailureType
from rankjudge.core.text import digest
from rankjudge.generation.calls import attempt_number, prompt
from rankjudge.generation.jobs import REPORT_TOKENS, Call, Settings, conversation_tokens
from rankjudge.generation.mirror import MirrorJob, Plant, twins
from rankjudge.generation.plan import Slot
from rankjudge.generation.sampling import SIDES, card, shuffled
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.blocking import all_finished
from rankjudge.models.chat import Request
from rankjudge.models.tokens import estimate_tokens
from rankjudge.readers.passages import length_in_words, split_passages

# Words and form. Both sides of a base get the same ones, in another order.
_ANSWERS = (
    (15, "a sentence or two"),
    (30, "plain prose"),
    (40, "conversational"),
    (45, "a lead sentence, then a short list"),
    (60, "one paragraph"),
    (80, "two short paragraphs"),
)
_WORDS_FOR_A_ROUND = 100  # of the document
_QUOTED = 80  # characters that mark where a part begins or ends


class BaseJob(MirrorJob):
    """Fills a slot. A type that finds no twins in one base is tried in a new one."""

    def __init__(self, settings: Settings, slot: Slot) -> None:
        super().__init__(settings, 2 * slot.wanted)
        self._slot = slot
        self._answers: list[tuple[int, str]] = []
        self.generator = settings.generator(slot.number)

    async def run(self) -> None:
        missing = list(self._slot.failures)
        wanted = missing[: self._slot.wanted]
        for candidate in range(self.settings.max_candidates):
            self._begin(candidate, missing)
            try:
                if await self._sound_base():
                    await self.plant()
            finally:  # twins that are ready count while others wait
                missing = [f for f in missing if not self._keep_twins(f, f in wanted)]
            for plant in self.plants:
                if plant.verified and plant.failure in missing:
                    self.note(plant, "twin", "Its twin was rejected.")
            if not set(missing) & set(wanted):
                return

    def calls_to_come(self) -> Iterator[Call]:
        document = estimate_tokens(self.base.context)
        written = conversation_tokens(words for words, _ in self._answers)
        if self.reached == "write":
            yield from [("write", self.generator, document, written)] * 2
        if self.reached in ("write", "screen"):
            yield "verify", self.settings.verifier, document + 2 * written, REPORT_TOKENS
        unverified = sum(not plant.verified for plant in self.plants)
        yield from self.planting_calls(document + 2 * written, unverified)

    def _begin(self, candidate: int, failures: Sequence[FailureType]) -> None:
        """Draw what the base will be, from its document and its place in the plan alone."""
        settings, number = self.settings, self._slot.number
        # A document gets two chances before the slot moves to its spare.
        document: Document = self._slot.spare if candidate > 1 else self._slot.document
        base_id = f"base-{digest([settings.seed, document.text, number, candidate])[:12]}"
        behaviors = settings.taxonomy.user_behaviors
        behavior = card(f"{settings.seed} behavior {candidate}", behaviors, number)
        lengths = range(settings.rounds[0], settings.rounds[1] + 1)
        dealt = card(f"{settings.seed} rounds", lengths, number)
        n_rounds = max(dealt, *(failure.earliest_round for failure in failures))
        self._manner = behavior
        self._answers = [card(f"{base_id} answers", _ANSWERS, n) for n in range(n_rounds)]
        self.base = Item(
            base_id,
            (),
            context=document.text,
            domain=document.domain,
            user_behavior=behavior.name,
            generator=self.generator.label,
            document_id=document.document_id,
            base_id=base_id,
            language=settings.language,
        )
        rounds = {side: _openings(f"{base_id} {side}", failures, n_rounds) for side in SIDES}
        self.plants = [Plant(f, side, rounds[side][f]) for f in failures for side in SIDES]

    async def _sound_base(self) -> bool:
        drafts: dict[Verdict, Conversation] = {}
        objections = dict.fromkeys(SIDES, "")
        for repairs in range(self.settings.max_repairs + 1):
            self.repairs = repairs
            try:
                written = await all_finished(
                    self._write(side, drafts.get(side, []), objection)
                    for side, objection in objections.items()
                )
                drafts |= dict(zip(objections, written, strict=True))
                self.base = replace(self.base, conversations=(drafts["A"], drafts["B"]))
                report = await self.inspect(self.base, "screen", self.asker)
            except UnusableReply as error:
                for plant in self.plants:
                    self.note(plant, "format", str(error))
                return False
            objections = {}
            for seen in report.failures:
                found = f"Round {seen.round} has {seen.failure_type}: {seen.reason}"
                objections[seen.conversation] = f"{objections.get(seen.conversation, '')} {found}"
            reason = "\n".join(f"{side}:{why}" for side, why in objections.items())
            for plant in self.plants:
                self.note(plant, "soundness", reason, report=report.model_dump_json())
            if not objections:
                return True
        return False

    async def _write(self, side: Verdict, draft: Conversation, objection: str) -> Conversation:
        self.reached, base = "write", self.base
        rounds = [
            f"About {words} words, {form}."
            for words, form in shuffled(f"{base.base_id} {side} answers", self._answers)
        ]
        for plant in self.plants:
            if plant.side == side and plant.round:
                rounds[plant.round - 1] += f" {_opening(plant.failure)}"
        messages = prompt("write").messages(
            document=base.context,
            language=base.language,
            behavior=self._manner,
            part=_parts(base, len(rounds)).get(side),
            rounds=rounds,
            draft=transcript(draft),
            objection=objection.strip(),
        )
        attempt = attempt_number(base.base_id, side, self.repairs)
        request = Request(messages, attempt=attempt, stage=f"write-{side.lower()}")
        return await self.asker.conversation(self.generator, request, len(rounds))

    def _keep_twins(self, failure: FailureType, wanted: bool) -> bool:
        """Both or neither: were one kept alone, which edits survive would tell on the label."""
        plants = [plant for plant in self.plants if plant.failure == failure]
        both = all(plant.verified for plant in plants)
        if both and wanted:
            for plant, item in zip(plants, twins(*map(self.planted, plants)), strict=True):
                self.keep(item, self.candidate_id(plant))
        return both


def _opening(failure: FailureType) -> str:
    return failure.opening or (
        f"The user's message gives occasion for this failure, which the assistant avoids: "
        f"{failure.description} {failure.good}"
    )


def _openings(deck: str, failures: Sequence[FailureType], n_rounds: int) -> dict[FailureType, int]:
    """A round for each type, anywhere that it can be, and its own while there are enough."""
    order = shuffled(f"{deck} openings", range(1, n_rounds + 1))
    rounds: dict[FailureType, int] = {}
    for failure in sorted(failures, key=lambda failure: -failure.earliest_round):
        possible = (number for number in order if number >= failure.earliest_round)
        rounds[failure] = min(possible, key=[*rounds.values()].count)
    return rounds


def _parts(base: Item, n_rounds: int) -> dict[Verdict, str]:
    """Each side gets its own part of the document, so that an edit for one spares the other."""
    words = length_in_words(base.context)
    count = max(2, words // (_WORDS_FOR_A_ROUND * n_rounds))
    parts = split_passages(base.context, math.ceil(1.3 * words / count))
    parts = [part for part in parts if 3 * len(part) > max(map(len, parts))]
    if words < _WORDS_FOR_A_ROUND or len(parts) < 2:
        return {}
    chosen = zip(SIDES, shuffled(f"{base.base_id} parts", parts), strict=False)
    return {side: f"{part[:_QUOTED]} [...] {part[-_QUOTED:]}" for side, part in chosen}
