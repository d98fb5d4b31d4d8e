"""Judges' Elo and its covariance, from results of any shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from rankjudge.rating.arrays import (
    ELO_CENTRE,
    ELO_PER_LOGIT,
    Flags,
    Floats,
    Indices,
    merge_ties,
    one_thread,
)
from rankjudge.rating.connectivity import beats, connected_groups, informative
from rankjudge.rating.intervals import t95
from rankjudge.rating.joint import pair_difficulty, paper_origin
from rankjudge.rating.likelihood import Likelihood, Method
from rankjudge.rating.sheet import Sheet

Separation = Literal["unbeaten", "winless", "separated"]
Scale = tuple[Indices, float]  # judges, and the mean Elo that they have


@dataclass(frozen=True, eq=False)
class Fit:
    """Ratings by judge. Elo is comparable inside a group only, and NaN outside every group."""

    elo: Floats
    covariance: Floats
    freedom: Floats  # of the t distribution of each judge's error; infinite without clusters
    groups: list[Indices]
    scale: list[Scale]  # what fixes each group's scale
    separated: dict[int, Separation]  # judges whose plain estimate would be infinite

    @property
    def ci95(self) -> Floats:
        return t95(self.freedom) * np.sqrt(np.maximum(self.covariance.diagonal(), 0))

    def difference(self, first: int, second: int) -> tuple[float, float]:
        """The Elo gap and the half-width of its 95% interval, which is NaN across groups."""
        cov = self.covariance
        variance = cov[first, first] + cov[second, second] - 2 * cov[first, second]
        reach = t95(float(min(self.freedom[first], self.freedom[second])))
        return float(self.elo[first] - self.elo[second]), reach * float(np.sqrt(abs(variance)))

    def repeated(self, rated_as: Indices) -> "Fit":
        """The fit of a longer list of judges, each of which is one of these."""

        def copies(judges: Indices) -> Indices:
            return np.flatnonzero(np.isin(rated_as, judges))

        return Fit(
            self.elo[rated_as],
            self.covariance[np.ix_(rated_as, rated_as)],
            self.freedom[rated_as],
            [copies(group) for group in self.groups],
            [(copies(judges), mean) for judges, mean in self.scale],
            {n: self.separated[one] for n, one in enumerate(rated_as) if one in self.separated},
        )


@one_thread()
def fit(
    credit: Floats | Sheet,
    method: Method = "calibrated",
    scale: Sequence[Scale] = (),
    start: Floats | None = None,
    clusters: Indices | None = None,
) -> Fit:
    """Rate every judge that can be rated. Judges named in `scale` keep their mean Elo.

    Log strengths from a fit to much the same results, as a `start`, save time. `clusters` numbers
    each pair's document from 0; the paper's method takes pairs as independent all the same.
    """
    sheet = credit if isinstance(credit, Sheet) else Sheet.of(credit)
    elo, covariance = np.full(sheet.judges, np.nan), np.full((sheet.judges,) * 2, np.nan)
    freedom = np.full(sheet.judges, np.inf)
    separated: dict[int, Separation] = {}
    groups, scales = [], []
    for members, results, wins in _split(sheet):
        likelihood = Likelihood(results, method, wins)
        strength, errors, freedom[members] = likelihood.estimate(
            None if start is None else start[members],
            None if method == "paper" else _documents(clusters, results),
        )

        # A judge with no finite estimate must not move the others' scale or widen their intervals.
        tier_size = likelihood.bounded.sum(axis=1)
        anchor = tier_size == tier_size.max()
        several_tiers = anchor.sum() > tier_size.max()
        for index in np.flatnonzero(~anchor | several_tiers):
            separated[int(members[index])] = _separation(wins, index)

        centre = ELO_CENTRE
        if kept := next((given for given in scale if given[0][0] in members), None):
            anchor, centre = np.isin(members, kept[0]), kept[1]
        weights = anchor / anchor.sum()
        origin = float(weights @ strength)
        if method == "paper" and not kept:
            core = _telling(results.among(np.flatnonzero(anchor)))
            if core.blocks:
                origin, weights[anchor] = paper_origin(strength[anchor], core)

        errors -= weights @ errors
        errors -= (errors @ weights)[:, None]
        elo[members] = merge_ties(centre + ELO_PER_LOGIT * (strength - origin))
        covariance[np.ix_(members, members)] = ELO_PER_LOGIT**2 * errors
        scales.append((members[anchor], float(elo[members[anchor]].mean())))
        groups.append(members)
    return Fit(elo, covariance, freedom, groups, scales, separated)


@one_thread()
def first_fit(credit: Sheet, method: Method) -> tuple[Floats, list[tuple[Indices, Floats]]]:
    """Judges' log strengths, and each group's informative pairs with their Elo, up to a shift."""
    strength, groups = np.zeros(credit.judges), []
    for members, results, wins in _split(credit):
        strength[members] = Likelihood(results, method, wins).maximise()
        pairs, difficulty = pair_difficulty(strength[members], results)
        groups.append((pairs, merge_ties(ELO_PER_LOGIT * difficulty)))
    return strength, groups


@one_thread()
def sample_orders(credit: Floats, samples: Flags, method: Method, elo: Floats) -> Floats:
    """For each sample of the pairs, scores in the order of `fit`'s Elo in its first group.

    Other judges get NaN. `elo` is that of all the pairs, or nearly all.
    """
    orders, strength = np.full((len(samples), len(elo)), np.nan), elo / ELO_PER_LOGIT
    for members, results, wins in islice(_split(Sheet.of(credit)), 1):
        if not np.isnan(near := strength[members]).any():
            orders[:, members] = near + Likelihood(results, method, wins).steps(near, samples)
    for index in np.flatnonzero(np.isnan(orders).all(axis=1)):
        for members, results, wins in islice(_split(Sheet.of(credit[samples[index]])), 1):
            start = None if np.isnan(strength[members]).any() else strength[members]
            likelihood = Likelihood(results, method, wins)
            orders[index, members] = likelihood.maximise(start, for_order=True)
    return np.array([merge_ties(ELO_PER_LOGIT * scores) for scores in orders])


@one_thread()
def pair_elo(credit: Sheet, judges: Fit) -> Floats:
    """Each pair's Elo with the judges held fixed; NaN where no group's judges differ on it."""
    elo = np.full(credit.pairs, np.nan)
    for members in reversed(judges.groups):
        if (results := _telling(credit.among(members))).blocks:
            pairs, difficulty = pair_difficulty(judges.elo[members] / ELO_PER_LOGIT, results)
            elo[pairs] = ELO_PER_LOGIT * difficulty
    return merge_ties(elo)


def _split(credit: Sheet) -> Iterator[tuple[Indices, Sheet, Floats]]:
    """For each connected group: its judges, their informative pairs' credit, who beats whom."""
    wins = beats(credit)
    for members in connected_groups(wins > 0):
        yield members, _telling(credit.among(members)), wins[members][:, members]


def _documents(clusters: Indices | None, credit: Sheet) -> Indices | None:
    """The clusters, unless these pairs are all in one, or each in its own."""
    if clusters is None:
        return None
    used = np.concatenate([clusters[block.pairs] for block in credit.blocks])
    return clusters if 1 < np.count_nonzero(np.bincount(used)) < len(used) else None


def _telling(credit: Sheet) -> Sheet:
    return credit.only(credit.where(informative))


def _separation(wins: Floats, judge: np.intp) -> Separation:
    if not wins[:, judge].any():
        return "unbeaten"
    return "separated" if wins[judge].any() else "winless"
