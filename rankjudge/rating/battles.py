"""Bradley-Terry ratings of models from their battles with each other.

P(i beats j) = sigmoid(s_i - s_j + c * advantage), with a tie as half a win. The advantage, such as
a difference in length, is optional. Errors are sandwich estimates, clustered by question.
"""

from dataclasses import dataclass

import numpy as np

from rankjudge.rating.arrays import (
    ELO_CENTRE,
    ELO_PER_LOGIT,
    Flags,
    Floats,
    Indices,
    laplacian,
    merge_ties,
    one_thread,
    sigmoid,
)
from rankjudge.rating.connectivity import mutually_reachable
from rankjudge.rating.intervals import t95

# A normal prior of deviation 5 on c, which keeps it finite when the advantage decides every battle.
_PRECISION = 1 / 25
_MOST_DENSE_CELLS = 4_000_000


@dataclass(frozen=True)
class BattleFit:
    """One entry for each model. Elo averages 1500 within each group."""

    elo: Floats
    ci95: Floats  # NaN for a model that was seen on fewer than two questions
    group: Indices  # from 0, largest first; no battle connects two groups
    unbounded: Flags  # its gap to some opponent would be infinite, and is held finite
    wins: Indices
    losses: Indices
    ties: Indices
    advantage_elo: float | None  # what an advantage of 1 is worth


@dataclass(frozen=True)
class _Cells:
    """Battles, with interchangeable ones merged. The last parameter is the advantage's weight."""

    first: Indices
    second: Indices
    count: Floats
    earned: Floats
    advantage: Floats

    def logits(self, strength: Floats) -> Floats:
        gaps: Floats = strength[self.first] - strength[self.second]
        return gaps + float(strength[-1]) * self.advantage

    def totals(self, values: Floats, models: int) -> Floats:
        """The design matrix, transposed, times `values`."""
        net = np.bincount(self.first, values, models) - np.bincount(self.second, values, models)
        return np.append(net, values @ self.advantage)

    def products(self, weights: Floats, models: int) -> Floats:
        """The weighted sum of each design row's outer product."""
        sums = np.bincount(self.first * models + self.second, weights, models**2)
        links = np.asarray(sums, float).reshape(models, models)
        products = np.pad(laplacian(links + links.T), (0, 1))
        products[-1] = products[:, -1] = self.totals(weights * self.advantage, models)
        return products


def length_advantage(first: Floats, second: Floats) -> Floats:
    """The difference of two lengths over their sum: from -1 to 1, and 0 when they are equal."""
    return (first - second) / np.maximum(first + second, 1)


