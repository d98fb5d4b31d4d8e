"""What is counted rather than estimated: each judge's accuracy, coverage, cost and tokens."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from rankjudge.leaderboard.results import FAILED, Results
from rankjudge.rating.arrays import Flags, Floats
from rankjudge.rating.estimates import share_of
from rankjudge.rating.intervals import wilson
from rankjudge.rating.sheet import Sheet

Tally = dict[str, Any]  # one judge's figures, under the names of `Standing`'s fields

# The figures whose sum is shown beside their mean.
_SUMS = {"invalid_rate": "invalid", "truncated_rate": "truncated", "cost_per_match_usd": "cost_usd"}
_MEANS = {
    "joint_accuracy": "correct",
    "verdict_round_accuracy": "correct_verdict_round",
    "verdict_accuracy": "correct_verdict",
    "round_accuracy": "correct_round",
    "type_accuracy": "correct_type",
    "flip_rate": "flip_rate",
    "cost_per_match_usd": "cost_usd",
    "mean_prompt_tokens": "prompt_tokens",
    "mean_completion_tokens": "completion_tokens",
}
_NAMES = {column: name for name, column in _MEANS.items()}


def tally(
    results: Results, column: str, credit: Sheet, asked: Sheet, kept: Flags, parts: Sequence[Flags]
) -> list[list[Tally]]:
    """For each set of pairs in `parts`, each judge's figures over it. `credit` is of `column`."""
    tallies = [_accuracies(results, column, credit, asked, pairs, kept) for pairs in parts]
    for name, sheet in _measures(results, column):
        for pairs, judges in zip(parts, tallies, strict=True):
            totals, counts = sheet.only(pairs).totals()
            for figures, total, count in zip(judges, totals.tolist(), counts.tolist(), strict=True):
                figures[name] = total / count if count else None
                if name in _SUMS and count:
                    figures[_SUMS[name]] = int(total) if name.endswith("_rate") else total
    return tallies


def _accuracies(
    results: Results, column: str, credit: Sheet, asked: Sheet, pairs: Flags, kept: Flags
) -> list[Tally]:
    """`merit` is the accuracy, balanced on singles, with failed calls counted as wrong."""
    cautious, failures = asked.only(pairs), asked is not credit
    credit = credit.only(pairs)
    (earned, scored), rated = credit.totals(), credit.only(kept).totals()
    if failures:
        cautious = cautious.map(lambda values: np.where(values == FAILED, 0, values))
    tried = cautious.totals()[1] if failures else scored
    columns = {
        **dict.fromkeys(("accuracy", _NAMES[column]), _mean(earned, scored)),
        "scored": scored.astype(int),
        "failed": (tried - scored).astype(int),
        "coverage": scored / pairs.sum(),
        "rated_accuracy": _mean(*rated),
        "rated": rated[1].astype(int),
        "merit": earned / tried.clip(1),
    }
    if results.passes is not None and len(set(results.passes[pairs].tolist())) == 2:
        classes = results.passes.astype(np.intp)
        columns["balanced_accuracy"] = _mean(*credit.totals_by(classes)).mean(axis=0)
        columns["merit"] = np.nan_to_num(_mean(*cautious.totals_by(classes))).mean(axis=0)
    if results.knows("twin_id"):
        # Partial credit is a chance of being right, so the twins' credits multiply.
        logs, met = credit.map(lambda values: np.log(values.clip(1e-99))).totals_by(results.twins)
        whole = (met > 1) & (met == np.bincount(results.twins)[:, None])
        both = (np.exp(logs).round(12) * whole).sum(axis=0)
        columns["twin_accuracy"] = _mean(both, whole.sum(axis=0))
    tallies: list[Tally] = [
        {name: None if value != value else value for name, value in zip(columns, row, strict=True)}
        for row in zip(*(values.tolist() for values in columns.values()), strict=True)
    ]
    by_cluster = None if results.clusters is None else credit.totals_by(results.clusters)
    for judge, figures in enumerate(tallies):
        if not figures["scored"]:
            figures["accuracy_interval"] = None
        elif by_cluster is None:
            figures["accuracy_interval"] = wilson(float(earned[judge]), figures["scored"])
        else:
            found = share_of(by_cluster[0][:, judge], by_cluster[1][:, judge])
            figures["accuracy_interval"] = found.low, found.high
    return tallies


def _mean(totals: Floats, counts: Floats) -> Floats:
    return totals / np.where(counts > 0, counts, np.nan)


def _measures(results: Results, column: str) -> Iterator[tuple[str, Sheet]]:
    """Each figure that the table knows and the values whose mean it is, one sheet at a time."""
    table = results.table
    for status in ("invalid", "truncated") if results.knows("status") else ():
        met = np.where(np.asarray(table[column].is_valid()), results.has_status(status), np.nan)
        yield f"{status}_rate", results.layout.sheet(met)
    for name, averaged in _MEANS.items():
        if averaged != column and results.knows(averaged):
            yield name, results.sheet(table[averaged])
    if results.knows("score_a") and results.knows("label_verdict"):
        lead = pc.subtract(table["score_a"], table["score_b"])
        a_is_good = pc.equal(table["label_verdict"], "A")
        yield "score_gap", results.sheet(pc.if_else(a_is_good, lead, pc.negate(lead)))
