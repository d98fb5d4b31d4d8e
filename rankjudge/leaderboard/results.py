"""A matches table laid out as arrays of pairs by judges, in an order that its rows cannot sway."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from rankjudge.core.records import DEFAULT_DOMAIN
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.sheet import Layout, Sheet
from rankjudge.readers.cells import coded
from rankjudge.readers.matchset import MatchSet


@dataclass(frozen=True, eq=False)
class Results:
    """Judges and pairs are both in order of name."""

    matches: MatchSet

    @property
    def table(self) -> pa.Table:
        return self.matches.table

    @property
    def judges(self) -> list[str]:
        return self.matches.judges.names

    @property
    def pair_ids(self) -> list[str]:
        return self.matches.pairs.names

    def knows(self, column: str) -> bool:
        return bool(self.table[column].null_count < self.table.num_rows)

    @cached_property
    def layout(self) -> Layout:
        pairs, judges = self.matches.pairs, self.matches.judges
        return Layout(pairs.codes, judges.codes, len(pairs.names), len(judges.names))

    def sheet(self, values: pa.ChunkedArray) -> Sheet:
        """One number for each row of the table, as pairs by judges."""
        return self.layout.sheet(np.asarray(values.cast(pa.float64(), safe=False)))

    def credit_sheet(self, column: str) -> Sheet:
        credit = self.sheet(self.table[column])
        for block in credit.blocks:
            # Rounding error in someone's mean, such as 0.9999999, is not an upset.
            values = block.values
            values[(values < 1e-6) & (values > 0)] = 0
            values[(values > 1 - 1e-6) & (values < 1)] = 1
        return credit

    def grid(self, values: pa.ChunkedArray) -> Floats:
        """`sheet` as one array, with NaN in the gaps."""
        return self.sheet(values).dense()

    def credit(self, column: str) -> Floats:
        return self.credit_sheet(column).dense()

    @cached_property
    def domains(self) -> dict[str, Indices]:
        """The positions of each domain's pairs."""
        if not self.knows("domain"):
            return {DEFAULT_DOMAIN: np.arange(len(self.pair_ids))}
        column = coded(self.table["domain"])
        of_pair = np.empty(len(self.pair_ids), dtype=np.intp)
        of_pair[self.matches.pairs.codes] = column.codes
        parts = np.split(np.argsort(of_pair, kind="stable"), np.cumsum(np.bincount(of_pair))[:-1])
        return dict(zip(column.names, parts, strict=True))
