"""Groups of items that are not independent of each other, however indirectly they are linked."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rankjudge.core.records import Item

Numbers = NDArray[np.intp]


def related(items: Sequence[Item], *more: Iterable[Hashable]) -> Numbers:
    """A number for each item, shared through a document, a twin, a base or a key of `more`."""
    keys = [(item.cluster, item.twin_id, item.base_id or item.item_id) for item in items]
    return linked(*map(numbered, (*zip(*keys, strict=True), *more))) if items else numbered(())


def numbered(keys: Iterable[Hashable]) -> Numbers:
    """From 0 in order of appearance. A key that is None or empty has a number of its own."""
    numbers: dict[Hashable, int] = {}
    own = ((row,) if key in (None, "") else key for row, key in enumerate(keys))
    return np.array([numbers.setdefault(key, len(numbers)) for key in own], np.intp)


def linked(first: Numbers, *others: Numbers) -> Numbers:
    """The groups of `first`, merged where any of the other numberings joins two, and in order."""
    group, lowest = first - 1, first
    while (group != lowest).any():
        group = lowest
        for key in (*others, first):
            least = np.full(len(first), len(first))
            np.minimum.at(least, key, lowest)
            lowest = least[key]
        lowest = least[lowest]  # or a long chain would take a round for each link
    return np.unique(lowest, return_inverse=True)[1]
