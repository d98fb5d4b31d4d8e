"""Writes reference.md from the commands' help and the Python interface's source."""

import ast
import inspect
import pkgutil
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import rankjudge
from rankjudge import mtbench
from rankjudge.analysis import ANALYSES
from rankjudge.cli import app
from rankjudge.probe.recipe import RECIPES

PAGE = Path(__file__).with_name("reference.md")
OPENING = """# Reference

`make reference` writes this page from the code. A command's text is also its `--help`.
MODEL is described in [Models](models.md), and SOURCE in [Formats](formats.md#sources)."""

# What the manual uses beyond the package's top level.
FURTHER = (
    "records.Document",
    "records.Item",
    "records.Label",
    "leaderboard.place",
    "analysis.open_study",
    "analysis.audit.audit",
    "release.shortcuts.find_shortcuts",
    "rating.simulate.simulate",
    "probe.run.probe",
    "models.local.LocalBackend",
)
RESULTS = (
    "judging.run.JudgeResult",
    "generation.results.BuildResult",
    "leaderboard.ratings.Ratings",
    "leaderboard.standings.Standing",
    "leaderboard.comparisons.Comparison",
    "leaderboard.gate_result.GateResult",
)
# Their fields and methods are the implementation's.
NO_FIELDS, NO_METHODS = {"Ratings"}, {"Model", "Judge", "LocalBackend"}


def commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def value_name(annotation: Any) -> str:
    """A Literal's choices, or the name of the type inside Annotated, a list or a union."""
    inner = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return "\\|".join(inner)
    if typing.get_origin(annotation) is tuple:
        return " ".join(map(value_name, inner))
    return value_name(inner[0]) if inner else annotation.__name__.upper().replace("STR", "TEXT")


def option_row(option: Any, annotation: Any) -> str:
    if option.param_type_name == "argument":
        name = option.name.upper() + "..." * (option.nargs == -1)
    else:
        value = "" if option.is_flag else option.metavar or value_name(annotation)
        name = f"{', '.join(option.opts + option.secondary_opts)} {value}".strip()
    if option.required:
        default = "required"
    elif isinstance(option.show_default, str):
        default = option.show_default
    elif option.default is None or option.default is False:
        default = ""
    else:
        default = "on" if option.default is True else f"`{option.default}`"
    return f"| `{name}` | {option.help or ''} | {default} |"


def command_section(name: str, command: Any) -> str:
    types = typing.get_type_hints(inspect.unwrap(command.callback))
    rows = "\n".join(option_row(option, types[option.name]) for option in command.params)
    summary, _, details = inspect.cleandoc(command.help).partition("\n\n")
    table = f"| Argument | Meaning | Default |\n|---|---|---|\n{rows}"
    return "\n\n".join(filter(None, (f"### {name}", summary, table, details)))


def parsed(thing: Any) -> tuple[Any, list[str]]:
    source = textwrap.dedent(inspect.getsource(thing))
    return ast.parse(source).body[0], source.splitlines()


def signature(function: Any) -> str:
    node, lines = parsed(function)
    return "\n".join(lines[node.lineno - 1 : node.body[0].lineno - 1]).removesuffix(":")


def fields(cls: type) -> Iterator[str]:
    """Its annotated attributes with their comments, but for those of a base that has a section."""
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("rankjudge") and (
            owner is cls or owner is not rankjudge.Model
        ):
            node, lines = parsed(owner)
            for field in (n for n in node.body if isinstance(n, ast.AnnAssign)):
                start = field.lineno - 1
                while lines[start - 1].lstrip().startswith("#"):
                    start -= 1
                yield from lines[start : field.end_lineno]


def methods(cls: type) -> Iterator[str]:
    for node in parsed(cls)[0].body:
        public = isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
        if public and (text := ast.get_docstring(node)):
            is_property = any("property" in ast.unparse(one) for one in node.decorator_list)
            arguments = ", ".join(argument.arg for argument in node.args.args[1:])
            call = node.name if is_property else f"{node.name}({arguments})"
            yield f"- `{call}`: {' '.join(text.split())}"


def python_section(name: str, thing: Any) -> str:
    text = ast.get_docstring(parsed(thing)[0]) or ""
    if "\nArgs:" in text:  # its indentation carries meaning
        text = text.replace("\nArgs:", "\n```text\nArgs:") + "\n```"
    if not inspect.isclass(thing):
        code, members = signature(thing), ""
    else:
        own = thing.__name__
        bases = "(Model)" * (thing is rankjudge.Judge)
        body = [] if own in NO_FIELDS else list(fields(thing))
        code = "\n".join([f"class {own}{bases}:", *body]) if body else ""
        members = "" if own in NO_METHODS else "\n".join(methods(thing))
    code = code and f"```text\n{code}\n```"
    return "\n\n".join(filter(None, (f"### {name}", code, text, members)))


def reference() -> str:
    found = dict(commands(typer.main.get_command(app), "rankjudge"))
    top = {f"rankjudge.{name}": getattr(rankjudge, name) for name in dir(rankjudge)}
    top |= {f"rankjudge.mtbench.{name}": getattr(mtbench, name) for name in mtbench.__all__}
    public = {
        name: thing
        for name, thing in top.items()
        if "._" not in name and callable(thing) and thing.__module__.startswith("rankjudge")
    } | {f"rankjudge.{name}": pkgutil.resolve_name(f"rankjudge.{name}") for name in FURTHER}
    results = [pkgutil.resolve_name(f"rankjudge.{name}") for name in RESULTS]
    sections = [
        OPENING,
        "## Commands",
        ", ".join(f"[{name.partition(' ')[2]}](#{name.replace(' ', '-')})" for name in found),
        *(command_section(name, command) for name, command in found.items()),
        "## Python",
        "`rankjudge.STARTER` is the starter's folder, and `rankjudge.METRIC` the metric's.",
        *(python_section(name, thing) for name, thing in public.items()),
        "## Results",
        *(python_section(result.__name__, result) for result in results),
        "## Probe recipes",
        *(
            f"`{path.stem}`:\n\n```yaml\n{path.read_text(encoding='utf-8')}```"
            for path in sorted(RECIPES.glob("*.yaml"), reverse=True)
        ),
        "## Analyses",
        "`rankjudge.analysis.ANALYSES[NAME](study)` gives a `table`, a `figure` and a `finding`, "
        "or says why it is `absent`.",
        "| Name | Shows |\n|---|---|\n"
        + "\n".join(
            f"| `{name}` | {one.title}. {one.explanation} |" for name, one in ANALYSES.items()
        ),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
