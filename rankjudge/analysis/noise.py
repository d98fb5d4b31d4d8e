"""A two-class mixture for each pair: its label is the true answer, or a rival answer is.

Judge j finds the true answer of a pair of difficulty z with chance sigmoid(skill_j - slope_j z),
and z, a standard normal, is integrated out. On a hard pair the strong judges are the last to
fail; on a mislabelled one they are the first, and agree with each other. Fitted by EM.
"""

from dataclasses import dataclass

import numpy as np

from rankjudge.rating.arrays import Floats, sigmoid

MOST_NOISE = 0.3  # beyond this share of wrong labels, the two classes could swap places
_NODES = np.linspace(-3.5, 3.5, 21)
_LOG_WEIGHTS = -(_NODES**2) / 2
_DESIGN = np.column_stack([np.ones_like(_NODES), -_NODES])
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([1.0, 1.0]), np.array([0.25, 2.0])  # skill and slope
_PRIOR_NOISE, _PRIOR_PAIRS = 0.05, 50
_SPREAD = 3.0  # of wrong answers, as a Dirichlet concentration: judges often fail alike
_SAMPLE = 2000  # a far larger set starts from the fit to about this many of its pairs
_LUCK = 0.5  # where answers are unknown, the chance that a wrong one matches a wrong label


@dataclass(frozen=True)
class Votes:
    """Pairs by judges: how much of each match went to which answer."""

    label: Floats
    rival: Floats  # the likeliest other answer
    other: Floats
    unknown: Floats  # marked wrong, without the answer


@dataclass(frozen=True)
class Mixture:
    log_odds: Floats  # that each pair is mislabelled
    noise_rate: float
    accuracy: Floats  # each judge's, against the true answers
    judges: Floats  # each judge's skill and slope


def fit_mixture(votes: Votes, options: int) -> Mixture:
    """`options` is the number of answers that a pair can have."""
    missed = votes.rival + votes.other + votes.unknown
    blind = (votes.unknown.sum(axis=1) > 0) | (options == 0)
    named = votes.label * ~blind[:, None]
    # The votes as right and wrong answers: if the label is true, and if the rival is.
    seen = np.hstack([votes.label, missed])
    if_noise = np.hstack([votes.rival, named + votes.other, votes.label - named, votes.unknown])
    agreement = _agreement(votes, options)
    judges = np.tile(_PRIOR_MEAN, (missed.shape[1], 1))
    rate, previous = _PRIOR_NOISE, np.inf
    if (step := len(missed) // _SAMPLE) > 2:
        start = fit_mixture(Votes(*(part[::step] for part in vars(votes).values())), options)
        judges, rate = start.judges, start.noise_rate
    for _ in range(100):
        chance = np.clip(sigmoid(judges @ _DESIGN.T), 1e-9, 1 - 1e-9)
        lucky = _LUCK * (1 - chance)
        clean, clean_nodes = _integrate(seen @ np.log(np.vstack([chance, 1 - chance])))
        noise, noise_nodes = _integrate(
            if_noise @ np.log(np.vstack([chance, 1 - chance, lucky, 1 - lucky]))
        )
        log_odds = noise - clean + agreement + np.log(rate / (1 - rate))
        suspicion = sigmoid(log_odds)
        fitness = np.mean(clean + np.log(1 - rate) + np.logaddexp(0, log_odds))
        if abs(fitness - previous) < 1e-4:
            break
        previous = fitness
        rate = (suspicion.sum() + _PRIOR_NOISE * _PRIOR_PAIRS) / (len(suspicion) + _PRIOR_PAIRS)
        rate = min(rate, MOST_NOISE)
        right, wrong = np.vsplit(seen.T @ (clean_nodes * (1 - suspicion)[:, None]), 2)
        rival, rest, hit, marked = np.vsplit(if_noise.T @ (noise_nodes * suspicion[:, None]), 4)
        found = marked * chance / (1 - lucky)
        judges = _newton(judges, right + rival + found, wrong + rest + hit + marked - found)
    weights = np.exp(_LOG_WEIGHTS)
    return Mixture(log_odds, float(rate), chance @ weights / weights.sum(), judges)


def _agreement(votes: Votes, options: int) -> Floats:
    """The log ratio, noise to clean, of the chances that the wrong answers fall as they do.

    They follow a Dirichlet-multinomial, so a popular wrong answer is no great surprise. The prior
    for this rival among all others is included. With two options the ratio is 1.
    """
    from scipy.special import gammaln

    label, rival, other = (part.sum(axis=1) for part in (votes.label, votes.rival, votes.other))
    if options <= 2:
        return np.zeros(len(label))
    each = _SPREAD / (options - 1)
    noise = gammaln(each + label) - gammaln(_SPREAD + label + other)
    clean = gammaln(each + rival) - gammaln(_SPREAD + rival + other)
    return np.where(votes.unknown.sum(axis=1) > 0, 0, noise - clean - np.log(options - 1))


def _integrate(log_likelihood: Floats) -> tuple[Floats, Floats]:
    """Over the difficulty nodes: each pair's log marginal likelihood, and its posterior."""
    joint = log_likelihood + _LOG_WEIGHTS
    peak = joint.max(axis=1)
    mass = np.exp(joint - peak[:, None])
    total = mass.sum(axis=1)
    return peak + np.log(total), mass / total[:, None]


def _newton(judges: Floats, right: Floats, wrong: Floats) -> Floats:
    """One bounded step of each judge's logistic regression on difficulty."""
    chance, tried = sigmoid(judges @ _DESIGN.T), right + wrong
    gradient = (right - tried * chance) @ _DESIGN - _PRIOR_PRECISION * (judges - _PRIOR_MEAN)
    information = np.einsum("jn,na,nb->jab", tried * chance * (1 - chance), _DESIGN, _DESIGN)
    step = np.linalg.solve(information + np.diag(_PRIOR_PRECISION), gradient[..., None])[..., 0]
    length: Floats = np.abs(step).max(axis=1, keepdims=True)
    return judges + step / np.maximum(2 * length, 1)
