"""The result of rating: a leaderboard, and the views of it that are worked out on demand."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rankjudge.core.errors import InputError
from rankjudge.core.records import CREDIT_COLUMNS, Criterion
from rankjudge.core.text import plain_name
from rankjudge.leaderboard.results import Results
from rankjudge.leaderboard.standings import Comparison, Standing, standings
from rankjudge.leaderboard.tallies import Tally, tally
from rankjudge.rating.arrays import Flags, Floats
from rankjudge.rating.eip import eip
from rankjudge.rating.fit import Fit, fit, pair_elo
from rankjudge.rating.intervals import Z95, p_value
from rankjudge.rating.likelihood import Method
from rankjudge.rating.sheet import Sheet

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """Judges' Elo with intervals, and the settings that gave it. `ratings[name]` is one row."""

    method: Method
    trim: float
    criterion: Criterion
    notes: tuple[str, ...]
    results: Results
    sheet: Sheet  # the credit, in the order of `results`
    fates: dict[str, Flags]  # what curation did with each pair
    fit: Fit
    labels: dict[str, str]  # audit labels, by pair id

    @cached_property
    def credit(self) -> Floats:
        """Pairs by judges as one array, with NaN where not scored."""
        return self.sheet.dense()

    @cached_property
    def judges(self) -> tuple[Standing, ...]:
        """The leaderboard, best first."""
        (tallies,) = self._tally([np.ones(self.sheet.pairs, dtype=bool)])
        return standings(self.results.judges, self.fit, tallies)

    def __getitem__(self, judge: str) -> Standing:
        return self._rows[self.results.judges[self._position(judge)]]

    def compare(self, judge: str, other: str) -> Comparison:
        """Whether two judges differ. Overlapping intervals do not answer this; pairing does."""
        first, second = self._position(judge), self._position(other)
        difference, error = self.fit.difference(first, second)
        if math.isnan(error):
            return Comparison(judge, other, reason="No rated pairs link these judges.")
        chance = p_value(difference, error)
        if first in self.fit.separated or second in self.fit.separated:
            # A gap with no finite estimate has a huge error, which would call 7-0 level.
            both = self.sheet.among(np.unique([first, second])).dense()[self.fates["kept"]]
            lead = (both[:, 0] - both[:, -1]) * np.sign(second - first)
            wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
            if not (losses if difference > 0 else wins):
                chance = min(chance, 2 * 0.5 ** (wins + losses))
        return Comparison(judge, other, difference, Z95 * error, chance, chance < 0.05)

    @cached_property
    def neighbours(self) -> tuple[Comparison, ...]:
        """Each judge against the next one down in its group."""
        return tuple(
            self.compare(upper.judge, lower.judge)
            for upper, lower in pairwise(self.judges)
            if upper.group is not None and upper.group == lower.group
        )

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

    @cached_property
    def domains(self) -> dict[str, tuple[Standing, ...]]:
        """A leaderboard for each domain, refitted on its pairs after the one global cut."""
        domains, kept = self.results.domains, self.fates["kept"]
        if len(domains) == 1:
            return dict.fromkeys(domains, self.judges)
        parts = [np.bincount(pairs, minlength=len(kept)) > 0 for pairs in domains.values()]
        boards = {}
        for name, pairs, figures in zip(domains, parts, self._tally(parts), strict=True):
            refit = fit(self.sheet.only(pairs & kept), self.method)
            boards[name] = standings(self.results.judges, refit, figures)
        return boards

    @cached_property
    def eip(self) -> dict[str, Any]:
        """EIP scores from 0 to 100, best first, over the rated pairs that every judge scored."""
        judges = np.flatnonzero(self.sheet.totals()[1])
        complete = self.sheet.where(lambda rows: (~np.isnan(rows)).sum(axis=1) == len(judges))
        pairs = self.fates["kept"] & complete
        if not pairs.any():
            reason = "EIP needs rated pairs on which every judge was scored, and there are none."
            return {"judges": None, "pairs_used": 0, "reason": reason}
        (block,) = self.sheet.only(pairs).among(judges).blocks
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
            lines.append(f"{line}  {', '.join(row.flags)}".rstrip())
        return "\n".join(lines)

    def _tally(self, parts: list[Flags]) -> list[list[Tally]]:
        column = CREDIT_COLUMNS[self.criterion]
        return tally(self.results, self.sheet, column, self.fates["kept"], parts)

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
