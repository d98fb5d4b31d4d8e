"""The leaderboard and every analysis, as one HTML file that fetches nothing."""

from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import orjson

from rankjudge.analysis import masthead, style
from rankjudge.analysis.audit import audit, listing
from rankjudge.analysis.board import study_board
from rankjudge.analysis.registry import ANALYSES
from rankjudge.analysis.study import Study
from rankjudge.core.errors import InputError
from rankjudge.readers.files import write_file

_SUSPECTS = 15


def write_report(
    study: Study, out: str | PathLike[str], *, title: str = "Judge leaderboard"
) -> dict[str, str]:
    """Write the report, and return why each analysis that it lacks is absent."""
    from plotly.offline import get_plotlyjs

    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"The report is one .html file; {out} is not.")
    exhibits = [analysis(study) for analysis in ANALYSES.values() if not analysis.judges]
    about_judges = [analysis for analysis in ANALYSES.values() if analysis.judges]
    each = [[analysis(study, judge) for judge in study.ranked] for analysis in about_judges]
    # One that some judge can show stands for the rest, whose own cards say why they cannot.
    exhibits += [next((shown for shown in row if not shown.absent), row[0]) for row in each]
    by_judge = zip(*(row for row in each if not all(shown.absent for shown in row)), strict=True)
    found = audit(study)
    page = (
        templates()
        .get_template("report.html.jinja")
        .render(
            title=title,
            study=study,
            board=study_board(study),
            sections=dict.fromkeys(analysis.section for analysis in ANALYSES.values()),
            exhibits=exhibits,
            by_judge=list(by_judge),
            audit=found,
            suspects=listing(found, _SUSPECTS),
            plotly=get_plotlyjs(),
        )
    )
    write_file(path, page)
    return {shown.analysis.key: shown.absent for shown in exhibits if shown.absent}


def templates(*folders: Path) -> jinja2.Environment:
    """The report's templates and those in `folders`, with all text escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("page")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(masthead=masthead, style=style)
    environment.policies.update({"json.dumps_function": _json, "json.dumps_kwargs": {}})
    return environment


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()
