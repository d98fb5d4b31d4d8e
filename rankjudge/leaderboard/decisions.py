"""What judges decided about single conversations: singles, and the sides of pairs seen alone."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_among, is_true, nullable, with_column
from rankjudge.core.records import PASS_FAIL, UNSCORED, WRONG
from rankjudge.core.scoring import locates_flaws
from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.rating.detection import best_threshold, held_out_thresholds
from rankjudge.rating.estimates import Estimate
from rankjudge.readers.matchset import MatchSet

SIDES = (None, "A", "B")  # a single has no side
_SINGLE = ("label_passed", "passed", "score")
_SIDES = ("score_a", "score_b", "passed_a", "passed_b")


@dataclass(frozen=True, eq=False)
class Decisions:
    """One judge's decisions. Each array has an entry for each conversation; unknown is NaN."""

    row: Indices  # of the matches table
    side: Indices  # into SIDES
    item: Indices
    document: Indices
    label: Floats  # 1 is flawed and 0 is sound
    flagged: Floats  # the share of repeats that did not pass it
    score: Floats  # turned, where the judge says that higher is worse, so that higher is better
    unreadable: Flags
    failed: Flags  # the call
    direction: int = 1  # `score` times this is the score as given
    stated: float | None = None  # the judge's own threshold, as given
    suggested: Estimate | None = None  # in place of that, as a score would be given
    by_threshold: bool = False  # `flagged` was worked out here, from the scores

    def only(self, chosen: Flags | Indices) -> Self:
        arrays = (f.name for f in fields(self) if isinstance(getattr(self, f.name), np.ndarray))
        return replace(self, **{name: getattr(self, name)[chosen] for name in arrays})

    @property
    def held_out(self) -> bool:
        """Whether `flagged` comes from thresholds chosen on other documents."""
        return self.suggested is not None

    @property
    def flawed(self) -> Flags:
        return np.asarray(self.label == 1)

    @property
    def wrong(self) -> Floats:
        """An unreadable reply is wrong. NaN without a label, a decision or an answered call."""
        return np.where(self.unreadable, 1 + 0 * self.label, abs(self.flagged - self.label))

    @property
    def scored(self) -> Self:
        return self.only(~np.isnan(self.wrong))

    @property
    def has_both_labels(self) -> bool:
        return bool((self.label == 1).any() and (self.label == 0).any())

    def deciding_at(self, threshold: float | Floats) -> Self:
        flagged = np.where(np.isnan(self.score), np.nan, self.score < threshold)
        return replace(self, flagged=flagged, by_threshold=True)

    def with_suggested_threshold(self) -> Self | None:
        """Each score decided by the threshold that is best on other documents, if any can be."""
        usable = ~np.isnan(self.score + self.label)
        known = self.only(usable)
        sample = known.score, known.flawed, known.document
        if not known.has_both_labels or (held_out := held_out_thresholds(*sample)) is None:
            return None
        best = best_threshold(*sample)
        thresholds = np.full(len(usable), best.value)  # an unlabelled one had no part in it
        thresholds[usable] = held_out
        ends = sorted((self.direction * best.low, self.direction * best.high))
        suggested = Estimate(self.direction * best.value, *ends)
        return replace(self.deciding_at(thresholds), suggested=suggested)

    def ranked(self) -> Self:
        """The labelled conversations that count for AUC: an unreadable one has the worst score."""
        worst = np.where(self.flawed, np.inf, -np.inf)
        turned = replace(self, score=np.where(self.unreadable, worst, self.score))
        return turned.only(~np.isnan(turned.score) & ~np.isnan(self.label))


