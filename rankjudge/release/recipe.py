"""A recipe: `build`, `judge` and `make_release` in turn, from one YAML file."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from rankjudge.core.errors import InputError, explain
from rankjudge.core.records import items_table
from rankjudge.generation.results import BuildResult
from rankjudge.generation.run import build
from rankjudge.judging.roster import read_roster, resolve_judges
from rankjudge.judging.run import JudgeResult, judge
from rankjudge.readers.files import read_yaml
from rankjudge.readers.runs import TABLES, RunFolder
from rankjudge.readers.sources import Items, Source, open_source
from rankjudge.readers.table_files import local_path
from rankjudge.release.contents import shared_taxonomy
from rankjudge.release.folder import checked_version
from rankjudge.release.make import Release, make_release

Arguments = dict[str, Any]

_PATHS = ("out", "roster", "prompt", "logs", "labels")
# Paths too, or else corpora, Hub ids or built-in names.
_SOURCES = ("docs", "pairs", "sources", "taxonomy")
_MODELS = ("generator", "verifier", "judges", "jury", "model")


class Recipe(BaseModel):
    """Each section holds the keyword arguments of its stage, and may be left out."""

    model_config = ConfigDict(extra="forbid")

    build: Arguments | list[Arguments] | None = None  # several are judged and released together
    judge: Arguments | None = None
    release: Arguments | None = None
    accept_shortfall: bool = False  # go on with fewer pairs, once every candidate is decided
    accept_unscored: bool = False  # release although some calls to judges failed or were cut off

    @property
    def builds(self) -> list[Arguments]:
        return [self.build] if isinstance(self.build, dict) else self.build or []


@dataclass(frozen=True)
class RecipeResult:
    """Each stage's result; None for one that was not reached or is not in the recipe."""

    builds: tuple[BuildResult, ...] = ()
    judge: JudgeResult | None = None
    release: Release | None = None
    stopped_at: Literal["build", "judge", "release"] | None = None
    notes: tuple[str, ...] = ()

    @property
    def build(self) -> BuildResult | None:
        """The first build that is unfinished, or else the last."""
        return next((one for one in self.builds if one.unfinished), [None, *self.builds][-1])

    @property
    def complete(self) -> bool:
        return self.stopped_at is None

    def to_dict(self) -> dict[str, Any]:
        """What `recipe --json` prints."""
        stages = {"build": self.build, "judge": self.judge, "release": self.release}
        return {name: result and result.to_dict() for name, result in stages.items()} | {
            "builds": [one.to_dict() for one in self.builds],
            "complete": self.complete,
            "stopped_at": self.stopped_at,
            "notes": list(self.notes),
        }


def run_recipe(
    path: str | Path,
    *,
    dry_run: bool = False,
    max_cost: float | None = None,
    batch: bool = False,
    wait: float | None = None,
) -> RecipeResult:
    """Go as far as the replies allow; running it again goes on from there.

    `max_cost` bounds what this call spends on all stages together.
    """
    recipe, result = read_recipe(local_path(path)), RecipeResult()

    def limited(arguments: Arguments) -> Arguments:
        spent = sum(one.calls.cost_usd or 0 for one in result.builds)
        left = None if max_cost is None else max(max_cost - spent, 0)
        limits = [limit for limit in (left, arguments.get("max_cost")) if limit is not None]
        arguments = arguments | {"max_cost": min(limits, default=None), "dry_run": dry_run}
        return {"batch": batch, "wait": wait} | arguments

    # Every build goes as far as it can, so that all their batches are answered together.
    for part in recipe.builds:
        result = replace(result, builds=(*result.builds, build(**limited(part))))
    for built in sorted(result.builds, key=lambda one: not one.unfinished):
        # A dry run reads new batch results, but does not save the pairs that they complete.
        unsaved = dry_run and RunFolder(built.folder).table("pairs") != items_table(built.items)
        if built.unfinished or unsaved or not built.items:
            return replace(result, stopped_at="build")
        if not built.complete and not recipe.accept_shortfall:
            note = "To go on with the pairs there are, add `accept_shortfall: true` to the recipe."
            return replace(result, stopped_at="build", notes=(note,))
    if recipe.judge:
        pairs = recipe.judge["pairs"]
        pairs = _together(pairs, local_path(path)) if isinstance(pairs, list) else pairs
        judged = judge(**limited(recipe.judge | {"pairs": pairs}))
        result = replace(result, judge=judged)
        if not judged.complete and (judged.calls.deferred or judged.calls.stopped):
            return replace(result, stopped_at="judge")
        if not judged.complete and not recipe.accept_unscored:
            note = "To go on without these matches, add `accept_unscored: true` to the recipe."
            return replace(result, stopped_at="judge", notes=(note,))
    if not recipe.release:
        return result
    if dry_run:
        return replace(result, stopped_at="release")
    return replace(result, release=make_release(**recipe.release))


