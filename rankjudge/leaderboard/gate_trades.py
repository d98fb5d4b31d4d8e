"""Regressions that balanced accuracy hides: scores that drift, and one mistake for the other."""

import math

from rankjudge.leaderboard.decisions import Decisions
from rankjudge.leaderboard.gate_credit import on_conversations
from rankjudge.leaderboard.gate_result import Change
from rankjudge.rating.arrays import Indices

# Two-sided. With the main test, an unchanged judge then fails at most 2.5 + 1.25 + 1.25% of runs.
_RATE_LEVEL = 0.025
_FITTED_LEVEL = 0.005  # in its place where a threshold was fitted to these items, flattering them


def shifted(base: Decisions | None, new: Decisions | None, documents: Indices) -> list[str]:
    """A threshold fitted to the new scores hides a drift, which would break the gate in use."""
    if not (base and new and new.suggested):
        return []
    used = base.suggested.value if base.suggested else base.stated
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
    """A suggested threshold trades mistakes by its sample's luck, so both judges get the same."""
    assert base and new
    known = (base.stated, new.stated, base.suggested.value if base.suggested else None)
    used = next((one for one in known if one is not None), None)
    proviso, views = "", [base, new]
    if used is not None and base.direction == new.direction:
        proviso = f"At a threshold of {used:.4g}: "
        views = [own.deciding_at(used * own.direction) if own.held_out else own for own in views]
    credit = on_conversations(views[0], views[1], documents)
    if not (credit and credit.balanced) or credit.outcome(None) == "better":
        return []
    rates = [credit.error_rate(flawed) for flawed in (True, False)]
    advice = ""
    if new.held_out:  # a bound would be checked at its own threshold, not at the one in use
        bounded, advice = set(), " That takes a stated `threshold` for the new judge."
    return [proviso + reason + advice for reason in traded(rates, bounded, _FITTED_LEVEL)]
