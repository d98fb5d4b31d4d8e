"""Who is best, and at what price."""

import math
from itertools import groupby
from statistics import fmean
from typing import Any

import pyarrow as pa

from rankjudge.analysis.board import merit
from rankjudge.analysis.study import Study, Unavailable, table_of

NO_ELO = "No judge has an Elo: that takes two judges whose results differ on some pair."


def elo(study: Study) -> pa.Table:
    """The rated judges. `near_best`: not significantly below the best, over the whole board."""
    rated = [row for row in study.board if row.elo is not None]
    near = study.here.contenders.not_lower
    names = ("judge", "rank", "group", "elo", "ci95", "accuracy", "failed")
    rows = [{n: getattr(row, n) for n in names} | {"near_best": row.judge in near} for row in rated]
    if study.results.only_singles:  # they are not ranked by Elo
        figure = "Accuracy" if study.results.passes is None else "Balanced accuracy"
        for row, standing in zip(rows, rated, strict=True):
            row.update(zip(("rate", "low", "high"), merit(standing), strict=True), figure=figure)
    return table_of(rows, NO_ELO)


def elo_by_domain(study: Study) -> pa.Table:
    """`lead` is Elo over the mean of the judges on the same scale: its domain's, and group's."""
    if len(study.results.domains) == 1:
        raise Unavailable("The matches have one domain.")
    _refuse_singles(study)
    rows: list[dict[str, Any]] = []
    for domain, board in study.ratings.domains.items():
        for group, members in groupby(board, lambda row: row.group):
            own: list[dict[str, Any]] = [
                {"judge": row.judge, "domain": domain, "elo": row.cautious_elo}
                | {"ci95": row.ci95, "rank": row.rank}
                for row in members
            ]
            if group:
                mean = fmean(row["elo"] for row in own)
                rows += [row | {"lead": row["elo"] - mean} for row in own]
    place = {judge: index for index, judge in enumerate(study.ranked)}
    return table_of(sorted(rows, key=lambda row: place[row["judge"]]), NO_ELO)


def cost_front(study: Study) -> pa.Table:
    """Elo against dollars a match, cheapest first. `on_front`: nothing as cheap is better."""
    study.require("cost_usd")
    return _front(study, "cost_per_match_usd")


def token_front(study: Study) -> pa.Table:
    """Elo against the tokens that a judge writes for a match."""
    study.require("completion_tokens")
    return _front(study, "mean_completion_tokens")


def best_value(study: Study) -> pa.Table:
    """One row: the cheapest judge that is shown to be within `MARGIN` of the best.

    `behind` is its gap in accuracy, and `at_most` the far end of that gap's interval. `unproven`
    counts the cheaper judges that are shown neither to be as good nor to be worse.
    """
    study.require("cost_usd")
    field = study.here.contenders
    price = {row.judge: row.cost_per_match_usd for row in study.board}
    priced = {judge: cost for judge, cost in price.items() if cost is not None}
    if not (proven := [judge for judge in priced if judge in field.as_good]):
        raise Unavailable("No judge that is shown to be as good as the best has a known cost.")
    pick = min(proven, key=priced.__getitem__)
    gap = study.here.compare(field.best, pick)
    row = {
        "judge": pick,
        "cost_per_match_usd": price[pick],
        "best": field.best,
        "best_cost_per_match_usd": price[field.best],
        "elo_gap": gap.difference,
        "ci95": gap.ci95,
        "p_value": gap.p_value,
        "behind": field.as_good[pick].value,
        "at_most": field.as_good[pick].high,
        "unpriced": len(field.as_good) - len(proven),
        "unproven": sum(priced.get(judge, math.inf) < priced[pick] for judge in field.not_lower),
    }
    return table_of([row], NO_ELO)


def _front(study: Study, price: str) -> pa.Table:
    """Failed calls count as wrong, and a judge that was asked few pairs must prove itself."""
    _refuse_singles(study)
    field = study.here.contenders
    rivals = [
        row
        for row in study.board
        if row.group and row.group == study.board[0].group and getattr(row, price) is not None
        if not row.gives_one_answer
    ]
    rows, record = [], (-math.inf, 0.0)
    for row in sorted(rivals, key=lambda row: (getattr(row, price), row.rank)):
        point = -(row.rank or 0), getattr(row, price)
        proven = "few_pairs" not in row.flags or row.judge in field.as_good
        record = point if proven and point[0] > record[0] else record
        rows.append(
            {"judge": row.judge, price: point[1], "elo": row.cautious_elo, "ci95": row.ci95}
            | {"on_front": proven and point == record, "near_best": row.judge in field.not_lower}
        )
    return table_of(rows, "No judge has both an Elo and a recorded cost or count of tokens.")


def _refuse_singles(study: Study) -> None:
    if study.results.only_singles:
        raise Unavailable("On singles, Elo rewards whatever answer the commoner label has.")
