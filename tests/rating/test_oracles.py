"""The estimators against slow versions written straight from their definitions."""

import itertools

import choix
import numpy as np
import pytest
from scipy import optimize, special, stats

from rankjudge.rating.arrays import ELO_PER_LOGIT, laplacian
from rankjudge.rating.cells import cells_by_count
from rankjudge.rating.conditional import conditional_moments
from rankjudge.rating.connectivity import informative
from rankjudge.rating.eip import eip
from rankjudge.rating.fit import fit, pair_elo
from rankjudge.rating.intervals import wilson
from rankjudge.rating.sheet import Sheet
from rankjudge.rating.simulate import simulate

DESIGNS = pytest.mark.parametrize(("missing", "orders"), [(0, 1), (0.3, 1), (0, 2), (0.3, 3)])


def results(pairs, missing=0.0, orders=1):
    credit = simulate([1600, 1500, 1350, 1200], pairs, missing=missing, orders=orders, seed=3)
    return credit[informative(credit)]


def enumerated(strength, row):
    """One pair's expected conditional log-likelihood, score and information, outcome by outcome."""
    seen = ~np.isnan(row)
    outcomes = np.array(list(itertools.product(*[(0, 1) if s else (0,) for s in seen])))
    chances = np.where(outcomes, row, 1 - row)[:, seen].prod(axis=1)
    value, score, information = 0.0, 0.0, 0.0
    for outcome, chance in zip(outcomes[chances > 0], chances[chances > 0], strict=True):
        rivals = outcomes[outcomes.sum(axis=1) == outcome.sum()]
        weights = special.softmax(rivals @ strength)
        value += chance * (outcome @ strength - special.logsumexp(rivals @ strength))
        score += chance * (outcome - weights @ rivals)
        information += chance * np.cov(rivals.T, aweights=weights, ddof=0)
    return value, score, information


@DESIGNS
def test_conditional_fit_solves_the_enumerated_likelihood(missing, orders):
    credit = results(400, missing, orders)
    rated = fit(credit)
    _, scores, informations = zip(
        *(enumerated(rated.elo / ELO_PER_LOGIT, row) for row in credit), strict=True
    )
    scores = np.array(scores)
    assert np.abs(scores.sum(axis=0)).max() < 1e-6
    assert rated.elo.mean() == pytest.approx(1500)
    inverse = np.linalg.pinv(sum(informations), rtol=1e-9)
    plain = 1.96 * ELO_PER_LOGIT * np.sqrt(np.diag(inverse @ scores.T @ scores @ inverse))
    assert (plain <= rated.ci95).all() and (rated.ci95 < 1.1 * plain).all()


@pytest.mark.parametrize(
    "strength", [[0, 0, 0, 0], [1, 1 + 9e-5, 1 + 2e-4, -2], [30, 0.5, 0, -25], [2, 1, 0, -1]]
)
def test_moments_are_exact_for_level_and_for_distant_judges(strength):
    credit, strength = results(40, 0.2, 2), np.array(strength, dtype=float)
    (cells,) = cells_by_count(Sheet.of(credit))
    log_polynomial, right, (links,) = conditional_moments(strength, cells)
    value, score, expected = map(sum, zip(*(enumerated(strength, r) for r in credit), strict=True))
    earned = np.nansum(credit, axis=0)
    assert earned @ strength - log_polynomial == pytest.approx(value)
    assert earned - cells.weight @ right == pytest.approx(score, abs=1e-9)
    assert laplacian(links) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("reach", [0.1, 8])
def test_moments_stay_accurate_with_three_hundred_judges(reach):
    strength = np.linspace(-reach, reach, 300)
    credit = (np.arange(300) < np.array([[1], [2], [150], [299]])).astype(float)
    log_polynomials = np.r_[0, np.full(300, -np.inf)]
    for judge in strength:
        log_polynomials[1:] = np.logaddexp(log_polynomials[1:], log_polynomials[:-1] + judge)
    (cells,) = cells_by_count(Sheet.of(credit))
    total, right, _ = conditional_moments(strength, cells)
    assert total == pytest.approx(log_polynomials[[1, 2, 150, 299]].sum(), abs=1e-8)
    assert right[0] == pytest.approx(special.softmax(strength), abs=1e-10)
    assert 1 - right[3] == pytest.approx(special.softmax(-strength), abs=1e-10)


