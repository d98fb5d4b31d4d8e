"""The leaderboard's table, as the report and the Space show it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from rankjudge.analysis.findings import dollars
from rankjudge.leaderboard import Standing
from rankjudge.leaderboard.standings import ABOUT_ELO, REASONS

_PERCENT = "{:.1%}".format


class _Column(NamedTuple):
    heading: str
    meaning: str
    spell: Callable[[Any], str] = _PERCENT


def _coverage(share: float) -> str:
    return _PERCENT(share if share == 1 else min(share, 0.999))


_COLUMNS = {
    "accuracy": _Column("Accuracy", "right under the criterion, over all scored pairs"),
    "miss_rate": _Column("Misses", "flawed conversations passed"),
    "false_alarm_rate": _Column("False alarms", "sound conversations flagged"),
    "balanced_accuracy": _Column("Balanced", "the mean over sound and flawed conversations"),
    "auc": _Column("AUC", "a sound conversation outscores a flawed one", "{:.2f}".format),
    "threshold": _Column("Threshold", "the score that passes", "{:.4g}".format),
    "flip_rate": _Column("Flips", "two repeats disagree"),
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


def board(
    everyone: Sequence[Standing], shown: Iterable[Standing] | None = None, singles: bool = False
) -> dict[str, Any]:
    """The rows that are shown. The columns and the intervals' scale are those of everyone."""
    columns = {name: column for name, column in _COLUMNS.items() if _tells(name, everyone)}
    heading, bars = "Elo", {}
    if singles:  # Elo rewards whatever answer the commoner label has
        balanced = any(row.balanced_accuracy is not None for row in everyone)
        name = "balanced_accuracy" if balanced else "accuracy"
        heading = columns.pop(name, _COLUMNS[name]).heading
        bars = {
            row.judge: (_PERCENT(merit(row)[0]), "", *merit(row)) for row in everyone if row.scored
        }
    else:
        for row in everyone:
            if (elo := row.elo) is not None:
                reach = row.ci95 or 0
                bars[row.judge] = (f"{elo:.0f}", f"±{reach:.0f}", elo, elo - reach, elo + reach)
    ends = [end for bar in bars.values() for end in bar[3:]]

    def cells(row: Standing) -> list[str]:
        figures = ((column, getattr(row, name)) for name, column in columns.items())
        return ["" if figure is None else column.spell(figure) for column, figure in figures]

    def reason(row: Standing) -> str:
        return " ".join(REASONS[flag] for flag in row.flags if not (singles and flag in ABOUT_ELO))

    return {
        "heading": heading,
        "columns": list(columns.values()),
        "rows": [(row, cells(row), reason(row)) for row in (everyone if shown is None else shown)],
        "bars": bars,
        "low": min(ends, default=0),
        "span": max(ends, default=0) - min(ends, default=0) or 1,
    }


def merit(row: Standing) -> tuple[float, float, float]:
    """What a scored judge is ranked by on singles, and the ends of its interval."""
    value, interval = row.balanced_accuracy, row.balanced_accuracy_interval
    if value is None:
        value, interval = row.accuracy or 0, row.accuracy_interval
    return value, *(interval or (value, value))


def _tells(name: str, rows: Sequence[Standing]) -> bool:
    """Whether a figure is known, and is not accuracy over again."""
    values = [getattr(row, name) for row in rows]
    repeats = name.endswith("_accuracy") and values == [row.accuracy for row in rows]
    if name == "truncated_rate":
        return any(values)
    return not repeats and any(value is not None for value in values)
