"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rankjudge.core.errors import InputError

Concurrency = Annotated[
    int | None, typer.Option(min=1, help="Calls in flight to each endpoint.", show_default=False)
]
MaxCost = Annotated[
    float | None,
    typer.Option(min=0, metavar="USD", help="Stop, resumably, at this spend.", show_default=False),
]
Batch = Annotated[
    bool,
    typer.Option("--batch", help="Call openai: and anthropic: in batches, at half price."),
]
Wait = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="MINUTES",
        help="Wait this long for batches, then exit 1; the same command collects them.",
        show_default="until they end",
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the calls and tokens needed; call nothing.")
]
Seed = Annotated[int, typer.Option(help="Seed for everything that is sampled.")]

Sources = Annotated[
    list[str], typer.Argument(help="Matches files, run or release folders, Hub ids, or 'starter'.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="OURS=THEIRS",
        help="Read their column as ours: passed=reward, passed=labels.csv:ok, 'passed=stars>=4'.",
        show_default=False,
    ),
]
Method = Annotated[
    Literal["calibrated", "paper"],
    typer.Option(help="'paper' reproduces the publication, whose intervals are too narrow."),
]
Trim = Annotated[
    float | None,
    typer.Option(
        help="Share of the hardest pairs to leave out.",
        show_default="0.05, or the source's own cut",
    ),
]
Criterion = Annotated[
    Literal["joint", "verdict-round", "verdict"] | None,
    typer.Option(
        help="What a judge must get right; 'joint' is verdict, round and type. "
        "By default, the strictest that all the judges answer.",
        show_default=False,
    ),
]
Part = Annotated[
    Literal["tune", "holdout"] | None,
    typer.Option(
        help="Use a fixed half of the documents: improve a judge on one, test it on the other.",
        show_default=False,
    ),
]
Mistakes = Annotated[
    bool,
    typer.Option(
        "--mistakes", help="Show missed and falsely flagged conversations, with the reasoning."
    ),
]
Labels = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Audit labels: pair_id, and label (clean, ambiguous or noise).",
        show_default="the source's own",
    ),
]


def model_argument(text: str) -> str | dict[str, Any]:
    """A MODEL, or one roster entry in braces: '{model: openai:ID, input_price: 1.25}'."""
    if not text.lstrip().startswith("{"):
        return text
    from rankjudge.readers.yaml_text import parse_yaml

    return dict(parse_yaml(text, "The model in braces"))


def column_names(given: list[str] | None) -> dict[str, str]:
    """The `--column` options as the `columns` argument of a reader."""
    columns: dict[str, str] = {}
    for option in given or ():
        ours, equals, theirs = map(str.strip, option.partition("="))
        if not (ours and equals):
            raise InputError(f"--column takes OURS=THEIRS, as in passed=reward, not {option!r}.")
        if columns.setdefault(ours, theirs) != theirs:
            raise InputError(f"--column gives {ours} twice: {columns[ours]} and {theirs}.")
    return columns