@one_thread()
def fit_battles(
    first: Indices,
    second: Indices,
    score: Floats,
    question: Indices | None = None,
    advantage: Floats | None = None,
) -> BattleFit:
    """Rate models 0, 1, ... from battles in which `first` scored 1, 0.5 or 0 against `second`.

    Questions are numbered from 0; without them every battle is its own. Where one side of a cut
    won every battle across it, the pairs that met share one drawn battle, so ratings stay finite.
    """
    if not len(score) or (first == second).any():
        raise ValueError("Ratings need battles, each between two different models.")
    models = int(max(first.max(), second.max())) + 1
    pairing = first.astype(np.intp) * models + second
    kinds = pairing * 3 + (score * 2).astype(np.intp)
    tally = np.bincount(kinds, minlength=3 * models**2).reshape(models, models, 3)
    wins, ties = tally[..., 2] + tally[..., 0].T, tally[..., 1] + tally[..., 1].T
    met = wins + wins.T + ties
    together = mutually_reachable(met > 0)
    unbounded = (met > 0) & ~mutually_reachable(wins + ties > 0)
    open_gaps = np.maximum(unbounded.sum(axis=1), 1)
    draws = unbounded / np.maximum.outer(open_gaps, open_gaps)

    lead = np.zeros(len(score)) if advantage is None else advantage
    battles = _Cells(first.astype(np.intp, copy=False), second, np.ones(len(score)), score, lead)
    if advantage is None:
        cells = _merged(met + draws, wins + (ties + draws) / 2)
    else:
        parts = zip(vars(battles).values(), vars(_merged(draws, draws / 2)).values(), strict=True)
        cells = _Cells(*map(np.concatenate, parts))
    # Each group may shift as a whole; this term pins its mean without touching any gap.
    pinned = np.pad(together / together.sum(axis=1), (0, 1))
    pinned[-1, -1] = _PRECISION
    strength, information = _maximise(cells, pinned)

    chance = sigmoid(strength[:-1, None] - strength[:-1])
    expected = chance.take(pairing) if advantage is None else sigmoid(battles.logits(strength))
    if question is None:
        scatter = battles.products((score - expected) ** 2, models)
        questions = met.sum(axis=1)
    else:
        scatter, questions = _scatter(first, second, score - expected, advantage, question, models)
    # Residuals cannot show the variance of an upset that never happened, so the model's own is
    # added: all of it across an unbounded gap, and elsewhere at most about one battle's worth.
    scarcity = 1 / (1 + met.sum(axis=1))
    from_model = np.maximum(unbounded, np.maximum.outer(scarcity, scarcity))
    scatter[:-1, :-1] += laplacian(-information[:-1, :-1] * from_model)
    scatter[-1, -1] += _PRECISION
    inverse = np.linalg.inv(information + pinned)
    variance = ((inverse @ scatter) * inverse).sum(axis=1)[:-1]
    freedom = np.where(questions > 1, questions - 1, np.nan)

    _, group, sizes = np.unique(together.argmax(axis=1), return_inverse=True, return_counts=True)
    return BattleFit(
        elo=merge_ties(ELO_CENTRE + ELO_PER_LOGIT * strength[:-1]),
        ci95=ELO_PER_LOGIT * t95(freedom) * np.sqrt(variance.clip(0) * questions / freedom),
        group=np.argsort(np.argsort(-sizes, kind="stable"))[group],
        unbounded=unbounded.any(axis=1),
        wins=wins.sum(axis=1),
        losses=wins.sum(axis=0),
        ties=ties.sum(axis=1),
        advantage_elo=None if advantage is None else float(ELO_PER_LOGIT * strength[-1]),
    )


def _merged(count: Floats, earned: Floats) -> _Cells:
    met = np.nonzero(np.triu(count))
    return _Cells(met[0], met[1], count[met], earned[met], np.zeros(len(met[0])))


def _maximise(cells: _Cells, pinned: Floats) -> tuple[Floats, Floats]:
    """Newton's method with step halving. Returns the parameters and their information."""
    models = len(pinned) - 1

    def value(strength: Floats) -> float:
        logit = cells.logits(strength)
        fit = cells.earned @ logit - cells.count @ np.logaddexp(0, logit)
        return float(fit - strength @ pinned @ strength / 2)

    strength = np.zeros(models + 1)
    for _ in range(200):
        chance = sigmoid(cells.logits(strength))
        gradient = cells.totals(cells.earned - cells.count * chance, models) - pinned @ strength
        information = cells.products(cells.count * chance * (1 - chance), models)
        step = np.linalg.solve(information + pinned, gradient)
        if gradient @ step < 1e-8:
            return strength + step, information
        if np.abs(step).max() > 0.25:  # shorter steps cannot overshoot
            floor = value(strength)
            while value(strength + step) < floor:
                step /= 2
        strength = strength + step
    raise ArithmeticError("The Bradley-Terry fit did not converge.")


def _scatter(
    first: Indices,
    second: Indices,
    residual: Floats,
    advantage: Floats | None,
    question: Indices,
    models: int,
) -> tuple[Floats, Indices]:
    """The sum of each question's squared score vector, and how many questions each model saw."""
    shape = (int(question.max()) + 1, models + 1)
    entries = [(first, residual), (second, -residual)]
    if advantage is not None:
        entries.append((np.full(len(first), models), residual * advantage))
    if shape[0] * shape[1] <= _MOST_DENSE_CELLS:
        scores, seen = np.zeros(shape), np.zeros(shape, bool)
        start = question.astype(np.intp) * shape[1]
        for column, values in entries:
            place = start + column
            scores += np.bincount(place, values, scores.size).reshape(shape)
            seen.ravel()[place] = True
        return scores.T @ scores, seen.sum(axis=0)[:-1]

    from scipy.sparse import csr_array

    columns, values = map(np.concatenate, zip(*entries, strict=True))
    sparse = csr_array((values, (np.tile(question, len(entries)), columns)), shape)
    return (sparse.T @ sparse).toarray(), np.bincount(sparse.indices, minlength=shape[1])[:-1]
