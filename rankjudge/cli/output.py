"""Printing that every command shares. Results go to standard output, all else to standard error."""

import re
import sys
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer

if TYPE_CHECKING:
    from rankjudge.models.running import StageResult

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_json_printed = False


def plain(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def tell(*messages: str) -> None:
    for message in messages:
        print(plain(message), file=sys.stderr)


def note(*notes: str) -> None:
    tell(*(f"Note: {text}" for text in notes))


def say(message: str) -> None:
    print(plain(message))


def conclude(result: "StageResult", dry_run: bool, as_json: bool, *closing: str) -> None:
    """End a command that calls models: with status 1 if it should be run again."""
    if as_json:
        print_json(result.to_dict())
    for message in result.messages():
        (say if dry_run and not as_json else tell)(message)  # a dry run's plan is its result
    if not dry_run:
        tell(*closing)
        if not result.complete:
            raise typer.Exit(1)


def print_json(result: dict[str, Any]) -> None:
    """Only the first call prints, so that a late error cannot add a second object."""
    global _json_printed
    if _json_printed:
        return
    _json_printed = True
    print(orjson.dumps(result, default=str, option=orjson.OPT_SERIALIZE_NUMPY).decode())
