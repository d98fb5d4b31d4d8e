"""What juries would have earned, from their members' recorded matches."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.columns import with_column
from rankjudge.core.records import DIAGNOSIS, VERDICT_ONLY
from rankjudge.core.scoring import award_credit
from rankjudge.judging.kinds.jury import prevailing, support
from rankjudge.leaderboard.results import Results
from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.readers.cells import coded

_CELLS = 1 << 18  # juries times ballots at a time, which a processor's cache holds


@dataclass(frozen=True)
class Ballots:
    """Arrays of judges by orders by pairs. A judge seen in one order casts that ballot in both."""

    codes: NDArray[np.int32]  # these have the verdict, round and type as a first axis
    credit: Floats
    verdict_only: Flags  # by judge

    def of(self, judges: Indices, pairs: Flags) -> "Ballots":
        codes, credit = self.codes[:, judges][..., pairs], self.credit[judges][..., pairs]
        return Ballots(codes, credit, self.verdict_only[judges])


class Court:
    """Scores juries as `judge` would, had they been run."""

    def __init__(self, ballots: Ballots, seats: int, weights: Floats) -> None:
        self._ballots, self._weights = ballots, weights
        codes = ballots.codes.reshape(*ballots.codes.shape[:2], -1)
        self._credit = ballots.credit.reshape(len(ballots.credit), -1).astype(np.float32)
        self._supports = {False: support(codes, seats)}
        if ballots.verdict_only.any():
            self._supports[True] = support(codes[[0, 0, 0]], seats)

    def credit(self, juries: Indices) -> Floats:
        """Juries by pairs."""
        earned = np.empty((len(juries), self._credit.shape[1]), np.float32)
        for verdict_only, supports in self._supports.items():
            these = self._ballots.verdict_only[juries].any(axis=1) == verdict_only
            earned[these] = np.take_along_axis(self._credit, prevailing(supports, juries[these]), 0)
        by_order = earned.reshape(len(juries), *self._ballots.credit.shape[1:])
        return np.asarray(by_order.mean(axis=1), float)

    def accuracy(self, juries: Indices) -> Floats:
        """The mean credit, in which each pair counts by its weight."""
        step = max(1, _CELLS // self._credit.shape[1])
        parts = (juries[at : at + step] for at in range(0, len(juries), step))
        return np.concatenate([self.credit(part) @ self._weights for part in parts])


def recorded_ballots(results: Results, column: str) -> Ballots:
    table = results.singles_as_verdicts().table
    for name in DIAGNOSIS[1:]:  # on a single, the vote is on pass or fail
        table = with_column(table, name, pc.if_else(table["passed"].is_null(), table[name], None))
    swapped = results.grid(pc.is_valid(table["status_swapped"])) == 1
    credit = np.nan_to_num(results.credit(column))
    credits = [credit]
    if swapped.any():  # the recorded credit may be for both orders together
        credits = [
            np.where(swapped, np.nan_to_num(results.grid(earned[column])), credit)
            for earned in (award_credit(_in_order(table, order)) for order in ("", "_swapped"))
        ]
    parts = []
    for name in DIAGNOSIS:
        orders = [table[name + order].cast(pa.string()) for order in ("", "_swapped")]
        both = coded(pa.chunked_array([*orders[0].chunks, *orders[1].chunks], pa.string()))
        codes = both.codes
        if name == "verdict" and "tie" in both.names:
            codes = np.where(codes == both.names.index("tie"), -1, codes)
        first, second = (results.grid(pa.chunked_array([half])) for half in np.split(codes, 2))
        parts.append([first, np.where(swapped, second, first)][: len(credits)])
    codes = np.nan_to_num(np.array(parts), nan=-1).astype(np.int32).transpose(0, 3, 1, 2)
    verdict_only = (results.grid(pc.equal(table["protocol"], VERDICT_ONLY)) == 1).any(axis=0)
    return Ballots(codes, np.array(credits).transpose(2, 0, 1), verdict_only)


def _in_order(table: pa.Table, order: str) -> pa.Table:
    """The matches as if they had been played in that order alone."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: table[name + order] for name in ("status", *DIAGNOSIS)}
    return pa.table(columns | {"status_swapped": pa.nulls(table.num_rows, pa.string())})
