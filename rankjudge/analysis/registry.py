"""Every analysis, in the order that the report and the Space show them. Add a new one here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from rankjudge.analysis import (
    benchmark,
    biases,
    charts,
    failures,
    findings,
    gates,
    ranking,
    stability,
)
from rankjudge.analysis.study import Study, Unavailable
from rankjudge.analysis.style import Figure, Row
from rankjudge.leaderboard.comparisons import MARGIN


@dataclass(frozen=True)
class Exhibit:
    """One analysis of one study. Its sentences are plain text, for the page to escape."""

    analysis: "Analysis"
    table: pa.Table | None = None
    finding: str | None = None
    absent: str | None = None  # why there is no table

    @cached_property
    def chart(self) -> Figure | None:
        """The chart in plotly's JSON schema, if there is one."""
        if self.table is None or self.analysis.chart is None:
            return None
        return self.analysis.chart(self.table.to_pylist())

    @property
    def figure(self) -> Any:
        """The chart as a `plotly.graph_objects.Figure`, if there is one."""
        from plotly.graph_objects import Figure

        return self.chart and Figure(self.chart, _validate=False)


@dataclass(frozen=True)
class Analysis:
    key: str
    section: str
    title: str
    explanation: str
    table: Callable[..., pa.Table]
    chart: Callable[[list[Row]], Figure] | None
    finding: Callable[[Study, list[Row]], str | None] | None = None
    judges: int = 0  # how many judges it is about

    def __call__(self, study: Study, *judges: str) -> Exhibit:
        """Judges that are needed and not given are the best of the others."""
        chosen = [*judges, *(judge for judge in study.ranked if judge not in judges)]
        try:
            if len(chosen) < self.judges:
                raise Unavailable("There is only one judge.")
            table = self.table(study, *chosen[: self.judges])
        except Unavailable as reason:
            return Exhibit(self, absent=str(reason))
        return Exhibit(
            self, table, self.finding(study, table.to_pylist()) if self.finding else None
        )


