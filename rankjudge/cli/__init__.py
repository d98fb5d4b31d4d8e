"""The `rankjudge` command: argument parsing and printing only."""

import atexit
import gc
import io
import sys
from typing import Annotated, NoReturn

import typer

from rankjudge.cli import (
    audit,
    bias,
    build,
    compare,
    discover,
    judge,
    jury,
    mtbench,
    output,
    probe,
    publish,
    rank,
    recipe,
    release,
    report,
    serve,
)
from rankjudge.core.errors import InputError
from rankjudge.core.text import is_encodable

app = typer.Typer(
    help="Find out which LLM judge to trust.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,  # its tracebacks can show local variables, keys among them
)
app.command()(build.build)
app.command()(discover.discover)
app.command()(judge.judge)
app.command()(rank.rank)
app.command()(compare.compare)
app.command()(report.report)
app.command()(audit.audit)
app.command()(bias.bias)
app.command()(jury.jury)
app.command()(serve.serve)
app.command()(release.release)
app.command()(recipe.recipe)
app.command()(probe.probe)
app.add_typer(publish.app, name="publish")
app.add_typer(mtbench.app, name="mtbench")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"rankjudge {version('rankjudge')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # or Python spends a tenth of a short command taking them apart
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot take all users' text
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        # Found only when the results are saved, it would end a run that has been paid for.
        if not all(map(is_encodable, sys.argv[1:])):
            raise InputError("A name in the command is not UTF-8 text; retype or rename it.")
        app()
    except InputError as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(f"{error}. Mend that and run the same command again.", 1)
    except SystemExit as stop:
        if stop.code:
            _error_as_json("The command gave no result; standard error says why.")
        raise


def _fail(message: str, code: int) -> NoReturn:
    output.tell(f"Error: {message}")
    _error_as_json(message)
    sys.exit(code)


def _error_as_json(message: str) -> None:
    if "--json" in sys.argv:
        output.print_json({"error": output.plain(message)})
