"""Scoring a file of predictions that a visitor to a Space has uploaded."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.metric.inputs import ONLY_JUDGE, read_batch
from rankjudge.metric.scoring import score_batch
from rankjudge.readers.predictions import read_predictions
from rankjudge.readers.sources import Source

MOST_MEGABYTES = 50
MOST_JUDGES = 20


def score_file(path: Path, panel: Source, judge: str = ONLY_JUDGE) -> dict[str, Any]:
    """Each judge is scored on the pairs that it has rows for. Rows without one are `judge`'s."""
    predictions = read_predictions(path, judge, name=path.name)
    check_judges(predictions)
    known = {pair.item_id: pair for pair in panel.pairs}
    answered = sorted(set().union(*predictions.values()))
    if unknown := [pair_id for pair_id in answered if pair_id not in known]:
        raise InputError(f"{path.name} names the pair {unknown[0]!r}, which {panel.name} lacks.")
    aligned = {name: [*map(given.get, answered)] for name, given in predictions.items()}
    batch = read_batch(aligned, [known[pair_id] for pair_id in answered])
    asked = {
        name: [pair_id in given for pair_id in answered] for name, given in predictions.items()
    }
    return score_batch(replace(batch, asked=asked), panel)


def check_judges(judges: Collection[str]) -> None:
    if len(judges) > MOST_JUDGES:
        raise InputError(f"An upload holds at most {MOST_JUDGES} judges, not {len(judges):,}.")
