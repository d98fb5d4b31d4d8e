"""`rankjudge release`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankjudge.cli import board, options, output
from rankjudge.cli.tables import print_table

if TYPE_CHECKING:
    from rankjudge.release.make import Release
    from rankjudge.release.shortcuts import Predictor, Shortcuts


def release(
    sources: Annotated[
        list[str], typer.Argument(help="Run folders, files of items or matches, or releases.")
    ],
    version: Annotated[str, typer.Option(metavar="X.Y.Z", help="The release's version.")],
    out: Annotated[Path, typer.Option(help="The release folder.")],
    title: Annotated[str | None, typer.Option(help="The card's title.")] = None,
    description: Annotated[str | None, typer.Option(help="The card's opening text.")] = None,
    license: Annotated[str | None, typer.Option(help="Such as cc-by-4.0.")] = None,
    provenance: Annotated[
        list[str] | None,
        typer.Option(help="A source of the documents and its licence; repeat for more."),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option("--limitation", help="A limit for the card to state; repeat for more."),
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="The language of the items that state none.")
    ] = None,
    trim: options.Trim = None,
    criterion: options.Criterion = None,
    labels: options.Labels = None,
    column: options.Columns = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a different release in --out.")
    ] = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Turn runs into a versioned dataset folder with a manifest and a card.

    With the same library versions, the same sources in any order give the same bytes. An earlier
    release among them passes its card text on. Sources that disagree about an item, a failure type
    or a judge's set-up are refused. Items of the `agent` taxonomy keep it; other sources' types are
    merged. Judges that do not answer `--criterion` stand beside the board.

    A pair that the audit rejected has `kept` false, and neither it nor its twin is in `preference`
    or `singles`. The audit's notes are not released. Its column `audit_model` names the model that
    gave a label, and `audit_sample` says why the pair was reread. If some say `random`, the card
    estimates the share of wrong labels: the errors found, plus the random pairs' rate over those
    that nobody reread.

    Names lose their URLs and paths: `server:ID@URL` becomes `server:ID` (or `server:ID #2`), and
    `local:/home/me/probe` becomes `local:probe`.
    """
    from rankjudge.release.make import make_release

    result = make_release(
        sources,
        version=version,
        out=out,
        title=title,
        description=description,
        license=license,
        provenance=provenance or (),
        limits=limits or (),
        language=language,
        trim=trim,
        criterion=criterion,
        labels=labels,
        columns=options.column_names(column),
        overwrite=overwrite,
    )
    if as_json:
        output.print_json(result.to_dict())
    else:
        print_release(result)
    output.tell(*result.notes)


def print_release(result: "Release") -> None:
    if result.ratings:
        board.print_board(result.ratings)
    print_shortcuts(result.shortcuts)
    output.say(repr(result))


def print_shortcuts(shortcuts: "Shortcuts") -> None:
    if not shortcuts.length.scored:
        return
    print_table(
        "Shortcuts: how often each picks the sound conversation (chance is 50%; * is beyond it)",
        ("Failure type", "Items", *(row.name for row in shortcuts.predictors)),
        (
            (name, f"{guesses.length.scored:,}", *map(_share, guesses.predictors))
            for name, guesses in shortcuts.rows
        ),
    )
    if not shortcuts.stock_phrases:
        return
    print_table(
        "Stock phrases that give a failure type away",
        ("Failure type", "Phrase", "Its flawed rounds", "Other rounds"),
        (
            (
                row.failure_type,
                row.phrase,
                f"{row.flawed_rounds:,} of {row.of_flawed_rounds:,}",
                f"{row.other_rounds:,} of {row.of_other_rounds:,}",
            )
            for row in shortcuts.stock_phrases
        ),
        left=(0, 1),
    )


def _share(row: "Predictor") -> str:
    return "-" if row.accuracy is None else f"{'* ' * row.beats_chance}{row.accuracy:.0%}"
