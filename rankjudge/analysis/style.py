"""One look for every chart, and the few shapes that the charts are made of.

Figures are plain dicts in plotly's schema, which are far quicker to build than its objects.
Backgrounds are clear and fills are translucent, so one figure suits light and dark pages.
"""

import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import urlencode

Figure = dict[str, Any]
Row = dict[str, Any]

BLUE, TEAL, AMBER, ROSE, VIOLET = "#4f7df3", "#12a594", "#e8962e", "#e5547a", "#9470e8"
GREY, GRID = "#8b95a7", "rgba(139,149,167,0.2)"
FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"

# For the page that shows the charts: their text then takes the page's own colour.
CHART_CSS = """
.js-plotly-plot :is(.cartesianlayer, .infolayer) text { fill: currentColor !important; }
"""
CHART_CONFIG = {"displayModeBar": False, "responsive": True}

_LINE = 22  # characters of a name on one line, which leaves a phone room for the data


def tint(colour: str, opacity: float) -> str:
    return f"rgba({','.join(str(part) for part in bytes.fromhex(colour[1:]))},{opacity})"


SEQUENTIAL = [[0, tint(BLUE, 0.04)], [1, tint(BLUE, 0.8)]]
DIVERGING = [
    [0, tint(AMBER, 0.8)],
    [0.5, tint(AMBER, 0.02)],
    [0.5, tint(BLUE, 0.02)],
    [1, tint(BLUE, 0.8)],
]


def literal(text: str) -> str:
    """Text that plotly shows as it is: no tags, entities, TeX or templates."""
    return re.sub(r"[&<>$%]", lambda found: f"&#{ord(found[0])};", text)


def wrapped(name: str, width: int = _LINE) -> str:
    """A name as literal lines, broken after punctuation where it has some."""
    if len(name) > 4 * width:  # its hover text has all of it
        name = f"{name[: 2 * width]}…{name[-width:]}"
    lines = [""]
    for piece in re.findall(rf"[^/_:@ -]{{1,{width - 1}}}[/_:@ -]?|.", name, re.DOTALL):
        if len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "<br>".join(map(literal, lines))


def hover(name: str, *details: str) -> str:
    heading, *lines = ("<br>".join(map(literal, textwrap.wrap(t, 36))) for t in (name, *details))
    return "<br>".join([f"<b>{heading}</b>", *lines])


def explorer(outcome: str, judge: str, **more: str) -> str:
    """The query that lists these conversations in the Space. A chart's point may carry one."""
    return urlencode({"outcome": outcome, "judge": judge} | more)


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 12}},
        "gridcolor": GRID,
        "zeroline": False,
        "zerolinecolor": GREY,
        "automargin": True,
        "fixedrange": True,  # so that a finger on a chart scrolls the page
        "tickfont": {"size": 11},
        "ticks": "",
        "ticklabelstandoff": 4,
    } | settings


def names_axis(names: Sequence[str], width: int = _LINE, **settings: Any) -> dict[str, Any]:
    """Names at 0, 1, 2, so that plotly takes none for a number or a date, and skips none."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [wrapped(n, width) for n in names]}
    return axis(showgrid=False, **settings) | ticks


def figure(traces: list[Row], x: Row, y: Row, height: int = 380, **layout: Any) -> Figure:
    for trace in traces:
        trace["hoverinfo"] = "text" if "hovertext" in trace else "skip"
        trace.setdefault("showlegend", "name" in trace)
    legend = {"orientation": "h", "xref": "container", "yref": "container", "x": 0, "y": 1}
    base = {
        "template": {"layout": {"font": {"family": FONT, "size": 12, "color": "#737d8f"}}},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "margin": {"l": 8, "r": 16, "t": 8, "b": 8},
        "legend": legend | {"yanchor": "top", "traceorder": "normal", "font": {"size": 11}},
        "hoverlabel": {"bgcolor": "#1c2230", "bordercolor": GREY, "font": {"color": "#fff"}},
        "hovermode": "closest",
        "dragmode": False,
        "barcornerradius": 3,
    }
    return {"data": traces, "layout": base | {"xaxis": x, "yaxis": y, "height": height} | layout}


def by_row(traces: list[Row], names: Sequence[str], x: Row, **layout: Any) -> Figure:
    """A figure with a row for each name, the first on top, as tall as the names need."""
    y = names_axis(names, range=[len(names) - 0.5, -0.5])
    lines = [1, *(1 + text.count("<br>") for text in y["ticktext"]), 1]
    pitch = max(34 if len(names) < 12 else 24, *(7 * sum(two) + 4 for two in pairwise(lines)))
    if len(names) > 20:  # a scale at the foot of a long chart would be off the screen
        x = x | {"side": "top"}
    return figure(traces, x, y, 100 + pitch * len(names), **layout)


def dots(rows: Sequence[Row], x: str, colour: str, tip: Callable[[Row], str], **trace: Any) -> Row:
    """A dot at each row's `x` and `y`, with a bar where it has `ci95`, or `low` and `high`."""
    if rows and ("ci95" in rows[0] or "low" in rows[0]):
        trace["error_x"] = {
            "array": [row["high"] - row[x] if "low" in row else row["ci95"] for row in rows],
            "arrayminus": [row[x] - row["low"] if "low" in row else row["ci95"] for row in rows],
            "color": tint(colour, 0.4),
            "thickness": 4,
            "width": 0,
        }
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [row[x] for row in rows],
        "y": [row["y"] for row in rows],
        "hovertext": [tip(row) for row in rows],
        "customdata": [row.get("query") for row in rows],
        "marker": {"color": colour, "size": 9},
    } | trace


