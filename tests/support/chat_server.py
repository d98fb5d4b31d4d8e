"""A scriptable OpenAI-compatible server on loopback.

    with ChatServer(lambda body: "the reply's text") as server:
        cli("judge", "pairs.jsonl", "--judge", server.model())
        assert len(server.requests) == 10

The function may return a `Response` instead, such as one of `FAULTS`. The server runs in a thread,
so it serves this process and subprocesses alike.
"""

import asyncio
import json
import random
import socket
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

PATIENCE = 600  # seconds that a test waits for what must happen; only a failing one takes so long


@dataclass(frozen=True)
class Response:
    body: object  # JSON, or text to send as it is
    status: int = 200
    headers: dict = field(default_factory=dict)
    hang_up: bool = False


def completion(text, finish_reason="stop", usage=None, fingerprint=None, model="", **message):
    choice = {"index": 0, "finish_reason": finish_reason}
    return Response(
        {
            "id": "chatcmpl-0",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "system_fingerprint": fingerprint,
            "choices": [choice | {"message": {"role": "assistant", "content": text, **message}}],
            "usage": usage,
        }
    )


def error(status, message, headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


# As llama.cpp sends them.
LOADING = error(503, "Loading model", type="unavailable_error", code=503)
CROWDED = error(500, "Context size has been exceeded.", type="server_error", code=500)

# Tried again within the run.
PASSING = {
    "error_in_200": error(200, "Provider returned error", code=502),
    "error_in_choice": Response({"choices": [{"finish_reason": "error", "message": {}}]}),
    "no_choices": Response({"choices": []}),
    "not_json": Response("<html>Please wait</html>"),
    "cut_json": Response('{"choices": [{"mess'),
    "hang_up": Response("", hang_up=True),
    "402_retry_after": error(402, "Credits are held", {"Retry-After": "0"}),
    "408": error(408, "Timed out"),
    "429": error(429, "Slow down", {"Retry-After": "0"}),
    "500": error(500, "Internal error"),
    "502": Response("<html>Bad gateway</html>", 502),
    "503": error(503, "Overloaded"),
}
# Paid for, and final until `max_tokens` changes.
CUT = {
    "length": completion('{"analysis": "The fir', "length"),
    "reasoning_spent": completion(None, "length", {"completion_tokens": 900, "cost": 0.01}),
}
# The prompt did not fit, and a rerun asks again.
TRUNCATED = {
    "openai_overflow": error(400, "Too many tokens", code="context_length_exceeded"),
    "vllm_overflow": Response({"message": "This model's maximum context length is 8"}, 400),
    "llama_cpp_overflow_400": error(
        400,
        "request (2995 tokens) exceeds the available context size (1024 tokens)",
        type="exceed_context_size_error",
        code=400,
    ),
    "llama_cpp_overflow_500": error(500, "Too long", type="exceed_context_size_error"),
    "ollama_cut": completion("{}", usage={"prompt_tokens": 1}, fingerprint="fp_ollama"),
}
# These stop the run.
FINAL = {
    "bad_key": error(401, "Incorrect API key", code="invalid_api_key"),
    "no_credit": error(402, "Insufficient credits"),
    "no_credit_in_200": error(200, "Insufficient credits", code=402),
    "no_quota": error(429, "Quota exceeded", type="insufficient_quota"),
    "unknown_model": error(404, "No such model", code="model_not_found"),
}
REFUSAL = completion(None, refusal="I cannot help.")
FAULTS = PASSING | CUT | TRUNCATED | FINAL | {"refusal": REFUSAL}


def flaky(reply, rate, faults=PASSING, seed=0):
    """`reply`, except that a share of the calls get one of `faults`."""
    chance, choices = random.Random(seed), list(faults.values())
    return lambda body: chance.choice(choices) if chance.random() < rate else reply(body)


def in_turn(*replies):
    """Each of `replies` once, and the last from then on."""
    remaining = list(replies)
    return lambda body: remaining.pop(0) if len(remaining) > 1 else remaining[0]


def rejecting(parameter, reply):
    """`reply`, for requests without `parameter`."""
    refusal = error(400, f"Unsupported parameter: '{parameter}'", param=parameter)
    return lambda body: refusal if parameter in body else reply(body)


class ChatServer:
    """`reply`, `delay` and `cost` (USD a call, stated as OpenRouter does) may change as it runs.

    A response waits for as long as `hold(body)` is true, which orders events without a clock.
    """

    def __init__(self, reply=lambda body: "ok", *, delay=0.0, cost=None):
        self.reply, self.delay, self.cost = reply, delay, cost
        self.hold = lambda body: False
        self.requests = []  # bodies, in order of arrival; the next three run alongside
        self.headers = []
        self.paths = []
        self.arrivals = []
        self.answered = []  # bodies that got the function's text
        self.in_flight = self.most_in_flight = 0

    def model(self, name="m"):
        return f"server:{name}@{self.url}"

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self, listener):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener):
        app = web.Application(client_max_size=1 << 28)
        self.add_routes(app.router)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await self._closing.wait()
        await runner.cleanup()

    def add_routes(self, router):
        router.add_post("/v1/chat/completions", self.handle)

    async def handle(self, request, decode=lambda body: body, encode=lambda response: response):
        try:
            body = await request.json()
        except ConnectionError:  # the client was killed
            return web.Response(status=400)
        self.headers.append(dict(request.headers))
        self.paths.append(request.path_qs)
        self.arrivals.append(time.monotonic())
        self.requests.append(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            response = encode(self.respond(decode(body), request.content_length))
            await asyncio.sleep(self.delay)
            async with asyncio.timeout(PATIENCE):
                while self.hold(body):
                    await asyncio.sleep(0.005)
        finally:
            self.in_flight -= 1
        if response.hang_up and request.transport:
            request.transport.abort()
        text = response.body if isinstance(response.body, str) else json.dumps(response.body)
        return web.Response(
            text=text,
            status=response.status,
            headers=response.headers,
            content_type="application/json",
        )

    def respond(self, body, size):
        if not isinstance(text := self.reply(body), str):
            return text
        self.answered.append(body)
        usage = {"prompt_tokens": size // 3, "completion_tokens": len(text) // 4}
        usage["total_tokens"] = sum(usage.values())
        return completion(text, usage=usage if self.cost is None else usage | {"cost": self.cost})
