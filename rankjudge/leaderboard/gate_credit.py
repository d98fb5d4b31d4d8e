"""What two judges earned on the same items, and how far the difference can be trusted."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from rankjudge.leaderboard.decisions import Decisions
from rankjudge.leaderboard.gate_result import Change
from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.rating.detection import balanced_difference
from rankjudge.rating.estimates import Difference, paired

_SMALLEST_OF_INTEREST = 0.02  # the difference to plan for, where none shows and no margin is set
_POWER = (1.96 + 0.84) / 1.96  # a difference of this many half-widths is found 4 times in 5


@dataclass(frozen=True, eq=False)
class Credit:
    """What each judge earned on the same items or conversations; NaN where its call failed."""

    measure: str
    base: Floats
    new: Floats
    item: Indices
    document: Indices
    flawed: Flags | None = None  # of conversations

    @property
    def answered(self) -> Flags:
        return ~np.isnan(self.base + self.new)

    @property
    def items(self) -> int:
        return int(np.count_nonzero(np.bincount(self.item[self.answered])))

    @property
    def balanced(self) -> bool:
        return self.flawed is not None and len(np.unique(self.flawed[self.answered])) == 2

    def moved(self, sign: int) -> list[int]:
        """The items on which the new judge gained, or with -1 lost."""
        return list(np.unique(self.item[sign * (self.new - self.base) > 1e-9]).tolist())

    def difference(self) -> Difference | None:
        both = self.answered
        gains, documents = (self.new - self.base)[both], self.document[both]
        if self.flawed is not None and self.balanced:
            return balanced_difference(gains, self.flawed[both], documents)
        return paired(gains, documents) if both.any() else None

    def assuming(self, base: float = np.nan, new: float = np.nan) -> Self:
        """With this credit for a judge's failed calls. Items that both lack stay out."""
        either = ~(np.isnan(self.base) & np.isnan(self.new))
        return replace(
            self,
            base=np.where(np.isnan(self.base) & either, base, self.base),
            new=np.where(np.isnan(self.new) & either, new, self.new),
        )

    def outcome(self, margin: float | None) -> Literal["better", "worse", "unclear", "same"]:
        """A judge leads only if it still does with its failed calls counted as wrong."""
        if (found := self.difference()) is None:
            return "unclear"
        if found.significant:
            strict = self.assuming(new=0) if found.value > 0 else self.assuming(base=0)
            if (held := strict.difference()) is None or held.sign != found.sign:
                return "unclear"
            return "better" if found.value > 0 else "worse"
        if margin is not None:
            worst, best = self.assuming(1, 0).difference(), self.assuming(0, 1).difference()
            return (
                "same"
                if worst and best and -margin < worst.low and best.high < margin
                else "unclear"
            )
        return "same" if np.array_equal(self.base, self.new, equal_nan=True) else "unclear"

    def more_items(self, margin: float | None) -> int | None:
        """Roughly how many would decide four times in five, if the difference stays as it is."""
        if (found := self.difference()) is None or found.significant:
            return None
        if self.answered.mean() < 0.9:
            return None  # the failed calls are what to settle first
        if margin is not None and found.low > -margin:
            margin = None  # that much is settled
        distance = max(abs(found.value), _SMALLEST_OF_INTEREST)
        if margin:
            distance = max(found.value + margin, -found.value)
        growth = (_POWER * (found.high - found.low) / 2 / distance) ** 2
        if (more := self.items * (growth - 1)) <= 0:
            return None
        step = 10 ** max(int(math.log10(max(more, 1))) - 1, 0)
        return int(math.ceil(more / step) * step)

    def change(self) -> Change:
        both = self.answered
        groups, measure = [both], self.measure
        if self.flawed is not None and self.balanced:
            groups, measure = [both & self.flawed, both & ~self.flawed], "balanced_accuracy"
        base, new = (
            float(np.mean([earned[group].mean() for group in groups])) if both.any() else None
            for earned in (self.base, self.new)
        )
        return Change(measure, base, new, self.difference())

    def error_rate(self, flawed: bool) -> Change:
        own = self.flawed == flawed
        wrong = (1 - self.base[own], 1 - self.new[own], self.item[own], self.document[own])
        return Credit("miss_rate" if flawed else "false_alarm_rate", *wrong).change()


def on_conversations(
    base: Decisions | None, new: Decisions | None, documents: Indices
) -> Credit | None:
    if base is None or new is None:
        return None
    _, in_base, in_new = np.intersect1d(
        3 * base.item + base.side, 3 * new.item + new.side, True, return_indices=True
    )
    base, new = base.only(in_base), new.only(in_new)
    credit = Credit(
        "accuracy", 1 - base.wrong, 1 - new.wrong, new.item, documents[new.item], new.flawed
    )
    return credit if credit.answered.any() else None
