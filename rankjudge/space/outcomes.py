"""How a judge did on each item, and the ways to pick items by it. `static.js` has the same ways."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rankjudge.analysis import Study
from rankjudge.leaderboard.results import Results
from rankjudge.rating.arrays import Flags, Floats

Record = dict[str, Floats]  # a judge's figures, each with an entry for each item; NaN is unknown


class Outcome(NamedTuple):
    name: str
    figure: str
    holds: Callable[[Floats, Floats], Flags]  # from the judge's figure and the other judge's
    judges: int = 1


OUTCOMES = {
    "wrong": Outcome("Wrong", "credit", lambda own, _: own < 1),
    "miss": Outcome("Missed", "miss", lambda own, _: own > 0),
    "false_alarm": Outcome("Falsely flagged", "false_alarm", lambda own, _: own > 0),
    "flagged": Outcome("Flagged, with no label", "flagged", lambda own, _: own > 0),
    "differs": Outcome(
        "Disagrees with another", "said", lambda one, other: abs(one - other) > 0, 2
    ),
    "only": Outcome("Right, unlike another", "credit", lambda one, other: one > other, 2),
}


class Outcomes:
    def __init__(self, results: Results, item_ids: Sequence[str]) -> None:
        self._labelled, self.everything = results, Study(results.log or results)
        self._size, position = len(item_ids), {name: n for n, name in enumerate(item_ids)}
        self.labelled_at, self._at = (
            np.array([position[name] for name in own.pair_ids])
            for own in (results, self.everything.results)
        )

    @property
    def offered(self) -> dict[str, Outcome]:
        results = self._labelled
        scored = results.knows("correct") or results.knows("correct_verdict")
        gates = scored and bool(results.decisions)
        known = {"credit": scored, "miss": gates, "false_alarm": gates, "said": True}
        known["flagged"] = bool(results.log and results.log.decisions)
        most = len(self.everything.results.judges)
        return {
            key: way for key, way in OUTCOMES.items() if known[way.figure] and way.judges <= most
        }

    def record(self, study: Study, judge: str) -> Record:
        """The same decisions as the board's rates count, so a list is as long as its count."""
        record = {way.figure: np.full(self._size, np.nan) for way in OUTCOMES.values()}
        if judge in (judges := self._labelled.judges):
            record["credit"][self.labelled_at] = study.ratings.credit[:, judges.index(judge)]
        everything = self.everything.results
        if everything.knows("verdict"):
            _, (verdicts,) = self.everything.codes("verdict")
            said = verdicts[:, everything.judges.index(judge)]
            record["said"][self._at] = np.where(said < 0, np.nan, said)
        else:
            record["said"] = record["credit"].copy()
        if seen := everything.decisions.get(judge):
            singles, bare = seen.only(seen.side == 0), seen.only(np.isnan(seen.label))
            record["said"][self._at[singles.item]] = np.sign(singles.flagged - 0.5)
            np.fmax.at(record["flagged"], self._at[bare.item], bare.flagged)
        if own := study.ratings.decisions.get(judge):
            for figure, part in (
                ("miss", own.only(own.flawed)),
                ("false_alarm", own.only(~own.flawed)),
            ):
                record[figure][self.labelled_at[part.item]] = part.wrong
        return record

    def where(self, study: Study, outcome: str, judge: str, other: str) -> Flags:
        way = OUTCOMES[outcome]
        return way.holds(*(self.record(study, name)[way.figure] for name in (judge, other)))
