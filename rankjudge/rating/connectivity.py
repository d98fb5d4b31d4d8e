"""Which pairs tell judges apart, and which judges the results make comparable."""

from typing import Any

import numpy as np

from rankjudge.rating.arrays import Flags, Floats, Indices, row_sums
from rankjudge.rating.sheet import Sheet, add_by_judge, products

_MOST_JUDGES_TO_SQUARE = 400  # below this, importing SciPy's graph search costs more than it saves


def several_judges(credit: Floats) -> Flags:
    return row_sums(~np.isnan(credit)) > 1


def informative(credit: Floats) -> Flags:
    """The pairs with two or more judges, who were neither all right nor all wrong."""
    return several_judges(credit) & (row_sums(credit > 0) > 0) & (row_sums(credit < 1) > 0)


def beats(credit: Sheet) -> Floats:
    """How often judge j was right where judge k was wrong, partial credit being a chance."""
    wins: Any = np.zeros((credit.judges, credit.judges), np.float32)
    for whole in credit.blocks:
        for block in whole.parts():
            earned, lost = np.fmax(np.array([block.values, 1 - block.values], np.float32), 0)
            add_by_judge(wins, block.judges, products(earned, lost, block.judges))
    np.fill_diagonal(wins, 0)
    return np.asarray(wins)


def mutually_reachable(links: Flags) -> Flags:
    """Whether chains of links lead from j to k and back."""
    if len(links) > _MOST_JUDGES_TO_SQUARE:
        from scipy.sparse import csgraph, csr_array

        _, component = csgraph.connected_components(csr_array(links), connection="strong")
        return np.asarray(component[:, None] == component)
    reach = links | np.eye(len(links), dtype=bool)
    while not reach.all():
        steps = reach.astype(np.float32)
        further = steps @ steps > 0
        if (further == reach).all():
            break
        reach = further
    return reach & reach.T


def connected_groups(wins: Flags) -> list[Indices]:
    """The sets of two or more judges that results connect, largest first."""
    together = mutually_reachable(wins | wins.T)
    groups = [np.flatnonzero(together[first]) for first in sorted(set(together.argmax(axis=1)))]
    return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
