"""Pairs with the same judges and the same total credit are interchangeable: they form a cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankjudge.rating.arrays import Flags, Floats, Indices, distinct_rows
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
    pair: Indices  # for each share, as is `cell`
    cell: Indices
    share: Floats

    @cached_property
    def seen(self) -> Floats:
        """Cells by judges: 1 where the judge was scored."""
        return self.judge_sets[self.judge_set].astype(float)

    def per_pair(self, values: Floats) -> Floats:
        """For each pair, the mean of its cells' rows of `values`."""
        if len(self.pair) == len(self.block.pairs):
            return values[self.cell]
        starts = np.flatnonzero(np.diff(self.pair, prepend=-1))
        return np.add.reduceat(values[self.cell] * self.share[:, None], starts)


def cells_by_total(credit: Sheet) -> Iterator[Cells]:
    """Each pair goes whole to the cell of its total, which may be fractional."""
    for whole in credit.blocks:
        for block in whole.parts():
            total = np.nansum(block.values, axis=1)
            yield _cells(block, np.arange(len(total)), total, np.ones(len(total)))


def cells_by_count(credit: Sheet) -> Iterator[Cells]:
    """Each pair is shared among whole counts of right judges, partial credit being a chance."""
    for whole in credit.blocks:
        most = int(((whole.values > 0) & (whole.values < 1)).sum(axis=1).max())
        if len(whole.pairs) > _FEWEST_TO_SORT:
            whole = whole[np.argsort((whole.values > 0.5).sum(axis=1), kind="stable")]
        for block in whole.parts(most + 1):
            values = block.values
            shares = np.zeros((len(values), most + 1))
            shares[:, 0] = 1
            if most:
                chances = np.sort(np.where((values > 0) & (values < 1), values, 0), axis=1)
                for chance in chances.T[-most:]:
                    moved = shares * chance[:, None]
                    shares -= moved
                    shares[:, 1:] += moved[:, :-1]
            pair, extra = np.nonzero(shares)
            count = (values == 1).sum(axis=1)[pair] + extra
            yield _cells(block, pair, count.astype(float), shares[pair, extra])


def _cells(block: Block, pair: Indices, total: Floats, share: Floats) -> Cells:
    seen = ~np.isnan(block.values)
    if len(block.judges) > 1:  # pairs that name their own judges are seldom alike
        each = np.arange(len(pair))
        return Cells(block, block.judges[pair], seen[pair], each, total, share, pair, each, share)
    sets, judge_set = seen[:1], np.zeros(len(seen), np.intp)
    if not seen.all():
        judge_set, example = distinct_rows(np.packbits(seen, axis=1))
        sets = seen[example]
    totals = np.unique(total)
    keys, cell = np.arange(len(totals)), totals.searchsorted(total)
    if len(sets) > 1:
        keys, cell = np.unique(judge_set[pair] * len(totals) + cell, return_inverse=True)
    cell_set, which = np.divmod(keys, len(totals))
    weight = np.bincount(cell, share).astype(float)
    return Cells(block, block.judges, sets, cell_set, totals[which], weight, pair, cell, share)
