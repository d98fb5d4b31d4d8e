"""Pairs with the same judges and the same total credit are interchangeable: they form a cell."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rankjudge.rating.arrays import Flags, Floats, Indices, distinct_rows, row_sums
from rankjudge.rating.sheet import Block, Sheet

_FEWEST_TO_SORT = 2000  # sorting more pairs by their totals leaves fewer cells in each part


@dataclass(frozen=True)
class Cells:
    """The cells of a block of pairs. Each pair is shared out among one or more of them."""

    block: Block
    judges: Indices  # whose each column is: one row for all the cells, or a row for each
    judge_sets: Flags
    judge_set: Indices  # for each cell, as are `total` and `weight`
    total: Floats
    weight: Floats
    cell: Indices  # shares by pairs, as is `share`
    share: Floats

    @property
    def seen(self) -> Floats:
        """Cells by judges: 1 where the judge was scored."""
        return self.judge_sets.take(self.judge_set, axis=0).astype(float)

    def per_pair(self, values: Floats) -> Floats:
        """For each pair, the mean of its cells' rows of `values`."""
        mean: Floats = values.take(self.cell[0], axis=0)
        if len(self.cell) > 1:
            mean *= self.share[0, :, None]
            for cell, share in zip(self.cell[1:], self.share[1:], strict=True):
                mean += values.take(cell, axis=0) * share[:, None]
        return mean


def cells_by_total(credit: Sheet) -> Iterator[Cells]:
    """Each pair goes whole to the cell of its total, which may be fractional."""
    for whole in credit.blocks:
        for block in whole.parts():
            total = row_sums(np.fmax(block.values, 0))[None]
            yield _cells(block, total, np.ones_like(total))


def cells_by_count(credit: Sheet) -> Iterator[Cells]:
    """Each pair is shared among whole counts of right judges, partial credit being a chance."""
    for whole in credit.blocks:
        most = int(row_sums((whole.values > 0) & (whole.values < 1)).max())
        alike = len(whole.judges) == 1 and not np.isnan(whole.values).any()
        if len(whole.pairs) > _FEWEST_TO_SORT and not alike:
            whole = whole[np.argsort(row_sums(np.fmax(whole.values, 0)), kind="stable")]
        for block in whole.parts(1 if alike else most // 2 + 1):
            values = block.values
            partial = np.sort(np.fmax(values, 0) * (values < 1), axis=1).T if most else values[:0]
            chances = partial[partial.any(axis=1)]
            shares = np.zeros((len(chances) + 1, len(values)))
            shares[0] = 1
            for done, chance in enumerate(chances, 1):
                moved = shares[:done] * chance
                shares[:done] -= moved
                shares[1 : done + 1] += moved
            extra = np.arange(len(shares), dtype=float)[:, None]
            yield _cells(block, row_sums(values == 1) + extra, shares)


def _cells(block: Block, totals: Floats, shares: Floats) -> Cells:
    """`totals` and `shares` are shares by pairs."""
    seen, held = ~np.isnan(block.values), np.flatnonzero(shares)
    pair, total, share = held % len(seen), totals.take(held), shares.take(held)
    cell = np.zeros(shares.shape, np.intp)
    if len(block.judges) > 1:  # pairs that name their own judges are seldom alike
        cell.put(held, each := np.arange(len(pair)))
        return Cells(block, block.judges[pair], seen[pair], each, total, share, cell, shares)
    levels = np.unique(total)
    sets, keys, of_share = seen[:1], np.arange(len(levels)), levels.searchsorted(total)
    if not seen.all():
        judge_set, example = distinct_rows(np.packbits(seen, axis=1))
        sets = seen[example]
        keys, of_share = np.unique(judge_set[pair] * len(levels) + of_share, return_inverse=True)
    cell.put(held, of_share)
    cell_set, level = np.divmod(keys, len(levels))
    weight = np.bincount(of_share, share).astype(float)
    return Cells(block, block.judges, sets, cell_set, levels[level], weight, cell, shares)
