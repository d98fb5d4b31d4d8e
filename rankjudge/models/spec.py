"""A model and its settings."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any, Literal, Self
from urllib.parse import SplitResult, parse_qsl, urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from rankjudge.core.errors import InputError, explain
from rankjudge.core.text import digest
from rankjudge.models.backends import BACKENDS, Kind

_WITH_URL = re.compile(r"(\S+?)@(https?://\S+)", re.IGNORECASE)
SECRET_NAME = re.compile("key|token|secret|sig|auth|pass|code", re.IGNORECASE)
_OWN_ROUTES = "v1$|v1/chat|chat|messages|models|deployments"
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Model(BaseModel):
    """A MODEL string, such as `openai:ID`, and how to call it.

    `local:` is greedy by default, seeds its sampling by the request, and ignores the checkpoint's
    own sampling settings. Its `max_tokens` is 2,048, or 6,144 with `reasoning`, of which thinking
    may take three quarters; that default shrinks to fit the context, down to 256.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,  # as tables trim names; it also refuses half a surrogate pair
    )

    model: str
    name: str | None = None  # in tables
    temperature: float | None = Field(None, ge=0)  # None: the service's default
    # Reasoning included. None: the service's; 16,384 for anthropic: and 4,096 for ollama:.
    max_tokens: int | None = Field(None, ge=1, lt=2**31)
    # On or off, or an effort: none, minimal, low, medium, high, xhigh or max. For anthropic:,
    # gemini: and openrouter: also a budget in tokens.
    reasoning: bool | int | str | None = None
    input_price: float | None = Field(None, ge=0)  # USD per million tokens
    output_price: float | None = Field(None, ge=0)
    concurrency: int | None = Field(None, ge=1)  # None: 16; 4 for ollama: and 1 for a function
    timeout: float = Field(600, gt=0)  # seconds for one try of one call
    api_key_env: str | None = None  # the variable that holds its key
    extra_body: dict[str, Any] | None = None  # further fields of the request
    # For a gateway. `${NAME}` is read from the environment. They reach no file or message.
    headers: dict[str, str] | None = Field(None, exclude=True, repr=False)
    dtype: Literal["float32", "float16", "bfloat16"] | None = None  # of weights in this process

    @classmethod
    def parse(cls, value: "str | Mapping[str, Any] | Model") -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, Model):
            value = value.stated()
        try:
            return cls.model_validate(value if isinstance(value, Mapping) else {"model": value})
        except ValidationError as error:
            raise InputError(explain(error).removeprefix("model: ")) from None

    @model_validator(mode="before")
    @classmethod
    def _names_hold_no_value(cls, given: Any) -> Any:
        # An unknown setting's name is shown, and without the space its value is part of it.
        if isinstance(given, Mapping) and any(re.search("[:=]", str(name)) for name in given):
            raise ValueError("write each setting as `name: value`, with a space after the colon")
        return given

    @field_validator("model")
    @classmethod
    def _is_a_known_form(cls, model: str) -> str:
        prefix, _, rest = (part.strip() for part in model.partition(":"))
        if (
            prefix.lower() not in BACKENDS
            or not rest
            or not _fits(prefix.lower(), rest, needs_url=prefix.lower() == "server")
        ):
            forms = ", ".join(kind.form for kind in BACKENDS.values())
            raise ValueError(
                f"{_without_secrets(model)!r} is not a model. The forms are {forms}. "
                "A URL looks like http://localhost:8000/v1."
            )
        return f"{prefix.lower()}:{rest}"

    @field_validator("reasoning", mode="before")
    @classmethod
    def _is_a_switch_budget_or_effort(cls, given: Any) -> bool | int | str | None:
        if given is None:
            return None
        word = str(given).strip().lower()
        if word in ("true", "yes", "on", "1"):
            return True
        if word in ("false", "no", "off", "0"):
            return False
        if re.fullmatch("[1-9][0-9]{1,8}", word):
            return int(word)
        if word not in _EFFORTS:  # a server may ignore a word that it does not know
            raise ValueError(
                f"give true, false, a number of tokens or an effort ({', '.join(_EFFORTS)}); "
                "a service's own words go in extra_body"
            )
        return word

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable(cls, name: str | None) -> str | None:
        # Upper case only, so that a key pasted here by mistake is never printed as a name.
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give the upper-case name of an environment variable, not the key")
        return name

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, str] | None) -> dict[str, str] | None:
        for name, value in (headers or {}).items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch("[ -~]*", value)):
                raise ValueError("write each as `Name: value`, on one line and in ASCII")
        return headers

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, in USD per million tokens")
        if type(self.reasoning) is int and self.backend not in (
            "openrouter",
            "anthropic",
            "gemini",
        ):
            raise ValueError(
                "only openrouter:, anthropic: and gemini: take a reasoning budget; "
                "give an effort, like low"
            )
        if self.headers and self.kind.url is None:
            raise ValueError("only a model at a service takes headers")
        if self.dtype and not self.kind.fingerprint:
            raise ValueError("only local: and reward: take a dtype")
        if fixed := {"model", "messages", "stream", "n"} & set(self.extra_body or ()):
            raise ValueError(f"extra_body cannot set {', '.join(sorted(fixed))}")
        try:
            digest(self.extra_body)
        except TypeError as error:
            raise ValueError(f"extra_body must be JSON, with quoted keys ({error})") from None
        return self

    @property
    def backend(self) -> str:
        return self.model.partition(":")[0]

    @property
    def kind(self) -> Kind:
        return BACKENDS[self.backend]

    @property
    def typed_url(self) -> str | None:
        """The URL in ID@URL. It may hold secrets."""
        return _parts(self.model)[1]

    @property
    def model_id(self) -> str:
        return _parts(self.model)[0]

    @property
    def public_model(self) -> str:
        """The MODEL string without a URL's user, password and query, however that was typed."""
        return f"{self.backend}:{self.model_id}@{self.endpoint}" if self.typed_url else self.model

    @property
    def label(self) -> str:
        return self.name or self.public_model

    @property
    def url(self) -> SplitResult | None:
        """A service's base URL. It may hold secrets."""
        kind = self.kind
        if not (base := self.typed_url or self._url_in_environment() or kind.url):
            return None
        url = urlsplit(base)
        path = url.path.rstrip("/")
        if kind.own_path:  # the last that fits, since a gateway's own path may start alike
            path = re.sub(f"(.*){kind.own_path}($|/({_OWN_ROUTES}).*)", r"\1", path)
        elif self.backend != "litellm":
            path = (path or "/v1").removesuffix("/chat/completions")
        return url._replace(path=path, fragment="")

    def _url_in_environment(self) -> str | None:
        if not (variable := self.kind.url_variable):
            return None
        base = os.environ.get(variable, "").strip()
        if base and "://" not in base and self.backend == "ollama":  # which takes HOST[:PORT]
            base = f"http://{base}" if re.search(r":\d+$", base) else f"http://{base}:11434"
        if (base or not self.kind.url) and not _fits(self.backend, f"ID@{base}", needs_url=True):
            raise InputError(f"Set {variable} to the service's URL, or write {self.model}@URL.")
        return base

    @property
    def endpoint(self) -> str:
        """What its calls share with other models' calls."""
        return _without_secrets(url.geturl()) if (url := self.url) else self.model

    def stated(self) -> dict[str, Any]:
        """The settings that were given, as opposed to defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def with_limit(self, max_tokens: int | None) -> Self:
        return self.model_copy(update={"max_tokens": max_tokens})

    def identity(self) -> str:
        """A hash of all about this model that can change a reply."""
        query = parse_qsl(url.query) if (url := self.url) else []
        fingerprint = self.kind.fingerprint
        return digest(
            [
                self.backend,
                resolve_name(fingerprint)(self) if fingerprint else [self.endpoint, self.model_id],
                sorted(item for item in query if not SECRET_NAME.search(item[0])),
                self.temperature,
                self.max_tokens,
                self.reasoning,
                sorted((self.extra_body or {}).items()),
                *filter(None, [self.dtype]),
            ]
        )

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():
            if name in self.model_fields_set:
                yield name, self.public_model if name == "model" else value


ModelLike = str | Mapping[str, Any] | Model


def language_model(given: ModelLike) -> Model:
    model = Model.parse(given)
    if not model.kind.writes:
        raise InputError(f"{model.label} cannot write text; name a language model.")
    return model


@lru_cache(1024)
def _parts(model: str) -> tuple[str, str | None]:
    rest = model.partition(":")[2]
    found = "://" in rest and _WITH_URL.fullmatch(rest)
    return (found[1], found[2]) if found else (rest, None)


def _fits(prefix: str, rest: str, *, needs_url: bool) -> bool:
    if not needs_url and "://" not in rest:
        return not re.search(r"@[^@]*:\d+(/|$)", rest)  # a URL that lacks its http://
    if BACKENDS[prefix].url is None or not (server := _WITH_URL.fullmatch(rest)):
        return False
    try:
        url = urlsplit(server[2])
        # An @ past the host means a password with an unescaped / ? or #.
        return (
            bool(url.hostname) and url.port != 0 and server[2].count("@") == url.netloc.count("@")
        )
    except ValueError:
        return False


def _without_secrets(text: str) -> str:
    start, mark, url = text.partition("://")
    if not mark and text.lower().startswith("server:"):
        start, mark, url = text.partition("@")
    login, _, address = url.rpartition("@")
    if re.search("[?#]", login):
        address = "..."  # the @ may be in a query, and what follows it part of a key
    return start + mark + re.split("[?#]", address)[0]
