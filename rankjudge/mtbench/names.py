"""From FastChat's bare model names and our MODEL strings to models and to file names."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.judging.judges import JURY, Judge, Jury
from rankjudge.judging.roster import as_jury
from rankjudge.models.backends import BACKENDS
from rankjudge.models.spec import Model, ModelLike, language_model

_MAKERS = {"claude": "anthropic", "gemini": "gemini"}  # by how a bare name starts


def resolve_model(given: ModelLike, api_base: str | None = None, **defaults: Any) -> Model:
    """A bare name is a model at `api_base`, or at its maker. `defaults` fill unset settings."""
    return language_model(defaults | _settings(given, api_base))


def resolve_judge(given: ModelLike, api_base: str | None = None, **defaults: Any) -> Judge | Jury:
    """Any model, a baseline, or a jury of them. Its temperature is 0 unless it is set."""

    def one(member: ModelLike, shared: Mapping[str, Any]) -> Judge:
        settings = {**shared, **_settings(member, api_base)}
        if (
            callable(member)
            or "function" in settings
            or f"{settings.get('model')}".startswith("python:")
        ):
            raise InputError("A Python function can judge pairs and singles, but not this folder.")
        if idle := set(Judge.model_fields).difference(Model.model_fields, ["family"]) & {*settings}:
            raise InputError(f"A judge of this folder takes no {min(idle)}; see --judge-file.")
        return Judge.parse({"temperature": 0} | defaults | settings)

    return as_jury(given, one) or one(given, {})


def _settings(given: ModelLike, api_base: str | None) -> dict[str, Any]:
    if isinstance(given, Model):
        given = given.stated()
    settings = dict(given) if isinstance(given, Mapping) else {"model": given}
    name = str(settings.get("model", "")).strip()
    if _has_prefix(name):
        if api_base:
            raise InputError("--openai-api-base goes with a bare model name, such as vicuna-7b.")
    elif base := api_base or os.environ.get("OPENAI_API_BASE"):
        is_openai = base.rstrip("/") == BACKENDS["openai"].url
        settings["model"] = f"openai:{name}" if is_openai else f"server:{name}@{base}"
    elif ":" not in name or name.startswith("ft:"):
        settings["model"] = f"{_MAKERS.get(name.partition('-')[0], 'openai')}:{name}"
    return settings


def file_name(model: Model | Jury) -> str:
    """What a model is called in the folder."""
    return _safe(model.label if isinstance(model, Jury) else model.name or model.model_id)


def find_name(given: str, known: Collection[str], what: str) -> str:
    """Which of the `known` names a name or a MODEL string means."""
    if given in known:
        return given
    is_model = _has_prefix(given) or given.startswith(JURY)
    name = file_name(resolve_judge(given)) if is_model else _safe(given)
    if name not in known:
        raise InputError(f"There are no {what} for {name}, only for: {', '.join(sorted(known))}.")
    return name


def listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _has_prefix(name: str) -> bool:
    prefix, colon, _ = name.partition(":")
    return bool(colon) and prefix.strip().lower() in BACKENDS


def _safe(name: str) -> str:
    return re.sub(r"[^\w.+:@=-]+", "_", name)[-150:].strip("._") or "model"
