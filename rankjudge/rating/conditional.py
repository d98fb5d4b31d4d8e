"""Conditional maximum likelihood: given how many judges were right, difficulty drops out.

With strengths θ, the chance that a certain r of a pair's judges are the right ones is the product
of their θ over the elementary symmetric polynomial e_r(θ). That polynomial is coefficient r of
Π(1 + θ·t), which a discrete Fourier transform over a circle of values of t extracts exactly. Unlike
the usual recurrence, this is a few matrix products however many sets of judges there are.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rankjudge.rating.arrays import Floats, Indices, row_sums, sigmoid
from rankjudge.rating.cells import Cells
from rankjudge.rating.sheet import products, times

Complexes = NDArray[np.inexact]

_MOST_APART = 1000  # cells times judges; with more, cells gain by sharing their factors


def conditional_moments(strength: Floats, cells: Cells) -> tuple[float, Floats, Floats]:
    """The sum of log e_r, each judge's chance of being right in each cell, and their links."""
    strength = strength[cells.judges]
    gap = np.minimum(strength[:, :, None] - strength[:, None], 700)
    level = np.abs(gap) < 1e-4
    equals = np.flatnonzero((level.sum(axis=2) > 1).any(axis=0))
    seen, weight = cells.seen, cells.weight[:, None]
    log_polynomial, right, with_equal = _chances(strength, cells, seen, equals)

    # P(j and k right) = (θk·P(j) - θj·P(k)) / (θk - θj), and `with_equal` is its limit at θj = θk.
    weighted = right * weight
    half = products(weighted, seen, cells.judges) / -np.expm1(np.where(level, 1, gap))
    if len(equals):
        limit = products(with_equal * weight, seen, cells.judges) / 2
        half[:, equals] = np.where(level[:, equals], limit, half[:, equals])
    links = products(weighted, right, cells.judges) - half - half.mT
    return float(cells.weight @ log_polynomial), right, links


def _chances(strength: Floats, cells: Cells, seen: Floats, equals: Indices) -> tuple[Floats, ...]:
    """For each cell: log e_r, each judge's chance, and for `equals` that an equal is right too."""
    sets, count = cells.judge_sets.astype(float), cells.total.astype(np.intp)
    degree = int(row_sums(sets).max())
    circle, turns = _transform(degree)

    # Any radius is exact, but coefficient r stands clear of rounding error only if r is a likely
    # count there. Each cell takes the best of a ladder, whose spacing loses a factor e^6 at most.
    margin, spacing = math.log(degree), math.sqrt(192 / degree)
    difficulties = np.arange(strength.min() - margin, strength.max() + margin + spacing, spacing)
    log_bounds = times(sets, np.logaddexp(0, strength[:, :, None] - difficulties))[cells.judge_set]
    log_bounds += cells.total[:, None] * difficulties
    rungs, log_polynomial = log_bounds.argmin(axis=1), log_bounds.min(axis=1)

    if len(cells.judges) > 1 or seen.size <= _MOST_APART:  # each cell by itself
        chance = (seen * sigmoid(strength - difficulties[rungs, None]))[:, :, None]
        turned = chance * circle
        factors = turned + (1 - chance)
        terms = factors.prod(axis=1) * turns[count]
        coefficient = terms.real.sum(axis=1)
        weights, if_right = (terms / coefficient[:, None])[:, :, None], turned / factors
        right, both = ((x @ weights)[..., 0].real for x in (if_right, if_right[:, equals] ** 2))
        return log_polynomial + np.log(coefficient), right, both

    right, with_equal = np.empty((len(count), sets.shape[1])), np.empty((len(count), len(equals)))
    for rung in np.bincount(rungs).nonzero()[0]:
        (here,) = (rungs == rung).nonzero()
        chance = sigmoid(strength - difficulties[rung])[:, :, None]
        turned = chance * circle
        factors = turned + (1 - chance)
        # Viewing a complex number as two reals keeps the products real.
        log_factors = np.empty_like(factors).view(float)
        log_factors[..., ::2] = np.log(np.abs(factors))
        log_factors[..., 1::2] = np.arctan2(factors.imag, factors.real)

        # Cells with the same judges share the polynomial's values; the count only turns them.
        its_set, first = cells.judge_set[here], np.ones(len(here), dtype=bool)
        first[1:] = its_set[1:] != its_set[:-1]
        values = np.exp(times(sets[its_set[first]], log_factors).view(complex))
        terms = turns.take(count[here], axis=0)
        terms *= values.take(first.cumsum() - 1, axis=0)
        coefficient, terms = row_sums(terms.real), terms.view(float)
        log_polynomial[here] += np.log(coefficient)
        terms *= 1 / coefficient[:, None]

        if_right = (turned / factors).conj()
        right[here] = times(terms, if_right.view(float).mT)
        if len(equals):
            with_equal[here] = times(terms, (if_right.take(equals, axis=1) ** 2).view(float).mT)
    right *= seen
    return log_polynomial, right, with_equal * seen[:, equals]


@lru_cache(maxsize=32)
def _transform(degree: int) -> tuple[Complexes, Complexes]:
    """Points on the circle, and for each count the weights that pick out its coefficient."""
    # Counts a whole number of `points` apart are confused, but by Hoeffding's bound those
    # 6.5·√degree from a likely one are lost in rounding error. An odd number avoids t = -1, where
    # a factor can vanish. Half of the points mirror the others.
    points = min(degree + 1, math.ceil(6.5 * math.sqrt(degree))) | 1
    angles = np.arange(points // 2 + 1) * (2 * math.pi / points)
    multiplicity = np.where(angles > 0, 2, 1) / points
    turns = np.exp(-1j * np.outer(np.arange(degree + 1), angles)) * multiplicity
    return np.exp(1j * angles), turns
