"""A value for each match, as pairs by judges, in space that follows the number of matches.

Pairs that met a fair share of the judges form one block with a column for every judge. The others
have columns for their own judges only: a block for each panel that judged many of them, and for the
rest a block for each number of judges, in which every row names its own. Each kind is a stack of
matrices with a row of `judges` for each, so one piece of algebra serves them all.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankjudge.rating.arrays import Flags, Floats, Indices, distinct_rows

Codes = NDArray[np.integer]

# Full rows multiply so quickly that dropping the gaps pays only if a row gets this much shorter.
_PACKING_GAIN = 12
_FEWEST_JUDGES_TO_PACK = 64
_ENTRIES_PER_PART = 2**18
_BLOCK_OVERHEAD = 20_000  # in entries of packed rows' judges-by-judges matrices


@dataclass(frozen=True)
class Block:
    pairs: Indices
    judges: Indices  # whose each column is: one row for all the pairs, or a row for each
    values: Floats  # NaN in the gaps

    def __getitem__(self, rows: Flags | Indices | slice) -> "Block":
        judges = self.judges if len(self.judges) == 1 else self.judges[rows]
        return Block(self.pairs[rows], judges, self.values[rows])

    def parts(self, copies: int = 1) -> Iterator["Block"]:
        """Runs of pairs for which algebra on so many `copies` of each row takes little memory."""
        pairs, width = self.values.shape
        size = _ENTRIES_PER_PART // (width * copies)
        size = max(size, 128, width // copies) if len(self.judges) == 1 else max(size // width, 1)
        return (self[start : start + size] for start in range(0, pairs, size))


@dataclass(frozen=True, eq=False)
class Sheet:
    """Pairs keep their numbers when others are left out."""

    pairs: int
    judges: int
    blocks: list[Block]

    @classmethod
    def of(cls, values: Floats) -> "Sheet":
        pairs, judges = values.shape
        seen = ~np.isnan(values)
        if _worth_packing(seen.sum(axis=1), judges).any():
            pair, judge = np.nonzero(seen)
            return Layout(pair, judge, pairs, judges).sheet(values[seen])
        whole = Block(np.arange(pairs), np.arange(judges)[None], values)
        return cls(pairs, judges, [whole] if values.size else [])

    @property
    def complete(self) -> bool:
        """Whether it is one block, with a value from every judge in each row."""
        return self._wide is not None and not np.isnan(self._wide.values).any()

    @property
    def _wide(self) -> Block | None:
        """Its only block, if that has a column for every judge."""
        widths = [block.values.shape[1] for block in self.blocks]
        return self.blocks[0] if widths == [self.judges] else None

    def dense(self) -> Floats:
        """As one array, whatever its size."""
        if self.blocks and self.blocks[0].values.shape == (self.pairs, self.judges):
            return self.blocks[0].values
        values = np.full((self.pairs, self.judges), np.nan)
        for block in self.blocks:
            values[block.pairs[:, None], block.judges] = block.values
        return values

    def where(self, test: Callable[[Floats], Flags]) -> Flags:
        """The pairs whose row passes `test`, to which the order of the columns must not matter."""
        passed = np.zeros(self.pairs, dtype=bool)
        for block in self.blocks:
            passed[block.pairs] = test(block.values)
        return passed

    def only(self, pairs: Flags) -> Self:
        chosen = [(block, pairs[block.pairs]) for block in self.blocks]
        blocks = [block if rows.all() else block[rows] for block, rows in chosen if rows.any()]
        return type(self)(self.pairs, self.judges, blocks)

    def among(self, judges: Indices) -> "Sheet":
        """These judges' columns, which must be in order, numbered from 0."""
        if len(judges) == self.judges:
            return self
        if wide := self._wide:
            kept = Block(wide.pairs, np.arange(len(judges))[None], wide.values.take(judges, axis=1))
            return Sheet(self.pairs, len(judges), [kept])
        pairs, values = zip(*(self.columns[judge] for judge in judges), strict=True)
        judge = np.repeat(np.arange(len(judges)), [len(its) for its in pairs])
        layout = Layout(np.concatenate(pairs), judge, self.pairs, len(judges))
        return layout.sheet(np.concatenate(values))

    @cached_property
    def columns(self) -> list[tuple[Indices, Floats]]:
        """Each judge's pairs, in an order that all judges share, and its values on them."""
        found: list[list[NDArray[Any]]] = [[np.empty(0, int)] for _ in range(3)]
        for block in self.blocks:
            seen = ~np.isnan(block.values.T)
            of_matches = block.judges.T, block.pairs, block.values.T
            for parts, part in zip(found, of_matches, strict=True):
                parts.append(np.broadcast_to(part, seen.shape)[seen])
        judge, pair, values = map(np.concatenate, found)
        order = np.argsort(judge * self.pairs + pair, kind="stable")
        ends = np.cumsum(np.bincount(judge, minlength=self.judges))[:-1]
        return list(zip(np.split(pair[order], ends), np.split(values[order], ends), strict=True))

    def totals(self) -> tuple[Floats, Floats]:
        """The sum and the number of each judge's values."""
        sums, counts = np.zeros((2, self.judges))
        for block in self.blocks:
            values = stacked(block.values, block.judges)
            total = values.sum(axis=1)
            count = np.full(total.shape, float(values.shape[1]))
            if np.isnan(total).any():
                seen = ~np.isnan(values)
                total, count = np.where(seen, values, 0).sum(axis=1), seen.sum(axis=1, dtype=float)
            add_by_judge(sums, block.judges, total)
            add_by_judge(counts, block.judges, count)
        return sums, counts

    def totals_by(self, group: Indices) -> tuple[Floats, Floats]:
        """`totals` as groups by judges. `group` numbers each pair's group from 0."""
        sums, counts = np.zeros((2, int(group.max()) + 1, self.judges))
        for whole in self.blocks:
            for block in whole.parts():
                seen = ~np.isnan(block.values)
                add_by_group(sums, group, block, np.where(seen, block.values, 0))
                add_by_group(counts, group, block, seen.astype(float))
        return sums, counts

    def shared(self, first: int, second: int) -> tuple[Indices, Floats, Floats]:
        """The pairs on which both judges have a value, and the values of each."""
        if block := self._wide:
            one, other = block.values[:, first].copy(), block.values[:, second].copy()
            gaps = np.isnan(one + other)
            both = ~gaps if gaps.any() else slice(None)
            return block.pairs[both], one[both], other[both]
        (its, one), (others, other) = self.columns[first], self.columns[second]
        pairs, here, there = np.intersect1d(its, others, assume_unique=True, return_indices=True)
        return pairs, one[here], other[there]

    def map(self, change: Callable[[Floats], Floats]) -> "Sheet":
        blocks = [Block(block.pairs, block.judges, change(block.values)) for block in self.blocks]
        return Sheet(self.pairs, self.judges, blocks)


