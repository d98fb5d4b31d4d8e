"""Which pairs are rated: the informative ones, without the hardest few."""

import hashlib
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rankjudge.rating.arrays import Flags, Floats, merge_ties, row_sums
from rankjudge.rating.connectivity import several_judges
from rankjudge.rating.fit import first_fit
from rankjudge.rating.likelihood import Method
from rankjudge.rating.sheet import Sheet

T = TypeVar("T")

# Shares of the informative pairs, counted from the highest Elo.
BANDS = {"top-20": (0.0, 0.2), "20-40": (0.2, 0.4), "40-100": (0.4, 1.0)}


def in_bands(hardest_first: list[T]) -> dict[str, list[T]]:
    count = len(hardest_first)
    return {n: hardest_first[round(a * count) : round(b * count)] for n, (a, b) in BANDS.items()}


def hardest(
    credit: Sheet, pair_ids: Sequence[str], trim: float, method: Method
) -> tuple[Flags, Floats | None]:
    """The hardest share `trim` of each group's informative pairs, and the strengths that say so.

    Ties fall to a hash of the pair's id. Any rule that looked at who was right would bias the
    ratings, and the ids' own order would take every tied pair from one domain.
    """
    cut = np.zeros(credit.pairs, dtype=bool)
    if trim == 0:
        return cut, None
    if credit.complete:  # less credit is then a harder pair, and that takes no fit
        (block,), strength = credit.blocks, None
        total = row_sums(block.values)
        mixed = (total > 0) & (total < credit.judges) & (credit.judges > 1)
        groups = [(block.pairs[mixed], merge_ties(-total[mixed]))] if mixed.any() else []
    else:
        strength, groups = first_fit(credit, method)
    for pairs, elo in groups:
        count = min(max(round(trim * len(pairs)), 1), len(pairs) - 1)
        threshold = np.sort(elo)[-max(count, 1)]
        above, tied = pairs[elo > threshold], pairs[elo == threshold].tolist()
        tied.sort(key=lambda pair: hashlib.sha256(pair_ids[pair].encode()).digest())
        cut[above] = cut[tied[: count - len(above)]] = True
    return cut, strength


def fates(credit: Sheet, trimmed: Flags, **audited: Flags) -> dict[str, Flags]:
    """What became of each pair. Exactly one of the masks holds for it.

    Each of `audited` is a fate of its own, which comes before all others.
    """
    several = credit.where(several_judges)
    right = credit.where(lambda rows: row_sums(rows > 0) > 0)
    wrong = credit.where(lambda rows: row_sums(rows < 1) > 0)
    by_results = {
        "kept": several & right & wrong & ~trimmed,
        "trimmed": trimmed,
        "all_right": several & ~wrong,
        "all_wrong": several & ~right,
        "too_few_judges": ~several,
    }
    remaining = ~np.any([*audited.values()], axis=0)
    return {fate: pairs & remaining for fate, pairs in by_results.items()} | audited
