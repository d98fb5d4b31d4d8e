"""`rankjudge judge`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from rankjudge.cli import options, output


def judge(
    source: Annotated[
        str,
        typer.Argument(help="`starter`, a file of pairs or logs, a run, a release or a Hub id."),
    ],
    judges: Annotated[
        list[str] | None,
        typer.Option(
            "--judge", metavar="MODEL", help="A judge; repeat for more. Default: baselines."
        ),
    ] = None,
    roster: Annotated[Path | None, typer.Option(help="A YAML list of judges.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The run folder. Default: SOURCE if it is one, else runs/NAME."),
    ] = None,
    column: options.Columns = None,
    protocol: Annotated[
        str,
        typer.Option(
            help="For pairs: `pairwise` shows both conversations, `pointwise` each alone."
        ),
    ] = "pairwise",
    context: Annotated[bool, typer.Option(help="Show judges the document.")] = True,
    analysis: Annotated[bool, typer.Option(help="Ask for reasoning before the answer.")] = True,
    both_orders: Annotated[
        bool, typer.Option("--both-orders", help="Also judge with the conversations exchanged.")
    ] = False,
    repeats: Annotated[
        int | None, typer.Option(min=1, help="Ask each question this many times, to measure noise.")
    ] = None,
    prompt: Annotated[
        list[Path] | None,
        typer.Option(help="Your own prompt, which shows {{ conversation }}; repeat to compare."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="For judges that give a score: the one that still passes.")
    ] = None,
    taxonomy: Annotated[
        Path | None, typer.Option(help="Failure types to show, where SOURCE does not record them.")
    ] = None,
    part: options.Part = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Judge this many items, across types and domains.")
    ] = None,
    seed: options.Seed = 0,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Go on even if most first replies are unreadable.")
    ] = False,
    concurrency: options.Concurrency = None,
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    wait: options.Wait = None,
    dry_run: options.DryRun = False,
    mistakes: options.Mistakes = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Run judges over pairs or single conversations, and print their leaderboard.

    It exits 1 while a call has failed or is awaited, and a rerun asks only for what is missing.
    `--limit` takes items from each domain and type in turn, twins together, and a larger limit
    keeps those of a smaller one. Baselines alone leave no new folder, and a second source called
    NAME goes to `runs/NAME-2`.

    A judge's other settings go in braces, as in `--judge '{model: MODEL, higher: worse}'`.

    A run remembers a source's `--column` options, and takes in its changes when it is judged
    again. If only a label changed, every judge is credited against the new one. An item that is
    deleted, or whose text is edited, loses its matches.

    When a judge's prompt, settings, weights or `version` change, or a
    function answers otherwise, its matches so far are kept under `earlier/`, for `compare`.
    `--limit` and `--part` remove nothing, and replies stay in the store. A file that has moved
    counts as an earlier source if it holds more than half of that source's items.

    Your own prompt or function stops, with exit status 2, if most of its first ten replies cannot
    be read. Mend its settings, and the stored replies are read again. `batch:` and `local:` models,
    and functions that compare two conversations, are never stopped.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own takes a sixth more
    from rankjudge.cli.board import print_board
    from rankjudge.cli.error_rates import mistakes_in, print_mistakes
    from rankjudge.judging import run

    with redirect_stdout(sys.stderr):  # a function judge may print
        result = run.judge(
            source,
            [options.model_argument(model) for model in judges or ()],
            roster=roster,
            out=out,
            columns=options.column_names(column),
            repeats=repeats,
            part=part,
            keep_going=keep_going,
            protocol=protocol,
            context=context,
            analysis=analysis,
            both_orders=both_orders,
            prompt=prompt,
            threshold=threshold,
            taxonomy=taxonomy,
            limit=limit,
            seed=seed,
            concurrency=concurrency,
            max_cost=max_cost,
            batch=batch,
            wait=wait,
            dry_run=dry_run,
        )
    wrong = mistakes_in(result.ratings, result.judges) if mistakes and result.ratings else {}
    if as_json and wrong:
        output.print_json(result.to_dict() | wrong)
    elif result.ratings and not as_json:
        print_board(result.ratings, highlight=result.judges)
        if wrong:
            print_mistakes(**wrong)
    if dry_run and not as_json and not result.messages():
        output.say("These judges make no call.")
    saved = result.folder / "matches.parquet" if result.folder and result.matches.num_rows else None
    closing = [f"The matches are in {saved}."] if saved else []
    try:
        output.conclude(result, dry_run, as_json, *closing)
    except typer.Exit:
        if result.unreadable:  # running it again would not help
            raise typer.Exit(2) from None
        raise
