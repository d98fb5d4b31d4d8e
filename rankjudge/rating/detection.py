"""How well decisions or scores tell flawed conversations from sound ones.

`flawed` is each conversation's label and `clusters` its document, as in `estimates`. Both labels
must occur. A higher score is a better conversation, which passes at or above the threshold.
"""

import math

import numpy as np

from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.rating.estimates import (
    Difference,
    Estimate,
    cluster_codes,
    clustered_variance,
    paired,
    share,
)
from rankjudge.rating.intervals import Z95, t95, wilson

FOLDS = 10
_RESAMPLES, _GROUPS, _CANDIDATES = 400, 200, 256  # they bound the bootstrap's work


def balanced_accuracy(wrong: Floats, flawed: Flags, clusters: Indices) -> Estimate:
    """One minus the mean of the two error rates.

    Their intervals are combined as in Zou and Donner's MOVER, with the correlation that comes
    from documents with both labels.
    """
    misses, alarms = (share(wrong[part], clusters[part]) for part in (flawed, ~flawed))
    codes = cluster_codes(clusters, len(wrong))
    one = np.bincount(codes, flawed * (wrong - misses.value))
    other = np.bincount(codes, ~flawed * (wrong - alarms.value))
    # As if one more result of each label had gone its own way: errors that cancel on every twin so
    # far need not cancel on the next.
    correlation = one @ other / math.sqrt((one @ one + 1) * (other @ other + 1))

    def reach(first: float, second: float) -> float:
        return math.sqrt(max(first**2 + second**2 + 2 * correlation * first * second, 0)) / 2

    value = 1 - (misses.value + alarms.value) / 2
    below = reach(misses.high - misses.value, alarms.high - alarms.value)
    above = reach(misses.value - misses.low, alarms.value - alarms.low)
    return Estimate(value, max(value - below, 0), min(value + above, 1))


def balanced_difference(
    gains: Floats, flawed: Flags, clusters: Indices, claims: float = 1
) -> Difference:
    """The paired change in balanced accuracy, from each conversation's change in credit."""
    weights = 0.5 / np.where(flawed, flawed.mean(), 1 - flawed.mean())
    found = paired(
        gains * weights, clusters, bound=math.sqrt(float(np.mean(weights**2))), claims=claims
    )
    low, high, chance = max(found.low, -1), min(found.high, 1), found.p_value
    if gains.min() >= 0 or gains.max() <= 0:
        # When every change goes one way the weights cannot alter the sign, and only cost power.
        plain = paired(gains, clusters, claims=claims)
        chance = min(chance, plain.p_value)
        if plain.significant:
            low, high = (max(low, 1e-9), high) if plain.value > 0 else (low, min(high, -1e-9))
    return Difference(found.value, low, high, chance)


def auc(scores: Floats, flawed: Flags, clusters: Indices) -> Estimate:
    """The chance that a sound conversation outscores a flawed one, a tie counting half.

    The variance is DeLong's, summed by document, and the interval Wilson's at the size it implies.
    """
    _, level = np.unique(scores, return_inverse=True)
    bad, good = np.bincount(level, flawed), np.bincount(level, ~flawed)
    beats = (np.cumsum(bad) - bad / 2) / bad.sum()
    beaten_by = 1 - (np.cumsum(good) - good / 2) / good.sum()
    value = min(float(beats @ good / good.sum()), 1.0)
    influence = np.where(
        flawed, (beaten_by[level] - value) / bad.sum(), (beats[level] - value) / good.sum()
    )
    variance, freedom = clustered_variance(influence, cluster_codes(clusters, len(scores)))
    # Near an AUC of 1 a sample shows too little variance, so the size is held to what counts give.
    worth = float(4 / (1 / bad.sum() + 1 / good.sum()))
    if variance > 1e-15:
        worth = min(worth, value * (1 - value) / variance)
    worth *= (Z95 / t95(freedom)) ** 2
    return Estimate(value, *wilson(value * worth, worth))


