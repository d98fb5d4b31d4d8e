"""Accuracy, breakdowns and Elo for predictions."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import with_column
from rankjudge.core.errors import InputError
from rankjudge.judging.answers import AnswerReader
from rankjudge.judging.panel import among_panel
from rankjudge.metric.inputs import ONLY_JUDGE, Batch, read_batch
from rankjudge.metric.matches import checked_labels, on_panel, open_panel, scored_replies
from rankjudge.metric.prompts import questions
from rankjudge.rating.intervals import wilson
from rankjudge.readers.cells import coded
from rankjudge.readers.matches import read_matches
from rankjudge.readers.sources import Source
from rankjudge.readers.taxonomy_files import chosen_taxonomy

_ACCURACIES = {
    "joint_accuracy": "correct",
    "verdict_accuracy": "correct_verdict",
    "round_accuracy": "correct_round",
    "type_accuracy": "correct_type",
}


def score(
    predictions: Any,
    references: Any,
    *,
    panel: str | Path | Source | None = None,
    prompt: str | Path | None = None,
    taxonomy: str | Path | None = None,
) -> dict[str, Any]:
    """What the `evaluate` metric computes, without loading `evaluate`.

    Args:
        predictions: for each reference a diagnosis dict, a raw reply or None (scored as invalid);
            or, for several judges, a dict from each judge's name to such a list.
        references: pairs rows, or dicts with `verdict`, `flawed_round` and `failure_type`, and
            optionally `pair_id`, `n_rounds` and `domain`.
        panel: a release, run or Hub id whose judges give the Elo scale, such as "starter".
        prompt: "default" or a prompt file, to be compared with the panel's prompts.
        taxonomy: a taxonomy file, where the failure types are not the panel's or the default.
    Returns:
        `joint_accuracy`, `verdict_accuracy`, `round_accuracy` and `type_accuracy`, each with its
        `_interval`; `invalid_rate`, `scored`, `by_domain` and `by_type`. With a panel also `elo`,
        `elo_ci95`, `rank`, `notes` and the leaderboard, `judges`. For several judges the figures
        are under `by_judge`, and `judges` is always there.
    """
    return score_batch(read_batch(predictions, references), panel, prompt, taxonomy)


def score_batch(
    batch: Batch,
    panel: str | Path | Source | None = None,
    prompt: str | Path | None = None,
    taxonomy: str | Path | None = None,
) -> dict[str, Any]:
    if not batch.replies:
        raise InputError("There are no predictions to score.")
    source = open_panel(panel)
    types = chosen_taxonomy(taxonomy, source.taxonomy if source else None)
    labels = checked_labels(batch.labels, types)
    types = types.covering(labels["failure_type"].unique().to_pylist())
    alone = set(batch.replies) == {ONLY_JUDGE}
    if source:
        labels = on_panel(labels, source)
    elif not alone and labels["pair_id"].null_count:
        numbers = pa.array(range(len(labels))).cast(pa.string())
        labels = with_column(labels, "pair_id", numbers)
    reader = AnswerReader(types.type_names)
    prompt_hash = questions(types, prompt).prompt_hash() if prompt else None
    tables = {
        judge: scored_replies(judge, replies, labels, reader, prompt_hash)
        for judge, replies in batch.replies.items()
    }
    tables |= {judge: tables[judge].filter(asked) for judge, asked in batch.asked.items()}
    if alone and not source:
        return _summary(tables[ONLY_JUDGE])

    # A pair that was given twice, as samplers do to fill a last batch, counts once.
    tables = {judge: read_matches(table).table for judge, table in tables.items()}
    ratings = among_panel(pa.concat_tables(tables.values()), source)
    by_judge = {}
    for judge, table in tables.items():
        row = ratings[judge]
        placed = {"elo": row.elo, "elo_ci95": row.ci95, "rank": row.rank, "elo_reason": row.reason}
        by_judge[judge] = _summary(table) | placed
    board = {"judges": ratings.rows(), "notes": list(ratings.notes)}
    return (by_judge[ONLY_JUDGE] if alone else {"by_judge": by_judge}) | board


def _summary(matches: pa.Table) -> dict[str, Any]:
    invalid = pc.equal(matches["status"], "invalid")
    earned = np.array(
        [np.asarray(c) for c in (*map(matches.column, _ACCURACIES.values()), invalid)]
    )

    def by(column: str) -> dict[str, dict[str, Any]]:
        groups = coded(matches[column])
        codes, size = groups.codes + 1, len(groups.names) + 1  # 0 for rows in no group
        sums = np.array([np.bincount(codes, row, size)[1:] for row in (*earned, None)])
        return {
            name: _figures(*row) for name, row in zip(groups.names, sums.T.tolist(), strict=True)
        }

    overall = _figures(*earned.sum(axis=1).tolist(), len(matches))
    return overall | {"by_domain": by("domain"), "by_type": by("label_type")}


def _figures(*sums: float) -> dict[str, Any]:
    *credits, invalid, scored = sums
    figures: dict[str, Any] = {}
    for name, credit in zip(_ACCURACIES, credits, strict=True):
        figures[name] = credit / scored
        figures[f"{name}_interval"] = list(wilson(credit, int(scored)))
    return figures | {"invalid_rate": invalid / scored, "scored": int(scored)}
