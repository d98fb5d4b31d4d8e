"""A file of predictions: `pair_id`, optionally `judge`, and a raw `reply` or a diagnosis."""

from contextlib import suppress
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.readers.items import holds_pairs
from rankjudge.readers.tables import Table, read_table

_DIAGNOSIS = {
    "verdict": ("verdict",),
    "flawed_round": ("flawed_round", "worst_round"),
    "failure_type": ("failure_type", "problem_type"),
}


def read_predictions(
    source: Any, default_judge: str, *, name: str | None = None
) -> dict[str, dict[str, Any]]:
    """Each judge's predictions by pair id. A raw reply wins over a diagnosis beside it."""
    table = read_table(source, ("pair_id", "judge", "reply", *_DIAGNOSIS), name=name)
    table.require("pair_id")
    cells = diagnosis_columns(table)
    if not len(table):
        raise InputError(f"{table.name} holds no predictions.")
    judges = table.names("judge").to_pylist()
    pair_ids = table.names("pair_id", required=True).to_pylist()
    predictions: dict[str, dict[str, Any]] = {}
    for row, reply in enumerate(table.values("reply")):
        given = reply and not (isinstance(reply, str) and reply.isspace())
        prediction = reply if given else {field: column[row] for field, column in cells.items()}
        of_judge = predictions.setdefault(judges[row] or default_judge, {})
        if of_judge.setdefault(pair_ids[row], prediction) != prediction:
            raise table.error(row, f"pair {pair_ids[row]!r} already has another prediction")
    return predictions


def diagnosis_columns(table: Table, advice: str = "") -> dict[str, list[Any]]:
    """The fields of a diagnosis that a table of predictions has: all, unless it has replies."""
    if "reply" in table and holds_pairs(table):  # the diagnosis beside it is the pair's label
        return {}
    fields = {field: table.first_of(*headers) for field, headers in _DIAGNOSIS.items()}
    if "reply" not in table and not all(fields.values()):
        raise InputError(
            f"{table.name} needs a column reply, or the columns {', '.join(_DIAGNOSIS)}. "
            f"{table.listing()} {advice}".strip()
        )
    cells = {field: table.values(header) for field, header in fields.items() if header}
    if rounds := fields["flawed_round"]:
        with suppress(InputError):  # what is no whole number is for the reply parser to judge
            cells["flawed_round"] = table.integers(rounds).to_pylist()
    return cells
