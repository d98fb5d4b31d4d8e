"""`rankjudge audit`."""

from pathlib import Path
from typing import Annotated

import typer

from rankjudge.cli import options, output
from rankjudge.cli.tables import print_table
from rankjudge.core.errors import InputError


def audit(
    sources: options.Sources,
    top: Annotated[int, typer.Option(min=1, help="Pairs to list; --json has them all.")] = 20,
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Write every pair to a new sheet, for labelling."),
    ] = None,
    labels: options.Labels = None,
    column: options.Columns = None,
    as_json: output.JsonFlag = False,
) -> None:
    """List the pairs most likely to be mislabelled, with the answer that strong judges prefer.

    It uses the judges' diagnoses, or else their verdicts, or else `correct` alone, and names this
    `basis`. `score` estimates the chance of a wrong label. `planted_*` is the label and
    `preferred_*` the strong judges' answer, each with its share of the weighted vote. It warns of
    fewer than five judges a pair, no strong one, or judges that contradict 30% of the labels.

    In the sheet, set `label` to `clean`, `ambiguous` or `noise`. A sheet never replaces a file, and
    text that would run as a formula gets a leading apostrophe, which is dropped on reading. Without
    `--labels`, commands read a run's `audit.csv` or a release's `audit_label`.
    """
    from rankjudge.analysis import open_study
    from rankjudge.analysis.audit import audit, listing
    from rankjudge.readers.files import write_file

    sheet = sheet and sheet.expanduser()
    if sheet and sheet.suffix.lower() != ".csv":
        raise InputError(f"--sheet takes the name of a .csv file, not {sheet}.")
    if sheet and sheet.exists():
        raise InputError(f"{sheet} already exists, and may hold labels; give --sheet a new name.")
    study = open_study(sources, labels=labels, columns=options.column_names(column))
    study.results.check_labelled("An audit")
    found = audit(study)
    if sheet:
        write_file(sheet, found.sheet())
        output.tell(f"Wrote {sheet}. Fill in its label column with clean, ambiguous or noise.")
    if as_json:
        output.print_json(found.to_dict())
    else:
        columns = listing(found, top, study.results.matches.places())
        items = "items" if study.results.knows("label_passed") else "pairs"
        title = f"The most suspect of {len(found.suspects):,} {items}, from {found.basis}"
        rows = zip(*columns.values(), strict=True)
        print_table(title, list(columns), rows, left=range(len(columns)))
        output.say(f"{found.finding} {found.explanation}")
    output.note(*found.warnings, *study.results.matches.notes)
