"""Judges that use no model. They guess the round and the type, always alike for one item."""

from dataclasses import replace

from rankjudge.core.conversations import answer_length
from rankjudge.core.errors import InputError
from rankjudge.core.records import Answer, Judgment
from rankjudge.core.text import digest
from rankjudge.judging.answers import as_reply
from rankjudge.judging.judges import Judge
from rankjudge.judging.kinds.base import OneJudge
from rankjudge.judging.protocols import Question
from rankjudge.judging.wording import Wording
from rankjudge.models.caller import Caller

BASELINES = ("baseline:random", "baseline:first", "baseline:longer")


class Baseline(OneJudge):
    """On a single, `first` passes everything and `longer` scores by length."""

    def __init__(self, judge: Judge, wording: Wording) -> None:
        if judge.model not in BASELINES:
            raise InputError(f"There is no {judge.model}. Choose from {', '.join(BASELINES)}.")
        super().__init__(judge, wording)

    async def _answer(self, question: Question, caller: Caller) -> Judgment:
        rule, item = self.judge.model_id, question.item
        types = self.wording.failure_types(item)
        chance, coin = divmod(int(digest([rule, item.item_id]), 16), 2)
        chance, round_index = divmod(chance, item.n_rounds)
        guess = Answer(None, round_index + 1, types[chance % len(types)].name if types else None)
        second = coin if rule != "first" else 0
        if rule == "longer":
            lengths = [answer_length(one) for one in question.conversations]
            second = coin if lengths[0] == lengths[-1] else int(lengths[1] > lengths[0])
        if question.is_comparison:
            answer = replace(guess, verdict="AB"[second])
        elif rule == "longer":
            answer = Answer(score=lengths[0], passed=self.judge.passes(lengths[0]))
        else:
            answer = replace(guess, passed=False) if second else Answer(passed=True)
        said = {name: getattr(answer, name) for name in _IN_REPLY}
        reply = as_reply({name: value for name, value in said.items() if value is not None}).text
        return Judgment("ok", answer, reply, None, "diagnosis", question.sides, question.repeat)


_IN_REPLY = ("flawed_round", "failure_type", "verdict", "passed", "score")
