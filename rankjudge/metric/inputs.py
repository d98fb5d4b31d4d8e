"""Predictions and references in the forms that callers have them, as plain columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Any

from pydantic import BaseModel

from rankjudge.core.errors import InputError
from rankjudge.core.records import DIAGNOSIS, Item
from rankjudge.core.text import name_key, plain_name
from rankjudge.judging.answers import as_reply
from rankjudge.readers.items import holds_pairs, read_items
from rankjudge.readers.predictions import diagnosis_columns
from rankjudge.readers.sources import is_source, open_source
from rankjudge.readers.tables import is_missing, read_table

LABELS = (*DIAGNOSIS, "pair_id", "n_rounds", "domain")
ONLY_JUDGE = "your judge"
_ANSWERS = {"verdict", "reply"}


@dataclass(frozen=True)
class Batch:
    """Each judge's predictions as reply texts, and the labels as they were given."""

    replies: dict[str, list[str]]
    labels: dict[str, list[Any]]
    asked: dict[str, list[bool]] = field(default_factory=dict)  # where a judge skipped some

    def __len__(self) -> int:
        return len(self.labels["verdict"])


def read_batch(predictions: Any, references: Any) -> Batch:
    if predictions is None or references is None:
        raise InputError("Give both predictions and references.")
    labels = _label_columns(references)
    several = isinstance(predictions, Mapping) and not _ANSWERS & {*map(name_key, predictions)}
    if several and any(map(_is_one_prediction, predictions.values())):
        raise InputError(
            "Give the predictions as a list in the references' order. "
            "A dict is read as a list of predictions for each judge."
        )
    by_judge = predictions if several else {ONLY_JUDGE: predictions}
    return Batch(
        {str(name): _replies(str(name), given, labels) for name, given in by_judge.items()}, labels
    )


def joined(batches: list[Batch]) -> Batch:
    if len({frozenset(batch.replies) for batch in batches}) > 1:
        raise InputError("Every batch of predictions must come from the same judges.")
    return Batch(
        {name: [r for b in batches for r in b.replies[name]] for name in batches[0].replies},
        {name: [cell for b in batches for cell in b.labels[name]] for name in LABELS},
    )


def _label_columns(references: Any) -> dict[str, list[Any]]:
    if is_source(references):
        references = open_source(references).pairs
    if isinstance(references, list | tuple):
        try:
            columns = {name: [row.get(name) for row in references] for name in LABELS}
        except AttributeError:
            pass  # not dicts: the table reader takes them, or says what is wrong
        else:
            if None not in columns["verdict"]:
                return columns
    # A batch of columns, perhaps from a data loader, but not a dataset's dict of splits.
    if isinstance(references, Mapping) and not hasattr(references, "with_format"):
        references = {name: _plain(column) for name, column in references.items()}
    table = read_table(references, name="references")
    if holds_pairs(table) and "verdict" not in table:
        table = read_table(read_items(table))
    table.require(*DIAGNOSIS)
    return {name: table.values(name) for name in LABELS}


def _plain(column: Any) -> Any:
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    return column.tolist() if hasattr(column, "tolist") else column


def _is_one_prediction(given: Any) -> bool:
    return isinstance(given.get("verdict") if isinstance(given, Mapping) else given, str)


def _rows(predictions: Any) -> list[dict[str, Any]]:
    table = read_table(predictions, name="predictions")
    advice = "For several judges, give a dict from each name to its column."
    columns = diagnosis_columns(table, advice) | {
        "pair_id": table.names("pair_id").to_pylist(),
        "reply": table.values("reply"),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _replies(judge: str, predictions: Any, labels: dict[str, list[Any]]) -> list[str]:
    if isinstance(predictions, Mapping) or hasattr(predictions, "columns"):
        predictions = _rows(predictions)
    if isinstance(predictions, str) or not isinstance(predictions, Iterable):
        raise InputError(f"The predictions of {judge} must be a list, with one for each reference.")
    predictions = list(_plain(predictions))
    pair_ids = labels["pair_id"]
    if len(predictions) != len(pair_ids):
        raise InputError(
            f"There are {len(predictions):,} predictions from {judge} and {len(pair_ids):,} "
            "references. Give one for each, and None where the judge gave no answer."
        )
    # There are few distinct diagnoses, so each is spelled out only once.
    spelled: dict[tuple[Any, ...], str] = {}
    replies = []
    for index, prediction in enumerate(predictions):
        if type(prediction) is not dict and hasattr(prediction, "iloc"):  # a DataFrame's row
            prediction = prediction.to_dict()
        if type(prediction) is dict:
            get = prediction.get
            if (about := get("pair_id")) is not None:
                _check_order(index, about, pair_ids[index])
            verdict, flawed_round, kind = get("verdict"), get("flawed_round"), get("failure_type")
            key = verdict, flawed_round, kind
            is_label = "reply" in prediction and "conversation_a" in prediction
            if type(verdict) is type(kind) is str and type(flawed_round) is int and not is_label:
                if key not in spelled:
                    spelled[key] = as_reply(dict(zip(DIAGNOSIS, key, strict=True))).text
                replies.append(spelled[key])
                continue
        replies.append(_reply(index, prediction, pair_ids[index]))
    return replies


def _reply(index: int, prediction: Any, pair_id: Any = None) -> str:
    if is_missing(prediction):
        return ""
    if isinstance(prediction, Item):
        prediction = prediction.row()
    if not (isinstance(prediction, str | Mapping | BaseModel | None) or is_dataclass(prediction)):
        raise InputError(
            f"Prediction {index} is of type {type(prediction).__name__}; "
            "give a diagnosis dict, a raw reply or None."
        )
    if isinstance(prediction, Mapping | BaseModel):
        fields = {name_key(key): value for key, value in dict(prediction).items()}
        _check_order(index, fields.get("pairid"), pair_id)
        if "reply" in fields and fields.keys() & {"conversationa", "convoa"}:
            return _reply(index, fields["reply"])  # a pair, whose diagnosis is its label
        if "betterisa" in fields and "verdict" not in fields:  # an upstream pair
            [pair] = read_items([prediction])
            prediction = {name: getattr(pair.label, name) for name in DIAGNOSIS}
        elif "role" in fields and "verdict" not in fields:  # a chat message
            return _reply(index, fields.get("content"))
        elif not _is_empty(fields.get("reply")) and not _is_diagnosis(fields):  # a table's row
            return _reply(index, fields["reply"])
    elif not isinstance(prediction, str):
        _check_order(index, getattr(prediction, "pair_id", None), pair_id)
    return as_reply(prediction).text


def _check_order(index: int, about: Any, expected: Any) -> None:
    unknown = _is_empty(about) or _is_empty(expected)
    if not unknown and about != expected and plain_name(str(about)) != plain_name(str(expected)):
        raise InputError(
            f"Prediction {index} is about pair {about!r}, but reference {index} "
            f"is pair {expected!r}. Put them in the same order."
        )


def _is_empty(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else is_missing(cell)


def _is_diagnosis(fields: dict[str, Any]) -> bool:
    return not any(_is_empty(fields.get(name_key(name))) for name in DIAGNOSIS)
