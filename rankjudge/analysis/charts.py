"""Each analysis's table as a figure."""

import math
from itertools import pairwise

from rankjudge.analysis import style
from rankjudge.analysis.style import AMBER, BLUE, GREY, ROSE, TEAL, VIOLET, Figure, Row, axis, hover
from rankjudge.readers.audit_labels import LABELS

_FILTERS = {"label_type": "type", "domain": "domain"}  # as the explorer names them
_FATES = {
    "kept": ("Rated", BLUE),
    "all_right": ("Every judge right", TEAL),
    "all_wrong": ("Every judge wrong", ROSE),
    "trimmed": ("Cut as hardest", AMBER),
    "noise": ("Audited as noise", VIOLET),
    "ambiguous": ("Audited as ambiguous", style.tint(VIOLET, 0.5)),
}


def elo(rows: list[Row]) -> Figure:
    def tip(row: Row) -> str:
        return hover(row["judge"], _rating(row), f"Rank {row['rank']}, {row['accuracy']:.1%} right")

    names = _placed(rows, "judge")
    kinds: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        kind = "Significantly lower", BLUE
        if row["near_best"]:
            kind = "Not significantly below the best", TEAL
        elif row["group"] != rows[0]["group"]:
            kind = f"Group {row['group']}, on its own scale", GREY
        elif row["failed"]:
            kind = "Lower, with its failed calls counted as wrong", AMBER
        kinds.setdefault(kind, []).append(row)
    traces = [style.dots(own, "elo", hue, tip, name=name) for (name, hue), own in kinds.items()]
    return _with_guides(style.by_row(traces, names, axis("Elo")))


def elo_by_domain(rows: list[Row]) -> Figure:
    return style.heat_map(
        rows,
        ("judge", "domain", "lead"),
        lambda row: f"{row['elo']:.0f}",
        lambda row: f"{_rating(row)}, rank {row['rank']}",
        reach=200,
    )


def cost_front(rows: list[Row]) -> Figure:
    return _front(
        rows, [1000 * row["cost_per_match_usd"] for row in rows], "US dollars per 1,000 matches"
    )


def token_front(rows: list[Row]) -> Figure:
    return _front(rows, [row["mean_completion_tokens"] for row in rows], "Tokens written per match")


def accuracy_by_type(rows: list[Row]) -> Figure:
    return style.heat_map(
        [r | {"query": style.explorer("wrong", r["judge"], type=r["failure_type"])} for r in rows],
        ("judge", "failure_type", "accuracy"),
        lambda row: f"{100 * row['accuracy']:.0f}",
        lambda row: f"{row['accuracy']:.1%} of {row['scored']:,} pairs",
    )


def class_bias(rows: list[Row]) -> Figure:
    return style.heat_map(
        rows,
        ("judge", "failure_type", "bias_points"),
        lambda row: f"{round(row['bias_points']):+d}".replace("+0", "0"),
        lambda row: f"Named in {row['predicted_share']:.1%}, true in {row['true_share']:.1%}",
        reach=15,
    )


def confusion(rows: list[Row]) -> Figure:
    return style.heat_map(
        rows,
        ("true_type", "predicted_type", "share"),
        lambda row: f"{100 * row['share']:.0f}" if row["count"] else "",
        lambda row: f"{row['count']:,} pairs, {row['share']:.1%} of the row",
    )


def weakest_types(rows: list[Row]) -> Figure:
    def tip(row: Row) -> str:
        own = f"{row['accuracy']:.1%} of {row['scored']:,} pairs"
        return hover(row["failure_type"], own, f"Panel: {row['panel_accuracy']:.1%}")

    names = _placed(rows, "failure_type")
    panel = style.dots(rows, "panel_accuracy", GREY, tip, name="Panel")
    panel["marker"]["symbol"] = "diamond-open"
    del panel["error_x"]
    traces = [style.dots(rows, "accuracy", BLUE, tip, name="This judge"), panel]
    return style.by_row(traces, names, axis("Accuracy", tickformat=".0%", range=[-0.04, 1.04]))


def head_to_head(rows: list[Row]) -> Figure:
    parts = {
        f"Only {rows[0]['judge']}": (BLUE, "only_judge"),
        f"Only {rows[0]['other']}": (AMBER, "only_other"),
        "Both right": (style.tint(TEAL, 0.35), "both"),
        "Neither": (style.tint(GREY, 0.35), "neither"),
    }
    amounts = {name: (colour, [row[key] for row in rows]) for name, (colour, key) in parts.items()}
    drawn = style.stacked([row["group"] for row in rows], amounts, "Items")
    judge, other = rows[0]["judge"], rows[0]["other"]
    rivals = {BLUE: (judge, other), AMBER: (other, judge)}
    for trace in drawn["data"]:
        if both := rivals.get(trace["marker"]["color"]):
            trace["customdata"] = [
                row["by"]
                and style.explorer(
                    "only", both[0], other=both[1], **{_FILTERS[row["by"]]: row["group"]}
                )
                for row in rows
            ]
    return drawn


