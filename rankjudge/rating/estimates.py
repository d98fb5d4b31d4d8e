"""Means with 95% intervals and tests, for observations that come in clusters, such as documents.

`clusters` has a key for each observation. One whose key is None stands alone, as all do when
`clusters` is None. A single cluster cannot show how clusters differ, so its observations also
count as independent, and the result holds for that cluster only (see `few_documents`).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankjudge.core.related import numbered
from rankjudge.core.text import percent_interval
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.intervals import LEVEL, sign_test, t95, t_reach, t_test, wilson

FEW_DOCUMENTS = 10


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 where the interval lies to one side of zero, and else 0."""
        return (self.low > 0) - (self.high < 0)

    def percent(self) -> str:
        return percent_interval(self.value, self.low, self.high)

    def points(self) -> str:
        value, low, high = (f"{100 * x:+.1f}" for x in (self.value, self.low, self.high))
        return f"{value} points ({low} to {high})"


@dataclass(frozen=True)
class Difference(Estimate):
    """A mean difference. Its interval leaves out zero exactly when it is `significant`."""

    p_value: float = 1.0  # two-sided

    @property
    def significant(self) -> bool:
        return self.p_value < LEVEL


def share(values: ArrayLike, clusters: Any = None) -> Estimate:
    """The mean of values from 0 to 1, with Wilson's interval at the size the clusters are worth."""
    observed = np.asarray(values, float)
    codes = cluster_codes(clusters, len(observed))
    return share_of(np.bincount(codes, observed), np.bincount(codes))


def share_of(sums: ArrayLike, sizes: ArrayLike) -> Estimate:
    """`share` from each cluster's sum and size, by Korn and Graubard's effective sample size."""
    used = np.asarray(sizes) > 0
    earned, size = np.asarray(sums, float)[used], np.asarray(sizes, float)[used]
    count = worth = float(size.sum())
    mean = float(earned.sum()) / count
    if 1 < len(size) < count:
        variance, freedom = _bell_mccaffrey((earned - mean * size) / count, size / count)
        independent = mean * (1 - mean) / (count - 1)
        inflation = max(variance / independent, 1) if independent > 0 else 1
        worth *= (t95(count - 1) / t95(freedom)) ** 2 / inflation
        worth = max(worth, count**2 / float(size @ size))  # as if each cluster were one result
    return Estimate(mean, *wilson(mean * worth, worth))


def paired(
    differences: ArrayLike, clusters: Any = None, bound: float = 1, claims: float = 1
) -> Difference:
    """The mean of differences from -`bound` to `bound`, and a test of whether it is zero.

    The p-value is the exact sign test's, or that of a t-test over the clusters if it is larger.
    Where this is one of several `claims`, test and interval keep their level over all of them.
    """
    observed = np.asarray(differences, float)
    count, mean = len(observed), float(observed.mean())
    codes = cluster_codes(clusters, count)
    variance, freedom = clustered_variance((observed - mean) / count, codes)
    chance = 1.0
    if abs(mean) > 1e-12:
        # Differences of mixed sizes count as equal steps with the same sum and sum of squares.
        step = float(observed @ observed / np.abs(observed).sum())
        wins, losses = observed.clip(min=0).sum() / step, -observed.clip(max=0).sum() / step
        chance = sign_test(float(wins), float(losses))
        if codes.max() + 1 < count:
            chance = max(chance, t_test(mean, variance, freedom))
    chance = min(chance * claims, 1.0)
    # As if one more result had gone each way, so that a few alike do not make a certainty.
    found = _around(mean, variance + 2 * (bound / count) ** 2, freedom, bound, claims)
    if chance >= LEVEL:
        return Difference(mean, min(found.low, 0), max(found.high, 0), chance)
    if mean > 0:
        return Difference(mean, max(found.low, 1e-9), found.high, chance)
    return Difference(mean, found.low, min(found.high, -1e-9), chance)


def gap(values: ArrayLike, inside: ArrayLike, clusters: Any = None, claims: float = 1) -> Estimate:
    """The mean of the values `inside` a group, minus the mean of the rest."""
    observed, within = np.asarray(values, float), np.asarray(inside, bool)
    codes = cluster_codes(clusters, len(observed))
    one, rest = observed[within].mean(), observed[~within].mean()
    influence = np.where(
        within, (observed - one) / within.sum(), (rest - observed) / (~within).sum()
    )
    fewest = min(np.count_nonzero(np.bincount(codes[part])) for part in (within, ~within))
    variance = clustered_variance(influence, codes)[0] + 2 / min(within.sum(), (~within).sum()) ** 2
    return _around(float(one - rest), variance, int(fewest) - 1, 2, claims)


def holm(p_values: ArrayLike) -> Floats:
    """The p-values adjusted so that 5% bounds the chance of any false claim among them."""
    raw = np.asarray(p_values, float)
    order, adjusted = np.argsort(raw), np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return adjusted.clip(max=1)


def few_documents(count: int) -> str | None:
    """What intervals over so many documents can and cannot mean, where that needs saying."""
    if count == 1:
        return (
            "All items are about one document. Intervals and tests hold for more items about it, "
            "and say nothing of other documents."
        )
    if 1 < count < FEW_DOCUMENTS:
        return (
            f"The items are about only {count} documents. Intervals allow for the luck of which "
            "documents these are, so they are wide and rough, and a test that finds no difference "
            "shows little. More documents narrow them; more items about the same ones hardly do."
        )
    return None


def cluster_codes(clusters: Any, count: int) -> Indices:
    """Each observation's cluster as a number from 0, with none unused."""
    if clusters is None:
        return np.arange(count)
    keys = np.asarray(clusters)
    if keys.dtype == object:
        keys = numbered(keys.tolist())
    if keys.dtype.kind in "iu" and keys.min() >= 0 and keys.max() < 8 * count:
        codes = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]  # far quicker than sorting
    else:
        codes = np.unique(keys, return_inverse=True)[1]
    return codes if codes.any() else np.arange(count)


def clustered_variance(influence: Floats, codes: Indices) -> tuple[float, float]:
    """The variance of a mean from each observation's share of its error, and the t's freedom."""
    if (count := len(codes)) == codes.max() + 1:  # each observation stands alone
        return float(influence @ influence) * count / max(count - 1, 1), count - 1.0
    return _bell_mccaffrey(np.bincount(codes, influence), np.bincount(codes) / len(codes))


def _bell_mccaffrey(errors: ArrayLike, weight: Floats) -> tuple[float, float]:
    """Their variance and freedom hold for few clusters of unequal size."""
    return float(np.square(errors) @ (1 / (1 - weight))), float(degrees_of_freedom(weight))


def degrees_of_freedom(weight: Floats) -> Floats:
    """One less than the number of clusters, or fewer if some hold much of the `weight`.

    The first axis is the clusters, over which the weights sum to 1.
    """
    odds = weight**2 / np.maximum(1 - weight, 1e-5)
    spread = (weight**2).sum(axis=0) + odds.sum(axis=0) ** 2 - (odds**2).sum(axis=0)
    return np.asarray(1 / np.clip(spread, 1e-12, 1))


def _around(value: float, variance: float, freedom: float, bound: float, claims: float) -> Estimate:
    reach = t_reach(freedom, claims) * math.sqrt(variance) if freedom > 0 else math.inf
    return Estimate(value, max(value - reach, -bound), min(value + reach, bound))
