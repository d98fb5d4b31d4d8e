"""Prompt caches: in which order to call, and when it pays to mark a prompt for one."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import orjson

from rankjudge.models.body import shared_part, suited_schema
from rankjudge.models.chat import Request
from rankjudge.models.spec import Model


class Prefixes:
    """One model's calls, by the start that they share.

    A cache has a prompt only once it is answered, so the first call with each start goes alone.
    Writing to a cache can cost extra, so a start is marked only when it is known to come again.
    """

    def __init__(self) -> None:
        self._calls: Counter[int] = Counter()
        self._first_use: dict[int, int] = {}  # by document
        self._warm: dict[int, asyncio.Event] = {}

    @asynccontextmanager
    async def turn(
        self, model: Model, request: Request, wait: bool
    ) -> AsyncIterator[Callable[[], Request]]:
        """Yields what gives the request to send. The later that is called, the more it knows."""
        if not (shared := shared_part(request) if model.kind.caches else []):
            yield lambda: request
            return
        prefix = hash((*shared, orjson.dumps(suited_schema(model, request))))
        self._calls[prefix] += 1
        # Pairs that shared a document at one stage will share it at the next.
        first_use = self._first_use.setdefault(hash(shared[-1]), prefix)
        is_first = prefix not in self._warm
        warm = self._warm.setdefault(prefix, asyncio.Event())
        try:
            if is_first:
                await asyncio.sleep(0.01)  # for others with this start to arrive
            elif wait:
                await warm.wait()
            yield lambda: replace(request, cache=self._calls[prefix] + self._calls[first_use] > 2)
        finally:
            warm.set()
