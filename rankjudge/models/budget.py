"""`--max-cost`: a call starts only when what it may cost is still free."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from rankjudge.models.chat import Deferred, Halt, Reply, Request
from rankjudge.models.prices import cost, priced, rates
from rankjudge.models.spec import Model
from rankjudge.models.tokens import estimate_prompt, estimate_tokens, most_prompt_tokens

LONGEST_REPLY = 32_768  # tokens held for each request of a first batch that has no `max_tokens`


@dataclass
class _History:
    """One model's calls in this run."""

    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    in_flight: int = 0
    measured: int = 0
    dearest: float = 0
    longest_prompt: int = 1
    unmeasurable: bool = False


class Budget:
    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._spent = self._held = 0.0
        self._histories: dict[str, _History] = defaultdict(_History)
        self._settled = asyncio.Event()

    async def spend(
        self, model: Model, request: Request, call: Callable[[], Awaitable[Reply]], batched: bool
    ) -> Reply:
        """Wait until there is room for `call`, and make it. Raises `Halt` if there never is."""
        history, size = self._histories[model.label], most_prompt_tokens(request)
        async with history.queue:
            while (hold := self._room_for(model, size, history, batched)) is None:
                self._settled.clear()
                await self._settled.wait()
            self._held += hold
            history.in_flight += 1
        try:
            reply = await call()
            self._charge(model, request, reply, history)
            history.longest_prompt = max(history.longest_prompt, size)
            return reply
        except Deferred:
            self._spent += hold if batched else 0  # its batch runs on without us
            raise
        finally:
            self._held -= hold
            history.in_flight -= 1
            self._settled.set()

    def _room_for(self, model: Model, size: int, history: _History, batched: bool) -> float | None:
        """What to hold back for a call that can start now; None if it has to wait."""
        if history.unmeasurable:
            raise Halt(
                "--max-cost cannot be kept, because its replies state no cost; "
                "give it input_price and output_price in a roster (0 if it is free)"
            )
        rate = rates(model, size)
        longest = 0 if rate and not rate.completion else model.max_tokens
        if longest is None and batched and not history.measured:
            longest = LONGEST_REPLY  # a batch takes hours, so the first cannot be one call
        ceiling = None if longest is None else cost(model, size, longest, batched=batched)
        if ceiling is not None:
            hold = max(ceiling, history.dearest)
        elif history.in_flight >= max(history.measured, 1) * (10 if batched else 1):
            return None  # stake no more calls on a guess than the guess can bear
        else:
            guess = 2 * history.dearest * max(1, size / history.longest_prompt)
            hold = max(guess, cost(model, size, 0, batched=batched) or 0)
        free = self._limit - self._spent - self._held
        known_free = ceiling == 0 or (history.measured and not hold)
        if hold <= free + 1e-12 and (free > 1e-12 or known_free):
            return hold
        if any(other.in_flight for other in self._histories.values()):
            return None
        raise Halt(
            f"--max-cost ${self._limit:g} is reached: this run has spent ${self._spent:,.4f}, "
            f"and the next call needs ${hold:,.4f} in hand"
        )

    def _charge(self, model: Model, request: Request, reply: Reply, history: _History) -> None:
        paid = priced(model, reply).cost_usd
        if paid is None and (reply.answered or reply.text or reply.cut):
            written = estimate_tokens(reply.text + (reply.reasoning or ""))
            written = max(written, (reply.cut and model.max_tokens) or 0)
            paid = cost(model, estimate_prompt(request), written, batched=reply.batched)
            history.unmeasurable |= paid is None and bool(reply.answered or reply.text)
        if paid is not None:
            self._spent += paid
            history.measured += 1
            history.dearest = max(history.dearest, paid)
