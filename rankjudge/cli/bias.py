"""`rankjudge bias`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankjudge.cli import options, output
from rankjudge.core.text import counted

if TYPE_CHECKING:
    from rankjudge.analysis.bias.findings import Finding

_TITLES = {"position": "Position", "verbosity": "Verbosity", "self_enhancement": "Self-enhancement"}


def bias(
    source: Annotated[str, typer.Argument(help="Items, as for `judge`, or an MT-Bench folder.")],
    judge: Annotated[str, typer.Option(metavar="MODEL", help="The judge to probe.")],
    rewriter: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Rewords the padding. Default: stock phrases."),
    ] = None,
    votes: Annotated[
        list[Path] | None,
        typer.Option(help="MT-Bench: other voters; repeat for more. Default: the folder's."),
    ] = None,
    reference: Annotated[
        str | None, typer.Option(help="MT-Bench: a name in reference_answer/, a file or `none`.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Where replies are stored. Default: where judging does.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Matches for each probe.")] = None,
    column: options.Columns = None,
    seed: options.Seed = 0,
    concurrency: options.Concurrency = None,
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    wait: options.Wait = None,
    dry_run: options.DryRun = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Measure a judge's position bias, verbosity bias and self-enhancement.

    The judge may be a model, a reward model, a baseline, a jury or, on items, a function. Each
    match or padded answer takes two calls, whose replies are shared with `judge` and `mtbench
    judge`; no matches are written. Without `--limit`, an MT-Bench folder plays every two models on
    every turn. A probe that the source cannot support says why, and singles allow only verbosity.

    The default padding repeats each item's first line behind a stock phrase. That is free but easy
    to see through; use one `--rewriter` for all the judges that you compare.

    On an MT-Bench folder the other voters are its `votes/` and `model_judgment/`. If any are human,
    only they count; otherwise all outside the judge's family do, apart from baselines and juries.
    """
    from rankjudge.analysis.bias import measure_bias

    result = measure_bias(
        source,
        options.model_argument(judge),
        rewriter=options.model_argument(rewriter) if rewriter else None,
        votes=votes or (),
        reference=reference,
        columns=options.column_names(column),
        out=out,
        limit=limit,
        seed=seed,
        concurrency=concurrency,
        max_cost=max_cost,
        batch=batch,
        wait=wait,
        dry_run=dry_run,
    )
    if not (as_json or dry_run):
        output.say(f"Biases of {result.judge}, with 95% intervals")
        for name, finding in result.findings.items():
            _print_finding(_TITLES[name], finding)
    output.conclude(result, dry_run, as_json)


def _print_finding(title: str, finding: "Finding") -> None:
    reading = finding.reading or f"not measured. {finding.reason}"
    matches = f" ({counted(finding.matches, 'match')})"
    output.say(f"\n{title}: {reading}{matches if finding.matches else ''}")
    for name, estimate in finding.shares.items():
        output.say(f"  {name.replace('_', ' '):<22}{estimate.percent()}")
    if finding.lean:
        output.say(f"  {'lean':<22}{finding.lean.points()}: {finding.lean_is}")
