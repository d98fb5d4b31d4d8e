"""Predictions, in the forms that callers have them, as the replies of a judge."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.records import DIAGNOSIS, Item
from rankjudge.core.text import name_key, plain_name
from rankjudge.judging.answers import as_reply
from rankjudge.metric.references import Columns, as_list
from rankjudge.readers.tables import Table, is_missing, read_table

Row = dict[str, Any]
Said = str | tuple[str, str]  # a complete reply's text, or another outcome and its text

ONLY_JUDGE = "your judge"
_ANSWER_HEADERS = {
    "verdict": ("verdict",),
    "flawed_round": ("flawed_round", "worst_round"),
    "failure_type": ("failure_type", "problem_type"),
    "passed": ("passed",),
    "score": ("score",),
}
PREDICTION_COLUMNS = ("pair_id", "judge", "reply", "status", *_ANSWER_HEADERS)
_OURS = {name_key(name): name for name in PREDICTION_COLUMNS}
_DECISIONS = ("verdict", "passed")
_OF_AN_ITEM = {"conversationa", "convoa", "chosen", "messages"}
_LABELS_ARE_NO_ANSWERS = (
    "The predictions are items, whose labels are no answers. Add the judge's output as a column "
    "reply, or name its column with columns={'reply': ...}."
)


def read_predictions(
    predictions: Any, labels: Columns, columns: Mapping[str, str] | None = None
) -> dict[str, list[Said]]:
    """Each judge's replies, one for each of the references' `labels`."""
    headers = {"reply", "verdict", "passed", "score", *map(name_key, (columns or {}).values())}
    if not isinstance(predictions, Mapping) or headers & {*map(name_key, predictions)}:
        predictions = {ONLY_JUDGE: predictions}
    elif any(map(_is_one_prediction, predictions.values())):
        raise InputError(
            "Give the predictions as a list in the references' order. "
            "A dict is read as a list of predictions for each judge."
        )
    return {str(n): _replies(str(n), given, labels, columns) for n, given in predictions.items()}


def prediction_rows(table: Table) -> list[Row]:
    """Each row's id, judge, status, and reply or answer."""
    headers = {field: table.first_of(*names) for field, names in _ANSWER_HEADERS.items()}
    cells = {field: table.values(header) for field, header in headers.items() if header}
    if "reply" not in table and not cells.keys() & {"verdict", "passed", "score"}:
        raise InputError(
            f"{table.name} needs a column reply, verdict, passed or score. {table.listing()} "
            "For several judges, give a dict from each name to its predictions."
        )
    with suppress(InputError):  # what is no number is for the reply parser to judge
        if rounds := headers["flawed_round"]:
            cells["flawed_round"] = table.integers(rounds).to_pylist()
        if "score" in cells:
            cells["score"] = table.decimals("score").tolist()
    # Matches keep their labels apart, and their answer may rest on more replies than one.
    is_matches = "verdict" in cells and "label_verdict" in table
    if not is_matches and any(name_key(header) in _OF_AN_ITEM for header in table.headers):
        if "reply" not in table:
            raise InputError(_LABELS_ARE_NO_ANSWERS)
        cells = {}
    cells |= {name: table.names(name).to_pylist() for name in ("pair_id", "judge", "status")}
    if "reply" in table and not is_matches:
        cells["reply"] = table.values("reply")
    return [
        {
            name: cell
            for name, cell in zip(cells, row, strict=True)
            if name == "reply" or _is_given(cell)
        }
        for row in zip(*cells.values(), strict=True)
    ]


def _is_one_prediction(given: Any) -> bool:
    return isinstance(given.get("verdict") if isinstance(given, Mapping) else given, str | bool)


