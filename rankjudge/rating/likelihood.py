"""Maximising either likelihood for one connected group of judges, and its clustered errors."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from rankjudge.rating.arrays import Flags, Floats, Indices, laplacian, sigmoid
from rankjudge.rating.cells import cells_by_count, cells_by_total
from rankjudge.rating.conditional import conditional_moments
from rankjudge.rating.connectivity import mutually_reachable
from rankjudge.rating.estimates import degrees_of_freedom
from rankjudge.rating.joint import joint_moments
from rankjudge.rating.sheet import Block, Sheet, add_by_group, add_by_judge, products

Method = Literal["calibrated", "paper"]

_ESTIMATORS = {
    "calibrated": (cells_by_count, conditional_moments),
    "paper": (cells_by_total, joint_moments),
}
_MOST_JUDGES_TO_FACTOR = 1000


class Likelihood:
    """A concave log-likelihood in the judges' log strengths, which only their gaps affect.

    `wins` is what `beats` gives. Each gap that the results would push to infinity gets a share of
    one drawn match, as in Haldane's correction; if all are `bounded`, the likelihood is untouched.
    """

    def __init__(self, credit: Sheet, method: Method, wins: Floats) -> None:
        make_cells, self._moments = _ESTIMATORS[method]
        self._method, self._credit, self._wins = method, credit, wins
        self.bounded = mutually_reachable(wins > 0)
        self._blocks = list(make_cells(credit))
        self._earned, self._scored = credit.totals()
        self._drawn = one, other = np.nonzero(~self.bounded)
        # The draw is made lighter where it could overturn a lead of under half a match.
        leads = (self._earned[one] - self._earned[other])[self._scored[one] == self._scored[other]]
        self._draw = 2 * leads[leads > 1e-7].min(initial=0.5) / (credit.judges - 1)

    def maximise(
        self, start: Floats | None = None, tolerance: float = 1e-5, *, for_order: bool = False
    ) -> Floats:
        """Newton's method with step halving.

        `for_order` stops as soon as the error is too small to change the order of the judges.
        """
        strength = self._guess() if start is None else start
        value, gradient, information = self._evaluate(strength)
        for _ in range(500):
            step = _solve(_pinned(information), gradient)
            longest = np.abs(step).max()
            # After a Newton step, the error that remains is about the square of the step.
            enough = np.diff(np.sort(strength + step)).min() / 4 if for_order else 0
            if longest**2 < max(tolerance, enough) or gradient @ step < 1e-14:
                return strength + step
            step *= min(1, 3 / longest)
            floor = value - 1e-10 * (1 + abs(value))
            while (trial := self._evaluate(strength + step))[0] < floor:
                step /= 2
            strength = strength + step
            value, gradient, information = trial
        raise ArithmeticError("The Bradley-Terry fit did not converge.")

    def estimate(
        self, start: Floats | None = None, clusters: Indices | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The maximum, its sandwich covariance for contrasts, and each judge's degrees of freedom.

        `clusters` numbers each pair's cluster. Without it, pairs are independent.
        """
        # The pass that finds the errors takes the last step. They are off by about the tolerance's
        # share of themselves, which matters less as they shrink.
        strength = self.maximise(start, float(np.clip(2e-8 * self._scored.min(), 1e-5, 4e-4)))
        judges = len(strength)
        if clusters is None:
            scatter, freedom = np.zeros((judges, judges)), np.full(judges, np.inf)

            def add(block: Block, residual: Floats) -> None:
                add_by_judge(scatter, block.judges, products(residual, residual, block.judges))

            _, gradient, information = self._evaluate(strength, add)
        else:
            weight = self._credit.totals_by(clusters)[1] / self._scored
            sums, freedom = np.zeros_like(weight), degrees_of_freedom(weight)
            _, gradient, information = self._evaluate(
                strength, partial(add_by_group, sums, clusters)
            )
            # The fit leans toward each cluster by its weight, which hides part of its residual.
            sums /= np.sqrt(np.where(weight < 1, 1 - weight, 1))
            scatter = sums.T @ sums

        # Residuals cannot show the variance of an upset that never happened, or of a lone cluster.
        # So the model's own is added: about one match's worth, and all of it for a lone cluster.
        scarcity = np.maximum(1 / (1 + information.diagonal()), 1 / freedom**2)
        from_model = np.maximum.outer(scarcity, scarcity) * (self._method == "calibrated")
        from_model[self._drawn] = 1
        from_model *= information
        scatter -= laplacian(from_model)
        inverse: Floats = np.linalg.inv(_pinned(information)).astype(float, copy=False)
        return strength + inverse @ gradient, inverse @ scatter @ inverse, freedom

    def steps(self, strength: Floats, samples: Flags) -> Floats:
        """From near the maximum to that of each sample of the pairs, in one step of second order.

        That is right to a few hundredths of the sample's own error if the sample is large and like
        the whole. Any other sample gets NaN.
        """
        residual, pair = np.zeros((samples.shape[1], len(strength))), np.arange(samples.shape[1])
        *_, information = self._evaluate(strength, partial(add_by_group, residual, pair))
        inverse, drawn = np.linalg.inv(_pinned(information)), samples.astype(float)
        right = np.fmax(self._credit.dense(), 0) - residual
        variance = (right * (1 - right)).clip(1e-12)
        share = (drawn @ variance).clip(1e-12) / variance.sum(axis=0)  # of each judge's information
        pull, skew, root = drawn @ residual, drawn @ (variance * (0.5 - right)), np.sqrt(share)
        step = (pull / root) @ inverse / root
        step = ((pull - skew * step**2) / root) @ inverse / root
        size = share.mean(axis=1, keepdims=True)
        reach = abs(step), abs(share / size - 1), 3 * np.sqrt(abs(inverse.diagonal()) / size)
        return np.where(np.max(reach, axis=(0, 2))[:, None] < 0.5, step, np.nan)

    def _guess(self) -> Floats:
        """Near the maximum: where two judges differ, the log odds of who is right is their gap."""
        met = self._wins + self._wins.T
        won = (self._wins + 0.5) / (met + 1)
        links = (met > 0) * (won * won.T) ** 2  # the odds between close judges are the surest
        pull = (links * np.log(won / won.T)).sum(axis=1)
        strength = _solve(_pinned(laplacian(links.astype(float))), pull - pull.mean())
        if self._method == "paper":  # it stretches the gaps by m / (m - 1), with m judges a pair
            pairs = sum(len(block.pairs) for block in self._credit.blocks)
            strength /= 1 - pairs / self._scored.sum()
        return strength

    def _evaluate(
        self, strength: Floats, take_residuals: Callable[[Block, Floats], None] | None = None
    ) -> tuple[float, Floats, Floats]:
        """The value, gradient and information."""
        value, gradient = float(self._earned @ strength), self._earned.copy()
        links = np.zeros((len(strength), len(strength)))
        one, other = self._drawn
        if len(one):
            wins = sigmoid(strength[one] - strength[other])
            value += self._draw * np.log(wins).sum() / 2
            gradient += self._draw * np.bincount(one, 0.5 - wins, len(strength))
            links[one, other] = self._draw * wins * sigmoid(strength[other] - strength[one])
        for cells in self._blocks:
            log_normaliser, right, its_links = self._moments(strength, cells)
            value -= log_normaliser
            expected = products(cells.weight[:, None], right, cells.judges)
            add_by_judge(gradient, cells.judges, -expected)
            add_by_judge(links, cells.judges, its_links)
            if take_residuals:
                credit = cells.block.values
                residual = np.where(np.isnan(credit), 0, credit - cells.per_pair(right))
                take_residuals(cells.block, residual)
        return value, gradient - gradient.mean(), laplacian(links)


def _pinned(information: Floats) -> Floats:
    """Invertible, and the same for contrasts: it has no freedom to shift every judge alike."""
    return information + float(information.trace()) / information.size


def _solve(information: Floats, gradient: Floats) -> Floats:
    """Factoring is cubic in the judges. Conjugate gradients are not, if they are well linked."""
    if len(gradient) > _MOST_JUDGES_TO_FACTOR:
        from scipy.sparse import diags_array, linalg

        scaling = diags_array(1 / information.diagonal())
        step, failed = linalg.cg(information, gradient, rtol=1e-7, maxiter=50, M=scaling)
        if not failed:
            return np.asarray(step)
    return np.asarray(np.linalg.solve(information, gradient), float)
