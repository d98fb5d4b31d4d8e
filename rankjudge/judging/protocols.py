"""Protocols: how an item becomes questions, and how their judgments become one match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rankjudge.core.conversations import Conversation
from rankjudge.core.records import DIAGNOSIS, Answer, Item, Judgment

# A new protocol is a subclass of `Protocol` and a row here.
PROTOCOLS = {
    "pairwise": "rankjudge.judging.protocols:Pairwise",
    "pointwise": "rankjudge.judging.protocols:Pointwise",
}

Sides = tuple[int, ...]  # which of an item's conversations are shown, in that order


@dataclass(slots=True)
class Question:
    item: Item
    sides: Sides
    repeat: int = 0

    @property
    def conversations(self) -> list[Conversation]:
        return [self.item.conversations[side] for side in self.sides]

    @property
    def is_comparison(self) -> bool:
        return len(self.sides) == 2

    @property
    def swapped(self) -> bool:
        return self.sides == (1, 0)


@dataclass(frozen=True)
class Protocol:
    """For pairs. A single is always one question."""

    both_orders: bool = False
    higher_is_worse: bool = False

    def sides(self) -> list[Sides]:
        """What each question about a pair shows."""
        raise NotImplementedError

    def match(self, pair: Item, judgments: Sequence[Judgment]) -> dict[str, Any]:
        """The match's columns, before credit, from one judgment for each of `sides`."""
        raise NotImplementedError


class Pairwise(Protocol):
    """Both conversations at once, and with `both_orders` again with their places exchanged."""

    def sides(self) -> list[Sides]:
        return [(0, 1), (1, 0)] if self.both_orders else [(0, 1)]

    def match(self, pair: Item, judgments: Sequence[Judgment]) -> dict[str, Any]:
        columns = answer_columns(judgments[0])
        if self.both_orders:
            swapped = answer_columns(judgments[1])
            columns |= {
                f"{name}_swapped": swapped[name] for name in ("status", "reply", *DIAGNOSIS)
            }
            columns["error"] = columns["error"] or swapped["error"]
            if swapped["status"] == "error":
                columns |= {"status": "error", "error": swapped["error"]}
        return columns


class Pointwise(Protocol):
    """Each conversation alone. The better one is the verdict, and the other gives the flaw."""

    def sides(self) -> list[Sides]:
        return [(0,), (1,)]

    def match(self, pair: Item, judgments: Sequence[Judgment]) -> dict[str, Any]:
        first, second = judgments
        return answer_columns(self.compared(pair, first, second)) | {
            "reply": first.reply,
            "reply_b": second.reply,
            "score_a": first.answer.score,
            "score_b": second.answer.score,
            "passed_a": _share(first.answer.passed),
            "passed_b": _share(second.answer.passed),
        }

    def compared(self, pair: Item, first: Judgment, second: Judgment) -> Judgment:
        """Two judgments of one conversation each, as the answer to which is better."""
        if failed := [one for one in (first, second) if one.status != "ok"]:
            worst = min(failed, key=lambda one: one.status != "error")
            return replace(worst, sides=first.sides + second.sides)
        a, b = first.answer, second.answer
        lead = (a.passed or 0) - (b.passed or 0)
        if a.score is not None and b.score is not None and (first.form == "diagnosis" or not lead):
            lead = ((a.score > b.score) - (a.score < b.score)) * (-1 if self.higher_is_worse else 1)
        # A tie earns what a coin would: half, if the flawed conversation was diagnosed rightly.
        worse = b if (lead > 0 if lead else pair.label.verdict == "AB"[first.sides[0]]) else a
        verdict = "tie" if not lead else "A" if lead > 0 else "B"
        answer = Answer(verdict, worse.flawed_round, worse.failure_type)
        return Judgment("ok", answer, form=first.form, sides=first.sides + second.sides)


def answer_columns(judgment: Judgment) -> dict[str, Any]:
    """A judgment under a match's column names, its verdict mapped back to the pair's sides."""
    answer = judgment.answer
    return {
        "status": judgment.status,
        "reply": judgment.reply,
        "error": judgment.error,
        "verdict": judgment.verdict,
        "flawed_round": answer.flawed_round,
        "failure_type": answer.failure_type,
        "passed": _share(answer.passed),
        "score": answer.score,
    }


def _share(passed: bool | None) -> float | None:
    return None if passed is None else float(passed)
