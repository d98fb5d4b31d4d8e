"""The leaderboard's table, as the report and the Space show it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rankjudge.analysis.findings import dollars
from rankjudge.analysis.study import Study
from rankjudge.leaderboard import Standing
from rankjudge.leaderboard.standings import ABOUT_ELO, REASONS
from rankjudge.readers.spreadsheets import csv_bytes

_PERCENT = "{:.1%}".format
_GLOSSES = dict.fromkeys(
    ("unbeaten", "winless", "separated"),
    " Half a result is taken to have gone the other way; else the gap would be endless.",
)


class _Column(NamedTuple):
    heading: str
    meaning: str
    spell: Callable[[Any], str] = _PERCENT
    outcome: str = ""  # the conversations behind the figure, as the explorer names them


class _Line(NamedTuple):
    standing: Standing
    cells: list[str]
    extras: list[tuple[_Column, str]]
    reason: str
    csv: str


def _coverage(share: float) -> str:
    return _PERCENT(share if share == 1 else min(share, 0.999))


_COLUMNS = {
    "accuracy": _Column(
        "Accuracy", "right under the criterion, over all scored items", outcome="wrong"
    ),
    "miss_rate": _Column("Misses", "flawed conversations passed", outcome="miss"),
    "false_alarm_rate": _Column(
        "False alarms", "sound conversations flagged", outcome="false_alarm"
    ),
    "balanced_accuracy": _Column("Balanced", "the mean over sound and flawed conversations"),
    "auc": _Column("AUC", "a sound conversation outscores a flawed one", "{:.2f}".format),
    "threshold": _Column("Threshold", "the score that passes", "{:.4g}".format),
    "flip_rate": _Column("Flips", "two repeats disagree"),
    "twin_accuracy": _Column("Both twins", "twins on which it got both right"),
    "verdict_accuracy": _Column("Verdict", "chose the better conversation, or pass or fail"),
    "round_accuracy": _Column("Round", "found the flawed round"),
    "type_accuracy": _Column("Type", "named the failure type"),
    "coverage": _Column("Coverage", "items on which it was scored", _coverage),
    "invalid_rate": _Column("Invalid", "replies with no usable answer, counted as wrong"),
    "truncated_rate": _Column("Truncated", "cut replies and prompts that did not fit, as wrong"),
    "score_gap": _Column("Score gap", "pointwise score, better minus flawed", "{:+.2f}".format),
    "cost_per_match_usd": _Column("Cost per 1,000", "matches, in US dollars", dollars),
}


def board(
    everyone: Sequence[Standing],
    shown: Iterable[Standing] | None = None,
    singles: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The rows that are shown. The columns and the intervals' scale are those of everyone.

    Each row brings its line of the CSV file, so that the page can save them in its own order.
    """
    columns = {name: column for name, column in _COLUMNS.items() if _tells(name, everyone)}
    main, heading, bars = "elo", "Elo", {}
    if singles:  # Elo rewards whatever answer the commoner label has
        balanced = any(row.balanced_accuracy is not None for row in everyone)
        main = "balanced_accuracy" if balanced else "accuracy"
        heading = columns.pop(main, _COLUMNS[main]).heading
        bars = {
            row.judge: (_PERCENT(merit(row)[0]), "", *merit(row)) for row in everyone if row.scored
        }
    else:
        for row in everyone:
            if (elo := row.elo) is not None:
                reach = row.ci95 or 0
                bars[row.judge] = (f"{elo:.0f}", f"±{reach:.0f}", elo, elo - reach, elo + reach)
    ends = [end for bar in bars.values() for end in bar[3:]]
    header = ["judge", "rank", main, *(["low", "high"] if singles else ["ci95"]), *columns]
    header += settings or ()
    # A column that is mostly empty would only widen the table, so its figures go under the name.
    rare = [
        n for n in columns if 2 * sum(getattr(r, n) is not None for r in everyone) < len(everyone)
    ]
    top = csv_bytes(header, []).decode()

    def line(row: Standing) -> _Line:
        cells = {
            name: "" if (figure := getattr(row, name)) is None else column.spell(figure)
            for name, column in columns.items()
        }
        saved = vars(row) | dict(zip(("low", "high"), bars.get(row.judge, ())[3:], strict=False))
        flags = (flag for flag in row.flags if not (singles and flag in ABOUT_ELO))
        return _Line(
            row,
            [cell for name, cell in cells.items() if name not in rare],
            [(columns[name], cells[name]) for name in rare if cells[name]],
            " ".join(REASONS[flag] + _GLOSSES.get(flag, "") for flag in flags),
            csv_bytes(header, [{**saved, **(settings or {})}]).decode().removeprefix(top),
        )

    return {
        "heading": heading,
        "columns": [column for name, column in columns.items() if name not in rare],
        "legend": list(columns.values()),
        "rows": [line(row) for row in (everyone if shown is None else shown)],
        "csv": top,
        "bars": bars,
        "low": min(ends, default=0),
        "span": max(ends, default=0) - min(ends, default=0) or 1,
    }


def study_board(study: Study, shown: Iterable[Standing] | None = None) -> dict[str, Any]:
    ratings = study.ratings
    settings = {
        "release": ", ".join(f"v{release['version']}" for release in study.releases),
        "domain": study.domain or "all",
        "criterion": ratings.criterion,
    }
    if not study.results.only_singles:
        settings |= {"method": ratings.method, "trim": f"{ratings.trim:g}"}
    stated = {name: value for name, value in settings.items() if value}
    return board(study.board, shown, study.results.only_singles, stated)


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
    if name == "coverage":
        return any(value < 1 for value in values)
    return not repeats and any(value is not None for value in values)