def _replies(
    judge: str, predictions: Any, labels: Columns, columns: Mapping[str, str] | None
) -> list[Said]:
    is_table = isinstance(predictions, Mapping) or hasattr(predictions, "columns")
    if not is_table:
        if isinstance(predictions, str) or not isinstance(predictions, Iterable):
            raise InputError(f"The predictions of {judge} must be a list, one for each reference.")
        predictions = list(as_list(predictions))
    if is_table or (columns and predictions and isinstance(predictions[0], Mapping)):
        predictions = prediction_rows(read_table(predictions, name="predictions", columns=columns))
    count = len(next(iter(labels.values())))
    if len(predictions) != count:
        raise InputError(
            f"There are {len(predictions):,} predictions from {judge} and {count:,} "
            "references. Give one for each, and None where the judge gave no answer."
        )
    ids = labels.get("pair_id") or [None] * count
    # There are few distinct diagnoses, so each is spelled out only once.
    spelled: dict[tuple[Any, ...], str] = {}
    replies: list[Said] = []
    with_reply: dict[int, Row] = {}
    for index, prediction in enumerate(predictions):
        if type(prediction) is dict and (len(prediction) == 3 or _is_bare(tuple(prediction))):
            get = prediction.get
            key = verdict, flawed_round, kind = (
                get("verdict"),
                get("flawed_round"),
                get("failure_type"),
            )
            if type(verdict) is type(kind) is str and type(flawed_round) is int:
                if len(prediction) > 3:
                    _check_order(index, get("pair_id"), ids[index])
                if key not in spelled:
                    spelled[key] = as_reply(dict(zip(DIAGNOSIS, key, strict=True))).text
                replies.append(spelled[key])
                continue
        if type(prediction) is not str and (row := _row(prediction)) is not None:
            _check_order(index, row.pop("pair_id", None), ids[index])
            if "reply" in (prediction := row):
                with_reply[index] = row
        replies.append(_said(prediction))
    if _answers_stand_in(with_reply, labels):
        for index, row in with_reply.items():
            if not _is_given(row.pop("reply")):
                replies[index] = _said(row)
    return replies


@cache
def _is_bare(keys: tuple[Any, ...]) -> bool:
    return {"reply", "status", *_OF_AN_ITEM}.isdisjoint(map(name_key, keys))


def _row(prediction: Any) -> Row | None:
    """A prediction that has fields, under our spelling of those that we know."""
    if isinstance(prediction, Item):
        raise InputError(_LABELS_ARE_NO_ANSWERS)
    if not (isinstance(prediction, Mapping) or hasattr(prediction, "iloc")):
        return None
    row = {_OURS.get(name_key(key), key): value for key, value in prediction.items()}
    if _OF_AN_ITEM.isdisjoint(map(name_key, row)):
        return row
    if "reply" not in row:
        raise InputError(_LABELS_ARE_NO_ANSWERS)
    return {name: row[name] for name in ("pair_id", "status", "reply") if name in row}


def _answers_stand_in(rows: dict[int, Row], labels: Columns) -> bool:
    """Whether the answers beside empty replies are the judge's.

    They are taken for labels if one stands beside a reply too, or if they are all that there is
    and equal the labels.
    """

    def spelling(cell: Any) -> str:
        return name_key(str(cell).removesuffix(".0")) if _is_given(cell) else ""

    answered = [row for row in rows.values() if _is_given(row["reply"])]
    if len(answered) == len(rows) or any(_is_given(r.get(n)) for r in answered for n in _DECISIONS):
        return False
    return bool(answered) or any(
        spelling(row[name]) != spelling(labels[name][index])
        for index, row in rows.items()
        for name in row.keys() & labels.keys() & _ANSWER_HEADERS.keys()
    )


def _said(prediction: Any) -> Said:
    if type(prediction) is str and prediction.isascii():
        return prediction
    reply = as_reply(None if is_missing(prediction) else prediction)
    return reply.text if reply.outcome == "complete" else (reply.outcome, reply.text)


def _check_order(index: int, about: Any, expected: Any) -> None:
    known = _is_given(about) and _is_given(expected) and about != expected
    if known and plain_name(str(about)) != plain_name(str(expected)):
        raise InputError(
            f"Prediction {index} is about item {about!r}, but reference {index} "
            f"is item {expected!r}. Put them in the same order."
        )


def _is_given(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else not is_missing(cell)