_ALL = (
    Analysis(
        "elo",
        "Ranking",
        "Judges in order",
        "Bars are 95% intervals; judges are tested against the best, at 5% over the board.",
        ranking.elo,
        lambda rows: gates.rates_chart(rows) if "rate" in rows[0] else charts.elo(rows),
        findings.leader,
    ),
    Analysis(
        "elo_by_domain",
        "Ranking",
        "Elo by domain",
        "Each domain has its own scale, so read down a column: blue is above its average judge.",
        ranking.elo_by_domain,
        charts.elo_by_domain,
    ),
    Analysis(
        "error_rates",
        "Errors",
        "Misses and false alarms",
        "Flawed conversations passed and sound ones flagged, with 95% intervals. An unreadable "
        "reply counts as one or the other.",
        gates.error_rates,
        gates.rates_chart,
        gates.best_gate,
    ),
    Analysis(
        "error_curve",
        "Errors",
        "Choosing a threshold",
        "Misses against false alarms as the threshold moves; the dotted line is chance.",
        gates.error_curve,
        gates.curve_chart,
        gates.thresholds,
    ),
    *(
        Analysis(
            f"misses_by_{key}",
            "Errors",
            f"Misses by {name}",
            f"The percentage of flawed conversations that a judge passed, by {meaning}.",
            partial(gates.misses_by, by=key),
            gates.misses_chart,
        )
        for key, name, meaning in (
            ("type", "failure type", "their type"),
            ("position", "how late the flaw comes", "the third of the rounds that holds the flaw"),
        )
    ),
    Analysis(
        "flag_rates",
        "Errors",
        "Items with no label",
        "What each judge says of them, with 95% intervals.",
        gates.flag_rates,
        gates.rates_chart,
        gates.true_rate,
    ),
    Analysis(
        "agreement",
        "Errors",
        "Agreement with no label",
        "The percentage of the unlabelled items on which two judges give the same answer.",
        gates.agreement,
        gates.agreement_chart,
    ),
    Analysis(
        "mistakes",
        "Errors",
        "Missed and falsely flagged conversations",
        "The surest mistakes come first. Open one for the judge's reasoning and the conversation.",
        gates.mistakes,
        None,
    ),
    Analysis(
        "best_value",
        "Cost",
        "Best value",
        f"The cheapest judge shown to be within {100 * MARGIN:g} points of the best in accuracy.",
        ranking.best_value,
        None,
        findings.best_value,
    ),
    Analysis(
        "cost_front",
        "Cost",
        "Elo against cost",
        "Numbered judges form the Pareto front: no other judge is both cheaper and better.",
        ranking.cost_front,
        charts.cost_front,
        findings.left_out,
    ),
    Analysis(
        "token_front",
        "Cost",
        "Elo against tokens",
        "Numbered judges form the Pareto front: no other judge is both briefer and better.",
        ranking.token_front,
        charts.token_front,
        findings.left_out,
    ),
    Analysis(
        "accuracy_by_type",
        "Failures",
        "Accuracy by failure type",
        "The percentage of each type's pairs that a judge got right.",
        failures.accuracy_by_type,
        charts.accuracy_by_type,
    ),
    Analysis(
        "class_bias",
        "Failures",
        "Class bias",
        "Predicted minus true share of each type, in points: blue is too often, amber too seldom.",
        failures.class_bias,
        charts.class_bias,
    ),
    Analysis(
        "position_bias",
        "Biases",
        "Position bias",
        "Verdict accuracy with the better side shown first, minus second, and a 95% interval.",
        biases.position_bias,
        charts.position_bias,
    ),
    Analysis(
        "self_preference",
        "Biases",
        "Self-preference",
        "A judge's Elo on one generator's pairs minus its Elo on the rest; ★ marks its own model.",
        biases.self_preference,
        charts.self_preference,
        findings.self_preference,
    ),
    Analysis(
        "confusion",
        "Judges",
        "Confusion",
        "Each row is a true type; its cells are the percentage that the judge named as each type.",
        failures.confusion,
        charts.confusion,
        judges=1,
    ),
    Analysis(
        "weakest_types",
        "Judges",
        "Weakest types",
        "The judge's accuracy with a 95% interval, beside the panel's on the same pairs.",
        failures.weakest_types,
        charts.weakest_types,
        judges=1,
    ),
    Analysis(
        "head_to_head",
        "Judges",
        "Head to head",
        "Who was right where both judged; only their disagreements tell them apart.",
        failures.head_to_head,
        charts.head_to_head,
        findings.head_to_head,
        judges=2,
    ),
    *(
        Analysis(
            f"cascade_by_{key}",
            "Pairs",
            f"Verification by {name}",
            "How many generated candidates passed all three checks, and where the rest stopped.",
            partial(benchmark.verification_cascade, by=column),
            charts.cascade,
        )
        for key, name, column in (
            ("domain", "domain", "domain"),
            ("type", "failure type", "failure_type"),
            ("behavior", "user behaviour", "user_behavior"),
        )
    ),
    Analysis(
        "curation",
        "Pairs",
        "Curation",
        "Elo rests on the rated pairs: those that tell judges apart, without the hardest few.",
        benchmark.curation,
        charts.curation,
    ),
    *(
        Analysis(
            f"difficulty_by_{key}",
            "Pairs",
            f"Difficulty by {name}",
            "Median, middle half and middle 90%; a judge solves half of the pairs at its own Elo.",
            partial(benchmark.pair_difficulty, by=column),
            charts.pair_difficulty,
        )
        for key, name, column in (
            ("domain", "domain", "domain"),
            ("type", "failure type", "label_type"),
            ("behavior", "user behaviour", "user_behavior"),
        )
    ),
    Analysis(
        "noise_over_elo",
        "Pairs",
        "Audit labels over pair Elo",
        "Each label, from the hardest pair down: noise that climbs early is what a cut removes.",
        benchmark.noise_over_elo,
        charts.noise_over_elo,
    ),
    Analysis(
        "rank_agreement",
        "Stability",
        "Other ways to rank",
        "How closely the order survives each change; 1 is the same order. EIP is a PageRank.",
        stability.rank_agreement,
        charts.rank_agreement,
    ),
    Analysis(
        "subsample_stability",
        "Stability",
        "Fewer pairs",
        "The ranking on random subsets of the pairs; the bands span nine draws in ten.",
        stability.subsample_stability,
        charts.subsample_stability,
    ),
)
ANALYSES = {analysis.key: analysis for analysis in _ALL}
