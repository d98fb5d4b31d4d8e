"""A loopback stand-in for Anthropic, Gemini, Azure and Ollama, and for two Batch APIs.

It is scripted as `ChatServer` is: `reply` sees OpenAI's form of each request and answers in it.
`requests` holds the native bodies. While `checks` is true, what comes in and what goes out are
validated against the types in the makers' SDKs.
"""

import json
import time
from datetime import UTC, datetime
from functools import cache, partial

from aiohttp import web

from tests.support.chat_server import ChatServer, Response

_ANTHROPIC_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
_GOOGLE_ERRORS = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _chat(model, system, turns, schema):
    opening = [("system", system)] if system else []
    messages = [{"role": role, "content": text_of(text)} for role, text in [*opening, *turns]]
    return {"model": model, "messages": messages} | ({"schema": schema} if schema else {})


def _parts(response):
    """The ending, message and usage of a completion; None for any other response."""
    body = response.body
    if response.status != 200 or not isinstance(body, dict) or "id" not in body:
        return None
    [choice] = body["choices"]
    ending = "refusal" if choice["message"].get("refusal") else choice["finish_reason"]
    usage = {"prompt_tokens": 0, "completion_tokens": 0} | (body["usage"] or {})
    return ending, choice["message"], usage | usage.get("prompt_tokens_details", {})


def _trouble(response):
    """The status and message of an error; None for a body that is broken."""
    if not isinstance(response.body, dict) or response.status == 200:
        return None
    error = response.body.get("error", response.body)
    return response.status, " ".join(
        str(error[n]) for n in ("message", "type", "code") if n in error
    )


@cache
def _fields(typed_dict):
    return set(typed_dict.__annotations__)


