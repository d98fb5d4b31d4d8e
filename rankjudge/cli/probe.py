"""`rankjudge probe`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rankjudge.cli import output
from rankjudge.cli.tables import print_table
from rankjudge.core.text import percent_interval


def probe(
    source: Annotated[
        str, typer.Argument(help="`starter`, a judged run or release folder, or a Hub id.")
    ],
    recipe: Annotated[
        str, typer.Option(help="`paper` (one GPU), `cpu` (a laptop) or a YAML file.")
    ] = "paper",
    out: Annotated[Path | None, typer.Option(help="Default: runs/NAME-probe-RECIPE.")] = None,
    model: Annotated[str | None, typer.Option(help="Another base model: Hub id or folder.")] = None,
    pairs_per_band: Annotated[int | None, typer.Option(help="Pairs to train each on.")] = None,
    seeds: Annotated[int | None, typer.Option(help="Adapters to train for each band.")] = None,
    match_types: Annotated[
        bool, typer.Option("--match-types", help="Give all bands the same mix of failure types.")
    ] = False,
    corrupt: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Add a control with this share of wrong labels."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Audit labels, in place of the source's own.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seed for the split and for training.")] = None,
    memory_gb: Annotated[
        float | None, typer.Option(help="GiB to stay within. Default: what is free.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show bands, sizes and tokens; load no weights.")
    ] = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Test the hardest pairs for label noise, by training a LoRA judge on each band of Elo.

    Only pairs labelled with a verdict, round and type are used, and those over the recipe's
    `max_length` are left out, never cut. Pairs that curation or the audit rejected stay in the
    bands, as they are the ones in question. A seeded hash orders pairs of equal Elo. All bands
    shrink to the smallest, which needs three pairs.

    The evaluation set is the pairs that a person audited as clean, or a seeded share of their
    documents if those hold over half of all pairs. With fewer than five, it is a hold-out of whole
    documents, stratified by type, without audited noise. Pairs that share a document, twin or base
    stay on one side.

    A rerun keeps finished adapters and resumes the rest from a checkpoint. `--seeds` and
    `--corrupt` can be added later; any other change needs another folder.
    """
    from rankjudge.probe import run

    result = run.probe(
        source,
        recipe,
        out=out,
        labels=labels,
        dry_run=dry_run,
        tell=output.tell,
        model=model,
        pairs_per_band=pairs_per_band,
        seeds=seeds,
        match_types=match_types or None,
        corrupt=corrupt,
        seed=seed,
        memory_gb=memory_gb,
    )
    if result is None:  # another process prints it
        return
    if as_json:
        output.print_json(result)
    else:
        _print_plan(result)
        if not dry_run:
            _print_results(result)
    output.tell(*result["notes"])
    if not dry_run:
        output.tell(f"results.json, chart.html and the adapters are in {result['out']}.")
        if not result["complete"]:
            raise typer.Exit(1)


def _print_plan(plan: dict[str, Any]) -> None:
    def sizes(sample: dict[str, Any]) -> list[str]:
        return [f"{sample[name]:,}" for name in ("pairs", "documents", "tokens", "longest")]

    rows = [
        [
            b["band"],
            f"{b['elo_high']:.0f} to {b['elo_low']:.0f}",
            b["available"],
            *sizes(b["samples"][0]),
        ]
        for b in plan["bands"]
    ]
    print_table(
        f"Bands for {plan['recipe']['model']}",
        ["Band", "Pair Elo", "In band", "Used", "Documents", "Tokens", "Longest"],
        [*rows, ["evaluation", "", "", *sizes(plan["evaluation"])]],
    )
    output.say(f"Evaluation set: {plan['evaluation']['description']}.")
    output.say(
        f"{plan['adapters']} adapters: {plan['training_tokens']:,} tokens in training and "
        f"{plan['evaluation_tokens']:,} in evaluation."
    )


def _print_results(result: dict[str, Any]) -> None:
    def cell(figures: dict[str, Any]) -> str:
        return percent_interval(figures["accuracy"], figures["low"], figures["high"])

    print_table(
        f"Accuracy on {result['scored']} pairs, with 95% intervals",
        ["Trained on", "Joint", "Type"],
        [[row["band"], cell(row["joint"]), cell(row["type"])] for row in result["results"]],
    )
    output.say(result["conclusion"])
