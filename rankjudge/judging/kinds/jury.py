"""A jury: its members answer the question, and it adopts the answer with the most support."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankjudge.core.errors import InputError
from rankjudge.core.records import Answer, Item, Judgment
from rankjudge.core.text import digest
from rankjudge.judging.judges import Jury
from rankjudge.judging.kinds.base import Answerer, Judged, OneJudge, measured
from rankjudge.judging.protocols import Pairwise, Question
from rankjudge.models.blocking import all_finished
from rankjudge.models.caller import Caller
from rankjudge.models.names import model_key


class JuryVote(Answerer):
    """With a member that names no round and type, a jury votes on the verdict alone."""

    judge: Jury

    def __init__(self, jury: Jury, members: Sequence[OneJudge]) -> None:
        self.judge, self.members = jury, members
        comparing = [one.protocol for one in members if isinstance(one.protocol, Pairwise)]
        self.protocol = Pairwise(bool(comparing) and all(one.both_orders for one in comparing))
        self.repeats = max(member.repeats for member in members)
        if any(member.form not in (None, "diagnosis") for member in members):
            self.form = "verdict"

    def authors(self, item: Item) -> Sequence[str | None]:
        """The models whose families do not vote on `item`."""
        return [item.generator]

    def vote(self, ballots: Sequence[Judgment]) -> Judgment:
        """A member with an unusable reply or a tie abstains. Bare scores give their median."""
        given = [ballot.answer for ballot in ballots if ballot.status == "ok"]
        scores = [one.score for one in given if one.score is not None]
        if scores and not any(map(_side, given)):  # no member has a threshold
            return Judgment("ok", Answer(score=median(scores)), form="score")
        forms = {self.form, *(ballot.form for ballot in ballots if ballot.status == "ok")}
        whole = forms <= {None, "diagnosis"}
        answers = [
            Answer(
                one.verdict,
                *((one.flawed_round, one.failure_type) if whole else (None, None)),
                one.passed,
            )
            for one in (ballot.answer for ballot in ballots)
        ]
        said = np.array([[_side(a), str(a.flawed_round), str(a.failure_type)] for a in answers]).T
        codes = np.unique(said, return_inverse=True)[1].reshape(said.shape)
        codes[0, said[0] == ""] = -1
        seats = np.arange(len(ballots))
        if any(answer.passed is not None for answer in answers):
            # All who pass a single agree in full, and must not outvote more who differ on the flaw.
            first = prevailing(support(codes[[0, 0, 0], :, None], len(seats)), seats[None]).item()
            codes[0, codes[0] != codes[0, first]] = -1
        seat = prevailing(support(codes[..., None], len(seats)), seats[None]).item()
        adopted = ballots[seat]
        form = "diagnosis" if whole else "verdict"
        return Judgment(adopted.status, answers[seat], None, adopted.error, form)  # type: ignore[arg-type]

    def check(self, item: Item) -> None:
        if not self.judge.seated(self.authors(item)):
            raise InputError(
                f"Every member of {self.judge.label} is of the family of {item.generator}, so "
                "none may judge its pairs. Add a member of another family."
            )
        for member in self.members:
            member.check(item)

    def settled(self, judged: Judged) -> Judged:
        forms = Counter(one.form for _, all_ in judged for one in all_ if one.status == "ok")
        self.form = self.form or next((form for form, _ in forms.most_common(1)), None)
        return judged

    def prompt_hash(self, item: Item) -> str | None:
        prompts = sorted(filter(None, {member.prompt_hash(item) for member in self.members}))
        return digest(prompts)[:16] if prompts[1:] else next(iter(prompts), None)

    def settings(self) -> dict[str, Any]:
        members = [[member.settings(), member.judge.family] for member in self.members]
        return {
            "model": self.judge.public_model,
            "exclude_own_family": self.judge.exclude_own_family,
            "members_hash": digest(members)[:16],
        }

    async def _answer(self, question: Question, caller: Caller) -> Judgment:
        seated = self.judge.seated(self.authors(question.item))
        asked = [member for member in self.members if member.judge in seated]
        ballots = await all_finished(member.answer(question, caller) for member in asked)
        cast = [
            (model_key(member.judge.label), one) for member, one in zip(asked, ballots, strict=True)
        ]
        for name, ballot in cast:
            if ballot.status == "error":
                return measured(
                    Judgment("error", error=f"{name}: {ballot.error}"), question, ballots
                )
        voted = self.vote(list(map(_higher_is_better, asked, ballots)))
        record = "\n".join(
            f"{name}: {_in_words(one, voted.form == 'diagnosis')}" for name, one in cast
        )
        return measured(replace(voted, reply=record), question, ballots)


def _higher_is_better(member: OneJudge, ballot: Judgment) -> Judgment:
    if member.judge.higher != "worse" or ballot.answer.score is None:
        return ballot
    return replace(ballot, answer=replace(ballot.answer, score=-ballot.answer.score))


def _side(answer: Answer) -> str:
    """What a ballot is for; nothing if it abstains."""
    if answer.passed is not None:
        return "pass" if answer.passed else "fail"
    return answer.verdict if answer.verdict in ("A", "B") else ""


def _in_words(ballot: Judgment, whole: bool) -> str:
    answer = ballot.answer
    parts = [ballot.verdict or _side(answer) or answer.score]
    parts += [answer.flawed_round, answer.failure_type] if whole else []
    return ", ".join(str(part) for part in parts if part is not None) or "no usable answer"


def support(ballots: NDArray[Any], seats: int) -> NDArray[Any]:
    """How much each judge's ballot supports each other's: judges by judges by pairs.

    `ballots` holds codes for the verdict, the round and the type, as 3 by judges by pairs; a
    verdict of -1 abstains. On a jury of up to `seats`, one vote for a whole diagnosis outweighs
    all votes for its verdict, and one of those outweighs all votes for its round as well.
    """
    base = seats + 1
    weight = np.min_scalar_type(base**3).type
    verdict, flawed_round, failure_type = (part[:, None] == part[None] for part in ballots)
    verdict &= ballots[0] >= 0
    flawed_round &= verdict
    failure_type &= flawed_round
    return np.asarray(failure_type * weight(base**2) + verdict * weight(base) + flawed_round)


def prevailing(supports: NDArray[Any], juries: NDArray[np.intp]) -> NDArray[np.intp]:
    """The judge whose ballot each jury adopts on each pair. A row of `juries` lists its judges."""
    most = np.zeros((len(juries), supports.shape[2]), supports.dtype)
    seat_taken = np.zeros(most.shape, np.min_scalar_type(juries.shape[1]))
    for seat, judge in enumerate(juries.T):
        gained = np.zeros_like(most)
        for other in juries.T:
            gained += supports[judge, other]
        np.maximum(seat_taken, (gained > most) * seat_taken.dtype.type(seat), out=seat_taken)
        np.maximum(most, gained, out=most)
    return np.take_along_axis(juries, seat_taken, axis=1)
