"""The distributions behind intervals and tests.

SciPy has them all, and the tests check ours against it, but importing it would add a sixth to the
time of `rankjudge rank`.
"""

import math
from functools import lru_cache
from typing import TypeVar

from rankjudge.rating.arrays import Floats

LEVEL = 0.05
Z95 = 1.96
_Number = TypeVar("_Number", float, Floats)
# Fisher's series for the quantile in 1/freedom. The last two terms make it exact at 1 and 2.
_T95_SERIES = (Z95, 2.372272, 2.822499, 2.555850, 1.589534, 0.6429, 0.7631)


def t95(freedom: _Number) -> _Number:
    """The multiple of a standard error that gives a 95% interval, for `freedom` of 1 or more."""
    quantile = 0.0 / freedom
    for term in reversed(_T95_SERIES):
        quantile = quantile / freedom + term
    return quantile


def wilson(earned: float, scored: float) -> tuple[float, float]:
    """Wilson's 95% interval for independent results. Partial credit makes it conservative."""
    centre = earned + Z95**2 / 2
    reach = Z95 * math.sqrt(earned * max(scored - earned, 0) / scored + Z95**2 / 4)
    low, high = (centre - reach) / (scored + Z95**2), (centre + reach) / (scored + Z95**2)
    return (low if earned > 0 else 0.0), (high if earned < scored else 1.0)


def t_test(difference: float, variance: float, freedom: float) -> float:
    """The two-sided chance of a difference this large between equals."""
    if not difference or variance <= 0:
        return float(not difference)
    return _beta_cdf(freedom / 2, 0.5, freedom / (freedom + difference**2 / variance))


def sign_test(wins: float, losses: float) -> float:
    """The two-sided chance of a split this uneven between equals."""
    if wins == losses:
        return 1.0
    tail = _beta_cdf(max(wins, losses), min(wins, losses) + 1, 0.5)
    return min(2 * float(f"{tail:.10g}"), 1.0)  # the digits beyond are rounding error


@lru_cache
def t_reach(freedom: float, claims: float = 1) -> float:
    """`t95` for one of several intervals that must all hold together, by Bonferroni's rule."""
    if claims <= 1:
        return t95(freedom)
    low, high = 0.0, 1.0  # t / (1 + t)
    for _ in range(24):
        middle = (low + high) / 2
        beyond = claims * t_test(middle / (1 - middle), 1, freedom) < LEVEL
        low, high = (low, middle) if beyond else (middle, high)
    return high / (1 - high)


def _beta_cdf(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its continued fraction."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_cdf(b, a, 1 - x)
    tail = 1.0
    for m in range(30 + 2 * math.isqrt(int(min(a, b))), 0, -1):
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        tail = 1 + even / (1 + odd / tail)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a
    return front / (1 - (a + b) * x / (a + 1) / tail)
