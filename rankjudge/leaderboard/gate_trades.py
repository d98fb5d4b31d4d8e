"""Regressions that balanced accuracy hides: scores that drift, and one mistake for the other."""

import math

from rankjudge.leaderboard.decisions import Decisions
from rankjudge.leaderboard.gate_credit import Credit, on_conversations
from rankjudge.leaderboard.gate_result import Change
from rankjudge.rating.arrays import Indices

# Two-sided. With the main test, an unchanged judge then fails at most 2.5 + 1.25 + 1.25% of runs.
_RATE_LEVEL = 0.025
_FITTED_LEVEL = 0.005  # in its place where a threshold was fitted to these items, flattering them


def _threshold_in_use(base: Decisions) -> float | None:
    """Never the new judge's, whose scores may be on another scale."""
    return base.suggested.value if base.suggested else base.stated


def shifted(base: Decisions | None, new: Decisions | None, documents: Indices) -> list[str]:
    """A threshold fitted to the new scores hides a drift, which would break the gate in use."""
    if not (base and new and new.suggested):
        return []
    used = _threshold_in_use(base)
    if used is None or base.direction != new.direction or used == new.suggested.value:
        return []
    held = on_conversations(base, new.deciding_at(used * new.direction), documents)
    if not (held and (found := held.difference()) and found.sign < 0):
        return []
    return [
        f"At the base judge's threshold of {used:.4g}, the new judge is significantly worse: "
        f"{found.points()}. The figures above move its threshold to about "
        f"{new.suggested.value:.4g}. If you move yours, state it as the judge's `threshold`."
    ]


def traded(changes: list[Change], bounded: set[str], level: float = _RATE_LEVEL) -> list[str]:
    """Balanced accuracy hides one kind of mistake traded for the other."""
    return [
        f"{change.name} is significantly higher: {found.points()}. If you accept that, bound it "
        f'instead, as in --require "{change.measure}<={math.ceil(20 * (change.new or 0)) / 20:g}".'
        for change in changes
        if change.measure.endswith("_rate") and change.measure not in bounded
        if (found := change.difference) and found.value > 0 and found.p_value < level
    ]


def traded_in_use(
    base: Decisions | None, new: Decisions | None, documents: Indices, bounded: set[str]
) -> list[str]:
    """As `traded`, but not by the luck of a suggested threshold, which one judge or both have."""
    assert base and new

    def at(threshold: float | None) -> Credit | None:
        first, second = (
            own.deciding_at(threshold) if own.held_out and threshold is not None else own
            for own in (base, new)
        )
        return on_conversations(first, second, documents)

    used = _threshold_in_use(base) if base.direction == new.direction else None
    credit = at(None if used is None else used * base.direction)
    if not (credit and credit.balanced) or credit.outcome(None) == "better":
        return []
    if base.suggested and not new.held_out:
        # Each rate is tested at the end of the base's interval where the base errs most that way.
        low, high = sorted(base.direction * x for x in (base.suggested.low, base.suggested.high))
        ends = {True: at(math.nextafter(low, high)), False: at(high)}  # a score of `low` fails
        rates = [view.error_rate(flawed) for flawed, view in ends.items() if view]
        return [f"At any likely threshold for the base judge: {r}" for r in traded(rates, bounded)]
    rates = [credit.error_rate(flawed) for flawed in (True, False)]
    proviso = "" if used is None else f"At the base judge's threshold of {used:.4g}: "
    # A bound would be checked at the new judge's own threshold, not at the one in use.
    advice = " That takes a stated `threshold` for the new judge."
    return [proviso + reason + advice for reason in traded(rates, set(), _FITTED_LEVEL)]
