"""Scoring a file of predictions that a visitor to a Space has uploaded."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError
from rankjudge.core.records import WRONG
from rankjudge.judging.judges import Reading
from rankjudge.metric.matches import scored_replies
from rankjudge.metric.predictions import (
    ONLY_JUDGE,
    PREDICTION_COLUMNS,
    Row,
    prediction_rows,
    read_predictions,
)
from rankjudge.metric.references import checked_labels, item_labels
from rankjudge.metric.scoring import summary
from rankjudge.readers.limits import UPLOAD
from rankjudge.readers.sources import Source
from rankjudge.readers.table_files import parquet_bytes
from rankjudge.readers.tables import read_table

MOST_MEGABYTES = 50
MOST_JUDGES = 20


def score_file(
    path: Path, panel: Source, judge: str = ONLY_JUDGE, columns: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Each judge is scored on the items that it has rows for. Rows without one are `judge`'s.

    `unusable` has the place and the cause of each row that gave no answer, and so counts as wrong.
    """
    table = read_table(path, PREDICTION_COLUMNS, name=path.name, columns=columns)
    table.require("pair_id")
    if not len(table):
        raise InputError(f"{table.name} holds no predictions.")
    table.names("pair_id", required=True)
    items = {item.item_id: item for item in panel.items}
    by_judge: dict[str, dict[str, Row]] = {}
    numbers: dict[tuple[str, str], int] = {}
    for number, row in enumerate(prediction_rows(table)):
        if (item_id := row["pair_id"]) not in items:
            raise table.error(number, f"{panel.name} has no item {item_id!r}")
        name = row.pop("judge", judge)
        numbers.setdefault((name, item_id), number)
        if by_judge.setdefault(name, {}).setdefault(item_id, row) != row:
            raise table.error(number, f"item {item_id!r} already has another prediction")
    check_judges(by_judge)
    matches, unusable = {}, {}
    for name, rows in by_judge.items():
        given = item_labels([items[item_id] for item_id in rows])
        replies = read_predictions(list(rows.values()), given)[ONLY_JUDGE]
        labels = checked_labels(given, panel.taxonomy)
        matches[name] = scored_replies(name, replies, labels, panel.taxonomy, Reading())
        read = matches[name].select(["status", "error"]).to_pylist()
        for item_id, reply, match in zip(rows, replies, read, strict=True):
            if match["status"] in WRONG:
                blank = isinstance(reply, str) and reply.strip() in ("", "{}")
                cause = "it is blank" if blank else match["error"] or "the reply was cut short"
                unusable[numbers[name, item_id]] = cause
    places = [(table.place(number), cause) for number, cause in sorted(unusable.items())]
    return summary(matches, panel) | {"unusable": places}


def check_size(path: Path) -> None:
    """Parquet stores a repeated cell once, so its footer understates what the table takes."""
    UPLOAD.check_file(path, path.name)
    with suppress(pa.ArrowException, OSError), pq.ParquetFile(path) as file:
        UPLOAD.check(stored := parquet_bytes(file), path.name)
        size = 0
        for batch in file.iter_batches(min(UPLOAD.most // (8 * stored + 1) + 1, 1 << 16)):
            UPLOAD.check(size := size + batch.nbytes, path.name)


def check_judges(judges: Collection[str]) -> None:
    if len(judges) > MOST_JUDGES:
        raise InputError(f"An upload holds at most {MOST_JUDGES} judges, not {len(judges):,}.")
