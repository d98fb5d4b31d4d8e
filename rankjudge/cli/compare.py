"""`rankjudge compare`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rankjudge.cli import options, output
from rankjudge.cli.tables import print_table
from rankjudge.core.errors import InputError

GATE_FAILED = 3


def compare(
    source: Annotated[str, typer.Argument(help="A run with both judges, or with the base judge.")],
    other: Annotated[str | None, typer.Argument(help="A run with the new judge.")] = None,
    base: Annotated[
        str | None, typer.Option(metavar="JUDGE", help="The judge to keep up with.")
    ] = None,
    new: Annotated[str | None, typer.Option(metavar="JUDGE", help="The judge on trial.")] = None,
    margin: Annotated[
        float | None,
        typer.Option(
            help="Fail unless the new judge is shown to be at most this far behind: 0.02."
        ),
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="BOUND", help='A bound on the new judge, "miss_rate<=0.1"; repeat for more.'
        ),
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a summary for a pull request.")
    ] = None,
    criterion: Annotated[
        Literal["joint", "verdict-round", "verdict"] | None,
        typer.Option(
            help="What a judge must get right.",
            show_default="balanced accuracy for pass/fail judges, else all that both answer",
        ),
    ] = None,
    part: options.Part = None,
    column: options.Columns = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Test whether a new version of a judge is worse. Exits 3 if the gate fails.

    The test is paired, on the labelled items that both judges were asked; one whose text differs
    between the runs is left out. Where a label was added or corrected, the base's answers are
    scored by the new run's. With two sources, a lone judge in each needs no name.
    Judges that pass or fail conversations are compared by balanced accuracy, and others by the
    strictest criterion that both answer. A pointwise judge that diagnoses pairs must keep both.

    `--require` bounds the new judge's figure, not its interval: `miss_rate`, `false_alarm_rate`,
    `accuracy`, `invalid_rate`, `coverage` or `cost_per_match_usd`, among others; or `broken`, the
    count of items on which it does worse than the base. The outcome `same` means that no item
    differs, or that the interval lies within the margin on both sides.
    """
    from rankjudge.leaderboard import gate
    from rankjudge.leaderboard.gate_result import HEADER
    from rankjudge.readers.files import write_file
    from rankjudge.readers.table_files import TABLE_SUFFIXES

    if markdown and (markdown.is_dir() or markdown.suffix.lower() in TABLE_SUFFIXES):
        raise InputError(
            f"--markdown takes a file for the summary, such as gate.md, not {markdown}."
        )
    result = gate.compare(
        source,
        other,
        base=base,
        new=new,
        margin=margin,
        require=require or (),
        criterion=criterion,
        part=part,
        columns=options.column_names(column),
    )
    if markdown:
        write_file(markdown, result.markdown())
    if as_json:
        output.print_json(result.to_dict())
    else:
        if rows := result.rows():
            print_table(f"Base: {result.base}. New: {result.new}", HEADER, rows)
        verdict = f"Gate {'passed' if result else 'failed'}."
        for line in (result.finding(), *result.listed(), verdict, *result.checks()):
            output.say(line)
        output.note(*result.notes, *result.source_notes)
    if not result:
        raise typer.Exit(GATE_FAILED)
