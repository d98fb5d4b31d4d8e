"""Which key a service gets, and keeping it out of everything else."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from rankjudge.core.errors import InputError
from rankjudge.models.spec import SECRET_NAME, Model

GATEWAY_KEY = "RANKJUDGE_API_KEY"


@dataclass(frozen=True)
class Credentials:
    source: str | None  # where the key came from, for messages; None without a key
    key: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)  # the user's, and the login in a URL
    secrets: tuple[str, ...] = field(repr=False)

    def hide(self, text: str, shortest: int = 4) -> str:
        for secret in self.secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "[hidden]")
        return text


def key_variable(model: Model) -> str:
    """A provider's key never goes to a URL that is typed after its model, unless it is Azure's."""
    own = None if model.typed_url and not model.kind.url_variable else model.kind.key_variable
    return model.api_key_env or own or (GATEWAY_KEY if model.typed_url else "")


def credentials(model: Model) -> Credentials:
    """For a model at a service. Raises `InputError` when its key is missing or unusable."""
    url, variable = model.url or urlsplit(""), key_variable(model)
    key = _value(variable)
    if not key and variable == "HF_TOKEN" and model.backend == "hf":
        from huggingface_hub import get_token

        key = get_token() or ""
    if not key and variable == "GEMINI_API_KEY" and _value("GOOGLE_API_KEY"):
        key = _value(variable := "GOOGLE_API_KEY")
    if not key and (model.api_key_env or variable not in ("", GATEWAY_KEY)):
        raise InputError(f"{model.label} needs a key: set {variable}.")
    rival = None if model.typed_url or model.api_key_env else model.kind.rival_variable
    if rival and _value(rival).rstrip("/") not in ("", model.endpoint, f"{model.endpoint}/v1"):
        raise InputError(
            f"{rival} names another service, so {variable} may be that service's key. Unset it, "
            f"or name that service as {model.model}@URL, with its key in {GATEWAY_KEY}."
        )

    source, secrets, headers = variable if key else None, {key}, {}
    if login := url.netloc.rpartition("@")[0]:
        source, encoded = "the URL", base64.b64encode(unquote(login).encode()).decode()
        headers["authorization"] = f"Basic {encoded}"
        secrets |= {encoded, unquote(login.rpartition(":")[2])}

    def filled(match: re.Match[str]) -> str:
        if not (value := _value(match[1])):
            raise InputError(f"{model.label} needs {match[1]} for one of its headers: set it.")
        secrets.add(value)
        return value

    for name, written in (model.headers or {}).items():
        headers[name.lower()] = value = re.sub(r"\$\{(\w+)\}", filled, written)
        if SECRET_NAME.search(name):
            secrets |= {value, value.rpartition(" ")[2]}
    if model.backend == "litellm":  # which reads each provider's variables for itself
        secrets |= {os.environ[n] for n in os.environ if n.endswith(("_KEY", "_TOKEN", "_SECRET"))}
    secrets |= {url.query, *(value for _, value in parse_qsl(url.query))}
    secrets |= {quote(secret, safe="", errors="replace") for secret in secrets}
    return Credentials(source, key, headers, tuple(sorted(secrets, key=len, reverse=True)))


def _value(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds characters that no key has; set it again.")
    return value
