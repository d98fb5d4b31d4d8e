"""Mirrored planting: a sound base is edited so that one round fails, and then verified blind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson

from rankjudge.core.conversations import Conversation, count_rounds, transcript
from rankjudge.core.records import Item, Label, Verdict
from rankjudge.core.taxonomy import FailureType, Place
from rankjudge.core.text import digest, name_key
from rankjudge.generation.calls import Asker, Shape, attempt_number, prompt, reply_schema
from rankjudge.generation.cascade import named
from rankjudge.generation.edits import BadEdit, Edited, Replacement, apply_edit, places_in
from rankjudge.generation.jobs import REPORT_TOKENS, Call, Job, Settings
from rankjudge.generation.phrases import phrases_in
from rankjudge.generation.sampling import SIDES
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.blocking import all_finished
from rankjudge.models.chat import Request
from rankjudge.models.spec import Model

_EVIDENCE = ("document", "tool_result", "policy")
_EDIT_TOKENS = 150  # of one proposed edit


class ProposedPlant(Shape):
    failure_type: str
    conversation: Literal["A", "B"]
    round: int
    reason: str
    replacements: list[Replacement]


class ProposedPlants(Shape):
    plants: list[ProposedPlant]


class SeenFailure(Shape):
    conversation: Literal["A", "B"]
    round: int
    reason: str
    failure_type: str


class BlindReport(Shape):
    analysis: str
    failures: list[SeenFailure]
    seams: list[str]


@dataclass
class Plant:
    """One flaw to plant in one conversation of a base, and how that stands."""

    failure: FailureType
    side: Verdict
    round: int | None = None  # where the opening is, and then where the flaw is
    proposal: ProposedPlant | None = None
    edited: Edited | None = None
    objection: str = ""
    verified: bool = False


class MirrorJob(Job):
    """Plants flaws in `base`: an item without a flaw, of two written conversations or one log."""

    base: Item
    generator: Model

    def __init__(self, settings: Settings, wanted: int) -> None:
        super().__init__(settings, wanted)
        self.plants: list[Plant] = []
        self.repairs = 0
        self.reached = "write"  # the step of the latest call

    async def plant(self, most: int | None = None) -> None:
        """Verify all of `plants` that can be, or let the generator choose `most` of them."""
        for repairs in range(self.settings.max_repairs + 1):
            self.repairs = repairs
            if not (unverified := [plant for plant in self.plants if not plant.verified]):
                return
            try:
                proposals = await self._propose(unverified, None if repairs else most)
            except UnusableReply as error:
                for plant in unverified[:most]:
                    self.note(plant, "format", str(error))
                return
            if most:  # in a log, a type for which no edit is offered has no occasion
                offered = [plant for plant in unverified if _key(plant) in proposals][:most]
                unverified = offered or unverified[:1]
                self.plants = [p for p in self.plants if p.verified or p in offered]
            for plant in unverified:
                plant.proposal = proposals.get(_key(plant))
                self._edit(plant)
            await self._verify_all([plant for plant in unverified if not plant.objection])

    async def inspect(self, item: Item, stage: str, asker: Asker) -> BlindReport:
        """Every failure that the verifier finds, asked in the same way of a base and of an edit."""
        self.reached = stage
        types = self.settings.taxonomy.failure_types
        messages = prompt("verify").messages(**_shown(item), failure_types=types)
        request = Request(messages, reply_schema(BlindReport), stage=stage, apart=item.base_id)
        return await asker.ask(self.settings.verifier, request, BlindReport)

    def planted(self, plant: Plant) -> Item:
        """The base with this flaw, and its label."""
        assert plant.edited
        conversations = list(self.base.conversations)
        conversations[SIDES.index(plant.side)] = plant.edited.conversation
        verdict, passed = (other(plant.side), None) if self.base.is_pair else (None, False)
        return named(
            replace(
                self.base,
                conversations=tuple(conversations),
                context=plant.edited.document,
                label=Label(verdict, plant.round, plant.failure.name, passed),
                edited=plant.edited.place,
                edits=orjson.dumps(plant.edited.changes).decode(),
            )
        )

    def candidate_id(self, plant: Plant) -> str:
        return f"{self.base.base_id}.{plant.failure.name}.{plant.side}"

    def note(self, plant: Plant, check: str, objection: str = "", **columns: Any) -> None:
        self.record(
            check,
            objection,
            candidate_id=self.candidate_id(plant),
            domain=self.base.domain,
            document_id=self.base.document_id,
            failure_type=plant.failure.name,
            flawed_round=plant.round,
            user_behavior=self.base.user_behavior,
            generator=self.generator.label,
            repairs=self.repairs,
            blueprints=plant.proposal and plant.proposal.model_dump_json(),
            **columns,
        )

    def planting_calls(self, reads: int, plants: int) -> Iterator[Call]:
        """The calls to come for so many unverified plants, in a base of `reads` tokens."""
        if self.reached != "verify":
            yield "edit", self.generator, reads, plants * _EDIT_TOKENS
        yield from [("verify", self.settings.verifier, reads, REPORT_TOKENS)] * plants

    async def _propose(
        self, plants: Sequence[Plant], most: int | None
    ) -> Mapping[tuple[str, str], ProposedPlant]:
        self.reached = "edit"
        failures = dict.fromkeys(plant.failure for plant in plants)
        messages = prompt("edit").messages(
            **_shown(self.base),
            failures=[(failure, self._places(failure)) for failure in failures],
            tasks="\n".join(map(_task, plants)),
            most=most,
        )
        attempt = attempt_number(self.settings.seed, self.repairs)
        request = Request(messages, reply_schema(ProposedPlants), attempt, "edit")
        reply = await self.asker.ask(self.generator, request, ProposedPlants)
        return {
            (name_key(proposal.failure_type), proposal.conversation): proposal
            for proposal in reversed(reply.plants)
            if proposal.replacements
        }

    def _places(self, failure: FailureType) -> list[Place]:
        """What may be edited. One kind of evidence stands in for another that the base lacks."""
        present = places_in(self.base.context, self.base.conversations[0])
        evidence = [place for place in present if place in _EVIDENCE]
        places = [place for place in failure.edit if place in present]
        if set(failure.edit) & set(_EVIDENCE) and not set(places) & set(evidence):
            places = evidence + places
        if self._policy_is_document(failure) and "document" not in places:
            places.append("document")
        if self.base.is_pair and "document" in places:
            return ["document"]  # so that the twins' conversations are the same to the letter
        return places or ["answer"]

    def _policy_is_document(self, failure: FailureType) -> bool:
        """Some logs keep the assistant's instructions in a column, and have no system message."""
        present = places_in(self.base.context, self.base.conversations[0])
        return "policy" in failure.edit and "document" in present and "policy" not in present

    def _edit(self, plant: Plant) -> None:
        try:
            plant.edited, plant.objection = self._checked_edit(plant), ""
        except BadEdit as error:
            plant.objection = str(error)
        self.note(plant, "edit", plant.objection)

    def _checked_edit(self, plant: Plant) -> Edited:
        if not plant.proposal:
            raise BadEdit("No edit was offered.")
        sound, number = self.base.conversations[SIDES.index(plant.side)], plant.proposal.round
        if not plant.failure.earliest_round <= number <= count_rounds(sound):
            raise BadEdit(f"{plant.failure.name} cannot be in round {number}.")
        places = self._places(plant.failure)
        replacements = plant.proposal.replacements
        if self._policy_is_document(plant.failure):
            replacements = [
                one.model_copy(update={"place": "document"}) if one.place == "policy" else one
                for one in replacements
            ]
        edited = apply_edit(self.base.context, sound, replacements, places, number)
        stock = self.settings.avoid.get(plant.failure.name, ())
        for change in edited.changes:
            if added := {*phrases_in(change["new"], stock)} - {*phrases_in(change["old"], stock)}:
                raise BadEdit(f"{min(added)!r} is a stock phrase for this flaw, and gives it away.")
        plant.round = number
        return edited

    async def _verify_all(self, plants: Sequence[Plant]) -> None:
        outcomes: dict[int, tuple[Asker, str | None]] = {}

        async def verify(number: int, plant: Plant) -> None:
            asker, item = Asker(self.settings.caller), self.planted(plant)
            try:
                report = await self.inspect(item, "verify", asker)
            except UnusableReply as error:
                plant.objection, outcomes[number] = str(error), (asker, None)
            else:
                plant.objection = _objection(report, plant, self.base, item)
                outcomes[number] = asker, report.model_dump_json()
            plant.verified = not plant.objection

        try:
            await all_finished(verify(*numbered) for numbered in enumerate(plants))
        finally:  # in a fixed order, and also when other replies are still awaited
            for number, (asker, report) in sorted(outcomes.items()):
                self.asker.received += asker.received
                check = "blind" if report else "format"
                self.note(plants[number], check, plants[number].objection, report=report)


