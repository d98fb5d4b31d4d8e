"""`rankjudge discover`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankjudge.cli import options, output
from rankjudge.cli.tables import print_table

if TYPE_CHECKING:
    from rankjudge.generation.discovery.run import Discovery


_OUT = Path("runs/discovery")


def discover(
    logs: Annotated[list[Path], typer.Argument(help="Files of dialogues, or an MT-Bench folder.")],
    model: Annotated[str, typer.Option(metavar="MODEL", help="The model that labels them.")],
    out: Annotated[Path, typer.Option(help="Where replies and results go.")] = _OUT,
    taxonomy: Annotated[
        Path | None, typer.Option(help="The taxonomy to test and extend: a file, or `agent`.")
    ] = None,
    column: options.Columns = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Label this many dialogues.")] = None,
    min_dialogues: Annotated[
        int, typer.Option(min=1, help="Propose a type only if it is seen in this many.")
    ] = 2,
    concurrency: options.Concurrency = None,
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    wait: options.Wait = None,
    dry_run: options.DryRun = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Measure a taxonomy's coverage of real dialogues, and propose the failure types it lacks.

    One call lists each dialogue's failures: of a known type, generic (a wrong fact, a slip in
    arithmetic), or new. A quotation that is not in the named round is discarded. New failures are
    then merged into types. Coverage is the share of those not generic that the taxonomy has.

    A repeated dialogue counts once, and one that is the start of another is skipped.
    `findings.jsonl` lists every failure. `taxonomy.yaml` has the proposals with their evidence, and
    is never overwritten: another result goes to `taxonomy-2.yaml`. `build --logs` with the same
    model, taxonomy and folder reuses these calls.
    """
    from rankjudge.generation.discovery import run

    result = run.discover(
        logs,
        model=options.model_argument(model),
        out=out,
        taxonomy=taxonomy,
        columns=options.column_names(column),
        limit=limit,
        min_dialogues=min_dialogues,
        concurrency=concurrency,
        max_cost=max_cost,
        batch=batch,
        wait=wait,
        dry_run=dry_run,
    )
    if not as_json and result.taxonomy_file and (coverage := result.coverage()):
        _print_discovery(result, coverage)
    output.conclude(result, dry_run, as_json)


def _print_discovery(result: "Discovery", coverage: dict[str, Any]) -> None:
    rows = [(name, count, "") for name, count in coverage["by_type"].items()]
    rows += [
        (f"{one.failure.name} (proposed)", len(one.evidence), one.failure.description)
        for one in result.proposals
    ]
    title = f"Failures in {result.labelled:,} dialogues"
    print_table(title, ("Type", "Found", ""), rows, left=(0, 2))
    if coverage["share"] is not None:
        low, high = coverage["interval"]
        output.say(
            f"The taxonomy covers {coverage['covered']:,} of "
            f"{coverage['covered'] + coverage['uncovered']:,} failures: {coverage['share']:.0%} "
            f"(95% interval {low:.0%} to {high:.0%})."
        )
    output.say(f"{coverage['single_turn']:,} generic single-turn errors are out of scope.")
    output.say(f"Review {result.taxonomy_file}, then pass it to `rankjudge build --taxonomy`.")
