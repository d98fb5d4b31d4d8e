"""One candidate's way from blueprints to a verified pair, with early exit and repair."""

from collections.abc import Mapping, Sequence
from typing import Any

from rankjudge.core.records import Item, Label
from rankjudge.core.text import digest
from rankjudge.generation import checks, replies
from rankjudge.generation.steps import BOTH_SIDES, Conversations, Steps
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.blocking import all_finished
from rankjudge.models.totals import total


class Pipeline:
    """`log` gains a verification row for each check, also when the candidate is left waiting."""

    def __init__(
        self,
        steps: Steps,
        max_repairs: int,
        avoid: Mapping[str, Sequence[str]],
        log: list[dict[str, Any]],
    ) -> None:
        self._steps = steps
        self._candidate = steps.candidate
        self._max_repairs = max_repairs
        self._avoid = avoid
        self._log = log
        self._blueprints: replies.Blueprints | None = None
        self._conversations: Conversations = {}

    async def run(self) -> Item | None:
        """The verified pair, or None if the candidate is rejected."""
        try:
            blueprints = await self._coherent_blueprints()
            verified = blueprints is not None and await self._verified_rendering(blueprints)
        except UnusableReply as error:
            self._record("format", None, {"reply": str(error)})
            return None
        if not verified:
            return None
        pair = self._pair()
        for row in self._log:
            if row["candidate_id"] == self._candidate.candidate_id:
                row["pair_id"] = pair.item_id
        return pair

    async def _coherent_blueprints(self) -> replies.Blueprints | None:
        objection = ""
        while True:
            self._blueprints = await self._steps.blueprint(self._blueprints, objection)
            report = await self._steps.coherence(self._blueprints)
            objection = checks.coherence_objection(report)
            self._record("coherence", report, {"blueprints": objection} if objection else {})
            if not objection:
                return self._blueprints
            if not self._may_repair():
                return None

    async def _verified_rendering(self, blueprints: replies.Blueprints) -> bool:
        objections: checks.Objections = dict.fromkeys(BOTH_SIDES, "")
        while True:
            await self._render(blueprints, objections)
            worse = self._conversations["worse"]
            if objections := checks.wording_objections(worse, self._candidate, self._avoid):
                self._record("wording", None, objections)
            else:
                adherence = await self._steps.adherence(blueprints, self._conversations)
                objections = checks.adherence_objections(adherence, self._candidate)
                self._record("adherence", adherence, objections)
            if not objections:
                grounding = await self._steps.grounding(self._conversations)
                objections = checks.grounding_objections(grounding, self._candidate)
                self._record("grounding", grounding, objections)
            if not objections:
                return True
            if not self._may_repair():
                return False

    async def _render(self, blueprints: replies.Blueprints, sides: checks.Objections) -> None:
        rendered = await all_finished(
            self._steps.render(side, blueprints, self._conversations.get(side, ()), objection)
            for side, objection in sides.items()
        )
        self._conversations |= dict(zip(sides, rendered, strict=True))

    def _may_repair(self) -> bool:
        self._steps.repairs += 1
        return self._steps.repairs <= self._max_repairs

    def _record(
        self, check: str, report: replies.Shape | None, objections: Mapping[Any, str]
    ) -> None:
        candidate, steps = self._candidate, self._steps
        rejected = self._conversations if objections else {}
        self._log.append(
            {
                "candidate_id": candidate.candidate_id,
                "domain": candidate.document.domain,
                "document_id": candidate.document.document_id,
                "failure_type": candidate.failure.name,
                "flawed_round": candidate.flawed_round,
                "user_behavior": candidate.behavior.name,
                "generator": steps.generator.label,
                "verifier": steps.verifier.label,
                "repairs": steps.repairs,
                "check": check,
                "passed": not objections,
                "reason": "\n".join(f"{part}: {why}" for part, why in objections.items()) or None,
                "report": report and report.model_dump_json(),
                "blueprints": self._blueprints and self._blueprints.model_dump_json(),
                "rejected_better": rejected.get("better"),
                "rejected_worse": rejected.get("worse"),
                "calls": len(steps.asker.received),
                **total(steps.asker.received),
            }
        )
        steps.asker.received.clear()

    def _pair(self) -> Item:
        candidate = self._candidate
        document = candidate.document
        first, second = (self._conversations[side] for side in BOTH_SIDES)
        if candidate.verdict == "B":
            first, second = second, first
        content = digest([candidate.slot, document.text, first, second])
        return Item(
            item_id=f"{document.domain}-{content[:12]}",
            conversations=(first, second),
            label=Label(candidate.verdict, candidate.flawed_round, candidate.failure.name),
            context=document.text,
            domain=document.domain,
            user_behavior=candidate.behavior.name,
            generator=self._steps.generator.label,
            document_id=document.document_id,
        )
