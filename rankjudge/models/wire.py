"""OpenAI's chat format, as live services and batch files both use it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, Field, ValidationError, WrapValidator

from rankjudge.models.chat import Reply, Request
from rankjudge.models.spec import Model

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|maximum model length"
    r"|exceeds? the (available )?context|(prompt|input) is too long",
    re.IGNORECASE,
)


def request_body(model: Model, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model.model_id, "messages": request.messages}
    if model.temperature is not None:
        body["temperature"] = model.temperature
    if model.max_tokens is not None:
        # OpenAI's reasoning models refuse the older name, and Ollama ignores the newer.
        newer = model.backend in ("openai", "batch")
        body["max_completion_tokens" if newer else "max_tokens"] = model.max_tokens
    if request.schema is not None:
        schema = {"name": "reply", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if model.reasoning is not None:
        body |= _reasoning(model)
    if model.backend == "openrouter":
        body |= _for_openrouter(model, request)
    for name, value in (model.extra_body or {}).items():
        # Pinning a provider must not undo `require_parameters`.
        merges = name == "provider" and name in body and isinstance(value, dict)
        body[name] = body[name] | value if merges else value
    return body


def _reasoning(model: Model) -> dict[str, Any]:
    setting = model.reasoning
    if model.backend == "openrouter":
        names: dict[type, str] = {bool: "enabled", int: "max_tokens", str: "effort"}
        return {"reasoning": {names[type(setting)]: setting}}
    if not isinstance(setting, bool):
        return {"reasoning_effort": setting}
    if model.backend == "server":
        return {"chat_template_kwargs": {"enable_thinking": setting}}
    return {"reasoning_effort": "medium" if setting else "none"}


def _for_openrouter(model: Model, request: Request) -> dict[str, Any]:
    # Left on, compression cuts the middle out of a long prompt.
    fields: dict[str, Any] = {"plugins": [{"id": "context-compression", "enabled": False}]}
    if request.schema is not None:
        fields["provider"] = {"require_parameters": True}
    if "anthropic/" in model.model_id and len(request.messages) > 1:
        # Writing to the cache costs extra, so the last message, which is unique, stays out.
        *earlier, shared, last = request.messages
        part = {"type": "text", "text": shared["content"], "cache_control": {"type": "ephemeral"}}
        fields["messages"] = [*earlier, {"role": shared["role"], "content": [part]}, last]
    return fields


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


def read_response(status: int, body: Any) -> Reply:
    """The reply in a decoded response. Raises `ServiceError` where there is none."""
    try:
        return _reply(status, body)
    except ServiceError as error:
        if error.status == 413 or (error.status != 429 and _OVERFLOW.search(error.detail)):
            cause = "the prompt does not fit the context; raise its length or choose another model"
            return Reply("truncated", error=f"{cause} ({error})")
        raise


def reply_from(given: Mapping[str, Any]) -> Reply:
    """The reply in a whole chat completion, one of its choices, or an assistant's message."""
    if "choices" not in given and not given.get("error"):
        choice = given if "message" in given else {"message": given, "finish_reason": "stop"}
        given = {"choices": [choice]}
    try:
        return read_response(200, dict(given))
    except ServiceError as error:
        return Reply("error", error=error.detail[:500])


def _reply(status: int, body: Any) -> Reply:
    if status != 200:
        raise _failure(status, body)
    try:
        completion = _Completion.model_validate(body)
    except ValidationError:
        if isinstance(body, dict) and body.get("error"):
            raise _failure(status, body) from None
        raise ServiceError(status, "the body is not a chat completion") from None
    choice, usage = completion.choices[0], completion.usage or _Usage()
    if choice.error or choice.finish_reason in ("error", "abort") or not choice.message:
        raise _failure(status, choice.error or "the reply broke off")
    message = choice.message
    reply = Reply(
        "complete",
        message.text(),
        reasoning=message.reasoning or message.reasoning_content,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.written(),
        cost_usd=usage.paid(),
    )
    if choice.finish_reason in ("length", "max_tokens", "model_length"):
        when = "" if reply.text.strip() else " while reasoning"
        cause = f"the reply reached the token limit{when}; raise max_tokens"
        return replace(reply, outcome="truncated", error=cause, cut=True)
    if message.refusal or choice.finish_reason == "content_filter":
        return replace(reply, outcome="refused", text=message.refusal or reply.text)
    if not reply.text.strip() and choice.finish_reason is None:
        raise ServiceError(status, "the reply is empty and unfinished")
    return reply.unless_empty()


def _failure(status: int, body: Any) -> ServiceError:
    error = (body.get("error") or body.get("detail") or body) if isinstance(body, dict) else body
    code = error.get("code") if isinstance(error, dict) else None
    if status == 200 and isinstance(code, int):
        status = code  # OpenRouter sends 200 before it knows the outcome
    if isinstance(error, dict) and code == status:
        error = {name: value for name, value in error.items() if name != "code"}
    return ServiceError(status, _describe(error) or "no message")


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
