"""One slot's way from blueprints to a verified pair, with early exit, repair and replacement."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rankjudge.core.records import Item, Label
from rankjudge.generation.calls import Shape
from rankjudge.generation.cascade import named
from rankjudge.generation.jobs import REPORT_TOKENS, Call, Job, Settings, conversation_tokens
from rankjudge.generation.paper import checks
from rankjudge.generation.paper.steps import BOTH_SIDES, Blueprints, Conversations, Steps
from rankjudge.generation.sampling import Candidate
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.blocking import all_finished
from rankjudge.models.tokens import estimate_tokens

_PLANNED_ROUND_TOKENS = 70


class PaperJob(Job):
    def __init__(self, settings: Settings, candidates: Sequence[Candidate]) -> None:
        super().__init__(settings, wanted=1)
        self._candidates = candidates

    async def run(self) -> None:
        for candidate in self._candidates:
            self._candidate = candidate
            self._steps = Steps(self._candidate, self.settings, self.asker)
            self._blueprints: Blueprints | None = None
            self._conversations: Conversations = {}
            try:
                blueprints = await self._coherent_blueprints()
                if blueprints and await self._verified_rendering(blueprints):
                    self.keep(self._pair(), candidate.candidate_id)
                    return
            except UnusableReply as error:
                self._note("format", None, {"reply": str(error)})

    def calls_to_come(self) -> Iterator[Call]:
        candidate, writer, verifier = self._candidate, self._steps.generator, self.settings.verifier
        document = estimate_tokens(candidate.document.text)
        blueprint = candidate.n_rounds * _PLANNED_ROUND_TOKENS
        written = conversation_tokens([candidate.answer_words] * candidate.n_rounds)
        calls = [
            ("blueprint", writer, document, 2 * blueprint),
            ("coherence", verifier, document + 2 * blueprint, REPORT_TOKENS),
            ("render", writer, document + blueprint, written),
            ("render", writer, document + blueprint, written),
            ("adherence", verifier, document + 2 * (blueprint + written), 2 * REPORT_TOKENS),
            ("grounding", verifier, document + 2 * written, written),
        ]
        yield from calls[[call[0] for call in calls].index(self._steps.reached) :]

    async def _coherent_blueprints(self) -> Blueprints | None:
        objection = ""
        while True:
            self._blueprints = await self._steps.blueprint(self._blueprints, objection)
            report = await self._steps.coherence(self._blueprints)
            objection = checks.coherence_objection(report)
            self._note("coherence", report, {"blueprints": objection} if objection else {})
            if not objection:
                return self._blueprints
            if not self._may_repair():
                return None

    async def _verified_rendering(self, blueprints: Blueprints) -> bool:
        objections: checks.Objections = dict.fromkeys(BOTH_SIDES, "")
        while True:
            await self._render(blueprints, objections)
            worse = self._conversations["worse"]
            if objections := checks.wording_objections(worse, self._candidate, self.settings.avoid):
                self._note("wording", None, objections)
            else:
                adherence = await self._steps.adherence(blueprints, self._conversations)
                objections = checks.adherence_objections(adherence, self._candidate)
                self._note("adherence", adherence, objections)
            if not objections:
                grounding = await self._steps.grounding(self._conversations)
                objections = checks.grounding_objections(grounding, self._candidate)
                self._note("grounding", grounding, objections)
            if not objections:
                return True
            if not self._may_repair():
                return False

    async def _render(self, blueprints: Blueprints, sides: checks.Objections) -> None:
        rendered = await all_finished(
            self._steps.render(side, blueprints, self._conversations.get(side, ()), objection)
            for side, objection in sides.items()
        )
        self._conversations |= dict(zip(sides, rendered, strict=True))

    def _may_repair(self) -> bool:
        self._steps.repairs += 1
        return self._steps.repairs <= self.settings.max_repairs

    def _note(self, check: str, report: Shape | None, objections: Mapping[Any, str]) -> None:
        candidate = self._candidate
        rejected = self._conversations if objections else {}
        self.record(
            check,
            "\n".join(f"{part}: {why}" for part, why in objections.items()),
            candidate_id=candidate.candidate_id,
            domain=candidate.document.domain,
            document_id=candidate.document.document_id,
            failure_type=candidate.failure.name,
            flawed_round=candidate.flawed_round,
            user_behavior=candidate.behavior.name,
            generator=self._steps.generator.label,
            repairs=self._steps.repairs,
            report=report and report.model_dump_json(),
            blueprints=self._blueprints and self._blueprints.model_dump_json(),
            rejected_better=rejected.get("better"),
            rejected_worse=rejected.get("worse"),
        )

    def _pair(self) -> Item:
        candidate = self._candidate
        document = candidate.document
        first, second = (self._conversations[side] for side in BOTH_SIDES)
        if candidate.verdict == "B":
            first, second = second, first
        pair = Item(
            "",
            (first, second),
            Label(candidate.verdict, candidate.flawed_round, candidate.failure.name),
            context=document.text,
            domain=document.domain,
            user_behavior=candidate.behavior.name,
            generator=self._steps.generator.label,
            document_id=document.document_id,
            language=self.settings.language,
        )
        return named(pair, candidate.slot)
