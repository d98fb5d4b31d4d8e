"""The back end for OpenAI-compatible services."""

import json
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
import truststore

from rankjudge.core.text import name_key
from rankjudge.models.chat import Halt, Reply, Request, Transient
from rankjudge.models.context import ContextWatch
from rankjudge.models.credentials import credentials, key_variable
from rankjudge.models.names import model_key
from rankjudge.models.quirks import Quirks
from rankjudge.models.spec import Model
from rankjudge.models.wire import ServiceError, read_response, request_body

LONGEST_WAIT = 900  # seconds; past it, the user is better served by stopping

_NO_QUOTA = re.compile("insufficient_quota|billing_hard_limit|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile("invalid.api.key|api key not valid", re.IGNORECASE)
_NO_MODEL = re.compile("model_not_found|model_not_supported|not a valid model", re.IGNORECASE)
_MODERATED = re.compile("moderation|flagged|guardrail|content.(filter|policy)", re.IGNORECASE)
_LOADING = re.compile("loading model|is (currently )?loading", re.IGNORECASE)
# llama.cpp, when prompts that each fit its context do not fit it together.
_CROWDED = re.compile("context size has been exceeded", re.IGNORECASE)
_BAD_SETTING = re.compile(
    r"reasoning.effort|chat_template_kwargs|temperature|max_(completion_)?tokens"
    r"|(unknown|unrecognized|unsupported) (parameter|request argument)",
    re.IGNORECASE,
)


class ServiceBackend:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._credentials = credentials(model)
        self._quirks = Quirks(model.public_model)
        self._watch = ContextWatch(model.max_tokens, self._count)
        self._reached = False
        url = urlsplit(self._credentials.url)
        tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.scheme == "https" else None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls or True),
            timeout=aiohttp.ClientTimeout(total=model.timeout, sock_connect=20),
            proxy=_proxy(url.scheme, url.hostname or ""),
        )
        # Per request: the session's own headers would be shown to a proxy as well.
        self._headers = {"Content-Type": "application/json", **self._credentials.headers}

    async def close(self) -> None:
        await self._session.close()

    async def complete(self, request: Request) -> Reply:
        refusals = []  # which are not billed
        for looseness in self._quirks.looseness_to_try(request):
            try:
                reply = await self._ask(request, looseness)
            except ServiceError as error:
                if not self._is_unexplained(error):
                    return self._failed(error)
                refusals.append(error)
            else:
                if reply.answered or reply.cut:
                    self._quirks.answered(request, looseness)
                return reply
        return self._failed(refusals[0])

    async def _ask(self, request: Request, looseness: int) -> Reply:
        """Ask again for as long as a refusal names something that can be changed."""

        def suited() -> dict[str, Any]:
            return self._quirks.suit(request_body(self._model, request), looseness)

        body, refused = suited(), []
        while True:
            status, headers, response = await self._post(body)
            try:
                return await self._checked(request, read_response(status, response), response)
            except ServiceError as error:
                if error.status in (400, 404, 422, 500):
                    self._quirks.learn(body, error.detail)
                    refused.append(body)
                    if (body := suited()) not in refused:
                        continue
                error.retry_after = _retry_after(headers)
                raise

    def _is_unexplained(self, error: ServiceError) -> bool:
        explained = self._lasting_cause(error) or _MODERATED.search(error.detail)
        return error.status in (400, 422) and not explained

    async def _post(self, body: dict[str, Any]) -> tuple[int, Mapping[str, str], Any]:
        try:
            async with self._session.post(
                self._credentials.url,
                data=aiohttp.BytesPayload(orjson.dumps(body)),
                headers=self._headers,
                allow_redirects=False,
            ) as response:
                self._reached = True
                text = (await response.read()).decode(errors="replace")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = self._told(f"cannot reach {self._model.endpoint} ({error})")
            tries = Transient.tries if self._reached else 3  # a wrong address, or a restart
            raise Transient(cause, tries=tries, halts=True) from None
        except aiohttp.ClientHttpProxyError as error:
            raise Halt(f"the proxy refused the connection (HTTP {error.status})") from None
        except TimeoutError:
            # Few tries, since a call that we gave up on may still be billed.
            cause = f"no reply in {self._model.timeout:g} s; raise its timeout"
            raise Transient(cause, tries=3) from None
        except aiohttp.ClientError as error:
            raise Transient(f"the connection broke ({type(error).__name__})") from None
        try:
            return response.status, response.headers, json.loads(text)
        except ValueError:
            return response.status, response.headers, text

    async def _count(self, request: Request) -> int | None:
        """How many tokens of this prompt the server reads."""
        model = self._model.with_limit(1)
        try:
            status, _, response = await self._post(
                self._quirks.suit(request_body(model, request), looseness=2)
            )
            return read_response(status, response).prompt_tokens
        except (ServiceError, Transient):
            return None

    async def _checked(self, request: Request, reply: Reply, response: Any) -> Reply:
        if self._model.backend == "server" and isinstance(response, dict):
            self._check_name(response.get("model"))
            is_ollama = response.get("system_fingerprint") == "fp_ollama"
            reply = await self._watch.checked(request, reply, is_ollama)
        # A short key, such as vLLM's EMPTY, may be an honest word of the reply.
        return replace(
            reply,
            text=self._credentials.hide(reply.text, shortest=12),
            reasoning=reply.reasoning and self._credentials.hide(reply.reasoning, shortest=12),
            error=reply.error and self._told(reply.error),
        )

    def _check_name(self, served: object) -> None:
        """llama.cpp answers to any ID, with whichever model it has loaded."""
        asked = self._model.model_id
        if isinstance(served, str) and served != asked:
            ours, theirs = name_key(model_key(asked)), name_key(model_key(served))
            if ours not in theirs and theirs not in ours:
                name = self._told(served)
                self._quirks.tell(f"is answered by {name!r:.100}; check that you mean that model")

    def _failed(self, error: ServiceError) -> Reply:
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
            if source := self._credentials.source:
                return f"the service refused the key in {source}"
            return f"the service wants a key: set {key_variable(self._model)}"
        if (named := _NO_MODEL.search(detail)) or status in (404, 405):
            cause = f"{self._model.endpoint} does not serve a model {self._model.model_id!r}"
            typed = self._model.backend == "server" and not named
            return (
                f"{cause}, or is not the base URL, which most often ends in /v1" if typed else cause
            )
        if 300 <= status < 400:
            return "the URL redirects, and keys do not follow redirects: give the final URL"
        if status in (400, 422) and _BAD_SETTING.search(detail):
            return "the service refuses one of its settings"
        if retry_after and retry_after > LONGEST_WAIT:
            return f"the service asks us to wait {retry_after / 60:.0f} minutes"
        return None

    def _told(self, text: str) -> str:
        return self._credentials.hide(text)[:500]  # in this order, or half a key could remain


def _proxy(scheme: str, host: str) -> str | None:
    # aiohttp's `trust_env` would do this on every call, and send logins from ~/.netrc too.
    if host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return None
    proxy = getproxies().get(scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from a number or a date."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date else None
