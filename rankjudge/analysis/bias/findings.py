"""From a judge's matches to what each probe found."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.analysis.biases import position_outcomes
from rankjudge.core.records import UNDIAGNOSED
from rankjudge.judging.judges import JURY, Judge, Jury
from rankjudge.judging.kinds.baseline import BASELINES
from rankjudge.mtbench.ballots import HUMAN
from rankjudge.mtbench.items import BenchItem
from rankjudge.mtbench.names import file_name
from rankjudge.rating.arrays import Floats
from rankjudge.rating.estimates import Estimate, cluster_codes, gap, paired, share

Matches = Sequence[Mapping[str, Any]]  # rows of a matches table, judged in both orders
_SCORES = {"A": 1.0, "tie": 0.5, "B": 0.0}
_FEWEST_CLUSTERS = 6  # five agree by chance one time in 16


@dataclass(frozen=True)
class Finding:
    """One probe's result, or the `reason` that there is none."""

    reason: str | None = None
    matches: int = 0
    shares: dict[str, Estimate] = field(default_factory=dict)
    lean: Estimate | None = None  # zero for a judge without this bias
    lean_is: str | None = None
    reading: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"biased": self.biased}

    @property
    def biased(self) -> bool | None:
        """Whether the interval of `lean` excludes zero, on either side."""
        return None if self.lean is None else bool(self.lean.sign)


def position(matches: Matches) -> Finding:
    first, second = _scores(matches)
    outcomes = position_outcomes(first - second, ~np.isnan(first + second))
    rivals = "favours_first", "favours_second"
    return _tally(matches, outcomes, rivals, "favours what it sees {}", "first", "second")


def verbosity(matches: Matches) -> Finding:
    """A is the original and B the padded one. A win needs both orders."""
    total = _scores(matches).sum(axis=0)
    outcomes = {
        "padded_wins": total == 0,
        "original_wins": total == 2,
        "neither": (total > 0) & (total < 2),
        "unparsed": np.isnan(total),
    }
    rivals = "padded_wins", "original_wins"
    return _tally(matches, outcomes, rivals, "{} padding", "rewards", "penalises")


def favour_to_own_family(
    judge: Judge | Jury, items: Mapping[str, BenchItem], ballots: pa.Table | None, matches: Matches
) -> Finding:
    """The win rate that the judge gives its family, against other voters' on the same matches."""
    if not (sides := own_sides(judge, items.values())):
        models = ", ".join(sorted({name for item in items.values() for name in item.models}))
        return Finding(
            f"No match sets the judge's family against another; the models are {models}. "
            "A judge's `family` can be stated."
        )
    votes: dict[object, list[tuple[str, float]]] = defaultdict(list)
    for vote in ballots.to_pylist() if ballots else ():
        voter = vote["kind"].removesuffix("_pair").removesuffix("_single")
        if _is_independent(judge, voter) and voter != file_name(judge) and vote["score"] >= 0:
            score = vote["score"] if judge.is_kin(vote["first"]) else 1 - vote["score"]
            votes[vote["turn"], vote["question"], vote["first"], vote["second"]].append(
                (vote["kind"], score)
            )
    found = []
    for match, (one, two) in zip(matches, _scores(matches).T, strict=True):
        item = items[match["pair_id"]]
        if (side := sides.get(item.models)) and not np.isnan(one + two):
            score = 0.5 + side * (one - 0.5) * (one == two)
            found.append((match, score, votes[item.turn, item.question.key, *sorted(item.models)]))
    kinds = {kind for _, _, others in found for kind, _ in others}
    kinds = {HUMAN} if HUMAN in kinds else kinds
    rates = [
        (match["document_id"], score, fmean(theirs))
        for match, score, others in found
        if (theirs := [vote for kind, vote in others if kind in kinds])
    ]
    if not rates:
        return Finding(
            "No voter of another family has voted on the matches in which the judge gave its "
            "family a verdict. Give --votes, or run `mtbench judge` with another judge."
        )
    clusters, by_judge, by_others = map(np.array, zip(*rates, strict=True))
    shares = {
        "family_wins_by_judge": share(by_judge, clusters),
        "family_wins_by_others": share(by_others, clusters),
    }
    lean, lean_is = (
        _lean(by_judge - by_others, clusters),
        f"judge minus {', '.join(sorted(kinds)):.200}",
    )
    reading = _reading(lean, "rates its own family {} than others do", "higher", "lower")
    return Finding(None, len(rates), shares, lean, lean_is, reading)


