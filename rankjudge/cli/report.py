"""`rankjudge report`."""

from pathlib import Path
from typing import Annotated

import typer

from rankjudge.cli import options, output


def report(
    sources: options.Sources,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The file to write.")],
    title: Annotated[str, typer.Option(help="The page's heading.")] = "Judge leaderboard",
    method: options.Method = "calibrated",
    trim: options.Trim = None,
    criterion: options.Criterion = None,
    labels: options.Labels = None,
    part: options.Part = None,
    column: options.Columns = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Write the leaderboard and every chart into one HTML file that opens offline.

    The file has about 5 MB and fetches nothing. An analysis that the sources cannot support is
    listed at its end with the reason, and under `absent` in `--json`.
    """
    from rankjudge.analysis import open_study
    from rankjudge.analysis.report import write_report

    study = open_study(
        sources,
        method=method,
        trim=trim,
        criterion=criterion,
        labels=labels,
        part=part,
        columns=options.column_names(column),
    )
    absent = write_report(study, out, title=title)
    if as_json:
        output.print_json({"out": str(out), "absent": absent, "notes": study.ratings.notes})
    else:
        output.say(f"Wrote {out}.")
    output.note(*study.ratings.notes)
