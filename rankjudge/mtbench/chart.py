"""Results as one HTML page: the standings, then the breakdowns by category and by turn."""

from html import escape
from itertools import cycle
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from rankjudge.core.errors import InputError
from rankjudge.readers.files import write_file

_SHOWN_AT_FIRST = 10  # in the breakdowns; the legend switches the others on


def write_chart(models: list[dict[str, Any]], splits: dict[str, list[str]], path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The chart is a web page, so end its name in .html, not {path.name}.")
    page = figure(models, splits).to_html(include_plotlyjs=True, config={"displaylogo": False})
    write_file(path, page)


def figure(models: list[dict[str, Any]], splits: dict[str, list[str]]) -> go.Figure:
    """`splits` holds the labels of the categories and of the turns."""
    graded = "score" in models[0]
    headline, measure = ("score", "Mean score") if graded else ("elo", "Win rate")
    by = {"categories": "category", "turns": "turn"}
    splits = {split: labels for split, labels in splits.items() if labels}
    heights = [80 + 26 * len(models), *(320 for _ in splits)]
    chart = make_subplots(
        rows=len(heights),
        row_heights=heights,
        vertical_spacing=90 / (sum(heights) + 90 * len(splits)),
        subplot_titles=[
            f"{measure if graded else 'Elo'}, with 95% intervals",
            *(f"{measure} by {by[split]}" for split in splits),
        ],
    )
    for rank, (model, colour) in enumerate(zip(models, cycle(qualitative.D3))):
        flags = f" ({', '.join(model['flags'])})" if model.get("flags") else ""
        name = _text(model["model"] + flags)
        style = {"name": name, "legendgroup": str(rank), "marker_color": colour}
        interval = {"array": [model["ci95"]]}
        point = go.Scatter(x=[model[headline]], y=[name], error_x=interval, mode="markers", **style)
        chart.add_trace(point.update(showlegend=False, legendgroup=None), row=1, col=1)
        for row, (split, labels) in enumerate(splits.items(), 2):
            bars = go.Bar(
                x=[_text(label) for label in labels],
                y=[model[split].get(label) for label in labels],
                showlegend=row == 2,
                visible=rank < _SHOWN_AT_FIRST or "legendonly",
                **style,
            )
            chart.add_trace(bars, row=row, col=1)
    chart.update_yaxes(type="category", autorange="reversed", automargin=True, row=1)
    for row in range(2, len(heights) + 1):
        chart.update_xaxes(type="category", row=row)
        scale = {"range": [0, 10]} if graded else {"range": [0, 1], "tickformat": ".0%"}
        chart.update_yaxes(**scale, row=row)
    height = sum(heights) + 90 * len(splits) + 180
    return chart.update_layout(template="plotly_white", height=height, hoverlabel_namelength=-1)


def _text(name: str) -> str:
    """Plotly reads tags and entities in any label."""
    return escape(name, quote=False)
