"""What every kind of judge shares: from an item to its questions, and on to their judgments."""

from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.records import Form, Item, Judgment
from rankjudge.core.text import digest
from rankjudge.judging.judges import Judge, Jury
from rankjudge.judging.protocols import PROTOCOLS, Pointwise, Protocol, Question
from rankjudge.judging.wording import Wording
from rankjudge.models.blocking import all_finished
from rankjudge.models.caller import Caller
from rankjudge.models.local.checkpoints import local_identity
from rankjudge.models.report import total

# Settings that cannot change a reply, or that the run record holds as a hash.
_UNRECORDED = {"name", "concurrency", "timeout", "api_key_env", "input_price", "output_price"}
_UNRECORDED |= {"prompt", "extra_body", "family", "headers"}

Judged = list[tuple[Item, list[Judgment]]]


class Answerer:
    """A judge or a jury at work. Its methods raise `Deferred` while a reply is still to come."""

    judge: Judge | Jury
    protocol: Protocol
    protocol_name = "pairwise"
    repeats = 1
    form: Form | None = None  # None: a diagnosis, unless its answers turn out otherwise

    async def answer(self, question: Question, caller: Caller) -> Judgment:
        """A judge that sees one conversation at a time answers a comparison by grading both."""
        if not (question.is_comparison and isinstance(self.protocol, Pointwise)):
            return await self._answer(question, caller)
        alone = (replace(question, sides=(side,)) for side in question.sides)
        both = await all_finished(self._answer(one, caller) for one in alone)
        compared = self.protocol.compared(question.item, *both)
        # The other order has the same replies, which are paid for once.
        return measured(compared, question, () if question.swapped else both)

    async def judgments(self, item: Item, caller: Caller) -> list[Judgment]:
        return await all_finished([self.answer(one, caller) for one in self.questions(item)])

    def questions(self, item: Item) -> list[Question]:
        shown = self.protocol.sides() if item.is_pair else [(0,)]
        return [Question(item, sides, n) for n in range(self.repeats) for sides in shown]

    def first_question(self, item: Item) -> Question:
        return Question(item, self.protocol.sides()[0] if item.is_pair else (0,))

    def check(self, item: Item) -> None:
        """Raise `InputError` for what can be known before any judge is paid."""

    def settled(self, judged: Judged) -> Judged:
        """With all its judgments in view, which may tell what it answers."""
        return judged

    def is_unproven(self, item: Item) -> bool:
        """Whether each call may cost money for a reply in a form that is not ours."""
        return False

    def prompt_hash(self, item: Item) -> str | None:
        return None

    def doubts(self) -> list[str]:
        """What in its set-up may be why it gives one answer to everything."""
        return []

    def settings(self) -> dict[str, Any]:
        """All that makes this judge the one it is, for the run record."""
        raise NotImplementedError

    async def _answer(self, question: Question, caller: Caller) -> Judgment:
        raise NotImplementedError


class OneJudge(Answerer):
    """Any kind but a jury. A subclass needs only `_answer`."""

    judge: Judge

    def __init__(self, judge: Judge, wording: Wording) -> None:
        self.judge, self.wording, self.repeats = judge, wording, judge.repeats or 1
        self.form = self.form or judge.answers
        about_scores = judge.threshold is not None or judge.scale or judge.higher
        alone = self.form in ("pass_fail", "score") or about_scores or not self._compares()
        self.protocol_name = (
            "pointwise" if alone and judge.protocol == "pairwise" else judge.protocol
        )
        protocol = resolve_name(PROTOCOLS[self.protocol_name])
        self.protocol = protocol(judge.both_orders, judge.higher == "worse")

    def _compares(self) -> bool:
        """Whether it can be shown two conversations at once."""
        return self.wording.compares

    def check(self, item: Item) -> None:
        if self.form == "verdict" and not self.first_question(item).is_comparison:
            raise InputError(
                f"{self.judge.label} answers with a verdict, which takes two conversations at "
                "once. For one, give it `answers: pass_fail` or `answers: score`."
            )

    def settings(self) -> dict[str, Any]:
        judge = self.judge
        settings = judge.model_dump(mode="json", exclude=_UNRECORDED, exclude_none=True)
        if judge.extra_body:
            settings["extra_body_hash"] = digest(judge.extra_body)[:16]
        if judge.kind.fingerprint and (weights := local_identity(judge)) != judge.model_id:
            settings["weights_hash"] = weights[:16]  # a folder, whose weights can change
        return settings | {"model": judge.public_model, "prompt_hash": None}


def measured(judgment: Judgment, question: Question, calls: Sequence[Any]) -> Judgment:
    """As the judgment of `question`, with the tokens and cost of its replies or judgments."""
    read = judgment.status, judgment.answer, judgment.reply, judgment.error, judgment.form
    return Judgment(*read, question.sides, question.repeat, **total(calls))
