"""Accuracy, error rates and Elo for predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from rankjudge.core.columns import is_true, with_column
from rankjudge.core.errors import InputError, explain
from rankjudge.judging.judges import Reading
from rankjudge.judging.panel import among_panel
from rankjudge.leaderboard import rate
from rankjudge.metric.matches import scored_replies
from rankjudge.metric.predictions import ONLY_JUDGE, Said, read_predictions
from rankjudge.metric.prompts import questions
from rankjudge.metric.references import (
    Columns,
    checked_labels,
    label_types,
    on_panel,
    open_panel,
    read_references,
)
from rankjudge.rating.estimates import share
from rankjudge.rating.intervals import wilson
from rankjudge.readers.cells import coded
from rankjudge.readers.matches import read_matches
from rankjudge.readers.sources import Source
from rankjudge.readers.taxonomy_files import chosen_taxonomy, fitted

_ACCURACIES = {
    "joint_accuracy": "correct",
    "verdict_accuracy": "correct_verdict",
    "round_accuracy": "correct_round",
    "type_accuracy": "correct_type",
}
_GATE = ("miss_rate", "false_alarm_rate", "balanced_accuracy", "auc", "threshold")
_OF_PREDICTIONS = ("reply", "status", "score")  # any other entry of `columns` is the references'


@dataclass(frozen=True)
class Batch:
    """Each judge's replies, and the labels as they were given."""

    replies: dict[str, list[Said]]
    labels: Columns

    def __len__(self) -> int:
        return len(next(iter(self.labels.values())))