def position_bias(rows: list[Row]) -> Figure:
    def tip(row: Row) -> str:
        lean = f"{row['lean_points']:+.1f} points ({row['low']:+.1f} to {row['high']:+.1f})"
        shares = ("consistent", "favours_first", "favours_second", "unparsed")
        details = [f"{s.replace('_', ' ')}: {row[s]:.1%}" for s in shares if row[s] is not None]
        return hover(row["judge"], lean, *details)

    names = _placed(rows, "judge")
    kinds = {
        1: ("Favours the first", BLUE),
        -1: ("Favours the second", AMBER),
        0: ("No clear lean", GREY),
    }
    for row in rows:
        row["side"] = row["significant"] * (1 if row["lean_points"] > 0 else -1)
    traces = [
        style.dots(found, "lean_points", colour, tip, name=name)
        for side, (name, colour) in kinds.items()
        if (found := [row for row in rows if row["side"] == side])
    ]
    x = axis("Lean, in points", zeroline=True, rangemode="tozero")
    return _with_guides(style.by_row(traces, names, x, showlegend=True))


def self_preference(rows: list[Row]) -> Figure:
    return style.heat_map(
        rows,
        ("judge", "generator", "elo_gain"),
        lambda row: f"{'★ ' * row['own']}{round(row['elo_gain']):+d}",
        lambda row: (
            f"{row['elo_gain']:+.0f} ± {row['ci95']:.0f} Elo; rank {row['rank_on']} here, "
            f"{row['rank_elsewhere']} elsewhere"
        ),
        reach=200,
    )


def cascade(rows: list[Row]) -> Figure:
    checks = list(rows[0])[2:5]  # their names depend on the planting
    parts = {
        "Verified at once": (BLUE, [row[checks[-1]] - row["repaired"] for row in rows]),
        "Verified after repair": (TEAL, [row["repaired"] for row in rows]),
    }
    stages = pairwise(("candidates", *checks))
    for (before, check), colour in zip(stages, (VIOLET, AMBER, ROSE), strict=True):
        parts[f"Stopped at {check}"] = colour, [row[before] - row[check] for row in rows]
    return style.stacked([row["group"] for row in rows], parts, "Candidates")


def curation(rows: list[Row]) -> Figure:
    parts = {}
    for fate in list(rows[0])[1:]:
        name, colour = _FATES.get(fate, (fate.replace("_", " ").capitalize(), GREY))
        parts[name] = colour, [row[fate] for row in rows]
    return style.stacked([row["domain"] for row in rows], parts, "Pairs")


def pair_difficulty(rows: list[Row]) -> Figure:
    def tip(row: Row) -> str:
        return hover(row["group"], f"Median {row['median']:.0f}, {row['pairs']:,} pairs")

    names = _placed(rows, "group")
    spans = [
        {
            "type": "bar",
            "orientation": "h",
            "y": [row["y"] for row in rows],
            "base": [row[low] for row in rows],
            "x": [row[high] - row[low] for row in rows],
            "width": width,
            "marker": {"color": style.tint(BLUE, 0.35), "line": {"width": 0}},
        }
        for low, high, width in (("p5", "p95", 0.1), ("q1", "q3", 0.5))
    ]
    reach = [min(row["p5"] for row in rows) - 30, max(row["p95"] for row in rows) + 30]
    traces = [*spans, style.dots(rows, "median", BLUE, tip)]
    return style.by_row(traces, names, axis("Pair Elo", range=reach), barmode="overlay")


def noise_over_elo(rows: list[Row]) -> Figure:
    traces = [
        {
            "type": "scatter",
            "mode": "lines" if len(rows) > 12 else "lines+markers",
            "name": f"{label.capitalize()} ({total:,})",
            "x": [row["elo"] for row in rows],
            "y": [row[label] / total for row in rows],
            "line": {"color": colour, "width": 2.5, "shape": "hv"},
            "hovertext": [
                hover(label, f"{r[label]:,} at Elo {r['elo']:.0f} or more") for r in rows
            ],
        }
        for label, colour in zip(LABELS, (TEAL, AMBER, ROSE), strict=True)
        if (total := rows[-1][label])
    ]
    x = axis("Pair Elo, hardest first", autorange="reversed")
    y = axis("Share of the label's pairs", tickformat=".0%", range=[-0.02, 1.02])
    return style.figure(traces, x, y)