def decisions_of(matches: MatchSet, documents: Callable[[], Indices]) -> dict[str, Decisions]:
    """For each judge that saw conversations one at a time. `documents` gives each item's."""
    table = matches.table
    if all(table[name].null_count == len(table) for name in _SINGLE + _SIDES):
        return {}
    singles, pairs = _seen_alone(matches)
    parts = [np.flatnonzero(rows) for rows in (singles, pairs, pairs)]
    row = np.concatenate(parts)
    side = np.repeat(np.arange(len(SIDES)), list(map(len, parts)))

    def each(*columns: Floats) -> Floats:
        return np.concatenate([cells[rows] for cells, rows in zip(columns, parts, strict=True)])

    a_is_worse = _numbers(pc.equal(table["label_verdict"], "B"))
    failed = is_among(table["status"], UNSCORED)[row]
    passed, score = (
        np.where(failed, np.nan, each(*(_numbers(table[name + end]) for end in ("", "_a", "_b"))))
        for name in ("passed", "score")
    )
    unanswered = np.isnan(passed) & np.isnan(score)
    everyone = Decisions(
        row,
        side,
        matches.pairs.codes[row].astype(np.intp),
        documents()[matches.pairs.codes[row]],
        each(1 - _numbers(table["label_passed"]), a_is_worse, 1 - a_is_worse),
        1 - passed,
        score,
        is_among(table["status"], WRONG)[row] & unanswered,
        failed,
    )
    judge = matches.judges.codes[row]
    order = np.lexsort((side, everyone.item, judge))
    bounds = np.searchsorted(judge[order], np.arange(len(matches.judges.names) + 1))
    worse, stated = is_true(pc.equal(table["higher"], "worse")), _numbers(table["threshold"])
    return {
        name: _decided(own, -1 if worse[own.row].any() else 1, np.fmax.reduce(stated[own.row]))
        for name, start, end in zip(matches.judges.names, bounds, bounds[1:], strict=False)
        if start < end and (own := everyone.only(order[start:end]))
    }


def with_threshold_credit(matches: MatchSet, decisions: dict[str, Decisions]) -> MatchSet:
    """A bare score has earned nothing on a single. It earns what its decision does."""
    table = matches.table
    singles = [own.only(own.side == 0) for own in decisions.values() if own.by_threshold]
    if not any(len(own.row) for own in singles):
        return matches
    for column in ("correct_verdict",) if locates_flaws(table) else ("correct_verdict", "correct"):
        credit = _numbers(table[column]).copy()
        for own in singles:
            credit[own.row] = 1 - own.wrong
        table = with_column(table, column, nullable(credit))
    return replace(matches, table=table)


def _seen_alone(matches: MatchSet) -> tuple[Flags, Flags]:
    """The rows that are singles, and those that are pairs whose sides count as singles."""
    table = matches.table

    def has(*columns: str) -> Flags:
        known = [table[name] for name in columns if table[name].null_count < len(table)]
        found = np.zeros(len(table), bool)
        for cells in known:
            found |= is_true(cells.is_valid())
        return found

    singles, sides = has(*_SINGLE), has(*_SIDES)
    if singles.any():  # an unlabelled one that got no answer shows nothing of itself
        singles |= ~sides & ~has("label_verdict", "verdict", "correct_verdict")
        singles |= is_true(pc.equal(table["protocol"], PASS_FAIL))
    if not sides.any():
        return singles, sides
    pointwise = np.bincount(matches.judges.codes, sides)[matches.judges.codes] > 0
    # The better side of a mere preference need not be sound, nor the other flawed.
    preferred = has("label_verdict") & ~has("label_round", "label_type")
    return singles, pointwise & ~singles & ~preferred


def _decided(own: Decisions, direction: int, stated: float) -> Decisions:
    """With its scores turned, and with decisions where it made none."""
    own = replace(own, score=own.score * direction, direction=direction)
    if not np.isnan(stated):
        own = replace(own, stated=float(stated))
    if not np.isnan(own.flagged).all():
        return own
    if own.stated is not None:
        return own.deciding_at(stated * direction)
    return own.with_suggested_threshold() or own


def _numbers(column: Any) -> Floats:
    return np.asarray(column.cast(pa.float64()))
