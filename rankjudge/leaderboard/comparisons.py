"""Paired tests between judges, and the claims that a whole board supports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rankjudge.leaderboard.results import FAILED, Results
from rankjudge.leaderboard.standings import Standing
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.detection import balanced_difference
from rankjudge.rating.estimates import Difference, paired
from rankjudge.rating.intervals import LEVEL

if TYPE_CHECKING:
    from rankjudge.leaderboard.ratings import Ratings

MARGIN = 0.05  # of accuracy: a judge that is surely no further behind is as good as the best


@dataclass(frozen=True)
class Comparison:
    """`judge` minus `other`. What cannot be known is None, and `reason` says why.

    The test is of `lead`, on all the pairs that both were asked, with the failed calls of the
    judge that is ahead counted as wrong.
    """

    judge: str
    other: str
    difference: float | None = None  # in Elo, on the rated pairs
    ci95: float | None = None
    p_value: float | None = None  # two-sided; in `neighbours`, adjusted for their number
    significant: bool = False  # at 5%
    reason: str | None = None
    lead: float | None = None  # in accuracy, which on singles is balanced
    lead_interval: tuple[float, float] | None = None
    pairs: int = 0


@dataclass(frozen=True)
class Contenders:
    """Who can be set beside the best judge. Each claim holds over the whole board at 5%."""

    best: str  # the first judge that has been asked enough to show it
    not_lower: frozenset[str]  # not shown to be worse, which may be for lack of evidence
    as_good: dict[str, Difference]  # shown to be within `MARGIN`, and the best's lead over each


def lead(
    results: Results, pairs: Indices, one: Floats, other: Floats, claims: float = 1
) -> Difference:
    """The test of one judge's credit against another's on these pairs."""
    gains, clusters = one - other, None if results.clusters is None else results.clusters[pairs]
    if clusters is not None and (clusters == clusters[0]).all():
        return Difference(float(gains.mean()), -1, 1)  # one document says nothing of the others
    if results.passes is not None and 0 < results.passes[pairs].mean() < 1:
        clusters = pairs if clusters is None else clusters
        return balanced_difference(gains, ~results.passes[pairs], clusters, claims)
    return paired(gains, clusters, claims=claims)


def fair_lead(results: Results, pairs: Indices, one: Floats, other: Floats) -> Difference:
    """`lead`, where a failed call can neither put its judge ahead nor put it behind."""
    if not ((one == FAILED) | (other == FAILED)).any():
        return lead(results, pairs, one, other)
    ends = []
    for theirs, sign in ((other, 1), (one, -1)):  # that each is ahead, its own failures being wrong
        if (scored := theirs != FAILED).any():
            found = lead(results, pairs[scored], one[scored].clip(0), other[scored].clip(0))
            if found.value * sign > 0:
                return found
            ends += [found.low, found.high]
    return Difference(0, min(0, *ends) if ends else -1, max(0, *ends) if ends else 1)


def contenders(ratings: "Ratings", board: Sequence[Standing]) -> Contenders:
    """Failed calls count as wrong here, so they never keep a judge level with the best."""
    rivals = [row for row in board if row.scored and row.group in (board[0].group, None)]
    rivals = [row for row in rivals if not row.gives_one_answer]
    if not rivals:
        return Contenders(board[0].judge, frozenset(), {})
    best = next((row for row in rivals if "few_pairs" not in row.flags), rivals[0])
    for row in rivals[: rivals.index(best)]:
        test = ratings.compare(row.judge, best.judge)
        if (test.lead or 0) > 0 and (test.p_value or 0) * _pairings(len(rivals)) < LEVEL:
            best = row
            break
    shared = {row.judge: ratings.shared(best.judge, row.judge) for row in rivals if row != best}

    def behind(judge: str, claims: float = 1) -> Difference:
        pairs, ours, its = shared[judge]
        # The best's own failures must not flatter a rival either.
        if not (scored := ours != FAILED).any():
            return Difference(0, -1, 1)
        return lead(ratings.results, pairs[scored], ours[scored], its[scored].clip(0), claims)

    def chance(judge: str) -> float:
        pairs, ours, its = shared[judge]
        found = lead(ratings.results, pairs, ours.clip(0), its.clip(0)) if len(pairs) else None
        return found.p_value if found and found.value > 0 else 1

    # Any judge might have come first, so the test allows for every pairing of those still in.
    chances = {judge: chance(judge) for judge in shared}
    level = sorted(shared, key=chances.__getitem__, reverse=True)
    while level and chances[level[-1]] * _pairings(len(level) + 1) < LEVEL:
        level.pop()
    gaps = {judge: behind(judge, max(len(level) / 2, 1)) for judge in level}
    as_good = {judge: gap for judge, gap in gaps.items() if gap.high < MARGIN}
    as_good[best.judge] = Difference(0, 0, 0)
    return Contenders(best.judge, frozenset([best.judge, *level]), as_good)


def _pairings(judges: int) -> float:
    return judges * (judges - 1) / 2