def _together(folders: list[Path], recipe: Path) -> Items:
    """The items of several builds. To a run folder, their source is the recipe."""
    sources = [open_source(folder) for folder in folders]
    items = {item.item_id: item for source in sources for item in source.items}
    whole = Source(recipe.stem, str(recipe), {table: [] for table in TABLES}, recipe)
    return Items([items[name] for name in sorted(items)], shared_taxonomy(sources), whole, [], {})


def read_recipe(path: Path) -> Recipe:
    """With every stage's arguments checked before the first one costs anything."""
    sections = read_yaml(path)
    if not isinstance(sections, dict) or not sections.keys() & {"build", "judge", "release"}:
        raise InputError(f"{path} must be a mapping with a build, judge or release section.")
    try:
        recipe = Recipe.model_validate(sections)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error

    def arguments(
        section: str, given: Arguments | None, stage: Callable[..., Any], defaults: Arguments
    ) -> Arguments:
        try:
            return _checked(stage, defaults | _located(given or {}, path.parent.resolve()))
        except InputError as error:
            raise InputError(f"{path}, section {section}: {error}") from error

    runs: list[Any] = []
    if "build" in sections:
        parts = []
        for number, part in enumerate(recipe.builds or [{}], 1):
            section = f"build, part {number}" if recipe.builds[1:] else "build"
            paired = part.pop("take", None)
            if paired and (paired != "paired" or "logs" not in part):
                raise InputError(f"{path}, section {section}: `take` is `paired`, with `logs`.")
            parts.append(arguments(section, part, build, {}))
            runs.append(Path(parts[-1]["out"], paired or ""))
        if len({part["out"] for part in parts}) < len(parts):
            raise InputError(f"{path}, section build: each part needs an `out` of its own.")
        recipe.build = parts if isinstance(recipe.build, list) else parts[0]
    if "judge" in sections:
        built = {"pairs": runs[0]} if runs else {}
        recipe.judge = settings = arguments("judge", recipe.judge, judge, built)
        if not isinstance(settings["pairs"], str | Path):
            raise InputError(f"{path}, section judge: `pairs` takes one file, folder or Hub id.")
        if len(runs) != 1 and "out" not in settings:
            why = "with several builds" if runs else "without a build section"
            raise InputError(f"{path}, section judge: {why}, it needs `out`.")
        if not isinstance(judges := settings.get("judges", []), list):
            judges = [judges]
        resolve_judges(
            judges + (read_roster(settings["roster"]) if "roster" in settings else []), {}
        )
        if runs[1:] and "pairs" not in (sections["judge"] or {}):
            settings["pairs"], runs = runs, [*runs, settings["out"]]
        else:
            runs = list(dict.fromkeys([settings["pairs"], settings.get("out", settings["pairs"])]))
    if "release" in sections:
        recipe.release = arguments(
            "release", recipe.release, make_release, {"sources": runs} if runs else {}
        )
        checked_version(recipe.release["version"])
    return recipe


def _checked(stage: Callable[..., Any], arguments: Arguments) -> Arguments:
    """The arguments as the stage's own signature types them. An empty one takes its default."""
    types = get_type_hints(stage)
    fields: dict[str, Any] = {
        name: (types[name], ... if parameter.default is parameter.empty else None)
        for name, parameter in inspect.signature(stage).parameters.items()
        if name != "dry_run"
    }
    if unknown := [name for name in arguments if name not in fields]:
        raise InputError(f"{unknown[0]} is not one of its settings: {', '.join(fields)}.")
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        checked = create_model(stage.__name__, **fields).model_validate(given)
    except ValidationError as error:
        raise InputError(explain(error)) from error
    return {
        name: value if name in _MODELS else getattr(checked, name) for name, value in given.items()
    }


def _located(value: Any, folder: Path, key: str | None = None) -> Any:
    """`value` with its paths counted from the recipe's folder."""
    if isinstance(value, dict) and key in (None, *_MODELS):
        return {name: _located(inner, folder, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_located(inner, folder, key) for inner in value]
    if not isinstance(value, str):
        return value
    if key in _MODELS and value.startswith(("local:", "reward:")):
        backend, _, name = value.partition(":")
        return f"{backend}:{(folder / name).resolve()}" if (folder / name).exists() else value
    if key in _PATHS or (key in _SOURCES and value != "starter"):
        beside = (folder / local_path(value)).resolve()
        if key in _PATHS or beside.exists():
            return beside
        if local_path(value).exists():
            raise InputError(
                f"{value} is in the current folder, but a recipe's paths count from {folder}."
            )
    return value
