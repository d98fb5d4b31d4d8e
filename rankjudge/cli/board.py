"""Leaderboards in the terminal."""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rankjudge.cli import output
from rankjudge.core.text import counted

if TYPE_CHECKING:
    from rankjudge.leaderboard import Comparison, Ratings, Standing


def print_board(ratings: "Ratings", highlight: Collection[str] = ()) -> None:
    """The leaderboard and what is needed to read it. Judges in `highlight` get an arrow."""
    title = f"Judges by {ratings.criterion} correctness ({ratings.method} Elo)"
    if all(row.judge in highlight for row in ratings.judges):
        highlight = ()
    _print_standings(title, ratings.judges, ratings.neighbours, highlight)
    counts = ratings.curation
    left_out = [
        f"{counts[fate]:,} {fate.replace('_', ' ')}"
        for fate in ratings.fates
        if fate != "kept" and counts[fate]
    ]
    detail = f" (left out: {', '.join(left_out)})" if left_out else ""
    if not any("alone" in row.flags for row in ratings.judges):
        pairs = counted(counts["pairs"], "pair")
        output.say(f"Elo rests on {counts['kept']:,} of {pairs}{detail}.")
    if any(_against_accuracy(ratings, comparison) for comparison in ratings.neighbours):
        output.say("Accuracy counts every scored pair, so its order can differ from Elo's.")
    if ratings.neighbours:
        output.say(
            "± is a 95% interval. 'Beats next' is a paired test against the row below, at 5%."
        )
    output.note(*ratings.notes)


def print_domains(ratings: "Ratings") -> None:
    for name, rows in ratings.domains.items():
        output.say("")
        _print_standings(f"Domain: {name}", rows)


def print_eip(ratings: "Ratings") -> None:
    output.say("")
    scores = ratings.eip
    if scores["reason"]:
        output.say(scores["reason"])
        return
    rows = [
        (row["judge"], f"{row['eip']:.1f}", ratings[row["judge"]].rank or "-")
        for row in scores["judges"]
    ]
    title = f"EIP on {counted(scores['pairs_used'], 'pair')}"
    output.print_table(title, ("Judge", "EIP", "Elo rank"), rows)


def _print_standings(
    title: str,
    rows: Sequence["Standing"],
    neighbours: Sequence["Comparison"] = (),
    highlight: Collection[str] = (),
) -> None:
    tests = {comparison.judge: _describe(comparison) for comparison in neighbours}
    columns: dict[str, Callable[[Standing], str]] = {
        "#": lambda row: f"{'→ ' if row.judge in highlight else ''}{row.rank or '-'}",
        "Judge": lambda row: row.judge,
        "Elo": lambda row: "-" if row.elo is None else f"{row.elo:.0f} ± {row.ci95:.0f}",
        "Beats next": lambda row: tests.get(row.judge, ""),
        "Accuracy": lambda row: "-" if row.accuracy is None else f"{row.accuracy:.1%}",
        "Scored": lambda row: f"{row.scored:,}",
        "Coverage": lambda row: f"{min(row.coverage, 0.999):.1%}" if row.coverage < 1 else "",
        "Invalid": lambda row: f"{row.invalid:,}" if row.invalid else "",
        "Score gap": lambda row: "" if row.score_gap is None else f"{row.score_gap:+.2f}",
        "Cost": lambda row: f"${row.cost_usd:,.4f}" if row.cost_usd else "",
    }
    shown = {name: cell for name, cell in columns.items() if any(map(cell, rows))}
    several = any("disconnected" in row.flags for row in rows)
    for group, members in groupby(rows, lambda row: row.group if several else None):
        heading = f"{title}: {f'group {group}' if group else 'not rated'}" if several else title
        cells = [[cell(row) for cell in shown.values()] for row in members]
        output.print_table(heading, list(shown), cells, left=(1,))

    judges_by_reason: dict[str, list[str]] = {}
    for row in rows:
        if row.reason:
            judges_by_reason.setdefault(row.reason, []).append(row.judge)
    for reason, judges in judges_by_reason.items():
        output.say(f"{', '.join(judges)}: {reason}")


def _against_accuracy(ratings: "Ratings", comparison: "Comparison") -> bool:
    upper, lower = ratings[comparison.judge], ratings[comparison.other]
    lead = (upper.accuracy or 0) - (lower.accuracy or 0)
    return lead != 0 if upper.rank == lower.rank else lead <= 0


def _describe(comparison: "Comparison") -> str:
    chance = comparison.p_value or 0
    figure = "p<0.001" if chance < 0.001 else f"p={chance:.3f}"
    return f"{'yes' if comparison.significant else 'no'}, {figure}"
