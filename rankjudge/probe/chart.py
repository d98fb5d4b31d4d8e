"""The probe's result as one HTML page that needs no network."""

from html import escape
from typing import Any

from rankjudge.analysis import style
from rankjudge.core.text import percent_interval

_TITLES = {
    "untuned": "Untuned",
    "top-20": "Top 20% (hardest)",
    "20-40": "20% to 40%",
    "40-100": "40% to 100% (easiest)",
    "control": "Easiest, with corrupted labels",
}
_SERIES = {"joint": (style.BLUE, -0.14), "type": (style.AMBER, 0.14)}  # colour and offset


def accuracy_figure(result: dict[str, Any]) -> style.Figure:
    def tip(row: style.Row) -> str:
        seeds = ", ".join(f"{accuracy:.1%}" for accuracy in row["by_seed"])
        interval = percent_interval(row["accuracy"], row["low"], row["high"])
        return style.hover(row["name"], interval, f"By seed: {seeds}")

    names = [_TITLES[row["band"]] for row in result["results"]]
    traces = []
    for metric, (colour, offset) in _SERIES.items():
        rows = [
            row[metric] | {"y": at + offset, "name": names[at]}
            for at, row in enumerate(result["results"])
        ]
        name = f"{metric.title()} accuracy"
        traces.append(style.dots(rows, "accuracy", colour, tip, name=name, cliponaxis=False))
    scale = style.axis("Accuracy, with 95% interval", tickformat=".0%", rangemode="tozero")
    rows_axis = style.names_axis(names, range=[len(names) - 0.5, -0.5])
    return style.figure(traces, scale, rows_axis)


def chart_page(result: dict[str, Any]) -> str:
    from plotly.io import to_html

    chart = to_html(
        accuracy_figure(result), config=style.CHART_CONFIG, full_html=False, div_id="accuracy"
    )
    setup = (
        f"LoRA adapters on {result['recipe']['model']}, each trained on "
        f"{result['pairs_per_band']} pairs from one band of pair Elo. Evaluated on "
        f"{result['scored']} pairs: {result['evaluation']['description']}."
    )
    footnotes = "".join(f"<p>{escape(text)}</p>" for text in (setup, *result["notes"]))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Label-noise probe</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<style>:root { color-scheme: light dark } body { max-width: 48rem; margin: 2rem auto; "
        f"padding: 0 1rem; font: 15px/1.5 {style.FONT} }}{style.CHART_CSS}</style>"
        f"<h1>Label-noise probe</h1><p><b>{escape(result['conclusion'])}</b></p>"
        f"{chart}{footnotes}</html>"
    )
