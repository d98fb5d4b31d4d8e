"""`rankjudge recipe`."""

from pathlib import Path
from typing import Annotated

import typer

from rankjudge.cli import board, build, options, output, release


def recipe(
    file: Annotated[
        Path, typer.Argument(help="A YAML file with build, judge and release sections.")
    ],
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    wait: options.Wait = None,
    dry_run: options.DryRun = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Build, judge and release with one command. Run it again to go on.

    The sections are the keyword arguments of `build`, `judge` and `make_release`, checked before
    the first call, with paths from the recipe's folder. One may be left out; without `build`,
    `judge` needs `pairs` and `out`. `build` may be a list, each with its own `out`; in a build from
    logs, `take: paired` goes on with its pairs in place of its singles.

    `accept_shortfall: true` goes on with fewer pairs than asked for, and `accept_unscored: true`
    releases although calls to judges failed. `--max-cost` covers all stages together, and
    `--dry-run` estimates the first unfinished one.
    """
    from rankjudge.release.recipe import run_recipe

    result = run_recipe(file, dry_run=dry_run, max_cost=max_cost, batch=batch, wait=wait)
    if as_json:
        output.print_json(result.to_dict())
    else:
        for built in result.builds:
            (build.print_estimate if dry_run and built.unfinished else build.print_cascade)(built)
        if result.release:
            release.print_release(result.release)
        elif result.judge and result.judge.ratings:
            board.print_board(result.judge.ratings)

    for stage in filter(None, (*result.builds, result.judge)):
        output.tell(*stage.messages())
    output.tell(*(result.release.notes if result.release else ()), *result.notes)
    if result.complete:
        return
    if dry_run:
        output.tell(f"A dry run cannot see past the {result.stopped_at} stage until that is done.")
        return
    output.tell(
        f"The {result.stopped_at} stage is not finished; the same command goes on from there."
    )
    raise typer.Exit(1)
