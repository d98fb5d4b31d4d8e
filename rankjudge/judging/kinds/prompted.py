"""A language model with a prompt."""

from itertools import islice
from typing import Any

from rankjudge.core.records import Form, Item, Judgment
from rankjudge.judging.answers import read_alike
from rankjudge.judging.kinds.base import Judged, OneJudge, measured
from rankjudge.judging.protocols import Question
from rankjudge.judging.wording import PLANTED
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply


class PromptedModel(OneJudge):
    def check(self, item: Item) -> None:
        super().check(item)
        self.wording.request(self.first_question(item))

    def is_unproven(self, item: Item) -> bool:
        return bool(self.judge.prompt and self.judge.kind.live)

    def prompt_hash(self, item: Item) -> str | None:
        return self.wording.prompt_hash(self.first_question(item))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"prompt_hash": self.prompt_hash(PLANTED.item)}

    def settled(self, judged: Judged) -> Judged:
        """Where nothing says what it answers, its replies do, and all are read alike."""
        if self.judge.answers or not (self.judge.prompt or self.judge.function):
            return judged
        asked = [(item, one) for item, judgments in judged for one in judgments]

        def again(number: int, form: Form) -> Judgment:
            item, given = asked[number]
            question = Question(item, given.sides, given.repeat)
            read = self.wording.read(question, Reply("complete", given.reply or ""), form)
            return measured(read, question, [given])

        form, alike = read_alike([one for _, one in asked], again, self.judge)
        self.form, remaining = form or self.form, iter(alike)
        return [(item, list(islice(remaining, len(judgments)))) for item, judgments in judged]

    async def _answer(self, question: Question, caller: Caller) -> Judgment:
        reply = await self._reply(question, caller)
        return measured(self.wording.read(question, reply), question, [reply])

    async def _reply(self, question: Question, caller: Caller) -> Reply:
        return await self.wording.ask(self.judge, question, caller)
