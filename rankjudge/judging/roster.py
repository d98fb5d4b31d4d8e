"""From what users write (a MODEL, settings, a function, a roster file) to checked judges."""

import importlib
import re
import runpy
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import product, starmap
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rankjudge.core.errors import InputError
from rankjudge.judging.adapters import trained_setup
from rankjudge.judging.judges import JURY, Judge, Jury
from rankjudge.models.backends import BACKENDS
from rankjudge.models.spec import Model
from rankjudge.readers.files import read_yaml
from rankjudge.readers.table_files import local_path

JudgeLike = str | Mapping[str, Any] | Model | Jury | Callable[..., Any]

_PROMPTING = {"protocol", "analysis", "both_orders", "prompt", "answers", "pass_fail", "pattern"}
_NEXT_MEMBER = re.compile(rf",\s*(?=(?:{'|'.join(BACKENDS)}):)", re.IGNORECASE)
_FUNCTION = re.compile(r"\s*python:\s*(?P<place>.+):(?P<name>[\w.]+)\s*", re.IGNORECASE)


def read_roster(path: Path) -> list[dict[str, Any]]:
    """A YAML list of MODEL strings or settings. Paths count from the roster's folder."""
    entries = read_yaml(path)
    if isinstance(entries, dict) and set(entries) == {"judges"}:
        entries = entries["judges"]
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path} must be a YAML list of judges, such as '- model: openai:ID'.")
    roster = []
    for number, entry in enumerate(entries, start=1):
        settings = _located(entry, path.parent)
        try:
            if not as_jury(
                settings, lambda member, shared: Judge.parse(shared | _settings(member))
            ):
                Judge.parse(settings)
        except InputError as error:
            raise InputError(f"{path}, judge {number}: {error}") from error
        roster.append(settings)
    return roster


def _located(entry: Any, folder: Path) -> dict[str, Any]:
    settings = dict(entry) if isinstance(entry, dict) else {"model": entry}
    if isinstance(settings.get("prompt"), str):
        settings["prompt"] = folder / local_path(settings["prompt"])
    if (found := _FUNCTION.fullmatch(str(settings.get("model")))) and found[1].endswith(".py"):
        settings["model"] = f"python:{folder / local_path(found['place'])}:{found['name']}"
    if isinstance(settings.get("jury"), list):
        settings["jury"] = [_located(member, folder) for member in settings["jury"]]
    return settings


def resolve_judges(given: Iterable[JudgeLike], *setups: Mapping[str, Any]) -> list[Judge | Jury]:
    """Checked judges with distinct names, in each set-up. A judge's own settings win over those."""
    judges: list[Judge | Jury] = []
    files: dict[Path, dict[str, Any]] = {}  # each runs once

    def resolved(one: JudgeLike, defaults: Mapping[str, Any]) -> Judge | Jury:
        jury = as_jury(one, lambda member, shared: _resolve(member, {**defaults, **shared}, files))
        return jury or _resolve(one, defaults, files)

    for judge in starmap(resolved, product(given, setups)):
        if judge not in judges:
            judges.append(judge)
    for label, count in Counter(judge.label for judge in judges).items():
        if count > 1:
            raise InputError(f"{count} different judges are called {label!r}; give each a `name`.")
    return judges


def as_jury(given: Any, resolve: Callable[[Any, dict[str, Any]], Judge]) -> Jury | None:
    """The jury that `given` describes, if any. Its other settings are its members' defaults."""
    if isinstance(given, Jury):
        return given
    if (settings := _jury_settings(given)) is None:
        return None
    listed, name = settings.pop("jury"), settings.pop("name", None)
    try:  # a roster gives it as text
        excludes = TypeAdapter(bool).validate_python(settings.pop("exclude_own_family", False))
    except ValidationError:
        raise InputError("exclude_own_family must be true or false.") from None
    if not isinstance(listed, list | tuple) or len(listed) < 2:
        raise InputError("A jury lists at least two judges, as in jury:openai:ONE,openai:OTHER.")
    if any(_jury_settings(member) is not None for member in listed):
        raise InputError("A jury cannot be a member of a jury.")
    members = tuple(resolve(member, settings) for member in listed)
    for seat, member in enumerate(members):
        if member in members[:seat]:
            raise InputError(f"{member.label} is on the jury twice, and would only repeat itself.")
    return Jury(members, None if name is None else str(name), excludes)


def _jury_settings(given: Any) -> dict[str, Any] | None:
    settings = _settings(given)
    if isinstance(model := settings.get("model"), str) and model.lower().startswith(JURY):
        settings["jury"] = _NEXT_MEMBER.split(settings.pop("model")[len(JURY) :])
    return settings if "jury" in settings else None


def _settings(given: Any) -> dict[str, Any]:
    if isinstance(given, Model):
        return given.stated()
    if isinstance(given, Mapping):
        return dict(given)
    return {"function" if callable(given) else "model": given}


def _resolve(given: Any, defaults: Mapping[str, Any], files: dict[Path, dict[str, Any]]) -> Judge:
    settings = _settings(given)
    if function := settings.get("function"):
        name = getattr(function, "__name__", type(function).__name__)
        settings.setdefault("model", f"python:{name}")
    elif found := _FUNCTION.fullmatch(str(settings.get("model"))):
        function = _imported(found["place"], found["name"], files)
        settings |= {"model": f"python:{found['name']}", "function": function}
    backend = str(settings.get("model")).partition(":")[0].strip().lower()
    if backend in ("baseline", "reward"):  # they read no prompt
        kept = ("both_orders",) if backend == "baseline" else ("context", "threshold")
        defaults = {name: value for name, value in defaults.items() if name in kept}
    judge = Judge.parse({**defaults, **settings})
    if judge.backend == "reward" and (idle := _PROMPTING & judge.model_fields_set):
        raise InputError(f"{judge.public_model} reads no prompt, so it takes no {min(idle)}.")
    if judge.backend == "local":  # an adapter is asked as it was trained
        judge = Judge.parse({**defaults, **trained_setup(judge.model_id), **settings})
    if (judge.backend == "python") != (judge.function is not None):
        raise InputError(
            f"{judge.public_model}: name a function as python:FILE.py:NAME or python:MODULE:NAME."
        )
    if judge.protocol == "pointwise" and (judge.both_orders or judge.backend == "baseline"):
        raise InputError(f"{judge.label}: baselines and both orders need the pairwise protocol.")
    return judge


def _imported(place: str, name: str, files: dict[Path, dict[str, Any]]) -> Callable[..., Any]:
    """As under `python FILE` or `python -m MODULE`, its neighbours can be imported."""
    file = local_path(place).resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"There is no file {place}.")
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        if file and file not in files:
            files[file] = runpy.run_path(str(file), run_name=file.stem)
        names = files[file] if file else vars(importlib.import_module(place))
    except Exception as error:  # the user's code can fail in any way
        raise InputError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
    first, *attributes = name.split(".")
    found = reduce(lambda owner, part: getattr(owner, part, None), attributes, names.get(first))
    if not callable(found):
        raise InputError(f"{place} has no function called {name}.")
    return found  # type: ignore[no-any-return]
