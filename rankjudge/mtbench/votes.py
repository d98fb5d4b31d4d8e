"""Reading grades and votes: judgment files of either kind, and Arena-style vote tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.errors import InputError
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.readers.tables import Table, read_table

_SCORES = {"model_a": 1.0, "model_1": 1.0, "a": 1.0, "model_b": 0.0, "model_2": 0.0, "b": 0.0}
_SCORES |= {"both_bad": 0.5, "draw": 0.5, "error": np.nan}


@dataclass(frozen=True)
class Votes:
    """One entry for each row of a table."""

    models: list[str]
    first: Indices
    second: Indices
    score: Floats  # of the first model: 1, 0.5 or 0; NaN where there is no verdict


def open_table(source: Any, name: str | None = None) -> Table:
    table = read_table(source, ("model_a", "model_b", "winner", "model", "score"), name=name)
    if not table.first_of("winner", "g1_winner", "score"):
        raise InputError(
            f"{table.name} holds neither votes (model_a, model_b, winner) nor judgments. "
            + table.listing()
        )
    return table


def holds_grades(table: Table) -> bool:
    return not table.first_of("winner", "g1_winner")


def model_columns(table: Table) -> tuple[str, ...]:
    if holds_grades(table):
        return ("model",)
    return ("model_1", "model_2") if "model_1" in table else ("model_a", "model_b")


def read_grades(table: Table) -> Floats:
    """NaN for a failure, which is any score outside 1 to 10."""
    table.require("question_id", "model", "score")
    score = table.decimals("score")
    return np.where((score >= 1) & (score <= 10), score, np.nan)


def read_votes(table: Table) -> Votes:
    """Two games that disagree are a tie."""
    table.require(*model_columns(table))
    sides = [table.coded(column, required=True) for column in model_columns(table)]
    models = sorted({*sides[0].names, *sides[1].names})
    index = {model: position for position, model in enumerate(models)}
    first, second = (
        np.array([index[name] for name in side.names], np.intp).take(side.codes) for side in sides
    )
    if "g1_winner" not in table:
        _refuse_sides_named_like_models(table, models)
        return Votes(models, first, second, _scores(table, "winner"))
    table.require("g2_winner")
    one, two = _scores(table, "g1_winner"), _scores(table, "g2_winner")
    score = np.where(np.isnan(one + two), np.nan, np.where(one == two, one, 0.5))
    return Votes(models, first, second, score)


def question_numbers(table: Table) -> Indices | None:
    """Questions numbered from 0. A row without one is its own."""
    if "question_id" not in table:
        return None
    column = table.arrow("question_id")
    if column.type in (pa.string(), pa.large_string()):  # Arena has as many ids as rows
        encoded = column.combine_chunks().dictionary_encode()
        trimmed = pc.utf8_trim_whitespace(encoded.dictionary)
        ids = pc.if_else(pc.equal(trimmed, ""), None, trimmed).dictionary_encode()
        codes = ids.indices.take(encoded.indices).fill_null(-1)
    else:
        codes = table.coded("question_id").codes
    numbers = np.array(codes, np.intp)
    empty = np.flatnonzero(numbers < 0)
    numbers[empty] = numbers.max(initial=-1) + 1 + np.arange(len(empty))
    return numbers


def turn_numbers(table: Table) -> Indices:
    return np.asarray(table.integers("turn").fill_null(1), np.intp)


def voter_names(table: Table) -> list[str]:
    """Empty where the table does not say. A judgment's `judge` is a model and a prompt."""
    cells = table.values("judge")
    named = (cell[0] if isinstance(cell, list) and cell else cell for cell in cells)
    return ["" if name is None else str(name).strip() for name in named]


def _refuse_sides_named_like_models(table: Table, models: list[str]) -> None:
    if not {"a", "b"} & {model.casefold() for model in models}:
        return
    columns = (table.names(column).to_pylist() for column in ("winner", *model_columns(table)))
    for row, (winner, first, second) in enumerate(zip(*columns, strict=True)):
        if (winner or "").casefold() in {first.casefold()} & {"b"} | {second.casefold()} & {"a"}:
            raise table.error(
                row, f"winner {winner!r} may be a side or a model; write model_a or model_b"
            )


def _scores(table: Table, column: str) -> Floats:
    found = table.coded(column)
    scores = []
    for code, name in enumerate(found.names):
        spelling = name.casefold().replace(" ", "_")
        if spelling not in _SCORES and "tie" not in spelling:
            row = int(np.argmax(found.codes == code))
            raise table.error(row, f"{column} {name!r:.60} is not model_a, model_b or a tie")
        scores.append(_SCORES.get(spelling, 0.5))
    return np.array([*scores, np.nan]).take(found.codes)
