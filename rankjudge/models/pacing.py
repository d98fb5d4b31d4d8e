"""How many calls may be in flight, and trying one again after a passing failure."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from rankjudge.core.errors import check_count
from rankjudge.models.chat import Backend, Deferred, Halt, Reply, Request, Transient
from rankjudge.models.spec import Model

FAILURES_BEFORE_HALT = 20  # calls in a row that used up their tries


class Slots:
    def __init__(self, concurrency: int | None) -> None:
        check_count("--concurrency", concurrency)
        self._concurrency = concurrency
        self._models: dict[tuple[str, int], asyncio.Semaphore] = {}
        self._endpoints: dict[str, tuple[int, asyncio.Semaphore]] = {}

    def width(self, model: Model) -> int:
        if not model.kind.live:
            return model.kind.width
        limits = [limit for limit in (model.concurrency, self._concurrency) if limit]
        return min(limits, default=model.kind.width)

    def for_model(self, model: Model) -> tuple[asyncio.Semaphore, asyncio.Semaphore]:
        """The model's own slots, and its endpoint's: `concurrency`, or its widest model's."""
        width = self.width(model)
        own = self._models.setdefault((model.model, width), asyncio.Semaphore(width))
        wanted = (model.kind.live and self._concurrency) or width
        size, shared = self._endpoints.get(model.endpoint, (0, asyncio.Semaphore(0)))
        for _ in range(wanted - size):
            shared.release()
        self._endpoints[model.endpoint] = max(size, wanted), shared
        return own, shared


class Turns:
    """Keeps calls to functions apart from calls to local models, since either may load a model.

    While transformers loads one it alters its own classes and torch's default dtype, for every
    thread. Two loads at once break each other.
    """

    def __init__(self) -> None:
        self._calls = {"function": 0, "local": 0}
        self._idle = {"function": asyncio.Event(), "local": asyncio.Event()}

    @asynccontextmanager
    async def turn(self, model: Model) -> AsyncIterator[None]:
        if not model.kind.fingerprint and model.backend != "python":
            yield
            return
        own, other = ("local", "function") if model.kind.fingerprint else ("function", "local")
        while self._calls[other]:
            await self._idle[other].wait()
        self._calls[own] += 1
        self._idle[own].clear()
        try:
            yield
        finally:
            self._calls[own] -= 1
            if not self._calls[own]:
                self._idle[own].set()


def back_off(tries: int) -> float:
    """Seconds to wait; at random, so that calls which failed together do not return together."""
    return min(2.0 ** (tries - 3), 30) * random.uniform(1, 1.5)


class Retrying:
    """Wraps a back end. Once `stopping` is set, no call is tried again."""

    def __init__(self, backend: Backend, stopping: asyncio.Event, turn: asyncio.Lock) -> None:
        """Once calls have crowded each other out, each waits for `turn`, its endpoint's lock."""
        self._backend = backend
        self._stopping = stopping
        self._turn = turn
        self._crowded = False
        self._failures = 0

    async def complete(self, request: Request) -> Reply:
        tries = 0
        while True:
            tries += 1
            try:
                async with self._turn if self._crowded else nullcontext():
                    if self._stopping.is_set():
                        raise Deferred
                    reply = await self._backend.complete(request)
            except Transient as failure:
                self._crowded |= failure.crowded
                if tries >= failure.tries:
                    return self._give_up(failure)
                await pause(failure.retry_after + back_off(tries), self._stopping)
            else:
                self._failures = 0
                return reply

    def _give_up(self, failure: Transient) -> Reply:
        self._failures += 1
        if failure.halts:
            raise Halt(failure.reason)
        if self._failures >= FAILURES_BEFORE_HALT:
            raise Halt(f"{self._failures} calls in a row failed ({failure.reason})")
        return Reply("error", error=failure.reason)

    async def close(self) -> None:
        await self._backend.close()


async def pause(seconds: float, stopping: asyncio.Event) -> None:
    """Raises `Deferred` as soon as the run stops."""
    with suppress(TimeoutError):
        await asyncio.wait_for(stopping.wait(), seconds)
        raise Deferred