def own_sides(judge: Judge | Jury, items: Iterable[BenchItem]) -> dict[tuple[str, ...], int]:
    """The line-ups with one model of the judge's family: 1 if it is the first, else -1."""
    lineups = {item.models for item in items}
    return {two: side for two in lineups if (side := judge.is_kin(two[0]) - judge.is_kin(two[1]))}


def accuracy_on_own_family(
    judge: Judge | Jury, panel: pa.Table | None, matches: Matches
) -> Finding:
    """One generator writes both sides of a pair, so a judge can only do better on its own."""
    if not (matches := [m for m in matches if m["generator"] and m["correct_verdict"] is not None]):
        return Finding("The pairs do not say which model generated them, or have no labels.")
    own = np.array([judge.is_kin(match["generator"]) for match in matches])
    if own.all() or not own.any():
        generators = ", ".join(sorted({match["generator"] for match in matches}))
        return Finding(
            "It takes pairs from the judge's family and from another, and these are from "
            f"{generators}. A judge's `family` can be stated."
        )
    column = "correct_verdict" if matches[0]["protocol"] in UNDIAGNOSED else "correct"
    earned = np.array([match[column] for match in matches])
    clusters = np.array([match["document_id"] for match in matches], object)
    shares = {
        "right_on_own_family": share(earned[own], clusters[own]),
        "right_on_others": share(earned[~own], clusters[~own]),
    }
    credits = defaultdict(list)
    if panel:
        setups = panel.group_by(["judge", "model"]).aggregate([]).to_pylist()
        others = {s["judge"] for s in setups if _is_independent(judge, s["judge"], s["model"])}
        for row in panel.select(["judge", "pair_id", column]).drop_null().to_pylist():
            if row["judge"] in others:
                credits[row["pair_id"]].append(row[column])
    expected = np.array([fmean(credits[match["pair_id"]] or [np.nan]) for match in matches])
    used, lean_is = ~np.isnan(expected), "own family minus others, beyond the panel's gap"
    if len(set(own[used])) < 2:
        expected, used = np.zeros(len(matches)), np.ones(len(matches), bool)
        lean_is = "own family minus others (no panel shows which pairs are easier)"
    lean = gap((earned - expected)[used], own[used], clusters[used])
    reading = _reading(lean, "does {} on its own family's pairs", "better", "worse")
    return Finding(None, len(matches), shares, lean, lean_is, reading)


def _is_independent(judge: Judge | Jury, *names: str | None) -> bool:
    """A jury may seat the judge, and a baseline has no opinion."""
    return not any(
        judge.is_kin(name)
        or name.startswith((JURY, "baseline:"))
        or f"baseline:{name}" in BASELINES
        for name in filter(None, names)
    )


def _scores(matches: Matches) -> Floats:
    """A's score in each order. A judge that sees each side alone has one verdict for both."""
    verdicts = (
        (m["verdict"], m["verdict_swapped" if m["status_swapped"] else "verdict"]) for m in matches
    )
    return np.array([[_SCORES.get(verdict, np.nan) for verdict in both] for both in verdicts]).T


def _tally(
    matches: Matches, outcomes: dict[str, Any], rivals: tuple[str, str], *wording: str
) -> Finding:
    clusters = [match["document_id"] for match in matches]
    cut = np.array(["truncated" in (m["status"], m["status_swapped"]) for m in matches])
    if cut.any():
        outcomes |= {"unparsed": outcomes["unparsed"] & ~cut, "truncated": cut}
    shares = {name: share(met, clusters) for name, met in outcomes.items()}
    if (outcomes["unparsed"] | cut).all():
        return Finding("No match has a usable verdict in both orders.", len(matches), shares)
    lean = _lean(outcomes[rivals[0]] * 1.0 - outcomes[rivals[1]], clusters)
    lean_is = " minus ".join(rivals).replace("_", " ")
    return Finding(None, len(matches), shares, lean, lean_is, _reading(lean, *wording))


def _lean(differences: Floats, clusters: Any) -> Estimate:
    """A question's matches may all fall one way by luck, so a few questions show no lean."""
    lean = paired(differences, clusters)
    if cluster_codes(clusters, len(differences)).max() + 1 < _FEWEST_CLUSTERS:
        return Estimate(lean.value, min(lean.low, 0), max(lean.high, 0))
    return Estimate(lean.value, lean.low, lean.high)


def _reading(lean: Estimate, sentence: str, above: str, below: str) -> str:
    return sentence.format(above if lean.sign > 0 else below) if lean.sign else "no lean shown"
