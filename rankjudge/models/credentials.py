"""Which key a service gets, and keeping it out of everything else."""

import base64
import os
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from rankjudge.core.errors import InputError
from rankjudge.models.spec import Model


@dataclass(frozen=True)
class Credentials:
    source: str | None  # where the key came from, for messages; None without a key
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def hide(self, text: str, shortest: int = 4) -> str:
        for secret in self.secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "[hidden]")
        return text


def key_variable(model: Model) -> str:
    return model.api_key_env or model.kind.key_variable or ""


def credentials(model: Model) -> Credentials:
    """For a model at a service. Raises `InputError` when its key is missing or unusable."""
    url, variable = model.chat_url or urlsplit(""), key_variable(model)
    key = os.environ.get(variable, "").strip()
    if not key and variable == "HF_TOKEN" and model.backend == "hf":
        from huggingface_hub import get_token

        key = get_token() or ""
    if not key and (model.backend != "server" or model.api_key_env):
        raise InputError(f"{model.label} needs a key: set {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has; set it again.")
    elsewhere = os.environ.get("OPENAI_BASE_URL")
    openais_own = model.backend == "openai" and variable == "OPENAI_API_KEY"
    if openais_own and elsewhere and elsewhere.rstrip("/") != model.endpoint:
        raise InputError(
            f"OPENAI_BASE_URL names another service, so {variable} may not be OpenAI's key. "
            f"Unset it to call OpenAI, or use server:{model.model_id}@URL with RANKJUDGE_API_KEY."
        )

    source, authorization = (variable, f"Bearer {key}") if key else (None, "")
    login, _, host = url.netloc.rpartition("@")
    if login:
        source = "the URL"
        authorization = "Basic " + base64.b64encode(unquote(login).encode()).decode()
    secrets = {key, authorization.partition(" ")[2], unquote(login.rpartition(":")[2]), url.query}
    secrets |= {value for _, value in parse_qsl(url.query)}
    secrets |= {quote(secret, safe="") for secret in secrets}
    return Credentials(
        source,
        url._replace(netloc=host).geturl(),
        {"Authorization": authorization} if authorization else {},
        tuple(sorted(secrets, key=len, reverse=True)),
    )
