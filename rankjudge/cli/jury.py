"""`rankjudge jury`."""

from typing import Annotated

import typer

from rankjudge.cli import options, output
from rankjudge.cli.tables import print_table


def jury(
    sources: options.Sources,
    max_cost_per_pair: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="For all the members together.")
    ] = None,
    max_size: Annotated[int, typer.Option(min=1, help="The most members.")] = 5,
    criterion: options.Criterion = None,
    seed: options.Seed = 0,
    column: options.Columns = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Find the best jury in recorded matches, and score it on pairs that did not choose it.

    It calls no model. It chooses on half of the documents and scores on the other half, beside the
    best single judge. Every jury of up to three of the 72 best judges is tried, and larger ones
    grow from the best five of each size. List the members in the order printed.

    A judge is left out if it was scored on under 90% of the pairs, or if its cost is unknown under
    a cost limit. Baselines and local models count as free. Where no costs are recorded, only the
    size limit holds.
    """
    from rankjudge.judging.jury_search import best_jury

    result = best_jury(
        sources,
        max_cost_per_pair=max_cost_per_pair,
        max_size=max_size,
        criterion=criterion,
        seed=seed,
        columns=options.column_names(column),
    )
    if as_json:
        output.print_json(result.to_dict())
    else:
        rows = [
            (
                kind,
                "\n".join(choice.members),
                "-" if choice.cost_per_pair_usd is None else f"${choice.cost_per_pair_usd:.4g}",
                f"{choice.choosing_accuracy:.1%}",
                choice.accuracy.percent(),
            )
            for kind, choice in (("Best jury", result.jury), ("Best judge", result.single))
        ]
        item = "single" if result.balanced else "pair"
        title = (
            "Balanced accuracy"
            if result.balanced
            else f"Accuracy by {result.criterion} correctness"
        )
        header = (
            "",
            "Members",
            f"Cost per {item}",
            "On the half that chose it",
            "Held out (95% interval)",
        )
        print_table(title, header, rows, left=(0, 1))
        output.say(
            f"{result.juries_tried:,} juries of {result.candidates} judges were tried on "
            f"{result.choosing_pairs:,} {item}s; {result.held_out_pairs:,} were held out, "
            f"split by {result.split_by.replace('pair', item)}."
        )
        if len(result.jury.members) == 1:
            output.say("No jury within the limits beat the best judge where it was chosen.")
        else:
            reading = ("no clear difference", "the jury is better", "the jury is worse")
            output.say(f"Jury minus judge: {result.gain.points()}; {reading[result.gain.sign]}.")
    output.note(*result.notes)