def score(
    predictions: Any,
    references: Any,
    *,
    panel: str | Path | Source | None = None,
    prompt: str | Path | None = None,
    taxonomy: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """What the `evaluate` metric computes, without loading `evaluate`.

    Args:
        predictions: for each reference, whatever a function judge may return: a raw reply, a chat
            completion, a diagnosis dict, a verdict, a bool or a score. None is invalid, and an
            exception is a failed call. For several judges, a dict from each name to such a list.
            Or a table with `reply`, or with `verdict`, `flawed_round`, `failure_type`, `passed` or
            `score`. Labels are never read as answers, so beside a `reply` nothing else is read.
        references: items, or dicts with `verdict` or `passed` and optionally `flawed_round`,
            `failure_type`, `pair_id`, `n_rounds`, `domain` and `document_id`; or a SOURCE.
        panel: a release, run or Hub id whose judges give the Elo scale, such as "starter".
        prompt: "default" or a prompt file, to be compared with the panel's prompts.
        taxonomy: a taxonomy file, where the failure types are not the panel's or the default.
        columns: our names to yours, such as {"reply": "output", "passed": "reward"}.
        reading: `answers`, `pass_fail`, `scale`, `threshold`, `higher`, `pattern`, as in a roster.
    Returns:
        `accuracy` under the strictest `criterion` that applies, and `joint_accuracy`,
        `verdict_accuracy`, `round_accuracy` and `type_accuracy`, each with its `_interval`;
        `invalid_rate`, `truncated_rate`, `failed`, `cautious_accuracy`, `scored`, `by_domain` and
        `by_type`. `joint_accuracy` is None for a judge that names no round or type where the labels
        do. On singles also `miss_rate`, `false_alarm_rate`, `balanced_accuracy`, `auc` and
        `threshold`. With a panel, which must have each reference's `pair_id`, also `elo`,
        `elo_ci95`, `elo_reason`, `rank`, `notes` and the leaderboard, `judges`. For several judges
        the figures are under `by_judge`, and `judges` is always there.
    """
    how = checked_reading(reading)
    return score_batch(read_batch(predictions, references, columns), how, panel, prompt, taxonomy)


def checked_reading(settings: Mapping[str, Any]) -> Reading:
    if unknown := settings.keys() - Reading.model_fields.keys():
        raise TypeError(f"score() got an unexpected keyword argument {min(unknown)!r}")
    try:
        return Reading(**settings)
    except ValidationError as error:
        raise InputError(explain(error)) from error


def read_batch(predictions: Any, references: Any, columns: Mapping[str, str] | None) -> Batch:
    if predictions is None or references is None:
        raise InputError("Give both predictions and references.")
    named = {ours: theirs for ours, theirs in (columns or {}).items() if ours in _OF_PREDICTIONS}
    labels = read_references(references, dict((columns or {}).items() - named.items()))
    return Batch(read_predictions(predictions, labels, named), labels)


def score_batch(
    batch: Batch,
    reading: Reading,
    panel: str | Path | Source | None = None,
    prompt: str | Path | None = None,
    taxonomy: str | Path | None = None,
) -> dict[str, Any]:
    if not batch.replies:
        raise InputError("There are no predictions to score.")
    source = open_panel(panel)
    types = chosen_taxonomy(taxonomy, source.taxonomy if source else None)
    labels = checked_labels(batch.labels, types)
    labels = on_panel(labels, source) if source else labels
    types = fitted(types, label_types(labels), bool(taxonomy))
    if prompt:
        asked_with = pa.repeat(questions(types, prompt).prompt_hash(), len(labels))
        labels = labels.append_column("prompt_hash", asked_with)
    if prompt == "default" and not reading.answers and not labels["label_type"].null_count:
        reading = reading.model_copy(update={"answers": "diagnosis"})
    replies = batch.replies.items()
    return summary({n: scored_replies(n, r, labels, types, reading) for n, r in replies}, source)


def summary(matches: dict[str, pa.Table], panel: Source | None) -> dict[str, Any]:
    """The result, from each judge's matches."""
    alone = matches.keys() == {ONLY_JUDGE}
    if alone and not panel:
        return _figures(matches[ONLY_JUDGE])
    # An item that was given twice, as samplers do to fill a last batch, counts once.
    matches = {judge: read_matches(_with_ids(table)).table for judge, table in matches.items()}
    ratings = among_panel(pa.concat_tables(matches.values()), panel)
    by_judge = {}
    for judge, table in matches.items():
        row = ratings[judge]
        placed = {"elo": row.elo, "elo_ci95": row.ci95, "rank": row.rank, "elo_reason": row.reason}
        by_judge[judge] = _figures(table) | placed
    board = {"judges": ratings.rows(), "notes": list(ratings.notes)}
    return (by_judge[ONLY_JUDGE] if alone else {"by_judge": by_judge}) | board


def _with_ids(matches: pa.Table) -> pa.Table:
    if not matches["pair_id"].null_count:
        return matches
    return with_column(matches, "pair_id", pa.array(np.arange(len(matches))).cast(pa.string()))


def _figures(matches: pa.Table) -> dict[str, Any]:
    gate: dict[str, Any] = {}
    if matches["label_passed"].null_count < len(matches):
        # The board also decides scores that state no threshold.
        ratings = rate(_with_ids(matches))
        (row,), matches = ratings.rows(), ratings.results.table
        gate = {name + end: row.get(name + end) for name in _GATE for end in ("", "_interval")}
    credit = {name: np.asarray(matches[column]) for name, column in _ACCURACIES.items()}
    scored = ~np.isnan(credit["verdict_accuracy"])
    joint = np.array_equal(scored, ~np.isnan(credit["joint_accuracy"]))
    status = {
        name: is_true(pc.equal(matches["status"], name))
        for name in ("invalid", "truncated", "error")
    }
    documents = coded(matches["document_id"]).codes
    documents = np.where(documents < 0, documents.max() + 1 + np.arange(len(documents)), documents)
    clustered = matches["document_id"].null_count < len(matches)

    gaps = {name: np.isnan(earned).any() for name, earned in credit.items()}

    def over(rows: Any) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        for name, earned in credit.items():
            earned = earned[rows]
            known: Any = ~np.isnan(earned) if gaps[name] else slice(None)
            earned = earned[known]
            figures[name] = figures[f"{name}_interval"] = None
            if count := len(earned):
                if clustered:
                    found = share(earned, documents[rows][known])
                    value, interval = found.value, [found.low, found.high]
                else:
                    total = float(earned.sum())
                    value, interval = total / count, list(wilson(total, count))
                figures |= {name: float(value), f"{name}_interval": interval}
        strictest = "joint_accuracy" if joint else "verdict_accuracy"
        figures |= {f"accuracy{end}": figures[strictest + end] for end in ("", "_interval")}
        counted = scored[rows]
        count = int(np.count_nonzero(counted))
        for name in ("invalid", "truncated"):
            figures[f"{name}_rate"] = (
                int(np.count_nonzero(status[name][rows] & counted)) / count if count else None
            )
        failed = int(np.count_nonzero(status["error"][rows]))
        cautious = (
            (figures["accuracy"] or 0) * count / (count + failed) if failed else figures["accuracy"]
        )
        return figures | {"scored": count, "failed": failed, "cautious_accuracy": cautious}

    def by(column: str) -> dict[str, dict[str, Any]]:
        groups = coded(matches[column])
        order = np.argsort(groups.codes, kind="stable")
        ends = np.searchsorted(groups.codes[order], np.arange(len(groups.names) + 1))
        return {name: over(order[ends[n] : ends[n + 1]]) for n, name in enumerate(groups.names)}

    overall = over(slice(None)) | {"criterion": "joint" if joint else "verdict"} | gate
    return overall | {"by_domain": by("domain"), "by_type": by("label_type")}
