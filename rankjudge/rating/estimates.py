"""Means with 95% intervals, for observations that come in clusters: by document or question."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankjudge.core.text import percent_interval
from rankjudge.rating.arrays import Floats
from rankjudge.rating.intervals import half_width, wilson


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


def share(values: ArrayLike, clusters: Any) -> Estimate:
    """Wilson's interval for values from 0 to 1, at the sample size that the clusters are worth."""
    observed = np.asarray(values, float)
    mean = float(observed.mean())
    variance, count = _variance((observed - mean) / len(observed), clusters)
    if variance > 1e-15:
        worth = mean * (1 - mean) / (variance * count / (count - 1))
        count = int(np.clip(round(worth), count, len(observed)))
    return Estimate(mean, *wilson(mean * count, count))


def paired(differences: ArrayLike, clusters: Any) -> Estimate:
    """The mean of values from -1 to 1."""
    observed = np.asarray(differences, float)
    mean = float(observed.mean())
    return _around(mean, *_variance((observed - mean) / len(observed), clusters), 1)


def gap(values: ArrayLike, inside: ArrayLike, clusters: Any) -> Estimate:
    """The mean of the values `inside` a group, minus the mean of the rest."""
    observed, within = np.asarray(values, float), np.asarray(inside, bool)
    one, rest = observed[within].mean(), observed[~within].mean()
    influence = np.where(
        within, (observed - one) / within.sum(), (rest - observed) / (~within).sum()
    )
    fewest = min(len(np.unique(np.asarray(clusters)[part])) for part in (within, ~within))
    return _around(float(one - rest), _variance(influence, clusters)[0], fewest, 2)


def _variance(influence: Floats, clusters: Any) -> tuple[float, int]:
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], influence)
    return float(sums @ sums), len(sums)


def _around(value: float, variance: float, clusters: int, bound: float) -> Estimate:
    # As if one cluster had gone each way, so that a few alike results do not make a certainty.
    reach = float(half_width(np.array(variance + 2 / clusters**2), np.array(clusters)))
    reach = math.inf if math.isnan(reach) else reach
    return Estimate(value, max(value - reach, -bound), min(value + reach, bound))