def error_curve(scores: Floats, flawed: Flags) -> tuple[Floats, Floats, Floats]:
    """Each threshold that decides differently, with its miss rate and its false-alarm rate."""
    thresholds, bad, good = _flagged(scores, flawed, np.zeros(len(scores), np.intp))
    return thresholds, 1 - bad[0, :-1] / bad[0, -1], good[0, :-1] / good[0, -1]


def best_threshold(scores: Floats, flawed: Flags, clusters: Indices) -> Estimate:
    """The threshold with the best balanced accuracy, and a bootstrap interval over documents."""
    groups = _dealt(cluster_codes(clusters, len(scores)), flawed, _GROUPS)
    thresholds, bad, good = _flagged(scores, flawed, np.zeros_like(groups))
    best = float(thresholds[_best(bad, good)[0]])
    thresholds, bad, good = _flagged(scores, flawed, groups, _CANDIDATES)
    weights = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(bad)))
    low, high = np.quantile(thresholds[_best(weights @ bad, weights @ good)], (0.025, 0.975))
    # The sample cannot tell apart the thresholds between two neighbouring scores.
    low = scores[scores < min(low, best)].max(initial=scores.min())
    high = scores[scores >= max(high, best)].min()
    return Estimate(best, float(low), float(high))


def held_out_thresholds(scores: Floats, flawed: Flags, clusters: Indices) -> Floats | None:
    """For each conversation, the best threshold on documents other than its own.

    None if the other documents lack a label.
    """
    folds = _dealt(cluster_codes(clusters, len(scores)), flawed, FOLDS)
    thresholds = np.empty(len(scores))
    for fold in range(folds.max() + 1):
        rest = folds != fold
        if flawed[rest].all() or not flawed[rest].any():
            return None
        candidates, bad, good = _flagged(scores[rest], flawed[rest], np.zeros_like(folds[rest]))
        thresholds[~rest] = candidates[_best(bad, good)[0]]
    return thresholds


def _dealt(codes: Indices, flawed: Flags, hands: int) -> Indices:
    """Documents dealt out in turn, those with one label first, so that every hand has both."""
    order = np.argsort(np.bincount(codes, flawed) / np.bincount(codes), kind="stable")
    hand = np.empty(len(order), np.intp)
    hand[order] = np.arange(len(order)) % hands
    return hand[codes]


def _flagged(
    scores: Floats, flawed: Flags, groups: Indices, most: int | None = None
) -> tuple[Floats, Floats, Floats]:
    """Thresholds, and how many flawed and sound conversations of each group they flag.

    The first threshold passes everything and the rest lie midway between scores. The counts have
    one more column, with the group's totals.
    """
    values, level = np.unique(scores, return_inverse=True)
    thresholds = np.append(values[0], values[:-1] / 2 + values[1:] / 2)
    step = math.ceil(len(values) / most) if most else 1
    thresholds, level = thresholds[::step], level // step
    shape = (groups.max() + 1, len(thresholds) + 1)
    cells = groups * shape[1] + level + 1
    bad, good = (
        np.bincount(cells, label, shape[0] * shape[1]).reshape(shape).cumsum(axis=1)
        for label in (flawed, ~flawed)
    )
    return thresholds, bad, good


def _best(bad: Floats, good: Floats) -> Indices:
    """In each row, the threshold amid those within a standard error of the best balanced accuracy.

    The very best one follows the sample's luck, and does worse on new documents.
    """
    caught, alarms = bad / bad[:, -1:], good / good[:, -1:]
    merit, place = (caught - alarms)[:, :-1], (caught + alarms)[:, :-1]
    variance = caught * (1 - caught) / bad[:, -1:] + alarms * (1 - alarms) / good[:, -1:]
    top = merit.argmax(axis=1, keepdims=True)
    floor = np.take_along_axis(merit - np.sqrt(abs(variance[:, :-1])), top, axis=1) - 1e-12
    weight = (merit - floor).clip(min=0) * np.diff(caught + alarms, axis=1).clip(min=1e-12)
    centre = (weight * place).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
    return np.asarray(np.where(merit > floor, abs(place - centre), np.inf).argmin(axis=1))
