"""Judges as gates in the terminal: their error rates, their mistakes, and unlabelled items."""

import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rankjudge.cli import output
from rankjudge.cli.tables import print_table
from rankjudge.core.text import counted

if TYPE_CHECKING:
    from rankjudge.leaderboard import Ratings

Row = Mapping[str, Any]

_DETAILED = 8  # judges with a breakdown of their misses; --json and the report have all
_SHOWN = 20  # mistakes of one kind by one judge
_EXCERPT = 900  # characters


def rate_columns() -> dict[str, Callable[[Row], str]]:
    return {
        "Misses": _percent("miss_rate"),
        "False alarms": _percent("false_alarm_rate"),
        "Balanced accuracy": _percent("balanced_accuracy"),
    }


def print_error_rates(ratings: "Ratings", highlight: Collection[str] = ()) -> None:
    """With `highlight`, other judges have a row for comparison and no breakdown."""
    compared = [vars(row) for row in ratings.judges if row.judge in ratings.errors]
    rows = [row for row in compared if not highlight or row["judge"] in highlight]
    scores = {"AUC": _auc, "Threshold": _threshold}
    scores = {name: cell for name, cell in scores.items() if any(map(cell, rows))}
    if not (rows and _print("One conversation at a time", compared, rate_columns() | scores)):
        return
    output.say(
        "A miss is a flawed conversation passed, and a false alarm a sound one flagged. "
        "An unreadable reply counts as one or the other. In brackets: 95% intervals."
    )
    suggested = [
        {"judge": row["judge"], **found}
        for row in rows
        if not ratings.decisions[row["judge"]].held_out
        and (found := ratings.errors[row["judge"]]["suggested"])
    ]
    title = "Suggested thresholds, checked on documents that did not choose them"
    _print(title, suggested, {"Threshold": _threshold} | rate_columns())
    judges = [row["judge"] for row in rows[:_DETAILED]]
    for key, heading in (("failure_type", "Failure type"), ("position", "Flaw comes")):
        name = "misses_by_type" if key == "failure_type" else "misses_by_position"
        found = [{part[key]: part for part in ratings.errors[judge][name]} for judge in judges]
        groups = list(dict.fromkeys(group for own in found for group in own))
        if len(groups) > 1 and any(part["miss_rate"] for own in found for part in own.values()):
            cells = [[group, *(_missed(own.get(group)) for own in found)] for group in groups]
            title = "Misses by type" if key == "failure_type" else "Misses by how late the flaw is"
            print_table(title, [heading, *judges], cells)


def print_unlabelled(ratings: "Ratings") -> None:
    if not (found := ratings.unlabelled):
        return
    columns = {
        "Answered": lambda row: f"{row['answered']:,}",
        "Flags": _percent("flag_rate"),
        "Mean score": _number("mean_score", ".3g"),
        "Prefers A": _percent("prefers_a"),
        "True failure rate": _percent("failure_rate"),
        "Flips": _percent("flip_rate"),
        "From labels": _number("labelled", ","),
    }
    _print(f"{counted(found['items'], 'item')} with no label", found["judges"], columns)
    if found["note"]:
        output.say(found["note"])
    columns = {
        "Against": lambda row: row["other"],
        "Items": _number("items", ","),
        "Agreement": _percent("agreement"),
        "Kappa": _number("kappa", ".2f"),
        "Scores' rank correlation": _number("score_correlation", ".2f"),
    }
    _print("How far the judges agree on them", found["agreement"], columns)


def mistakes_in(ratings: "Ratings", only: Sequence[str] = ()) -> dict[str, Any]:
    """What `--mistakes` adds to `--json`."""
    judges = [j for j in only or (row.judge for row in ratings.judges) if j in ratings.decisions]
    return {"mistakes": {judge: ratings.mistakes(judge) for judge in judges}}


def print_mistakes(mistakes: Mapping[str, Sequence[Row]]) -> None:
    from rankjudge.leaderboard.mistakes import KINDS, excerpt, heading, reasoning

    if not mistakes:
        output.say("Mistakes are listed for judges that see labelled conversations one at a time.")
    for judge, rows in mistakes.items():
        for kind, name in KINDS.items():
            own = [row for row in rows if row["mistake"] == kind]
            rest = f"; here are {_SHOWN}, and --json has all" if len(own) > _SHOWN else ""
            output.say(f"\n{name} by {judge}: {len(own):,}{rest}")
            for row in own[:_SHOWN]:
                output.say(f"\n  {heading(row)}")
                for title, text in (excerpt(row), ("The judge", reasoning(row))):
                    if text:
                        output.say(f"    {title}:\n{_quoted(text)}")


def _quoted(text: str) -> str:
    if len(text) > _EXCERPT:
        text = f"{text[: _EXCERPT // 2]} […] {text[-_EXCERPT // 2 :]}"
    return textwrap.indent("\n".join(filter(None, text.splitlines())), "    │ ")


def _print(title: str, rows: Iterable[Row], columns: Mapping[str, Callable[[Row], str]]) -> bool:
    """A row for each judge, with the columns that hold anything. False if none does."""
    rows = [row for row in rows if any(cell(row) for cell in columns.values())]
    shown = {name: cell for name, cell in columns.items() if any(map(cell, rows))}
    if shown:
        cells = [[row["judge"], *(cell(row) for cell in shown.values())] for row in rows]
        print_table(title, ["Judge", *shown], cells)
    return bool(shown)


def _percent(name: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if (value := row.get(name)) is None:
            return ""
        interval = row.get(f"{name}_interval")
        ends = f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else ""
        return f"{value:.1%}{ends}"

    return cell


def _number(name: str, form: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if (value := row.get(name)) is None:
            return ""
        ends = " to ".join(format(end, form) for end in row.get(f"{name}_interval") or ())
        return f"{value:{form}} ({ends})" if ends else format(value, form)

    return cell


_auc, _threshold = _number("auc", ".2f"), _number("threshold", ".4g")


def _missed(part: Row | None) -> str:
    return f"{part['miss_rate']:.0%} of {part['flawed']:,}" if part else ""
