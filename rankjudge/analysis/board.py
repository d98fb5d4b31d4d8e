"""The leaderboard's table, as the report and the Space show it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from rankjudge.analysis.findings import dollars
from rankjudge.leaderboard import Standing

_PERCENT = "{:.1%}".format


class _Column(NamedTuple):
    heading: str
    meaning: str
    spell: Callable[[Any], str] = _PERCENT


def _coverage(share: float) -> str:
    return _PERCENT(share if share == 1 else min(share, 0.999))


_COLUMNS = {
    "accuracy": _Column("Accuracy", "right under the criterion, over all scored pairs"),
    "balanced_accuracy": _Column("Balanced", "the mean over sound and flawed conversations"),
    "twin_accuracy": _Column("Both twins", "twins on which it got both right"),
    "verdict_accuracy": _Column("Verdict", "chose the better conversation, or pass or fail"),
    "round_accuracy": _Column("Round", "found the flawed round"),
    "type_accuracy": _Column("Type", "named the failure type"),
    "coverage": _Column("Coverage", "pairs on which it was scored", _coverage),
    "invalid_rate": _Column("Invalid", "replies with no usable answer, counted as wrong"),
    "truncated_rate": _Column("Truncated", "cut replies and prompts that did not fit, as wrong"),
    "score_gap": _Column("Score gap", "pointwise score, better minus flawed", "{:+.2f}".format),
    "cost_per_match_usd": _Column("Cost per 1,000", "matches, in US dollars", dollars),
}


def board(everyone: Sequence[Standing], shown: Iterable[Standing] | None = None) -> dict[str, Any]:
    """The rows that are shown. The columns and the intervals' scale are those of everyone."""
    columns = {name: column for name, column in _COLUMNS.items() if _tells(name, everyone)}
    ends = [r.elo + side * (r.ci95 or 0) for r in everyone if r.elo is not None for side in (-1, 1)]

    def cells(row: Standing) -> list[str]:
        figures = ((column, getattr(row, name)) for name, column in columns.items())
        return ["" if figure is None else column.spell(figure) for column, figure in figures]

    return {
        "columns": list(columns.values()),
        "rows": [(row, cells(row)) for row in (everyone if shown is None else shown)],
        "low": min(ends, default=0),
        "span": max(ends, default=0) - min(ends, default=0) or 1,
    }


def _tells(name: str, rows: Sequence[Standing]) -> bool:
    """Whether a figure is known, and is not accuracy over again."""
    values = [getattr(row, name) for row in rows]
    repeats = name.endswith("_accuracy") and values == [row.accuracy for row in rows]
    if name == "truncated_rate":
        return any(values)
    return not repeats and any(value is not None for value in values)
