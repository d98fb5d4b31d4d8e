"""The sentences that answer an analysis's question outright."""

from rankjudge.analysis.study import Study
from rankjudge.analysis.style import Row
from rankjudge.core.text import counted
from rankjudge.leaderboard.comparisons import MARGIN
from rankjudge.rating.estimates import Estimate


def dollars(per_match: float) -> str:
    """The price of 1,000 matches."""
    amount = 1000 * per_match
    return f"${amount:,.2f}" if amount >= 0.01 or not amount else "under $0.01"


def leader(study: Study, rows: list[Row]) -> str:
    if len({row["group"] for row in rows}) > 1:
        return "No rated pair links some of these judges, so Elo compares them only inside a group."
    best = study.here.contenders.best
    if study.here[best].gives_one_answer:
        return "No judge leads: each gives nearly every conversation the same answer."
    rank = next((row["rank"] for row in rows if row["judge"] == best), 1)
    level = [row["judge"] for row in rows if row["near_best"] and row["judge"] != best]
    lower = "significantly lower"
    ending = ", with failed calls counted as wrong." if any(row["failed"] for row in rows) else "."
    if rank > 1:
        ending += f" {rows[0]['judge']} is first on too few pairs to show that it is the best."
    elif len(tied := [row["judge"] for row in rows if row["rank"] == 1]) > 1:
        below = len(rows) - len(level) - 1
        rest = f"{below or 'none'} of the {len(rows)} {'are' if below > 1 else 'is'}"
        return f"{_listed(tied)} share first place, and {rest} {lower}{ending}"
    if not level:
        return f"{best} leads, and every other rated judge is {lower}{ending}"
    return f"{best} leads, but {_listed(level)} {'are' if level[1:] else 'is'} not {lower}{ending}"


def _listed(judges: list[str]) -> str:
    *first, last = judges if len(judges) <= 4 else [*judges[:3], f"{len(judges) - 3} others"]
    return f"{', '.join(first)} and {last}" if first else last


def best_value(study: Study, rows: list[Row]) -> str:
    (row,) = rows
    price = f"{dollars(row['cost_per_match_usd'])} per 1,000 matches"
    if row["judge"] == row["best"]:
        text = (
            f"{row['judge']}, the best judge, at {price}: no cheaper one is shown to be within "
            f"{100 * MARGIN:g} points of its accuracy."
        )
    else:
        cost = row["best_cost_per_match_usd"]
        text = (
            f"{row['judge']}, at {price}. Its accuracy is at most "
            f"{100 * max(row['at_most'], 0):.1f} points below that of {row['best']}"
            f"{'' if cost is None else f', which costs {dollars(cost)}'}."
        )
    if row["unproven"]:
        text += (
            f" More pairs are needed to rule {counted(row['unproven'], 'cheaper judge')} in or out."
        )
    if row["unpriced"]:
        text += f" As good as the best but of unknown cost: {row['unpriced']}."
    return text


def left_out(study: Study, rows: list[Row]) -> str | None:
    """A front among some judges says nothing about the others."""
    shown = {row["judge"] for row in rows}
    if not (absent := [judge for judge in study.ranked if judge not in shown]):
        return None
    best = f", the best one ({absent[0]}) among them" if absent[0] == study.board[0].judge else ""
    return (
        f"This leaves out {len(absent)} of the {len(study.ranked)} judges{best}, for lack of a "
        "recorded figure or a comparable Elo."
    )


def head_to_head(study: Study, rows: list[Row]) -> str:
    judge, other = rows[0]["judge"], rows[0]["other"]
    test = study.here.compare(judge, other)
    if test.lead is None or test.lead_interval is None or test.p_value is None:
        return str(test.reason)
    failed = any(study.here[name].failed for name in (judge, other))
    if not failed and not any(row["only_judge"] or row["only_other"] for row in rows):
        return f"{judge} and {other} have the same result on every pair that they share."
    chance = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    own, others, pairs = (
        sum(r[key] for r in rows) for key in ("only_judge", "only_other", "pairs")
    )
    noun, measure = "conversation" if study.results.only_singles else "pair", "accuracy"
    if study.results.passes is not None:
        measure = "balanced accuracy"
    # Audited pairs leave the test, and failed calls join it.
    tested = "" if test.pairs == pairs else f", on {counted(test.pairs, noun)},"
    return (
        f"Of {counted(pairs, noun)}, only {judge} was right on {own:,g}, and only {other} on "
        f"{others:,g}. The difference in {measure}{tested} is "
        f"{Estimate(test.lead, *test.lead_interval).points()}: "
        f"{'' if test.significant else 'not '}significant ({chance})."
        + " A judge's failed calls count as wrong where they would put it ahead."
        * failed
    )


def self_preference(study: Study, rows: list[Row]) -> str:
    return (
        " ".join(
            f"{row['judge']} is at {row['elo_gain']:+.0f} ± {row['ci95']:.0f} Elo on its own "
            f"model's pairs (rank {row['rank_on']} there, {row['rank_elsewhere']} elsewhere): "
            f"{'' if row['significant'] else 'not '}significant."
            for row in rows
            if row["own"]
        )
        or "No judge here is one of the generators."
    )
