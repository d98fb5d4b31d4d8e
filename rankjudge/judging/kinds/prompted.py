"""A language model with a prompt."""

from collections import Counter
from dataclasses import replace
from typing import Any

from rankjudge.core.records import Form, Item, Judgment
from rankjudge.judging.answers import REFUSED
from rankjudge.judging.kinds.base import Judged, OneJudge, measured
from rankjudge.judging.protocols import Question
from rankjudge.judging.wording import PLANTED
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply


class PromptedModel(OneJudge):
    def check(self, item: Item) -> None:
        super().check(item)
        self.wording.request(self.questions(item)[0])

    def is_unproven(self, item: Item) -> bool:
        return bool(self.judge.prompt and self.judge.kind.live)

    def prompt_hash(self, item: Item) -> str | None:
        return self.wording.prompt_hash(self.questions(item)[0])

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"prompt_hash": self.prompt_hash(PLANTED.item)}

    def settled(self, judged: Judged) -> Judged:
        """Where nothing says what it answers, its replies do, and all are read alike."""
        if self.judge.answers or not (self.judge.prompt or self.judge.function):
            return judged
        read = [one for _, judgments in judged for one in judgments if one.status == "ok"]
        forms = Counter(one.form for one in read)
        if not forms:
            return judged
        # A judge that names rounds at all gains nothing by leaving out those it is unsure of.
        self.form = form = "diagnosis" if "diagnosis" in forms else forms.most_common(1)[0][0]
        if form == "pass_fail" and all(one.answer.score is not None for one in read):
            self.form = form = "score" if "score" in forms else form
        binary = form == "score" and {one.answer.score for one in read} <= {0, 1}
        return [
            (item, [self._read_as(form, item, one, binary) for one in judgments])
            for item, judgments in judged
        ]

    def _read_as(self, form: Form | None, item: Item, given: Judgment, binary: bool) -> Judgment:
        if given.form != form and given.status in ("ok", "invalid") and given.error != REFUSED:
            question = Question(item, given.sides, given.repeat)
            again = self.wording.read(question, Reply("complete", given.reply or ""), form)
            given = measured(again, question, [given])
        if binary and given.status == "ok" and given.answer.passed is None and not self.judge.scale:
            passed = given.answer.score == (
                self.judge.higher != "worse"
            )  # 0 or 1 needs no threshold
            return replace(given, answer=replace(given.answer, passed=passed))
        return given

    async def _answer(self, question: Question, caller: Caller) -> Judgment:
        reply = await self._reply(question, caller)
        return measured(self.wording.read(question, reply), question, [reply])

    async def _reply(self, question: Question, caller: Caller) -> Reply:
        return await self.wording.ask(self.judge, question, caller)
