"""Judges that pass or fail one conversation at a time: their errors, and unlabelled items."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pyarrow as pa

from rankjudge.analysis import style
from rankjudge.analysis.study import Study, Unavailable, table_of
from rankjudge.analysis.style import AMBER, BLUE, GREY, ROSE, TEAL, VIOLET, Figure, Row, axis, hover
from rankjudge.core.conversations import transcript
from rankjudge.core.text import percent_interval
from rankjudge.leaderboard.mistakes import KINDS, heading, reasoning
from rankjudge.leaderboard.unlabelled import RANDOM_SAMPLE

_NO_GATE = "No judge here passed or failed labelled conversations one at a time."
_ALL_LABELLED = "Every item has a label."
_CURVES = (BLUE, AMBER, TEAL, ROSE, VIOLET, GREY)
_OUTCOMES = {"Misses": "miss", "False alarms": "false_alarm", "Flagged": "flagged"}
_LISTED = 25  # mistakes of one kind by one judge


def error_rates(study: Study) -> pa.Table:
    """Each judge's miss rate and false-alarm rate, a row for each."""
    names = {"miss_rate": "Misses", "false_alarm_rate": "False alarms"}
    return table_of(_rates([vars(row) for row in study.board], names), _NO_GATE)


def error_curve(study: Study) -> pa.Table:
    """The curves of the first few judges that give scores."""
    scoring = [(judge, own["curve"]) for judge, own in _errors(study) if own["curve"]]
    rows = [{"judge": judge} | p for judge, points in scoring[: len(_CURVES)] for p in points]
    return table_of(rows, "No judge here scored labelled conversations one at a time.")


def misses_by(study: Study, by: str) -> pa.Table:
    """`by` is `type` or `position`."""
    key, lacking = ("failure_type", "type") if by == "type" else ("position", "round")
    rows = [
        {"judge": judge, "group": part[key], "flawed": part["flawed"]}
        | _rate(part, "miss_rate")
        | {"query": style.explorer("miss", judge, **{by: part[key]})}
        for judge, own in _errors(study)
        for part in own[f"misses_by_{by}"]
    ]
    return table_of(rows, f"The flawed conversations have no labelled {lacking}.")


def mistakes(study: Study) -> pa.Table:
    """The surest mistakes of each kind. `count` is how many of that kind the judge made."""
    rows: list[Row] = []
    for judge, _ in _errors(study):
        for kind, group in groupby(study.here.mistakes(judge), lambda row: row["mistake"]):
            own = list(group)
            rows += [
                {"group": f"{KINDS[kind]} by {judge}", "count": len(own), "heading": heading(row)}
                | {"reply": reasoning(row), "transcript": transcript(row["messages"] or [])}
                for row in own[:_LISTED]
            ]
    return table_of(rows, "No judge missed or falsely flagged a conversation.")


def flag_rates(study: Study) -> pa.Table:
    names = {
        "flag_rate": "Flagged",
        "failure_rate": "True failure rate",
        "prefers_a": "Prefers A",
    }
    rows = _rates(_unlabelled(study)["judges"], names)
    return table_of(rows, "No judge passed, failed or chose among the unlabelled items.")


def agreement(study: Study) -> pa.Table:
    rows = [row for row in _unlabelled(study)["agreement"] if row["agreement"] is not None]
    return table_of(rows, "No two judges decided the same unlabelled items.")


def best_gate(study: Study, rows: list[Row]) -> str | None:
    gates = [row for row in study.board if None not in (row.miss_rate, row.false_alarm_rate)]
    useless = [row.judge for row in gates if row.gives_one_answer]
    sentences = [
        f"{row.judge} misses {row.miss_rate:.1%} of flawed conversations and flags "
        f"{row.false_alarm_rate:.1%} of sound ones."
        for row in gates
        if row.judge not in useless
    ][:1]
    if useless:
        sentences.append(f"Of no use as a gate, giving nearly one answer: {', '.join(useless)}.")
    return " ".join(sentences) or None


def thresholds(study: Study, rows: list[Row]) -> str | None:
    shown = {row["judge"] for row in rows}
    sentences = [
        f"For {judge}, {found['threshold']:.4g} is suggested: on other documents, "
        f"{found['miss_rate']:.1%} misses and {found['false_alarm_rate']:.1%} false alarms."
        for judge, own in _errors(study)
        if judge in shown and (found := own["suggested"]) and "balanced_accuracy" in found
    ]
    return " ".join(sentences) or None


