"""From FastChat's bare model names and our MODEL strings to models and to file names."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.judging.jury import PREFIX, Juror, Jury, as_jury
from rankjudge.models.backends import BACKENDS
from rankjudge.models.spec import Model, ModelLike, language_model

Referee = Juror | Jury[Juror]


def resolve_model(given: ModelLike, api_base: str | None = None, **defaults: Any) -> Model:
    """A bare name is a model at `api_base`, or else at OpenAI. `defaults` fill unset settings."""
    return language_model(defaults | _settings(given, api_base))


def resolve_referee(given: ModelLike, api_base: str | None = None, **defaults: Any) -> Referee:
    """A judge: any model, a baseline, or a jury of them. Its temperature is 0 unless it is set."""

    def juror(member: ModelLike, shared: dict[str, Any]) -> Juror:
        if callable(member) or (isinstance(member, Mapping) and "function" in member):
            raise InputError("A Python function can judge RankJudge pairs, but not this folder.")
        return Juror.parse({"temperature": 0} | defaults | shared | _settings(member, api_base))

    return as_jury(given, juror) or juror(given, {})


def _settings(given: ModelLike, api_base: str | None) -> dict[str, Any]:
    if isinstance(given, Model):
        given = given.model_dump(exclude_unset=True)
    settings = dict(given) if isinstance(given, Mapping) else {"model": given}
    name = str(settings.get("model", "")).strip()
    if _has_prefix(name):
        if api_base:
            raise InputError("--openai-api-base goes with a bare model name, such as vicuna-7b.")
    elif base := api_base or os.environ.get("OPENAI_API_BASE"):
        is_openai = base.rstrip("/") == BACKENDS["openai"].url
        settings["model"] = f"openai:{name}" if is_openai else f"server:{name}@{base}"
    elif name.startswith("claude"):
        raise InputError(f"OpenAI does not serve {name}; use openrouter:anthropic/ID.")
    elif ":" not in name or name.startswith("ft:"):
        settings["model"] = f"openai:{name}"
    return settings


def file_name(model: Model | Jury[Any]) -> str:
    """What a model is called in the folder."""
    return _safe(model.label if isinstance(model, Jury) else model.name or model.model_id)


def find_name(given: str, known: Collection[str], what: str) -> str:
    """Which of the `known` names a name or a MODEL string means."""
    if given in known:
        return given
    is_model = _has_prefix(given) or given.startswith(PREFIX)
    name = file_name(resolve_referee(given)) if is_model else _safe(given)
    if name not in known:
        raise InputError(f"There are no {what} for {name}, only for: {', '.join(sorted(known))}.")
    return name


def _has_prefix(name: str) -> bool:
    prefix, colon, _ = name.partition(":")
    return bool(colon) and prefix.strip().lower() in BACKENDS


def _safe(name: str) -> str:
    return re.sub(r"[^\w.+:@=-]+", "_", name)[-150:].strip("._") or "model"
