"""Judges and their settings, and the YAML files that list them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from rankjudge.core.errors import InputError
from rankjudge.core.text import plain_name
from rankjudge.judging.adapters import trained_setup
from rankjudge.judging.jury import Juror, Jury, as_jury
from rankjudge.models.spec import Model
from rankjudge.readers.files import read_yaml
from rankjudge.readers.table_files import local_path

_PROMPTING = {"protocol", "analysis", "both_orders", "prompt"}


class Judge(Juror):
    """A model, a baseline or a Python function, and how it is asked."""

    protocol: Literal["pairwise", "pointwise"] = "pairwise"
    context: bool = True  # whether it sees the document
    analysis: bool = True  # whether it reasons in writing before its diagnosis
    both_orders: bool = False
    prompt: Path | None = None
    function: Callable[..., Any] | None = Field(None, exclude=True)
    version: str | None = None  # a function's stored replies are reused only under one version

    @property
    def label(self) -> str:
        model = self.model_id if self.function else self.public_model
        return plain_name(self.name or model + self.setup)

    @property
    def setup(self) -> str:
        unusual = {
            "pointwise": self.protocol == "pointwise",
            "no document": not self.context,
            "no analysis": not self.analysis,
            "both orders": self.both_orders,
            f"prompt {self.prompt and self.prompt.stem}": self.prompt is not None,
        }
        setup = ", ".join(words for words, holds in unusual.items() if holds)
        return setup and f" ({setup})"


JudgeLike = str | Mapping[str, Any] | Model | Callable[..., Any]
Entrant = Judge | Jury[Judge]


def read_roster(path: Path) -> list[dict[str, Any]]:
    """A YAML list of MODEL strings or settings. Prompt paths count from the roster's folder."""
    entries = read_yaml(path)
    if isinstance(entries, dict) and set(entries) == {"judges"}:
        entries = entries["judges"]
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path} must be a YAML list of judges, such as '- model: openai:ID'.")
    roster = []
    for number, entry in enumerate(entries, start=1):
        settings = _located(entry, path.parent)
        try:
            if not as_jury(settings, _resolve):
                Judge.parse(settings)
        except InputError as error:
            raise InputError(f"{path}, judge {number}: {error}") from error
        roster.append(settings)
    return roster


def _located(entry: Any, folder: Path) -> dict[str, Any]:
    settings = dict(entry) if isinstance(entry, dict) else {"model": entry}
    if isinstance(settings.get("prompt"), str):
        settings["prompt"] = folder / local_path(settings["prompt"])
    if isinstance(settings.get("jury"), list):
        settings["jury"] = [_located(member, folder) for member in settings["jury"]]
    return settings


def resolve_judges(given: Iterable[JudgeLike], defaults: Mapping[str, Any]) -> list[Entrant]:
    """Checked judges with distinct names. A judge's own settings win over `defaults`."""
    judges: list[Entrant] = []
    for one in given:
        jury = as_jury(one, lambda member, shared: _resolve(member, {**defaults, **shared}))
        judge = jury or _resolve(one, defaults)
        if judge not in judges:
            judges.append(judge)
    for label, count in Counter(judge.label for judge in judges).items():
        if count > 1:
            raise InputError(f"{count} different judges are called {label!r}; give each a `name`.")
    return judges


def _resolve(given: JudgeLike, defaults: Mapping[str, Any]) -> Judge:
    settings: dict[str, Any]
    if isinstance(given, Model):
        settings = given.stated()
    elif isinstance(given, Mapping):
        settings = dict(given)
    else:
        settings = {"function" if callable(given) else "model": given}
    if function := settings.get("function"):
        name = getattr(function, "__name__", type(function).__name__)
        settings.setdefault("model", f"python:{name}")
    backend = str(settings.get("model")).partition(":")[0].strip().lower()
    if backend == "baseline":
        defaults = {"both_orders": defaults.get("both_orders", False)}  # they read no prompt
    elif backend == "reward":
        defaults = {"context": defaults.get("context", True)}
    judge = Judge.parse({**defaults, **settings})
    if judge.backend == "reward" and (idle := _PROMPTING & judge.model_fields_set):
        raise InputError(f"{judge.public_model} reads no prompt, so it takes no {min(idle)}.")
    if judge.backend == "local":  # an adapter is asked as it was trained
        judge = Judge.parse({**defaults, **trained_setup(judge.model_id), **settings})
    if (judge.backend == "python") != (judge.function is not None):
        raise InputError(f"{judge.public_model}: pass the function itself to rankjudge.judge.")
    if judge.protocol == "pointwise" and (judge.both_orders or judge.backend == "baseline"):
        raise InputError(f"{judge.label}: baselines and both orders need the pairwise protocol.")
    return judge