def test_two_judges_give_mcnemars_odds_ratio():
    credit = np.array([[1, 0]] * 300 + [[0, 1]] * 100 + [[1, 1]] * 50, dtype=float)
    gap, error = fit(credit).difference(0, 1)
    assert gap == pytest.approx(400 * np.log10(3))
    assert error / 1.96 == pytest.approx(ELO_PER_LOGIT * np.sqrt(1 / 300 + 1 / 100), rel=0.01)


def test_an_unbeaten_judge_gets_haldanes_estimate():
    rated = fit(np.array([[1, 0]] * 40, dtype=float))
    gap, error = rated.difference(0, 1)
    assert gap == pytest.approx(400 * np.log10(40.5 / 0.5))
    assert error / 1.96 == pytest.approx(ELO_PER_LOGIT * np.sqrt(1 / 40.5 + 1 / 0.5), rel=0.02)
    assert rated.separated == {0: "unbeaten", 1: "winless"}


@pytest.mark.parametrize("missing", [0, 0.3])
def test_paper_fit_agrees_with_choix(missing):
    credit = results(120, missing)
    games = [(judge, 4 + pair) for pair, judge in np.argwhere(credit == 1)]
    games += [(4 + pair, judge) for pair, judge in np.argwhere(credit == 0)]
    theta = np.exp(choix.ilsr_pairwise(4 + len(credit), games, max_iter=2000))
    rated = fit(credit, "paper")
    expected = 1500 + 400 * np.log10(theta / theta.mean())
    assert np.r_[rated.elo, pair_elo(Sheet.of(credit), rated)] == pytest.approx(expected, abs=0.01)


@DESIGNS
def test_paper_intervals_equal_the_sandwich_over_all_players(missing, orders):
    credit = results(120, missing, orders)
    rated = fit(credit, "paper")
    strength = np.r_[rated.elo, pair_elo(Sheet.of(credit), rated)] / ELO_PER_LOGIT
    players = np.eye(len(strength))
    information, scores = 0 * players, np.zeros((len(credit), len(strength)))
    for pair, judge in np.argwhere(~np.isnan(credit)):
        contrast = players[judge] - players[4 + pair]
        chance = special.expit(contrast @ strength)
        information += chance * (1 - chance) * np.outer(contrast, contrast)
        scores[pair] += (credit[pair, judge] - chance) * contrast
    assert np.abs(scores.sum(axis=0)).max() < 1e-6
    inverse = np.linalg.pinv(information, rtol=1e-10)
    errors = np.sqrt(np.diag(inverse @ scores.T @ scores @ inverse))[:4]
    assert rated.ci95 == pytest.approx(1.96 * ELO_PER_LOGIT * errors, rel=1e-5)


def test_pair_elo_makes_expected_credit_equal_earned_credit():
    credit = results(60, 0.3, 2)
    rated = fit(credit)

    def excess(elo, row):
        return np.nansum(special.expit((rated.elo - elo) / ELO_PER_LOGIT) - row)

    expected = [optimize.brentq(excess, -3000, 6000, args=(row,)) for row in credit]
    assert pair_elo(Sheet.of(credit), rated) == pytest.approx(expected, abs=1e-4)


def test_eip_reaches_the_fixed_point_of_its_linear_system():
    credit = results(80)
    pairs, judges = credit.shape
    failed, solved = (1 - credit) / (1 - credit).sum(axis=0), credit.T / credit.sum(axis=1)
    links = np.block([[np.zeros((judges, judges)), solved], [failed, np.zeros((pairs, pairs))]])
    teleport = 0.15 * np.r_[np.full(judges, 1 / judges), np.full(pairs, 1 / pairs)]
    exact = np.linalg.solve(np.eye(judges + pairs) - 0.85 * links, teleport)
    for scores, part in zip(eip(credit), np.split(exact, [judges]), strict=True):
        assert scores == pytest.approx(100 * (part - part.min()) / np.ptp(part), abs=0.01)
    assert eip(np.eye(3))[0].tolist() == [50, 50, 50]


@pytest.mark.parametrize(("right", "scored"), [(0, 10), (7, 10), (419, 419), (1, 1000)])
def test_wilson_agrees_with_scipy(right, scored):
    expected = stats.binomtest(right, scored).proportion_ci(method="wilson")
    assert wilson(right, scored) == pytest.approx(tuple(expected), abs=1e-4)
