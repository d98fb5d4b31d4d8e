"""The back end for OpenAI-compatible services, on which the others build."""

import re
from dataclasses import replace
from typing import Any

from rankjudge.core.text import name_key
from rankjudge.models.body import Body, request_body, with_extras
from rankjudge.models.chat import Halt, Reply, Request, Transient
from rankjudge.models.credentials import credentials, key_variable
from rankjudge.models.names import model_key
from rankjudge.models.services.connection import Connection, decoded, unwrapped
from rankjudge.models.services.context import ContextWatch
from rankjudge.models.services.quirks import Quirks
from rankjudge.models.spec import Model
from rankjudge.models.wire import ServiceError, read_completion, reply_to_error

LONGEST_WAIT = 900  # seconds; past it, the user is better served by stopping

_NO_QUOTA = re.compile(
    "insufficient_quota|billing_hard_limit|credit balance|API usage limits|PerDay",
    re.IGNORECASE,
)
_BAD_KEY = re.compile("invalid.api.key|api key (not valid|expired)", re.IGNORECASE)
_NO_MODEL = re.compile("model_not_found|model_not_supported|not a valid model", re.IGNORECASE)
_MODERATED = re.compile("moderation|flagged|guardrail|content.?(filter|policy)", re.IGNORECASE)
_LOADING = re.compile("loading model|is (currently )?loading", re.IGNORECASE)
# llama.cpp, when prompts that each fit its context do not fit it together.
_CROWDED = re.compile("context size has been exceeded", re.IGNORECASE)
_BAD_SETTING = re.compile(
    r"effort|thinking|chat_template_kwargs|temperature|max_?(completion_?|output_?)?tokens"
    r"|(unknown|unrecognized|unsupported) (parameter|request argument|name)|extra inputs",
    re.IGNORECASE,
)


