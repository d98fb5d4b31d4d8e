"""MT-Bench results and agreement in the terminal."""

from typing import Any

from rankjudge.cli import output
from rankjudge.cli.tables import print_table
from rankjudge.mtbench.agreement_rates import Agreement
from rankjudge.mtbench.standings import Results

_MEASURES = ("With ties", "Kappa", "Without ties", "Kappa")


def print_results(results: Results) -> None:
    graded = results.kind == "single"
    form, turns = ".4f" if graded else ".1%", sorted(results.labels("turns"), key=int)
    columns = {"Score": ("score", form), "±": ("ci95", ".2f")}
    columns |= {"Judged": ("judged", ","), "Failed": ("failed", ",")}
    if not graded:
        columns = {"Elo": ("elo", ".0f"), "±": ("ci95", ".0f"), "Win rate": ("win_rate", form)}
        columns |= {"Wins": ("wins", ","), "Losses": ("losses", ","), "Ties": ("ties", ",")}
    rows = [
        [
            _name(model),
            *(_cell(model[key], spec) for key, spec in columns.values()),
            *(_cell(model["turns"].get(turn), form) for turn in turns),
        ]
        for model in results.models
    ]
    against = f", against {results.baseline}" if results.baseline else ""
    output.say(f"From {results.source}{against}.")
    header = ["Model", *columns, *(f"Turn {turn}" for turn in turns)]
    print_table("Mean scores" if graded else "Elo and win rates", header, rows)
    if categories := results.labels("categories"):
        form = ".2f" if graded else form
        rows = [
            [model["model"], *(_cell(model["categories"].get(name), form) for name in categories)]
            for model in results.models
        ]
        print_table("By category", ["Model", *categories], rows)
    output.say("± is a 95% interval, clustered by question.")
    if results.length_elo is not None:
        output.say(
            "Elo is controlled for length: an answer twice as long as the other gained "
            f"{results.length_elo:+.0f} Elo. Win rates are as observed."
        )


def print_agreement(result: Agreement) -> None:
    by_turn, by_gap = [], []
    for comparison in result.comparisons:
        voters = " and ".join(comparison["voters"])
        turns = comparison["turns"] | ({"all": comparison} if len(comparison["turns"]) > 1 else {})
        by_turn += [[voters, turn, *_measures(found)] for turn, found in turns.items()]
        by_gap += [
            [voters, "{:.0%} to {:.0%}".format(*band["gap"]), band["model_pairs"], *_measures(band)]
            for band in comparison["by_gap"]
        ]
    print_table("Agreement", ["Voters", "Turn", *_MEASURES], by_turn)
    header = ["Voters", "Gap", "Model pairs", *_MEASURES]
    print_table("By the two models' win-rate gap, in the second voter's votes", header, by_gap)


def _name(model: dict[str, Any]) -> str:
    flags = [
        f"group {model['group']}" if f == "disconnected" else f for f in model.get("flags", ())
    ]
    return f"{model['model']} ({', '.join(flags)})" if flags else str(model["model"])


def _measures(found: dict[str, Any]) -> list[str]:
    cells = []
    for measure in (found["with_ties"], found["without_ties"]):
        share = f"{measure['agreed']}/{measure['total']} ({_cell(measure['rate'], '.0%')})"
        cells += [share, _cell(measure["kappa"], ".2f")]
    return cells


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
