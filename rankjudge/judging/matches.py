"""Judgments as tables: one row for each, and the matches that they add up to."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from rankjudge.core.columns import nullable, with_column
from rankjudge.core.records import (
    CREDITS,
    JUDGMENT_SCHEMA,
    MATCH_SCHEMA,
    PASS_FAIL,
    VERDICT_ONLY,
    WRONG,
    Item,
    Judgment,
    rows_table,
)
from rankjudge.core.scoring import award_credit
from rankjudge.judging.judges import Judge
from rankjudge.judging.kinds.base import Answerer, Judged
from rankjudge.judging.protocols import answer_columns
from rankjudge.models.report import total

Row = dict[str, Any]

_SHOWN = {(0, 1): "AB", (1, 0): "BA", (0,): "A", (1,): "B"}


def item_columns(item: Item) -> Row:
    """What a match repeats of its item, so that a matches table can be analysed by itself."""
    return {
        "pair_id": item.item_id,
        "domain": item.domain,
        "label_verdict": item.label.verdict,
        "label_round": item.label.flawed_round,
        "label_type": item.label.failure_type,
        "label_passed": item.label.passed,
        "user_behavior": item.user_behavior,
        "generator": item.generator,
        "document_id": item.cluster,
        "twin_id": item.twin_id,
        "item_hash": item.content_hash,
        "n_rounds": item.n_rounds,
    }


def scored_matches(judge: Answerer, judged: Judged) -> pa.Table:
    """A match for each item. With repeats, it earns the mean of their credit."""
    settings = judge.judge
    own: Row = {"judge": settings.label, "model": settings.public_model}
    if isinstance(settings, Judge):
        own["threshold"] = settings.threshold
        own["higher"] = "worse" if settings.higher == "worse" else None
    rows = (own | row for item, judgments in judged for row in _repeats(judge, item, judgments))
    scored = award_credit(rows_table(rows, MATCH_SCHEMA))
    if judge.repeats == 1:
        return scored
    statuses = np.array(scored["status"].to_pylist()).reshape(-1, judge.repeats)
    # A failed call leaves the match unscored. Otherwise the first usable repeat is the one shown.
    shown = np.argmax(2 * (statuses == "error") + (statuses == "ok"), axis=1)
    matches = scored.take(shown + judge.repeats * np.arange(len(shown)))
    for name in CREDITS:
        earned = np.asarray(scored[name]).reshape(-1, judge.repeats)
        matches = with_column(matches, name, nullable(earned.mean(axis=1)))
    over_repeats = [_over_repeats(item, _repeats(judge, item, all_)) for item, all_ in judged]
    for name in over_repeats[0] if over_repeats else ():
        values = pa.array([row[name] for row in over_repeats], pa.float64())
        matches = with_column(matches, name, values)
    return matches


def judgments_table(judge: str, judged: Judged) -> pa.Table:
    rows = (
        {
            "judge": judge,
            "pair_id": item.item_id,
            "repeat": one.repeat + 1,
            "shown": _SHOWN[one.sides],
            **answer_columns(one),
            **total([one]),
        }
        for item, judgments in judged
        for one in judgments
    )
    return rows_table(rows, JUDGMENT_SCHEMA)


def _repeats(judge: Answerer, item: Item, judgments: list[Judgment]) -> list[Row]:
    """The match as each repeat alone would have it."""
    diagnoses = judge.form in (None, "diagnosis")
    if item.is_pair:
        protocol = judge.protocol_name if diagnoses else VERDICT_ONLY
    else:
        protocol = "pointwise" if diagnoses else PASS_FAIL
    shared = item_columns(item) | total(judgments)
    shared["protocol"], shared["prompt_hash"] = protocol, judge.prompt_hash(item)
    size = len(judgments) // judge.repeats
    parts = [judgments[start : start + size] for start in range(0, len(judgments), size)]
    if item.is_pair:
        return [shared | judge.protocol.match(item, part) for part in parts]
    return [shared | answer_columns(one) for one in judgments]


def _over_repeats(item: Item, rows: list[Row]) -> Row:
    """Mean scores, the share of repeats that passed, and how often two repeats disagree."""
    label, means = item.label, {}
    planted = label.locates_flaw and label.verdict
    sound = {
        "passed": label.passed,
        "passed_a": label.verdict == "A" if planted else None,
        "passed_b": label.verdict == "B" if planted else None,
    }
    for name in ("score", "score_a", "score_b", *sound):
        values = [row[name] for row in rows if row.get(name) is not None]
        if values and sound.get(name) is not None:  # an unusable repeat is a wrong one
            unusable = sum(row.get(name) is None and row["status"] in WRONG for row in rows)
            values += [float(not sound[name])] * unusable
        means[name] = sum(values) / len(values) if values else None
    flips = _flips(rows, sound) or _flips(rows, ("verdict", "verdict_swapped"))
    return means | {"flip_rate": sum(flips) / len(flips) if flips else None}


def _flips(rows: list[Row], decisions: Iterable[str]) -> list[float]:
    chances = []
    for name in decisions:
        given = Counter(row[name] for row in rows if row.get(name) is not None)
        if (count := given.total()) > 1:
            alike = sum(times * (times - 1) for times in given.values())
            chances.append(1 - alike / (count * (count - 1)))
    return chances
