"""The result of rating: a leaderboard, and the views of it that are worked out on demand."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.core.records import CREDIT_COLUMNS, Criterion
from rankjudge.core.text import plain_name
from rankjudge.leaderboard.comparisons import Comparison, Contenders, contenders, fair_lead
from rankjudge.leaderboard.decisions import Decisions
from rankjudge.leaderboard.error_rates import breakdown, error_rates
from rankjudge.leaderboard.mistakes import mistakes
from rankjudge.leaderboard.results import Results
from rankjudge.leaderboard.standings import Standing, standings
from rankjudge.leaderboard.tallies import Tally, tally
from rankjudge.leaderboard.unlabelled import describe_unlabelled
from rankjudge.rating.arrays import Flags, Floats, Indices
from rankjudge.rating.eip import eip
from rankjudge.rating.estimates import holm
from rankjudge.rating.fit import Fit, fit, pair_elo
from rankjudge.rating.intervals import LEVEL
from rankjudge.rating.likelihood import Method
from rankjudge.rating.sheet import Sheet
from rankjudge.readers.audit_labels import EXCLUDED

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """Judges' Elo with intervals, and the settings that gave it. `ratings[name]` is one row.

    `to_dict` has the settings; `judges`, each a `Standing`; `neighbours`, each a `Comparison` with
    the judge below; `pairs`, hardest first, with `elo`, `kept` and the `reason` if not; the counts
    of `curation`; `domains`; `eip`; and `notes`.
    """

    method: Method
    trim: float
    criterion: Criterion
    notes: tuple[str, ...]
    results: Results
    sheet: Sheet  # the credit, in the order of `results`
    asked: Sheet  # the same with `FAILED` where the service failed; `sheet` itself if it never did
    fates: dict[str, Flags]  # what curation did with each pair
    fit: Fit
    labels: dict[str, str]  # audit labels, by pair id
    within: Flags | None = None  # the pairs that the board is about, if not all of them
    tallied: Callable[[], list[Tally]] | None = None  # the judges' figures on those

    @cached_property
    def credit(self) -> Floats:
        """Pairs by judges as one array, with NaN where not scored."""
        return self.sheet.dense()

    @cached_property
    def judges(self) -> tuple[Standing, ...]:
        """The leaderboard, best first."""
        tallies = self.tallied() if self.tallied else self._tally([self._pairs])[0]
        return standings(self.results.judges, self.fit, self.cautious_fit, tallies, self._gates())

    def __getitem__(self, judge: str) -> Standing:
        return self._rows[self.results.judges[self._position(judge)]]

    @cached_property
    def cautious_fit(self) -> Fit:
        """The fit with failed calls counted as wrong, on the scale of the judges that have none."""
        if self.asked is self.sheet:
            return self.fit
        credit = self._cautious_sheet.only(self._sound & ~self.fates["trimmed"])
        spared = self.asked.totals()[1] == self.sheet.totals()[1]
        anchors = [own[spared[own]] if spared[own].any() else own for own, _ in self.fit.scale]
        scale = [(judges, float(self.fit.elo[judges].mean())) for judges in anchors]
        return fit(credit, self.method, scale, clusters=self.results.clusters)

    def shared(self, judge: str, other: str) -> tuple[Indices, Floats, Floats]:
        """The pairs that both were asked and no audit rejected, and each one's part of `asked`."""
        pairs, one, another = self.asked.shared(self._position(judge), self._position(other))
        sound = self._sound[pairs]
        return pairs[sound], one[sound], another[sound]

    def compare(self, judge: str, other: str) -> Comparison:
        """Whether two judges differ. Overlapping intervals do not answer this; pairing does."""
        gap, margin = self.cautious_fit.difference(self._position(judge), self._position(other))
        pairs, one, another = self.shared(judge, other)
        found = Comparison(judge, other)
        if not math.isnan(margin):
            found = Comparison(judge, other, gap, margin)
        elif len(pairs) and np.array_equal(one.clip(0), another.clip(0)):
            found = Comparison(judge, other, 0.0)
        if not len(pairs):
            return replace(found, reason="These judges were asked no pair in common.")
        test = fair_lead(self.results, pairs, one, another)
        return replace(
            found,
            p_value=test.p_value,
            significant=test.significant,
            lead=test.value,
            lead_interval=(test.low, test.high),
            pairs=len(pairs),
        )

    @cached_property
    def neighbours(self) -> tuple[Comparison, ...]:
        """Each judge against the next one down in its group, by Holm's test over all of them."""
        tests = [
            self.compare(upper.judge, lower.judge)
            for upper, lower in pairwise(self.judges)
            if upper.group is not None and upper.group == lower.group
        ]
        chances = holm([1 if test.p_value is None else test.p_value for test in tests]).tolist()
        return tuple(
            replace(test, p_value=chance, significant=chance < LEVEL) if test.pairs else test
            for test, chance in zip(tests, chances, strict=True)
        )

    @cached_property
    def contenders(self) -> Contenders:
        """The best judge, those not shown to be worse, and those shown to be as good."""
        return contenders(self, self.judges)

    @cached_property
    def decisions(self) -> dict[str, Decisions]:
        """Of each judge that saw labelled conversations one at a time."""
        found = {
            judge: own.only(self._pairs[own.item] & ~np.isnan(own.label))
            for judge, own in self.results.decisions.items()
        }
        return {judge: own for judge, own in found.items() if len(own.row)}

    @cached_property
    def errors(self) -> dict[str, dict[str, Any]]:
        """For those judges: a suggested threshold, the curve, and misses by type and position."""
        return {judge: breakdown(own, self.results.table) for judge, own in self.decisions.items()}

    def mistakes(self, judge: str) -> list[dict[str, Any]]:
        """The conversations that it missed or falsely flagged, each with its reply."""
        if (own := self.decisions.get(name := self[judge].judge)) is None:
            return []
        return mistakes(name, own, self.results.matches)

    @cached_property
    def unlabelled(self) -> dict[str, Any] | None:
        """On items with no label: flag rates, agreement, and the true failure rate if known."""
        return describe_unlabelled(self.results.log) if self.results.log else None

    @property
    def curation(self) -> dict[str, int]:
        """How many pairs there are, and how many met each fate."""
        counts = {fate: int(pairs.sum()) for fate, pairs in self.fates.items()}
        return {"pairs": self.sheet.pairs} | counts

    @cached_property
    def pair_elo(self) -> Floats:
        """In the order of `results.pair_ids`; NaN for a pair that tells no judges apart."""
        return pair_elo(self.sheet, self.fit)

    @property
    def pairs(self) -> list[dict[str, Any]]:
        """Each pair, hardest first. `reason` is why curation left it out."""
        domain = {
            pair: name for name, pairs in self.results.domains.items() for pair in pairs.tolist()
        }
        reasons = [None if fate == "kept" else fate for fate in self.fates]
        fate = np.argmax(list(self.fates.values()), axis=0).tolist()
        elo, pair_ids = self.pair_elo.tolist(), self.results.pair_ids
        return [
            {
                "pair_id": pair_ids[pair],
                "domain": domain[pair],
                "elo": None if math.isnan(elo[pair]) else elo[pair],
                "kept": reasons[fate[pair]] is None,
                "reason": reasons[fate[pair]],
            }
            for pair in np.argsort(-self.pair_elo, kind="stable").tolist()
        ]

    @property
    def domains(self) -> dict[str, tuple[Standing, ...]]:
        """A leaderboard for each domain."""
        return {name: self.in_domain(name).judges for name in self.results.domains}

    @cached_property
    def in_domain(self) -> Callable[[str], "Ratings"]:
        """Gives a domain's ratings, refitted on its pairs after the one global cut."""
        results, size = self.results, self.sheet.pairs
        parts = {name: np.bincount(at, minlength=size) > 0 for name, at in results.domains.items()}
        tallies = cache(lambda: dict(zip(parts, self._tally(list(parts.values())), strict=True)))

        def refitted(name: str) -> Ratings:
            rated, overall = self.sheet.only(parts[name] & self.fates["kept"]), results.caveats()
            return replace(
                self,
                fit=fit(rated, self.method, clusters=results.clusters),
                notes=(*(n for n in self.notes if n not in overall), *results.caveats(parts[name])),
                within=parts[name],
                tallied=lambda: tallies()[name],
            )

        return cache(refitted) if len(parts) > 1 else lambda _: self

    @cached_property
    def eip(self) -> dict[str, Any]:
        """EIP scores from 0 to 100, best first, over the rated pairs that every judge was asked."""
        credit = self._cautious_sheet
        judges = np.flatnonzero(credit.totals()[1])
        complete = credit.where(lambda rows: (~np.isnan(rows)).sum(axis=1) == len(judges))
        pairs = self.fates["kept"] & complete
        if not pairs.any():
            reason = "EIP needs rated pairs on which every judge was scored, and there are none."
            return {"judges": None, "pairs_used": 0, "reason": reason}
        (block,) = credit.only(pairs).among(judges).blocks
        scores, _ = eip(block.values)
        ranked = [
            {"judge": self.results.judges[judges[index]], "eip": float(scores[index])}
            for index in np.argsort(-scores, kind="stable")
        ]
        return {"judges": ranked, "pairs_used": int(pairs.sum()), "reason": None}

    def rows(self) -> list[dict[str, Any]]:
        """The leaderboard as plain data, without the per-domain refits that `to_dict` makes."""
        return [_as_json(row) for row in self.judges]

    def to_dict(self) -> dict[str, Any]:
        """Everything, as `rankjudge rank --json` prints it."""
        return {
            "method": self.method,
            "trim": self.trim,
            "criterion": self.criterion,
            "judges": self.rows(),
            "neighbours": [_as_json(comparison) for comparison in self.neighbours],
            "curation": self.curation,
            "domains": {
                name: [_as_json(row) for row in board] for name, board in self.domains.items()
            },
            "eip": self.eip,
            "errors": self.errors,
            "unlabelled": self.unlabelled,
            "notes": list(self.notes),
            "pairs": self.pairs,
        }

    def to_pandas(self) -> "pd.DataFrame":
        """The leaderboard, a row for each judge."""
        import pandas as pd

        return pd.DataFrame([vars(row) for row in self.judges])

    def __repr__(self) -> str:
        width = max(len(row.judge) for row in self.judges)
        lines = [f"Ratings(method={self.method!r}, trim={self.trim}, criterion={self.criterion!r})"]
        for row in self.judges:
            elo = "no Elo" if row.elo is None else f"{row.elo:.0f} ± {row.ci95:3.0f}"
            accuracy = "" if row.accuracy is None else f"{row.accuracy:.1%} of {row.scored}"
            line = f"{row.rank or '-':>3}  {row.judge:<{width}}  {elo:>10}  {accuracy:>14}"
            if row.miss_rate is not None and row.false_alarm_rate is not None:
                line += f"  {row.miss_rate:.1%} misses, {row.false_alarm_rate:.1%} false alarms"
            lines.append(f"{line}  {', '.join(row.flags)}".rstrip())
        return "\n".join(lines)

    def _gates(self) -> list[Tally]:
        found = {judge: error_rates(own) for judge, own in self.decisions.items()}
        if self.results.only_singles and self.criterion != "verdict":
            for figures in found.values():  # the board is then balanced over whole diagnoses
                figures.pop("balanced_accuracy", None)
                figures.pop("balanced_accuracy_interval", None)
        return [found.get(judge, {}) for judge in self.results.judges]

    def _tally(self, parts: list[Flags]) -> list[list[Tally]]:
        column = CREDIT_COLUMNS[self.criterion]
        return tally(self.results, column, self.sheet, self.asked, self.fates["kept"], parts)

    @property
    def _cautious_sheet(self) -> Sheet:
        return self.sheet if self.asked is self.sheet else self.asked.map(lambda rows: rows.clip(0))

    @cached_property
    def _pairs(self) -> Flags:
        return np.ones(self.sheet.pairs, bool) if self.within is None else self.within

    @cached_property
    def _sound(self) -> Flags:
        rejected = [self.fates[label] for label in EXCLUDED if label in self.fates]
        return np.asarray(self._pairs & ~np.any(rejected, axis=0))

    @cached_property
    def _rows(self) -> dict[str, Standing]:
        return {row.judge: row for row in self.judges}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {judge: position for position, judge in enumerate(self.results.judges)}

    def _position(self, judge: str) -> int:
        if (name := plain_name(str(judge))) not in self._positions:
            raise InputError(f"No judge is named {judge!r}: {', '.join(self.results.judges)}.")
        return self._positions[name]


def _as_json(row: Standing | Comparison) -> dict[str, Any]:
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in vars(row).items()
    }