class Service:
    """A service with a format of its own overrides `native`, `send` and `completion`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.credentials = credentials(model)
        self.connection = Connection(model, self.credentials)
        self._quirks = Quirks(model.public_model)
        self._watch = ContextWatch(model.max_tokens, self._count)

    def native(self, body: Body) -> Body:
        """The service's own form of a request in OpenAI's."""
        return body

    async def send(self, body: Body) -> Any:
        """The decoded response to a native request. Raises `ServiceError` for a failure."""
        return decoded(await self.connection.fetch("/chat/completions", body))

    def completion(self, response: Any) -> Any:
        """OpenAI's form of a native response."""
        return response

    async def close(self) -> None:
        await self.connection.close()

    async def complete(self, request: Request) -> Reply:
        refusals = []  # which are not billed
        for looseness in self._quirks.looseness_to_try(request):
            try:
                reply = await self._ask(request, looseness)
            except ServiceError as error:
                if not self._is_unexplained(error):
                    return self.failed(error)
                refusals.append(error)
            else:
                if reply.answered or reply.cut:
                    self._quirks.answered(request, looseness)
                # A short key, such as vLLM's EMPTY, may be an honest word of the reply.
                return replace(
                    reply,
                    text=self.credentials.hide(reply.text, shortest=12),
                    reasoning=reply.reasoning and self.credentials.hide(reply.reasoning, 12),
                    error=reply.error and self._told(reply.error),
                )
        return self.failed(refusals[0])

    async def deliver(self, request: Request, body: Body) -> Reply:
        """The reply to `body`, which is the native form of `request`."""
        with unwrapped():
            response = await self.send(body)
        reply = self.read(response)
        if self.model.backend != "server":
            return reply
        self._check_name(response.get("model"))
        is_ollama = response.get("system_fingerprint") == "fp_ollama"
        return await self._watch.checked(request, reply, is_ollama)

    def read(self, response: Any) -> Reply:
        try:
            if isinstance(response, dict) and not response.get("error"):
                response = self.completion(response)
        except (AttributeError, LookupError, TypeError):
            raise ServiceError(200, "the body is not a reply") from None
        return read_completion(response)

    async def _ask(self, request: Request, looseness: int) -> Reply:
        """Ask again for as long as a refusal names something that can be changed."""

        def suited() -> tuple[Body, Body]:
            body = request_body(self.model, request)
            if type(self).native is Service.native:  # so that `extra_body` is suited too
                body = self._quirks.suit(with_extras(body, self.model), looseness)
                return body, body
            body = self._quirks.suit(body, looseness)
            return body, with_extras(self.native(body), self.model)

        (body, native), refused = suited(), []
        while True:
            try:
                reply = await self.deliver(request, native)
            except ServiceError as error:
                if truncated := reply_to_error(error):
                    return truncated
                if error.status not in (400, 404, 422, 500):
                    raise
                self._quirks.learn(body, error.detail)
                refused.append(body)
                body, native = suited()
                if body in refused:
                    raise
            else:
                if reply.reasoning and self.model.reasoning in (False, "none"):
                    self._quirks.tell("reasons although it is told not to")
                return reply

    def _is_unexplained(self, error: ServiceError) -> bool:
        explained = self._lasting_cause(error) or _MODERATED.search(error.detail)
        return error.status in (400, 422) and not explained

    async def _count(self, request: Request) -> int | None:
        """How many tokens of this prompt the server reads."""
        body = request_body(self.model.with_limit(1), request)
        body = self._quirks.suit(with_extras(body, self.model), looseness=2)
        try:
            return self.read(await self.send(body)).prompt_tokens
        except (ServiceError, Transient):
            return None

    def _check_name(self, served: object) -> None:
        """llama.cpp answers to any ID, with whichever model it has loaded."""
        asked = self.model.model_id
        if isinstance(served, str) and served != asked:
            ours, theirs = name_key(model_key(asked)), name_key(model_key(served))
            if ours not in theirs and theirs not in ours:
                name = self._told(served)
                self._quirks.tell(f"is answered by {name!r:.100}; check that you mean that model")

    def failed(self, error: ServiceError) -> Reply:
        """Raises `Halt` where the user must act, and `Transient` where waiting may do."""
        told = self._told(str(error))
        if cause := self._lasting_cause(error):
            raise Halt(f"{cause} ({told})") from None
        if error.status == 503 and _LOADING.search(error.detail):
            self._quirks.tell("is still loading; waiting for it")
            raise Transient(told, error.retry_after or 0, tries=28, halts=True) from None
        if _CROWDED.search(error.detail):
            self._quirks.tell(
                "has too little context for several calls at once, so they now go one by one; "
                "raise its context length (for llama.cpp, -c)"
            )
            raise Transient(told, crowded=True) from None
        if error.status in (200, 402, 408, 409, 425, 429) or error.status >= 500:
            tries = 12 if error.status == 429 else Transient.tries  # limits count by the minute
            raise Transient(told, error.retry_after or 0, tries) from None
        return Reply("error", error=told)

    def _lasting_cause(self, error: ServiceError) -> str | None:
        status, detail, retry_after = error.status, error.detail, error.retry_after
        if _NO_QUOTA.search(detail) or (status == 402 and retry_after is None):
            return "the account's quota or credit is spent"
        if status == 403 and _MODERATED.search(detail):
            return None
        if status in (401, 403) or _BAD_KEY.search(detail):
            if source := self.credentials.source:
                return f"the service refused the key in {source}"
            return f"the service wants a key: set {key_variable(self.model) or 'its variable'}"
        if (named := _NO_MODEL.search(detail)) or status in (404, 405, 410):
            cause = f"{self.model.endpoint} does not serve a model {self.model.model_id!r}"
            if self.model.backend == "server" and not named:
                return f"{cause}, or is not the base URL, which most often ends in /v1"
            return cause
        if 300 <= status < 400:
            return "the URL redirects, and keys do not follow redirects: give the final URL"
        if status in (400, 422) and _BAD_SETTING.search(detail):
            return "the service refuses one of its settings"
        if retry_after and retry_after > LONGEST_WAIT:
            return f"the service asks us to wait {retry_after / 60:.0f} minutes"
        return None

    def _told(self, text: str) -> str:
        return self.credentials.hide(text)[:500]  # in this order, or half a key could remain


def chat_completion(finish_reason: str | None, usage: Body, **message: Any) -> Body:
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def system_and_turns(body: Body) -> tuple[Any, list[Body]]:
    """The system message's content, or None, and the other messages."""
    first, *rest = body["messages"]
    return (first["content"], rest) if first["role"] == "system" else (None, [first, *rest])
