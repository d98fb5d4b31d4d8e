"""Joint maximum likelihood over judges and pairs, as in the paper.

Given the judges, each pair's difficulty solves an equation in one unknown. Substituting it leaves
a likelihood in the judges alone, whose information is the Schur complement of the pair block.
"""

import numpy as np

from rankjudge.rating.arrays import Floats, Indices, row_sums
from rankjudge.rating.cells import Cells, cells_by_total
from rankjudge.rating.sheet import Sheet, add_by_judge, products, times


def joint_moments(strength: Floats, cells: Cells) -> tuple[float, Floats, Floats]:
    """The profile log normaliser, each judge's chance in each cell, and their links."""
    difficulty, right, wrong = _solved(strength, cells)
    spread = right * wrong
    log_normaliser = cells.total * difficulty - row_sums(np.log(wrong))
    links = products(spread, spread * (cells.weight / row_sums(spread))[:, None], cells.judges)
    return float(cells.weight @ log_normaliser), right, links


def pair_difficulty(strength: Floats, credit: Sheet) -> tuple[Indices, Floats]:
    """The pairs, which must be informative, and their log strengths with the judges held fixed."""
    pairs, difficulties = [], []
    for cells in cells_by_total(credit):
        pairs.append(cells.block.pairs)
        difficulties.append(cells.per_pair(_solved(strength, cells)[0]))
    return np.concatenate(pairs), np.concatenate(difficulties)


def paper_origin(strength: Floats, credit: Sheet) -> tuple[float, Floats]:
    """The log of the mean strength of judges and pairs, and the origin of the paper's errors.

    The pseudo-inverse over all players measures errors from their mean log strength. A pair moves
    with the judges that bear on it, so that mean is a weighted mean of the judges alone.
    """
    weights, players = np.ones(len(strength)), [strength]
    for cells in cells_by_total(credit):
        difficulty, right, wrong = _solved(strength, cells)
        spread = right * wrong
        pull = (cells.weight / row_sums(spread))[:, None]
        add_by_judge(weights, cells.judges, products(pull, spread, cells.judges))
        players.append(cells.per_pair(difficulty))
    everyone = np.concatenate(players)
    return float(np.logaddexp.reduce(everyone) - np.log(len(everyone))), weights / len(everyone)


def _solved(strength: Floats, cells: Cells) -> tuple[Floats, Floats, Floats]:
    """Each cell's difficulty, and at it each judge's chances of being right and wrong.

    That is where expected credit equals the total: Newton's method, inside a shrinking bracket.
    """
    seen, total, strength = cells.seen, cells.total, strength[cells.judges]
    centre = strength.mean(axis=1)
    strength = (strength - centre[:, None]).clip(-340, 340)
    count, theta = row_sums(seen), seen * np.exp(strength)
    log_odds = np.log(total / (count - total))
    low, high = strength.min(axis=1) - log_odds, strength.max(axis=1) - log_odds
    # Judges that differ flatten the curve, by about this much.
    flatter = np.sqrt(1 + 0.35 * strength.var(axis=1))
    difficulty = times(seen, strength[:, :, None])[:, 0] / count - log_odds * flatter
    difficulty = difficulty.clip(low, high)
    for _ in range(100):
        right = theta / (theta + np.exp(difficulty)[:, None])
        expected = row_sums(right)
        excess, slope = expected - total, expected - np.einsum("ij,ij->i", right, right)
        step = excess / np.maximum(slope, 1e-12)
        low, high = np.where(excess > 0, difficulty, low), np.where(excess < 0, difficulty, high)
        trial = difficulty + step
        settled = np.abs(step) < 1e-5
        difficulty = np.where(settled | ((low < trial) & (trial < high)), trial, (low + high) / 2)
        if settled.all():
            break
    against = np.exp(difficulty)[:, None]
    both = theta + against
    return difficulty + centre, theta / both, against / both
