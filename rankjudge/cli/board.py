"""Leaderboards in the terminal."""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rankjudge.cli import error_rates, output
from rankjudge.cli.tables import print_table
from rankjudge.core.text import counted

if TYPE_CHECKING:
    from rankjudge.leaderboard import Comparison, Ratings, Standing

_BEATS_NEXT = (
    "'Beats next' is a paired test against the row below. Its p allows for the number of tests."
)
_FATES = {
    "all_right": "that all got right",
    "all_wrong": "that all got wrong",
    "trimmed": "as hardest",
}
_FOR_COMPARISON = ("Beats next", "Failed")


def print_board(ratings: "Ratings", highlight: Collection[str] = ()) -> None:
    """The leaderboard and what is needed to read it. Judges in `highlight` get an arrow.

    The others are then there for comparison, and their details are left to `rank`.
    """
    if any(row.scored for row in ratings.judges) or not ratings.unlabelled:
        _print_ranking(ratings, highlight)
    error_rates.print_error_rates(ratings, highlight)
    error_rates.print_unlabelled(ratings)
    output.note(*ratings.notes)


def _print_ranking(ratings: "Ratings", highlight: Collection[str]) -> None:
    singles, balanced = ratings.results.only_singles, ratings.results.passes is not None
    title = f"Judges by {ratings.criterion} correctness ({ratings.method} Elo)"
    if singles:
        title = f"Judges by {'balanced ' * balanced}accuracy"
        title += "" if ratings.criterion == "verdict" else f" ({ratings.criterion} correctness)"
    if all(row.judge in highlight for row in ratings.judges):
        highlight = ()
    _print_standings(title, ratings.judges, ratings.neighbours, highlight, singles)
    if singles:
        if ratings.neighbours:
            output.say(_BEATS_NEXT)
        return
    counts = ratings.curation
    left_out = [
        f"{counts[fate]:,} {_FATES.get(fate, fate.replace('_', ' '))}"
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
        unit = "" if ratings.results.clusters is None else ", clustered by document"
        output.say(f"± is a 95% interval{unit}.\n{_BEATS_NEXT}")


def print_domains(ratings: "Ratings") -> None:
    for name, rows in ratings.domains.items():
        _print_standings(f"Domain: {name}", rows, singles=ratings.results.only_singles)


def print_eip(ratings: "Ratings") -> None:
    scores = ratings.eip
    if scores["reason"]:
        output.say(scores["reason"])
        return
    rows = [
        (row["judge"], f"{row['eip']:.1f}", ratings[row["judge"]].rank or "-")
        for row in scores["judges"]
    ]
    title = f"EIP on {counted(scores['pairs_used'], 'pair')}"
    print_table(title, ("Judge", "EIP", "Elo rank"), rows)


def _print_standings(
    title: str,
    rows: Sequence["Standing"],
    neighbours: Sequence["Comparison"] = (),
    highlight: Collection[str] = (),
    singles: bool = False,
) -> None:
    """On singles Elo is left out: it rewards whatever answer the commoner label has."""
    tests = {comparison.judge: _describe(comparison) for comparison in neighbours}
    columns: dict[str, Callable[[Standing], str]] = {
        "#": lambda row: f"{'→ ' if row.judge in highlight else ''}{row.rank or '-'}",
        "Judge": lambda row: row.judge,
        "Elo": lambda row: "-" if row.elo is None else f"{row.elo:.0f} ± {row.ci95:.0f}",
        "Beats next": lambda row: tests.get(row.judge, ""),
        "Accuracy": lambda row: "-" if row.accuracy is None else f"{row.accuracy:.1%}",
        "Balanced": lambda row: _percent(row.balanced_accuracy),
        "Both twins": lambda row: _percent(row.twin_accuracy),
        "Flips": lambda row: _percent(row.flip_rate),
        "Scored": lambda row: f"{row.scored:,}",
        "Coverage": lambda row: f"{min(row.coverage, 0.999):.1%}" if row.coverage < 1 else "",
        "Invalid": lambda row: f"{row.invalid:,}" if row.invalid else "",
        "Truncated": lambda row: f"{row.truncated:,}" if row.truncated else "",
        "Failed": lambda row: f"{row.failed:,}" if row.failed else "",
        "Score gap": lambda row: "" if row.score_gap is None else f"{row.score_gap:+.2f}",
        "Cost": lambda row: f"${row.cost_usd:,.4f}" if row.cost_usd else "",
    }
    del columns["Elo" if singles else "Balanced"]
    own = [row for row in rows if not highlight or row.judge in highlight]
    shown = {
        name: cell
        for name, cell in columns.items()
        if any(map(cell, rows if name in _FOR_COMPARISON else own))
    }
    several = any("disconnected" in row.flags for row in rows)
    for group, members in groupby(rows, lambda row: row.group if several else None):
        heading = f"{title}: {f'group {group}' if group else 'not rated'}" if several else title
        cells = [[cell(row) for cell in shown.values()] for row in members]
        print_table(heading, list(shown), cells, left=(1,))

    from rankjudge.leaderboard.standings import ABOUT_ELO, REASONS

    for flag, reason in REASONS.items():
        judges = [row.judge for row in own if flag in row.flags]
        if judges and not (singles and flag in ABOUT_ELO):
            output.say(f"{', '.join(judges)}{' (each)' * (len(judges) > 1)}: {reason}")
    if "Score gap" in shown:
        output.say("'Score gap' is a judge's mean score for sound conversations minus flawed ones.")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _against_accuracy(ratings: "Ratings", comparison: "Comparison") -> bool:
    upper, lower = ratings[comparison.judge], ratings[comparison.other]
    if upper.failed or lower.failed or lower.gives_one_answer:
        return False
    lead = (upper.accuracy or 0) - (lower.accuracy or 0)
    return lead != 0 if upper.rank == lower.rank else lead <= 0


def _describe(comparison: "Comparison") -> str:
    if (chance := comparison.p_value) is None:
        return "no shared pair"
    figure = "p<0.001" if chance < 0.001 else f"p={chance:.3f}"
    ahead = "yes" if (comparison.lead or 0) > 0 else "loses"
    return f"{ahead if comparison.significant else 'no'}, {figure}"
