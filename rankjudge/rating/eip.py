"""Empirical interaction propagation (EIP): a PageRank over judges and pairs, as a cross-check."""

import numpy as np

from rankjudge.rating.arrays import Floats, one_thread

DAMPING = 0.85


@one_thread()
def eip(credit: Floats) -> tuple[Floats, Floats]:
    """Scores from 0 to 100 for judges and for pairs, from results with no gaps.

    A pair gains from the strong judges that fail it, and a judge from the hard pairs it solves.
    """
    pairs, judges = credit.shape
    failed = (1 - credit) / np.maximum((1 - credit).sum(axis=0), 1)
    solved = credit.T / np.maximum(credit.sum(axis=1), 1)
    hardness, ability = np.full(pairs, 1 / pairs), np.full(judges, 1 / judges)
    for _ in range(100):
        new_hardness = DAMPING * (failed @ ability) + (1 - DAMPING) / pairs
        new_ability = DAMPING * (solved @ new_hardness) + (1 - DAMPING) / judges
        new_hardness /= new_hardness.sum()
        new_ability /= new_ability.sum()
        change = np.abs(new_hardness - hardness).sum() + np.abs(new_ability - ability).sum()
        hardness, ability = new_hardness, new_ability
        if change < 1e-6:
            break
    return _to_percent(ability), _to_percent(hardness)


def _to_percent(scores: Floats) -> Floats:
    spread = float(np.ptp(scores))
    if spread < 1e-12 * scores.max():
        return np.full_like(scores, 50)
    return ((scores - float(scores.min())) * (100 / spread)).round(9)