def true_rate(study: Study, rows: list[Row]) -> str | None:
    if not (found := [row for row in rows if row["figure"] == "True failure rate"]):
        return None
    best = min(found, key=lambda row: row["high"] - row["low"])
    return f"With {best['judge']}, {_spelled(best)} of the log fails. {RANDOM_SAMPLE}"


def rates_chart(rows: list[Row]) -> Figure:
    """Each judge's figures as dots with intervals, a little apart on its line."""
    judges, figures = (list(dict.fromkeys(row[key] for row in rows)) for key in ("judge", "figure"))
    traces = []
    for index, (figure, colour) in enumerate(zip(figures, (BLUE, AMBER, TEAL), strict=False)):
        shift = 0.26 * (index - (len(figures) - 1) / 2)
        own = [r | {"y": judges.index(r["judge"]) + shift} for r in rows if r["figure"] == figure]
        if figure in _OUTCOMES:
            own = [
                row | {"query": style.explorer(_OUTCOMES[figure], str(row["judge"]))} for row in own
            ]
        traces.append(style.dots(own, "rate", colour, _rate_tip, name=figure))
    x = axis("Share of the conversations", tickformat=".0%", range=[-0.03, 1.03])
    return style.by_row(traces, judges, x, showlegend=True)


def curve_chart(rows: list[Row]) -> Figure:
    def tip(row: Row) -> str:
        rates = f"{row['miss_rate']:.1%} misses, {row['false_alarm_rate']:.1%} false alarms"
        return hover(row["judge"], f"Threshold {row['threshold']:.4g}", rates)

    chance = {"type": "scatter", "mode": "lines", "x": [0, 1], "y": [1, 0]}
    traces: list[Row] = [chance | {"line": {"color": style.GRID, "dash": "dot"}}]
    for (judge, group), colour in zip(groupby(rows, lambda r: r["judge"]), _CURVES, strict=False):
        points = [row | {"y": row["miss_rate"]} for row in group]
        look = {"line": {"color": colour, "width": 2.5}, "name": style.wrapped(judge, 40)}
        mode = "lines" if len(points) > 15 else "lines+markers"
        traces.append(style.dots(points, "false_alarm_rate", colour, tip, mode=mode, **look))
    x, y = (axis(t, tickformat=".0%", range=[-0.02, 1.02]) for t in ("False alarms", "Misses"))
    return style.figure(traces, x, y, showlegend=True)


def misses_chart(rows: list[Row]) -> Figure:
    return style.heat_map(
        rows,
        ("judge", "group", "rate"),
        lambda row: f"{100 * row['rate']:.0f}",
        lambda row: f"{_spelled(row)} of {row['flawed']:,} flawed conversations",
    )


def agreement_chart(rows: list[Row]) -> Figure:
    def detail(row: Row) -> str:
        kappa = "" if row["kappa"] is None else f"; kappa {row['kappa']:.2f}"
        return f"{row['agreement']:.1%} of {row['items']:,} items{kappa}"

    keys = ("judge", "other", "agreement")
    rows = [
        row
        | {"query": style.explorer("differs", row["judge"], other=row["other"], show="unlabelled")}
        for row in rows
    ]
    return style.heat_map(rows, keys, lambda row: f"{100 * row['agreement']:.0f}", detail)


def _errors(study: Study) -> Iterator[tuple[str, Row]]:
    if not (errors := study.here.errors):
        raise Unavailable(_NO_GATE)
    return ((judge, errors[judge]) for judge in study.ranked if judge in errors)


def _unlabelled(study: Study) -> Row:
    if not (found := study.ratings.unlabelled):
        raise Unavailable(_ALL_LABELLED)
    return found


def _rates(judges: list[dict[str, Any]], names: dict[str, str]) -> list[Row]:
    return [
        {"judge": row["judge"], "figure": figure} | _rate(row, name)
        for row in judges
        for name, figure in names.items()
        if row[name] is not None
    ]


def _rate(row: Row, name: str) -> Row:
    low, high = row[f"{name}_interval"]
    return {"rate": row[name], "low": low, "high": high}


def _spelled(row: Row) -> str:
    return percent_interval(row["rate"], row["low"], row["high"])


def _rate_tip(row: Row) -> str:
    return hover(row["judge"], f"{row['figure']}: {_spelled(row)}")
