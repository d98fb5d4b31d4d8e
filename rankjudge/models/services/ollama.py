"""`ollama:`, on Ollama's own API, which lets a request choose the context's length."""

from dataclasses import replace
from typing import Any

from rankjudge.models.body import Body, schema_in
from rankjudge.models.chat import Reply, Request
from rankjudge.models.services.base import Service, chat_completion
from rankjudge.models.services.connection import decoded
from rankjudge.models.tokens import estimate_prompt, fewest_prompt_tokens, most_prompt_tokens
from rankjudge.models.wire import ServiceError, reply_to_error

DEFAULT_LIMIT = 4096  # without one, a model that repeats itself never stops


class OllamaService(Service):
    # It only ever doubles, because each new length makes Ollama load the model again.
    _context = 2048

    def native(self, body: Body) -> Body:
        options: Body = {"num_predict": self.model.max_tokens or DEFAULT_LIMIT}
        if "temperature" in body:
            options["temperature"] = body["temperature"]
        native = {"model": body["model"], "messages": body["messages"], "options": options}
        if "response_format" in body:
            native["format"] = schema_in(body) or "json"
        if (setting := self.model.reasoning) is not None:
            native["think"] = setting != "none" and setting
        return native | {"stream": False, "truncate": False, "shift": False}

    async def deliver(self, request: Request, body: Body) -> Reply:
        options = body["options"]
        limit, chosen = options["num_predict"], options.get("num_ctx")
        needed = estimate_prompt(request) * 1.2 + limit
        while True:
            while self._context < needed:
                self._context *= 2
            context = chosen or self._context
            reply = await self._within(request, body | {"options": options | {"num_ctx": context}})
            is_enough = chosen or context >= most_prompt_tokens(request) + limit
            if reply.outcome != "truncated" or reply.cut or is_enough:
                return reply
            needed = 2 * context

    async def _within(self, request: Request, body: Body) -> Reply:
        try:
            reply = await super().deliver(request, body)
        except ServiceError as error:
            if overflow := reply_to_error(error):
                return overflow
            raise
        read, options = reply.prompt_tokens, body["options"]
        # Versions that do not know `truncate` still cut the prompt.
        if read and not fewest_prompt_tokens(request) <= read < options["num_ctx"]:
            return reply.to_cut_prompt()
        if reply.cut and (read or 0) + options["num_predict"] > options["num_ctx"]:
            return replace(reply, error="the reply filled the context; raise num_ctx", cut=False)
        return reply

    async def send(self, body: Body) -> Any:
        return decoded(await self.connection.fetch("/api/chat", body))

    def completion(self, response: Any) -> Any:
        return chat_completion(
            response.get("done_reason", "stop") if response["done"] else "error",
            {
                "prompt_tokens": response.get("prompt_eval_count"),
                "completion_tokens": response.get("eval_count"),
            },
            content=response["message"].get("content"),
            reasoning=response["message"].get("thinking"),
        )