def stacked(
    names: Sequence[str], parts: Mapping[str, tuple[str, Sequence[float]]], x: str
) -> Figure:
    """A bar for each name, split into the parts that occur: `{part: (colour, amounts)}`."""
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": wrapped(part, 40),
            "x": list(amounts),
            "y": list(range(len(names))),
            "marker": {"color": colour, "line": {"width": 0}},
            "hovertext": [hover(n, f"{part}: {a:,g}") for n, a in zip(names, amounts, strict=True)],
        }
        for part, (colour, amounts) in parts.items()
        if any(amounts)
    ]
    longest = max(map(sum, zip(*(amounts for _, amounts in parts.values()), strict=True)))
    scale = axis(x, dtick=1) if longest < 6 else axis(x)  # counts have no halves
    return by_row(traces, names, scale, barmode="stack", bargap=0.35, showlegend=True)


def heat_map(
    rows: Sequence[Row],
    keys: tuple[str, str, str],
    cell: Callable[[Row], str],
    detail: Callable[[Row], str],
    reach: float | None = None,
) -> Figure:
    """`keys` name the row, the column and the value: a share, or a signed amount.

    A signed amount's colour is not full below `reach`, so that noise does not look like a finding.
    """
    down, across, value = keys
    names, columns = (list(dict.fromkeys(row[key] for row in rows)) for key in (down, across))
    found = {(row[down], row[across]): row for row in rows}

    def grid(content: Callable[[Row], Any], gap: Any) -> list[list[Any]]:
        return [[content(found[n, c]) if (n, c) in found else gap for c in columns] for n in names]

    scale: Row = {"colorscale": SEQUENTIAL, "zmin": 0, "zmax": 1}
    if reach is not None:
        reach = max(reach, *(abs(row[value]) for row in rows))
        scale = {"colorscale": DIVERGING, "zmin": -reach, "zmax": reach}
    trace = scale | {
        "type": "heatmap",
        "z": grid(lambda row: row[value], None),
        "text": grid(cell, ""),
        "hovertext": grid(lambda row: hover(row[down], row[across], detail(row)), ""),
        "customdata": grid(lambda row: row.get("query"), None),
        "texttemplate": "%{text}",
        "textfont": {"size": 10},
        "hoverongaps": False,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    x = names_axis(columns, 14 if len(columns) < 5 else 26, side="top", autotickangles=[0, -90])
    drawn = by_row([trace], names, x)
    # A page should scroll a narrower chart sideways, or the cells' figures would collide.
    widest = max(len(cell(row)) for row in rows)
    drawn["layout"]["meta"] = {"min_width": 170 + max(23, 7 * widest + 2) * len(columns)}
    # Below `level_width` a page turns the columns' names upright, and adds the room they take.
    longest = 7 * max(len(line) for name in x["ticktext"] for line in name.split("<br>"))
    drawn["layout"]["meta"] |= {"level_width": 170 + (longest + 8) * len(columns), "names": longest}
    drawn["layout"]["margin"]["r"] = 2
    drawn["layout"]["height"] += 40
    return drawn
