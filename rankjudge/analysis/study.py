"""What every analysis reads: matches under one choice of method, criterion and domain."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankjudge.core.errors import InputError
from rankjudge.core.parts import Part
from rankjudge.core.records import Criterion
from rankjudge.generation.cascade import merged_verification
from rankjudge.leaderboard import Ratings, Standing, rate
from rankjudge.leaderboard.results import Results
from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.rating.likelihood import Method
from rankjudge.readers.audit_labels import chosen_labels
from rankjudge.readers.cells import coded
from rankjudge.readers.matches import read_with_sources

T = TypeVar("T")
Codes = NDArray[np.int32]  # positions in a list of names; -1 is unknown

_IN_WORDS = {
    "cost_usd": "cost",
    "completion_tokens": "count of tokens",
    "label_type": "true failure type",
    "label_verdict": "true verdict",
    "failure_type": "predicted failure type",
    "user_behavior": "user behaviour",
}


class Unavailable(InputError):
    """These matches cannot support an analysis. The message is a sentence that says why."""


@dataclass(frozen=True, eq=False)
class Study:
    """Arrays are pairs by judges, over the pairs of `domain`. Views share what they can."""

    results: Results
    verification: pa.Table | None = None
    labels: dict[str, str] = field(default_factory=dict)
    method: Method = "calibrated"
    trim: float | None = None
    criterion: Criterion | None = None
    domain: str | None = None
    releases: tuple[dict[str, Any], ...] = ()  # the manifests of those among its sources
    _shared: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def view(self, **changes: Any) -> Self:
        """The same matches under another `method`, `trim`, `criterion`, `domain` or `labels`."""
        if changes.get("domain") not in (None, *self.results.domains):
            known = ", ".join(self.results.domains)
            raise InputError(f"No domain is named {changes['domain']!r}: {known}.")
        return replace(self, **changes)

    @cached_property
    def ratings(self) -> Ratings:
        """Over every domain."""
        key = (self.method, self.trim, self.results.criterion(self.criterion))
        ratings: Ratings | None = self._shared.get(key)
        if ratings is None or ratings.labels != self.labels:
            ratings = rate(
                self.results,
                method=self.method,
                trim=self.trim,
                criterion=self.criterion,
                labels=self.labels,
            )
            self._shared[key] = ratings
        return ratings

    @property
    def rows(self) -> Indices | slice:
        """Where this domain's pairs are among all pairs."""
        return slice(None) if self.domain is None else self.results.domains[self.domain]

    @cached_property
    def pair_ids(self) -> list[str]:
        return list(np.array(self.results.pair_ids, dtype=object)[self.rows])

    @cached_property
    def credit(self) -> Floats:
        return self.ratings.credit[self.rows]

    @cached_property
    def cautious_credit(self) -> Floats:
        """With failed calls counted as wrong, as they are in the ranking."""
        asked = self.ratings.asked
        return self.credit if asked is self.ratings.sheet else asked.dense()[self.rows].clip(0)

    @property
    def kept(self) -> Flags:
        return self.ratings.fates["kept"][self.rows]

    @property
    def here(self) -> Ratings:
        """The ratings on this domain's pairs."""
        return self.ratings if self.domain is None else self.ratings.in_domain(self.domain)

    @property
    def board(self) -> tuple[Standing, ...]:
        return self.here.judges

    @property
    def clusters(self) -> Indices:
        """A number for each pair, shared by those that are not independent."""
        return self.results.independent[self.rows]

    @cached_property
    def ranked(self) -> dict[str, int]:
        """Each judge's column in the arrays, best judge first."""
        column = {judge: index for index, judge in enumerate(self.results.judges)}
        return {row.judge: column[row.judge] for row in self.board}

    def column_of(self, judge: str) -> int:
        if judge not in self.ranked:
            raise InputError(f"No judge is named {judge!r}: {', '.join(self.ranked)}.")
        return self.ranked[judge]

    def require(self, *columns: str) -> None:
        if absent := [column for column in columns if not self.results.knows(column)]:
            words = (_IN_WORDS.get(column, column.replace("_", " ")) for column in absent)
            raise Unavailable(f"The matches record no {' or '.join(words)}.")

    def codes(self, *columns: str) -> tuple[list[str], list[Codes]]:
        """The names that occur in these columns, and each column as positions among them."""
        each = [self._coded(column) for column in columns]
        names = sorted({name for own, _ in each for name in own})
        position = {name: index for index, name in enumerate(names)}
        return names, [
            np.array([*map(position.get, own), -1], np.int32)[grid[self.rows]] for own, grid in each
        ]

    def of_pair(self, column: str) -> tuple[list[str], Codes]:
        """A column that describes the pair, such as `label_type`, with one value for each."""
        self.require(column)
        found = self.once(("pair", column), lambda: self.results.of_pair(column))
        return found.names, found.codes[self.rows]

    def of_judge(self, column: str) -> list[str | None]:
        names, grid = self._coded(column)
        return [names[code] if code >= 0 else None for code in grid.max(axis=0)]

    def _coded(self, column: str) -> tuple[list[str], Codes]:
        def lay_out() -> tuple[list[str], Codes]:
            values, matches = coded(self.results.table[column]), self.results.matches
            grid = np.full((len(matches.pairs.names), len(matches.judges.names)), -1, np.int32)
            grid[matches.pairs.codes, matches.judges.codes] = values.codes
            return values.names, grid

        return self.once(column, lay_out)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """For what does not depend on the rating, as every view gets the same result."""
        if key not in self._shared:
            self._shared[key] = compute()
        return cast(T, self._shared[key])


def open_study(
    matches: Any,
    *,
    method: Method = "calibrated",
    trim: float | None = None,
    criterion: Criterion | None = None,
    labels: Any = None,
    columns: Mapping[str, str] | None = None,
    part: Part | None = None,
) -> Study:
    """A study of anything that `rate` accepts, with its sources' verification and audit labels."""
    found, sources = read_with_sources(matches, columns)
    checks = [source.verification for source in sources if source.verification is not None]
    if len(checks) > 1:  # no analysis reads the documents' names, which a release may change
        checks = [merged_verification(checks, lambda _: "")]
    audited, notes = chosen_labels(labels, found.labels, found.pairs.names)
    found = replace(found, notes=(*found.notes, *notes))
    results, verification = Results.of(found, part), next(iter(checks), None)
    releases = tuple(source.record for source in sources if source.is_release)
    return Study(results, verification, audited, method, trim, criterion, releases=releases)


def table_of(rows: list[dict[str, Any]], otherwise: str) -> pa.Table:
    """Rows as a table with NaN as null. Without rows, the analysis is unavailable."""
    if not rows:
        raise Unavailable(otherwise)
    return pa.table(
        {name: pa.array([row[name] for row in rows], from_pandas=True) for name in rows[0]}
    )


def sums_by(groups: Codes, size: int, values: Floats | Flags) -> Floats:
    """The sums of the rows of `values` in each of `size` groups. Group -1 is left out."""
    known = np.flatnonzero(groups >= 0)
    columns = values.reshape(len(values), -1)[known].T
    sums = np.array([np.bincount(groups[known], column, size) for column in columns], float)
    return sums.T.reshape(size, *values.shape[1:])
