"""The rows of a leaderboard: a fit and the tallies, in order, with flags and their reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankjudge.leaderboard import error_rates
from rankjudge.leaderboard.tallies import Tally
from rankjudge.rating.fit import Fit

_ENOUGH_PAIRS = 100
_RATING = ("group", "rank", "elo", "cautious_elo", "ci95")
_HALF_A_MATCH = "so read its Elo as this far out or further"
REASONS = {
    "unscored": "None of its matches was scored under this criterion.",
    "alone": "Elo compares judges, and no other judge was scored here.",
    "no_informative_pair": "On no rated pair did its result differ from another judge's.",
    "unbeaten": f"It lost no rated pair to another judge, {_HALF_A_MATCH}.",
    "winless": f"It won no rated pair against another judge, {_HALF_A_MATCH}.",
    "separated": f"Its results against some judges all go one way, {_HALF_A_MATCH}.",
    "disconnected": "No rated pair links the groups, so Elo and rank hold inside its group only.",
    "few_pairs": "It was asked too few of the pairs for its rank to mean much.",
    "failed_calls": "The service failed on some calls. Its figures leave them out, and "
    "its rank counts them as wrong; the same `rankjudge judge` command asks them again.",
    "truncated": "Truncated matches count as wrong. Raise its `max_tokens` if replies were cut, or "
    "give it a longer context if prompts did not fit, and run `rankjudge judge` again.",
    **error_rates.REASONS,
}
ABOUT_ELO = ("alone", "no_informative_pair", "unbeaten", "winless", "separated")
Interval = tuple[float, float]


@dataclass(frozen=True)
class Standing:
    """One judge's row. What is unknown is None; `reason` explains `flags` and a missing Elo."""

    judge: str
    rank: int | None  # inside its group, by `cautious_elo`, or on singles by balanced accuracy
    elo: float | None
    ci95: float | None  # half-width
    accuracy: float | None  # over all scored pairs
    accuracy_interval: tuple[float, float] | None
    scored: int
    coverage: float
    rated: int  # its scored pairs that curation kept
    rated_accuracy: float | None
    group: int | None
    flags: tuple[str, ...]
    reason: str | None
    cautious_elo: float | None = None  # with every failed call counted as wrong
    failed: int = 0  # calls that the service failed, which are not scored
    invalid: int | None = None
    invalid_rate: float | None = None
    truncated: int | None = None  # cut replies and prompts that did not fit, which count as wrong
    truncated_rate: float | None = None
    # Of a judge that sees one conversation at a time, on singles and the sides of planted pairs.
    miss_rate: float | None = None  # flawed conversations passed
    miss_rate_interval: Interval | None = None
    false_alarm_rate: float | None = None  # sound conversations flagged
    false_alarm_rate_interval: Interval | None = None
    balanced_accuracy: float | None = None  # one minus the mean of those two
    balanced_accuracy_interval: Interval | None = None
    auc: float | None = None  # of its scores
    auc_interval: Interval | None = None
    threshold: float | None = None  # its own, or else the suggested one, which has an interval
    threshold_interval: Interval | None = None
    flip_rate: float | None = None  # the chance that two repeats disagree
    twin_accuracy: float | None = None  # the share of twins with both right
    joint_accuracy: float | None = None
    verdict_round_accuracy: float | None = None
    verdict_accuracy: float | None = None
    round_accuracy: float | None = None
    type_accuracy: float | None = None
    score_gap: float | None = None  # pointwise: mean score of good minus flawed
    cost_usd: float | None = None
    cost_per_match_usd: float | None = None
    mean_prompt_tokens: float | None = None
    mean_completion_tokens: float | None = None

    @property
    def gives_one_answer(self) -> bool:
        return _gives_one_answer(self.flags)


def standings(
    judges: Sequence[str], fit: Fit, cautious: Fit, tallies: Sequence[Tally], gates: Sequence[Tally]
) -> tuple[Standing, ...]:
    """Best first, group by group, and then the judges without an Elo by accuracy.

    `cautious` is the fit with failed calls counted as wrong, as they are in each tally's `merit`.
    `gates` has the error rates. A judge that gives one answer is never first, and on pairs is last.
    """
    alone = sum(tally["scored"] > 0 for tally in tallies) == 1
    asked = [tally["scored"] + tally["failed"] for tally in tallies]
    enough = min(max(asked) / 2, _ENOUGH_PAIRS)
    merit = np.array([tally["merit"] for tally in tallies]).round(12)
    balanced = any(tally.get("balanced_accuracy") is not None for tally in tallies)
    if not balanced:
        merit = np.where(np.isnan(fit.elo), merit, cautious.elo)
    useless = np.array([_gives_one_answer(gate.get("flags", ())) for gate in gates])
    if balanced:  # it sits at chance, which may still be above the rest
        merit = np.where(useless, merit.clip(max=merit[~useless].max(initial=0) - 1e-9), merit)
    elif useless.any():
        merit = merit - useless * (np.ptp(np.nan_to_num(merit)) + 1)
    rated: dict[int, dict[str, Any]] = {}
    ci95, rows = fit.ci95, []
    for number, members in enumerate(fit.groups, 1):
        ranks = 1 + (merit[members] > merit[members, None]).sum(axis=1)
        columns = np.array([fit.elo, cautious.elo, ci95])[:, members].T.tolist()
        places = [None] * len(members) if useless[members].all() else ranks.tolist()
        for index, rank, values in zip(members.tolist(), places, columns, strict=True):
            rated[index] = dict(zip(_RATING, (number, rank, *values), strict=True))
    for index, (judge, tally) in enumerate(zip(judges, tallies, strict=True)):
        rating = rated.get(index) or dict.fromkeys(_RATING)
        flags: list[str] = []
        leaderless = bool(useless[index])
        if group := rating["group"]:
            leaderless = rating["rank"] is None
            if index in fit.separated:
                flags.append(fit.separated[index])
            if len(fit.groups) > 1:
                flags.append("disconnected")
            if asked[index] < enough:
                flags.append("few_pairs")
        elif tally["scored"]:
            flags.append("alone" if alone else "no_informative_pair")
        else:
            flags.append("unscored")
        flags += ["failed_calls"] * bool(tally["failed"] and tally["scored"])
        flags += ["truncated"] * bool(tally.get("truncated"))
        flags += gates[index].get("flags", ())
        reason = " ".join(REASONS[flag] for flag in flags) or None
        figures: Tally = tally | gates[index] | rating | {"flags": tuple(flags), "reason": reason}
        del figures["merit"]
        row = Standing(judge, **figures)
        place = not row.scored, leaderless, not group, group or 0, -merit[index], row.failed, judge
        rows.append((place, row))
    return tuple(row for _, row in sorted(rows, key=lambda entry: entry[0]))


def _gives_one_answer(flags: Sequence[str]) -> bool:
    return any(flag in error_rates.ONE_ANSWER_FLAGS for flag in flags)