class Layout:
    """Where each of a list of matches lies in a sheet. The list's order plays no part."""

    def __init__(self, pair: Codes, judge: Codes, pairs: int, judges: int) -> None:
        met = np.bincount(pair, minlength=pairs)
        packed = _worth_packing(met, judges)
        width = np.where(packed | (met == 0), met, judges)
        order = np.argsort(width, kind="stable")
        start = np.empty(pairs, np.intp)
        start[order] = np.cumsum(width[order]) - width[order]
        self._shape, self._size = (pairs, judges), int(width.sum())
        self._places = start[pair]
        self._places += judge
        seated = np.empty(0, np.intp)
        if packed.any():  # their rows come first, with no gaps
            matches = np.flatnonzero(packed[pair])
            matches = matches[np.argsort(start[pair[matches]] * judges + judge[matches])]
            self._places[matches], seated = np.arange(len(matches)), judge[matches].astype(np.intp)

        self._blocks = []
        for pairs_here in np.split(order, np.flatnonzero(np.diff(width[order], prepend=0)))[1:]:
            first, count = pairs_here[0], len(pairs_here)
            span = slice(start[first], start[first] + count * width[first])
            panels: Iterable[tuple[Indices | slice, Indices]] = [
                (slice(None), np.arange(judges)[None])
            ]
            if packed[first]:
                panels = _by_panel(seated[span].reshape(count, -1))
            for rows, whose in panels:
                self._blocks.append((pairs_here[rows], whose, span, rows))

    def sheet(self, values: Floats) -> Sheet:
        """`values` has one number for each match."""
        laid = np.full(self._size, np.nan)
        laid[self._places] = values
        blocks = [
            Block(pairs, judges, laid[span].reshape(-1, judges.shape[1])[rows])
            for pairs, judges, span, rows in self._blocks
        ]
        return Sheet(*self._shape, blocks)


def _by_panel(judges: Indices) -> Iterator[tuple[Indices, Indices]]:
    """The rows of each panel that is worth a block, and the rest, with their judges."""
    panel, _ = distinct_rows(judges)
    sizes = np.bincount(panel)
    common = (sizes > 1) & (sizes * judges.shape[1] ** 2 >= _BLOCK_OVERHEAD)
    for one in np.flatnonzero(common):
        rows = np.flatnonzero(panel == one)
        yield rows, judges[rows[:1]]
    if len(rest := np.flatnonzero(~common[panel])):
        yield rest, judges[rest]


def _worth_packing(met: Indices, judges: int) -> Flags:
    return (met * _PACKING_GAIN <= judges) & (judges >= _FEWEST_JUDGES_TO_PACK)


def stacked(rows: NDArray[Any], stack: NDArray[Any]) -> NDArray[Any]:
    """The rows as one matrix for each entry of the stack."""
    return rows.reshape(len(stack), -1, rows.shape[1])


def times(rows: Floats, stack: Floats) -> Floats:
    """Each row times its own matrix."""
    return np.asarray(stacked(rows, stack) @ stack).reshape(len(rows), -1)


def products(left: NDArray[Any], right: NDArray[Any], judges: Indices) -> Floats:
    """The rows' outer products, summed over the rows that share their judges."""
    return np.asarray(stacked(left, judges).mT @ stacked(right, judges))


def add_by_judge(totals: NDArray[np.floating], judges: Indices, stack: Floats) -> None:
    """Add a stack of vectors, or of square matrices, to the totals over all judges."""
    places = judges if totals.ndim == 1 else judges[:, :, None] * len(totals) + judges[:, None]
    np.add.at(totals.reshape(-1), places.ravel(), stack.ravel())


def add_by_group(totals: Floats, group: Indices, block: Block, rows: Floats) -> None:
    """Add a row for each of the block's pairs to `totals`, which is groups by judges."""
    places = group[block.pairs, None] * totals.shape[1] + block.judges
    np.add.at(totals.reshape(-1), places.ravel(), rows.ravel())
