"""Reading replies and errors in OpenAI's chat format, into which all services' are put."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, Field, ValidationError, WrapValidator

from rankjudge.models.chat import Reply

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|maximum model length"
    r"|exceeds? (the )?(available |model's )?context|(prompt|input) is too long"
    r"|input token count.*exceeds|ContextWindowExceeded",
    re.IGNORECASE,
)
_LIMIT_REACHED = re.compile(r"(max_tokens|output limit)( or model output limit)? was reached")
_CUT = "the reply reached the token limit{}; raise max_tokens"


@dataclass(eq=False)
class ServiceError(Exception):
    """A response with no reply in it. `status` is 200 when its body is not understood."""

    status: int
    detail: str  # the service's message, with its codes
    retry_after: float | None = None  # seconds

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.detail}"


def _or_none(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


# An odd extra is no reason to throw a paid answer away.
_LENIENT = WrapValidator(_or_none)
_Count = Annotated[int | None, Field(ge=0, lt=2**31), _LENIENT]
_Cost = Annotated[float | None, Field(ge=0, allow_inf_nan=False), _LENIENT]
_DETAILS = "prompt_tokens_details"


class _Part(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: Annotated[str | None, _LENIENT] = None
    reasoning: Annotated[str | None, _LENIENT] = None
    reasoning_content: Annotated[str | None, _LENIENT] = None

    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or ""


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Usage(BaseModel):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None
    cost: _Cost = None
    read: _Count = Field(None, validation_alias=AliasPath(_DETAILS, "cached_tokens"))
    stored: _Count = Field(None, validation_alias=AliasPath(_DETAILS, "cache_write_tokens"))
    is_byok: Any = None
    upstream: _Cost = Field(
        None, validation_alias=AliasPath("cost_details", "upstream_inference_cost")
    )

    def written(self) -> int | None:
        """xAI and Gemini bill for reasoning that they count only in the total."""
        if not self.prompt_tokens or not self.total_tokens:
            return self.completion_tokens
        return max(self.completion_tokens or 0, self.total_tokens - self.prompt_tokens)

    def paid(self) -> float | None:
        """On the user's own provider key, OpenRouter's `cost` is its fee alone."""
        if not self.is_byok:
            return self.cost
        return None if self.upstream is None else self.upstream + (self.cost or 0)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Annotated[_Usage | None, _LENIENT] = None


def reply_from(given: Mapping[str, Any], status: int = 200) -> Reply:
    """The reply in a chat completion, one of its choices, an assistant's message or an error."""
    if status == 200 and "choices" not in given and not given.get("error"):
        choice = given if "message" in given else {"message": given, "finish_reason": "stop"}
        given = {"choices": [choice]}
    try:
        if status != 200:
            raise failure(status, given)
        return read_completion(given)
    except ServiceError as error:
        return reply_to_error(error) or Reply("error", error=error.detail[:500])


def read_completion(body: Any) -> Reply:
    """The reply in a response that came with status 200. Raises `ServiceError` if it has none."""
    try:
        completion = _Completion.model_validate(body)
    except ValidationError:
        if isinstance(body, Mapping) and body.get("error"):
            raise failure(200, body) from None
        raise ServiceError(200, "the body is not a chat completion") from None
    choice, usage = completion.choices[0], completion.usage or _Usage()
    # Gemini adds the filter's name, and may send no message.
    is_blocked = (choice.finish_reason or "").startswith("content_filter")
    is_broken = choice.error or choice.finish_reason in ("error", "abort") or not choice.message
    if is_broken and not is_blocked:
        raise failure(200, choice.error or "the reply broke off")
    message = choice.message or _Message()
    reply = Reply(
        "complete",
        message.text(),
        reasoning=message.reasoning or message.reasoning_content,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.written(),
        cost_usd=usage.paid(),
        cache_read_tokens=usage.read,
        cache_write_tokens=usage.stored,
    )
    if choice.finish_reason in ("length", "max_tokens", "model_length"):
        cause = _CUT.format("" if reply.text.strip() else " while reasoning")
        return replace(reply, outcome="truncated", error=cause, cut=True)
    if message.refusal or is_blocked:
        return replace(reply, outcome="refused", text=message.refusal or reply.text)
    if not reply.text.strip() and choice.finish_reason is None:
        raise ServiceError(200, "the reply is empty and unfinished")
    if choice.finish_reason not in ("stop", None) and not reply.text.strip():
        reply = replace(reply, reasoning=None)  # thoughts that were broken off are no answer
    return reply.unless_empty()


def reply_to_error(error: ServiceError) -> Reply | None:
    """Where the error means that the prompt or the reply did not fit."""
    if error.status == 413 or (error.status != 429 and _OVERFLOW.search(error.detail)):
        cause = "the prompt does not fit the context; raise its length or choose another model"
        return Reply("truncated", error=f"{cause} ({error})")
    if _LIMIT_REACHED.search(error.detail):
        return Reply("truncated", error=_CUT.format(""), cut=True)
    return None


def failure(status: int, body: Any, retry_after: float | None = None) -> ServiceError:
    error = (body.get("error") or body.get("detail") or body) if isinstance(body, dict) else body
    code = error.get("code") if isinstance(error, dict) else None
    if status == 200 and isinstance(code, int):
        status = code  # OpenRouter sends 200 before it knows the outcome
    if isinstance(error, dict) and code == status:
        error = {name: value for name, value in error.items() if name != "code"}
    detail = _describe(error) or "no message"
    if status == 429:  # Gemini says in the body how long to wait, and which quota is spent
        delay = re.search(r"retryDelay': '([\d.]+)s", str(error))
        retry_after = float(delay[1]) if delay else retry_after
        detail = " | ".join([detail, *re.findall(r"quotaId': '([\w-]+)", str(error))])
    return ServiceError(status, detail, retry_after)


def _describe(error: Any) -> str:
    if isinstance(error, list):
        return "; ".join(map(_describe, error))
    if not isinstance(error, dict):
        return " ".join(str(error or "").split())
    # Named fields only: others may repeat the whole request.
    metadata = error.get("metadata")
    fields = error | (metadata if isinstance(metadata, dict) else {})
    names = ("message", "msg", "error", "type", "code", "param", "loc", "raw", "reasons")
    parts = [_describe(fields[name]) for name in names if fields.get(name)]
    return " | ".join(dict.fromkeys(parts)) or json.dumps(error)