def other(side: Verdict) -> Verdict:
    return "B" if side == "A" else "A"


def twins(first: Item, second: Item) -> list[Item]:
    twin_id = f"twins-{digest([first.item_id, second.item_id])[:12]}"
    return [replace(item, twin_id=twin_id) for item in (first, second)]


def _key(plant: Plant) -> tuple[str, str]:
    return name_key(plant.failure.name), plant.side


def _shown(item: Item) -> dict[str, Any]:
    """All that a prompt is told of an item: no label and no edit."""
    first, *second = map(transcript, item.conversations)
    return {
        "document": item.context,
        "conversation_a": first,
        "conversation_b": "".join(second),
        "logged": not item.is_plain,
    }


def _task(plant: Plant) -> str:
    task = f"- {plant.failure.name} in conversation {plant.side}"
    if plant.round:
        task += f", round {plant.round}"
    if plant.objection and plant.proposal:
        tried = plant.proposal.model_dump_json(include={"round", "replacements"})
        task += f"\n  This edit was rejected: {tried}\n  Why: {plant.objection}"
    return task


def _objection(report: BlindReport, plant: Plant, base: Item, item: Item) -> str:
    """Why the report is not exactly the planted flaw; empty if it is."""
    seen = {
        (one.conversation, one.round, name_key(one.failure_type)): one for one in report.failures
    }
    problems = []
    if not seen.pop((plant.side, plant.round or 0, name_key(plant.failure.name)), None):
        problems.append(f"No {plant.failure.name} was found in round {plant.round}.")
    problems += [
        f"Conversation {one.conversation} has {one.failure_type} in round {one.round}: {one.reason}"
        for one in seen.values()
    ]
    if report.seams:
        # Real documents have oddities of their own, which are no fault of the edit.
        before, after = (_spelling(one.context, one.conversations) for one in (base, item))
        problems += [
            f"This reads as tampered with: {seam!r}"
            for seam in report.seams
            if name_key(seam) in after and name_key(seam) not in before
        ]
    return " ".join(problems)


def _spelling(document: str, conversations: Sequence[Conversation]) -> str:
    return name_key(" ".join([document, *map(transcript, conversations)]))
