"""A request in OpenAI's chat format, suited to its model. None of this changes its key."""

import re
from collections.abc import Callable
from typing import Any

from rankjudge.models.chat import Request
from rankjudge.models.spec import Model

Body = dict[str, Any]

SHORTEST_CACHED = 4 * 1024  # characters, or about the 1,024 tokens from which providers cache
_END_OF_DOCUMENT = "</document>"
_BOUNDS = ("minItems", "maxItems", "minimum", "maximum", "minLength", "maxLength")
# These charge for writing to the cache, and write each whole prompt unless told where to stop.
_TAKES_BREAKPOINTS = re.compile(r"gpt-(5\.[6-9]|[6-9])")


def request_body(model: Model, request: Request) -> Body:
    """Without `extra_body`, which is in the service's own format."""
    body: Body = {"model": model.model_id, "messages": request.messages}
    if model.temperature is not None:
        body["temperature"] = model.temperature
    if model.max_tokens is not None:
        # OpenAI's reasoning models refuse the older name, and Ollama ignores the newer.
        newer = model.backend in ("openai", "azure", "batch")
        body["max_completion_tokens" if newer else "max_tokens"] = model.max_tokens
    if request.schema is not None:
        schema = {"name": "reply", "strict": True, "schema": suited_schema(model, request)}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if model.reasoning is not None:
        body |= _reasoning(model)
    if model.kind.caches:
        body |= _cache_marks(model, request)
    if model.backend == "openrouter":
        # Left on, compression cuts the middle out of a long prompt.
        body["plugins"] = [{"id": "context-compression", "enabled": False}]
        if request.schema is not None:
            body["provider"] = {"require_parameters": True}
    return body


def with_extras(body: Body, model: Model) -> Body:
    for name, value in (model.extra_body or {}).items():
        # Pinning a provider, say, must not undo `require_parameters`.
        merges = isinstance(value, dict) and name in ("provider", "options", "output_config")
        body[name] = body.get(name, {}) | value if merges else value
    return body


def schema_in(body: Body) -> Any:
    return (body.get("response_format") or {}).get("json_schema", {}).get("schema")


def _reasoning(model: Model) -> Body:
    setting = model.reasoning
    if model.backend in ("anthropic", "gemini") and setting == "none":
        setting = False
    if model.backend in ("openrouter", "anthropic", "gemini"):
        names: dict[type, str] = {bool: "enabled", int: "max_tokens", str: "effort"}
        return {"reasoning": {names[type(setting)]: setting}}
    switch = setting if isinstance(setting, bool) else False if setting == "none" else None
    fields: Body = {"reasoning_effort": setting if switch is None else ("none", "medium")[switch]}
    if model.backend == "server" and switch is not None:
        # Servers heed one of the two, and ignore or refuse the other.
        fields["chat_template_kwargs"] = {"enable_thinking": switch}
    return fields


def _is_claude(model: Model) -> bool:
    name = "" if model.backend in ("gemini", "azure") else model.model_id.lower()
    return model.backend == "anthropic" or "claude" in name or "anthropic/" in name


def shared_part(request: Request) -> list[str]:
    """The messages' texts up to the end of the document, if that is a start worth caching."""
    texts = [message["content"] for message in request.messages]
    for number, text in enumerate(texts):
        document, end, rest = text.partition(_END_OF_DOCUMENT)
        if end:
            is_last = number == len(texts) - 1
            shared = [*texts[:number], document + end if is_last else text]
            is_long = sum(map(len, shared)) >= SHORTEST_CACHED
            return shared if is_long and (rest.strip() or not is_last) else []
    return []


def _cache_marks(model: Model, request: Request) -> Body:
    fields: Body = {}
    if model.backend in ("openai", "azure") and _TAKES_BREAKPOINTS.match(model.model_id):
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        fields["prompt_cache_options"] = {"mode": "explicit"}
    elif _is_claude(model):
        mark = {"cache_control": {"type": "ephemeral"}}
    else:
        return fields  # the others cache by themselves
    messages: list[Any] = list(request.messages)
    shared, marked = shared_part(request), {}  # how much of which message
    if messages[0]["role"] == "system" and len(shared) != 1:  # free where it is too short to cache
        marked[0] = messages[0]["content"]
    if shared and request.cache:
        marked[len(shared) - 1] = shared[-1]
    for number, text in marked.items():
        parts = [{"text": text, **mark}, {"text": messages[number]["content"][len(text) :]}]
        content = [{"type": "text"} | part for part in parts if part["text"]]
        messages[number] = messages[number] | {"content": content or ""}
    return fields | {"messages": messages}


def suited_schema(model: Model, request: Request) -> Any:
    """What the model's dialect cannot say is left to the prompt, and to the reply's reader."""
    schema = request.schema
    if model.backend == "batch":
        return schema
    if model.kind.caches and shared_part(request):  # a cache matches the schema too
        schema = _rewritten(schema, _any_round)
    if _is_claude(model):
        return _rewritten(schema, _without_bounds)
    if "gemini" in model.model_id.lower() and model.backend not in ("gemini", "litellm"):
        return _rewritten(schema, _for_gemini, inline=True)
    return schema


def _rewritten(schema: Any, change: Callable[[Body, str], Body], inline: bool = False) -> Any:
    """With `change` made to each part, innermost first. It is also told the part's field."""

    def visit(node: Body, field: str) -> Body:
        if inline and "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        node = {name: value for name, value in node.items() if not (inline and name == "$defs")}
        for name in node.keys() & {"properties", "$defs"}:
            node[name] = {inner: visit(part, inner) for inner, part in node[name].items()}
        if "anyOf" in node:
            node["anyOf"] = [visit(part, field) for part in node["anyOf"]]
        if "items" in node:
            node["items"] = visit(node["items"], field)
        return change(node, field)

    return schema and visit(schema, "")


def _without(node: Body, *names: str) -> Body:
    return {name: value for name, value in node.items() if name not in names}


def _any_round(node: Body, field: str) -> Body:
    is_round = field.endswith("round") and node.get("type") == "integer"
    return _without(node, "enum") if is_round else node


def _without_bounds(node: Body, _: str) -> Body:
    return _without(node, *_BOUNDS)


def _for_gemini(node: Body, _: str) -> Body:
    """Gateways turn a schema into Google's older form, with no `anyOf` and only words in enums."""
    if len(choices := node.get("anyOf", ())) == 2 and {"type": "null"} in choices:
        other: Body = choices[choices[0] == {"type": "null"}]
        return _without(node, "anyOf") | other | {"nullable": True}
    if node.get("type") == "integer" and (values := node.get("enum")):
        return _without(node, "enum") | {"minimum": min(values), "maximum": max(values)}
    return node