class ProviderServer(ChatServer):
    """A batch ends once it has been looked at `looks` times. `mishap(request)` may return "before"
    or "after" to fail a call to a Batch API without or with its effect, or a `Response`."""

    def __init__(self, *arguments, checks=True, **options):
        super().__init__(*arguments, **options)
        self.checks, self.looks, self.queue_bytes = checks, 1, float("inf")
        self.mishap = lambda request: None
        self.batches, self.files = {}, {}
        self.batched = []  # the native bodies that batches have run

    def named(self, backend, name="m"):
        return f"{backend}:{name}@{self.url.removesuffix('/v1' * (backend != 'openai'))}"

    def add_routes(self, router):
        def serve(path, decode, encode=lambda response: response):
            async def handle(request):
                decoder = partial(decode, **request.match_info)
                return await self.handle(request, decoder, encode)

            router.add_post(path, handle)

        serve("/v1/chat/completions", self._from_openai)
        serve("/openai/v1/chat/completions", self._from_openai)
        serve("/openai/deployments/{model}/chat/completions", self._from_openai)
        serve("/v1/messages", self._from_anthropic, self._to_anthropic)
        serve("/v1beta/models/{model}:generateContent", self._from_gemini, self._to_gemini)
        serve("/api/chat", self._from_ollama, self._to_ollama)
        for method, path, action in [
            ("POST", "/v1/files", self._upload),
            ("GET", "/v1/files/{id}/content", self._download),
            ("POST", "/v1/batches", self._create_openai),
            ("GET", "/v1/batches", self._list),
            ("GET", "/v1/batches/{id}", self._look),
            ("POST", "/v1/messages/batches", self._create_anthropic),
            ("GET", "/v1/messages/batches", self._list),
            ("GET", "/v1/messages/batches/{id}", self._look),
            ("GET", "/v1/messages/batches/{id}/results", self._download),
        ]:
            router.add_route(method, path, partial(self._batch_call, action))

    def _from_openai(self, body, model=None):
        if self.checks:
            from openai.types.chat.completion_create_params import (
                CompletionCreateParamsNonStreaming as Params,
            )

            assert set(body) <= _fields(Params), body.keys()
        turns = [(turn["role"], turn["content"]) for turn in body["messages"]]
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        return _chat(body["model"], None, turns, schema)

    def _from_anthropic(self, body):
        if self.checks:
            from anthropic.types import OutputConfigParam, ThinkingConfigParam
            from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
            from pydantic import TypeAdapter

            assert set(body) <= _fields(MessageCreateParamsNonStreaming) | {"temperature"}
            assert "minItems" not in json.dumps(body.get("output_config"))
            TypeAdapter(OutputConfigParam).validate_python(body.get("output_config", {}))
            TypeAdapter(ThinkingConfigParam | None).validate_python(body.get("thinking"))
        turns = [(turn["role"], turn["content"]) for turn in body["messages"]]
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        return _chat(body["model"], body.get("system"), turns, schema)

    def _to_anthropic(self, response):
        if parts := _parts(response):
            ending, message, usage = parts
            blocks = [{"type": "text", "text": text} for text in [message["content"]] if text]
            if thought := message.get("reasoning"):
                blocks.insert(0, {"type": "thinking", "thinking": thought, "signature": "s"})
            read, written = usage.get("cached_tokens", 0), usage.get("cache_write_tokens", 0)
            endings = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}
            body = {"id": "msg_0", "type": "message", "role": "assistant", "model": "m"}
            body |= {"content": blocks, "stop_reason": endings[ending]}
            body["usage"] = {
                "input_tokens": usage["prompt_tokens"] - read - written,
                "output_tokens": usage["completion_tokens"],
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
            }
            return Response(self._as("anthropic.types:Message", body))
        if not (trouble := _trouble(response)):
            return response
        error = {"type": _ANTHROPIC_ERRORS.get(trouble[0], "api_error"), "message": trouble[1]}
        body = self._as("anthropic.types:ErrorResponse", {"type": "error", "error": error})
        return Response(body, response.status, response.headers)

    def _from_gemini(self, body, model):
        self._as("google.genai.types:GenerationConfig", config := body["generationConfig"])
        turns = [
            ({"model": "assistant", "user": "user"}[turn["role"]], turn["parts"])
            for turn in body["contents"]
        ]
        system = body.get("systemInstruction", {}).get("parts")
        return _chat(model, system, turns, config.get("responseJsonSchema"))

    def _to_gemini(self, response):
        if parts := _parts(response):
            ending, message, usage = parts
            said = [{"text": text} for text in [message["content"]] if text]
            if thought := message.get("reasoning"):
                said.insert(0, {"text": thought, "thought": True})
            endings = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
            candidate = {"content": {"role": "model", "parts": said}} if said else {}
            thoughts = usage["completion_tokens"] // 2
            body = {"candidates": [candidate | {"finishReason": endings[ending]}]}
            body["usageMetadata"] = {
                "promptTokenCount": usage["prompt_tokens"],
                "candidatesTokenCount": usage["completion_tokens"] - thoughts,
                "thoughtsTokenCount": thoughts,
                "cachedContentTokenCount": usage.get("cached_tokens", 0),
            }
            return Response(self._as("google.genai.types:GenerateContentResponse", body))
        if not (trouble := _trouble(response)):
            return response
        status, message = trouble
        error = {
            "code": status,
            "message": message,
            "status": _GOOGLE_ERRORS.get(status, "UNKNOWN"),
        }
        error["details"] = response.body.get("error", {}).get("details", [])
        return Response({"error": error}, status, response.headers)

    def _from_ollama(self, body):
        self._as("ollama:Options", body["options"])
        turns = [(turn["role"], turn["content"]) for turn in body["messages"]]
        return _chat(body["model"], None, turns, body.get("format"))

    def _to_ollama(self, response):
        if parts := _parts(response):
            ending, message, usage = parts
            said = {"role": "assistant", "content": message["content"] or ""}
            body = {"message": said | {"thinking": message.get("reasoning")}, "done": True}
            body["done_reason"] = ending
            body["prompt_eval_count"] = usage["prompt_tokens"]
            body["eval_count"] = usage["completion_tokens"]
            return Response(self._as("ollama:ChatResponse", body))
        trouble = _trouble(response)
        return (
            Response({"error": trouble[1]}, trouble[0], response.headers) if trouble else response
        )

    def _as(self, type_name, body):
        if self.checks:
            from pkgutil import resolve_name

            resolve_name(type_name).model_validate(body)
        return body

    async def _batch_call(self, action, request):
        self.headers.append(dict(request.headers))
        if isinstance(mishap := self.mishap(request), Response):
            return web.json_response(mishap.body, status=mishap.status)
        try:
            response = None if mishap == "before" else await action(request)
        except ConnectionError:  # the client was killed
            return web.Response(status=400)
        if mishap:
            return web.Response(status=502, text="Bad gateway")
        return (
            web.Response(text=response)
            if isinstance(response, str)
            else web.json_response(response)
        )

    async def _upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        self.files[name := f"file-{len(self.files)}"] = form["file"].file.read().decode()
        form["file"].file.close()
        return {"id": name, "object": "file"}

    async def _download(self, request):
        return self.files[request.match_info["id"]]

    def _run_batch(self, bodies, decode):
        assert len(dict(bodies)) == len(bodies)
        self.batched += [body for _, body in bodies]
        done = [(key, self.respond(decode(body), len(json.dumps(body)))) for key, body in bodies]
        return done[::-1]

    def _file(self, name, rows):
        self.files[name] = "".join(json.dumps(row) + "\n" for row in rows)
        return name if rows else None

    async def _create_openai(self, request):
        asked, name = await request.json(), f"batch_{len(self.batches)}"
        batch = asked | {"id": name, "object": "batch", "created_at": int(time.time())}
        lines = self.files[asked["input_file_id"]]
        waiting = sum(b["bytes"] for b in self.batches.values() if b["looks"] < self.looks)
        if is_full := waiting + len(lines) > self.queue_bytes:
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}
            ended = {"status": "failed", "errors": {"object": "list", "data": [error]}}
        else:
            bodies = [
                (row["custom_id"], row["body"]) for row in map(json.loads, lines.splitlines())
            ]
            good, bad = [], []
            for key, response in self._run_batch(bodies, self._from_openai):
                outcome = {"response": {"status_code": response.status, "body": response.body}}
                if isinstance(response.body, str):
                    outcome = {"response": None, "error": {"code": "batch_expired"}}
                (good if _parts(response) else bad).append({"custom_id": key, **outcome})
            ended = {"status": "completed", "output_file_id": self._file(f"{name}-out", good)}
            ended["error_file_id"] = self._file(f"{name}-errors", bad)
        forms = [batch | {"status": "in_progress"}, batch | ended]
        forms = [self._as("openai.types:Batch", form) for form in forms]
        self.batches[name] = {"forms": forms, "looks": 0, "bytes": 0 if is_full else len(lines)}
        return forms[0]

    async def _create_anthropic(self, request):
        bodies = [(row["custom_id"], row["params"]) for row in (await request.json())["requests"]]
        name, rows = f"msgbatch_{len(self.batches)}", []
        for key, response in self._run_batch(bodies, self._from_anthropic):
            body, result = self._to_anthropic(response).body, {"type": "expired"}
            if _parts(response):
                result = {"type": "succeeded", "message": body}
            elif _trouble(response):
                result = {"type": "errored", "error": body}
            row = {"custom_id": key, "result": result}
            rows.append(self._as("anthropic.types.messages:MessageBatchIndividualResponse", row))
        self._file(name, rows)
        now = datetime.now(UTC).isoformat()
        batch = {"id": name, "type": "message_batch", "created_at": now, "expires_at": now}
        counts = dict.fromkeys(("canceled", "errored", "expired", "processing", "succeeded"), 0)
        running = {"processing_status": "in_progress"}
        running["request_counts"] = counts | {"processing": len(rows)}
        ended = {"processing_status": "ended", "request_counts": counts | {"succeeded": len(rows)}}
        ended["results_url"] = f"{self.url}/messages/batches/{name}/results"
        forms = [batch | running, batch | ended]
        forms = [self._as("anthropic.types.messages:MessageBatch", form) for form in forms]
        self.batches[name] = {"forms": forms, "looks": 0, "bytes": 0}
        return forms[0]

    def _now(self, batch):
        return batch["forms"][batch["looks"] >= self.looks]

    async def _look(self, request):
        batch = self.batches[request.match_info["id"]]
        batch["looks"] += 1
        return self._now(batch)

    async def _list(self, request):
        """Newest first, in pages of two."""
        names = list(self.batches)[::-1]
        after = request.query.get("after") or request.query.get("after_id")
        names = names[names.index(after) + 1 :] if after else names
        page = [self._now(self.batches[name]) for name in names[:2]]
        return {
            "data": page,
            "has_more": len(names) > 2,
            "last_id": (page and page[-1]["id"]) or None,
        }
