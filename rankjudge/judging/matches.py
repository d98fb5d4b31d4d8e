"""Judgments as tables: one row for each, and the matches that they add up to."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import nullable, with_column
from rankjudge.core.records import (
    CREDITS,
    JUDGMENT_SCHEMA,
    MATCH_SCHEMA,
    PASS_FAIL,
    VERDICT_ONLY,
    WHOLE_LABEL,
    WRONG,
    Answer,
    Item,
    Judgment,
    matches_table,
    rows_table,
)
from rankjudge.core.scoring import award_credit
from rankjudge.judging.judges import Judge
from rankjudge.judging.kinds.base import Answerer, Judged
from rankjudge.judging.protocols import Protocol, answer_columns
from rankjudge.models.report import total

Row = dict[str, Any]
Columns = dict[str, pa.Array]

_SHOWN = {(0, 1): "AB", (1, 0): "BA", (0,): "A", (1,): "B"}
# What a match repeats of its item, so that a matches table can be analysed by itself.
_OF_ITEM = {
    "pair_id": "item_id",
    **{column: f"label.{field}" for field, column in WHOLE_LABEL.items()},
    **{name: name for name in ("domain", "user_behavior", "generator", "twin_id", "n_rounds")},
    "document_id": "cluster",
    "item_hash": "content_hash",
}


def item_columns(items: Collection[Item]) -> pa.Table:
    cells = {name: list(map(attrgetter(field), items)) for name, field in _OF_ITEM.items()}
    return pa.table(_typed(cells))


def of_items(ids: Any, columns: pa.Table) -> pa.Table:
    """The row of `item_columns` for each id."""
    return columns.take(pc.index_in(ids, columns["pair_id"]))


def scored_matches(judge: Answerer, judged: Judged, known: pa.Table | None = None) -> pa.Table:
    """A match for each item. With repeats, it earns the mean of their credit.

    `known` holds `item_columns`, where several judges share them.
    """
    settings, items = judge.judge, [item for item, _ in judged]
    own: Row = {"judge": settings.label, "model": settings.public_model}
    if isinstance(settings, Judge):
        own["threshold"] = settings.threshold
        own["higher"] = "worse" if settings.higher == "worse" else None
    diagnoses = judge.form in (None, "diagnosis")
    protocols = ("pointwise", judge.protocol_name) if diagnoses else (PASS_FAIL, VERDICT_ONLY)
    columns = {name: [value] * len(items) for name, value in own.items()}
    columns["protocol"] = [protocols[item.is_pair] for item in items]
    columns["prompt_hash"] = list(map(judge.prompt_hash, items))
    ids = pa.array([item.item_id for item in items], pa.string())
    shared = of_items(ids, known or item_columns(items))
    return credited(_typed(columns) | by_name(shared), judge.protocol, judge.repeats, judged)


def judgments_table(judge: str, judged: Judged, matches: pa.Table) -> pa.Table:
    """Where each of its `matches` is one judgment, the two tables share their replies."""
    given = [one for _, judgments in judged for one in judgments]
    fields = {name: name for name in JUDGMENT_SCHEMA.names if hasattr(Judgment, name)}
    fields = {name: f"answer.{name}" for name in vars(Answer())} | fields
    columns: Row = {name: list(map(attrgetter(field), given)) for name, field in fields.items()}
    columns |= {
        "judge": [judge] * len(given),
        "pair_id": [item.item_id for item, judgments in judged for _ in judgments],
        "shown": [_SHOWN[one.sides] for one in given],
        "repeat": [one.repeat + 1 for one in given],
        "passed": [None if one is None else float(one) for one in columns["passed"]],
    }
    if len(given) == len(matches):
        columns["reply"] = matches["reply"]
    return pa.table(columns, JUDGMENT_SCHEMA)


def _typed(columns: Mapping[str, list[Any]]) -> Columns:
    return {n: pa.array(cells, MATCH_SCHEMA.field(n).type) for n, cells in columns.items()}


def by_name(table: pa.Table) -> Columns:
    return dict(zip(table.column_names, table, strict=True))


def credited(shared: Columns, protocol: Protocol, repeats: int, judged: Judged) -> pa.Table:
    """Each repeat is credited as a match of its own, and then they are merged."""
    rows: list[Row] = []
    for item, judgments in judged:
        spent, size = total(judgments), len(judgments) // repeats
        for start in range(0, len(judgments), size):
            part = judgments[start : start + size]
            said = protocol.match(item, part) if item.is_pair else answer_columns(*part)
            rows.append(said | spent)
    each = np.arange(len(judged)).repeat(repeats)
    columns = {name: column.take(each) for name, column in shared.items()}
    named = pa.schema(map(MATCH_SCHEMA.field, set().union(*rows)))
    columns |= by_name(rows_table(rows, named))
    scored = award_credit(matches_table(columns))
    if repeats == 1:
        return scored
    statuses = np.array(scored["status"].to_pylist()).reshape(-1, repeats)
    # A failed call leaves the match unscored. Otherwise the first usable repeat is the one shown.
    shown = np.argmax(2 * (statuses == "error") + (statuses == "ok"), axis=1)
    matches = scored.take(shown + repeats * np.arange(len(shown)))
    for name in CREDITS:
        earned = np.asarray(scored[name]).reshape(-1, repeats)
        matches = with_column(matches, name, nullable(earned.mean(axis=1)))
    over_repeats = [
        _over_repeats(item, rows[number * repeats : (number + 1) * repeats])
        for number, (item, _) in enumerate(judged)
    ]
    for name in over_repeats[0] if over_repeats else ():
        values = pa.array([row[name] for row in over_repeats], pa.float64())
        matches = with_column(matches, name, values)
    return matches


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