def rank_agreement(rows: list[Row]) -> Figure:
    def tip(row: Row) -> str:
        figures = f"Spearman {row['spearman']:.3f}, Kendall {row['kendall']:.3f}"
        return hover(row["comparison"], figures, f"{row['judges']} judges")

    names = _placed(rows, "comparison")
    spearman = style.dots(rows, "spearman", BLUE, tip, name="Spearman")
    kendall = style.dots(rows, "kendall", AMBER, tip, name="Kendall")
    kendall["marker"].update(symbol="diamond-open", size=11, line={"width": 2})
    lowest = min(0.8, *(min(row["spearman"], row["kendall"]) for row in rows))
    x = axis("Rank correlation", range=[lowest - 0.03, 1.02])
    return style.by_row([spearman, kendall], names, x)


def subsample_stability(rows: list[Row]) -> Figure:
    traces: list[Row] = []
    for statistic, colour in (("spearman", BLUE), ("kendall", AMBER)):
        own = [row for row in rows if row["statistic"] == statistic]
        shares = [row["share"] for row in own]
        edges = [row["low"] for row in own] + [row["high"] for row in reversed(own)]
        band = {"fill": "toself", "fillcolor": style.tint(colour, 0.15), "mode": "none"}
        line = {
            "mode": "lines+markers",
            "name": statistic.capitalize(),
            "y": [row["mean"] for row in own],
            "line": {"color": colour, "width": 2.5},
            "hovertext": [hover(f"{r['pairs']:,} pairs", f"Mean {r['mean']:.3f}") for r in own],
        }
        traces.append({"type": "scatter", "x": shares + shares[::-1], "y": edges} | band)
        traces.append({"type": "scatter", "x": shares} | line)
    x = axis("Share of the rated pairs", tickformat=".0%", tickvals=shares)
    return style.figure(traces, x, axis("Correlation with the full ranking"), 320)


def _rating(row: Row) -> str:
    return f"Elo {row['elo']:.0f} ± {row['ci95']:.0f}"


def _with_guides(drawn: Figure) -> Figure:
    drawn["layout"]["yaxis"].update(showgrid=True, griddash="dot")
    return drawn


def _placed(rows: list[Row], name: str) -> list[str]:
    """Give each row its `y`, and return their names."""
    for index, row in enumerate(rows):
        row["y"] = index
    return [row[name] for row in rows]


def _front(rows: list[Row], prices: list[float], title: str) -> Figure:
    """Names beside points would collide, so the front's points are numbered, with a key."""
    paid = [price for price in prices if price > 0] or [1]
    free = min(paid) / 4  # a logarithmic axis has no zero
    points = [
        {"x": price if price > 0 else free, "y": row["elo"], "on_front": row["on_front"]}
        | {"judge": row["judge"]}
        | {"tip": hover(row["judge"], _rating(row), f"{title}: {price:,.4g}")}
        for row, price in zip(rows, prices, strict=True)
    ]
    front = [point for point in points if point["on_front"]]
    line = {"color": style.tint(TEAL, 0.6), "width": 2, "shape": "hv"}
    traces = [
        style.dots([p for p in points if not p["on_front"]], "x", style.tint(GREY, 0.7), _tip),
        style.dots(front, "x", TEAL, _tip, mode="lines", line=line),
    ]
    for number, point in enumerate(reversed(front), 1):
        name = style.wrapped(f"{number}. {point['judge']}", 40)
        marker = {"color": style.tint(TEAL, 0.75), "size": 19}
        label = {"mode": "markers+text", "text": [str(number)], "textfont": {"size": 10}}
        traces.append(style.dots([point], "x", TEAL, _tip, name=name, marker=marker, **label))
    low, high = math.log10(min(paid)), math.log10(max(paid))
    steps = (1,) if high - low > 2.5 else (1, 3) if high - low > 1.2 else (1, 2, 5)
    ticks = {
        tick: f"{tick:,.10g}"
        for power in range(math.floor(low) - 1, math.ceil(high) + 1)
        for step in steps
        if min(paid) / 2.5 <= (tick := step * 10.0**power) <= max(paid) * 2.5
    } | ({free: "0"} if min(prices) <= 0 else {})
    reach = [math.log10(min(free if free in ticks else min(paid), *paid)) - 0.25, high + 0.25]
    title += ", log scale"
    x = axis(title, type="log", tickvals=list(ticks), ticktext=list(ticks.values()), range=reach)
    return style.figure(traces, x, axis("Elo"), 380 + 10 * len(front), showlegend=True)


def _tip(point: Row) -> str:
    return str(point["tip"])
