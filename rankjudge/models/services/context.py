"""Noticing that a server has cut a prompt to fit its context, as Ollama does without a word."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace

from rankjudge.models.chat import Reply, Request
from rankjudge.models.tokens import estimate_prompt, fewest_prompt_tokens

_PADDING = " and" * 512


class ContextWatch:
    """A cut shows only in the count of prompt tokens, which stops growing with the prompt.

    So a doubtful prompt is sent again with padding, for a reply of one token. If its count stays
    the same it was cut. If not, all counts below the new one are safe, so few prompts are in doubt.
    """

    def __init__(
        self, max_tokens: int | None, count: Callable[[Request], Awaitable[int | None]]
    ) -> None:
        self._max_tokens = max_tokens or math.inf
        self._count = count
        self._safe_below = 0.0
        self._contexts: set[int] = set()
        self._turn = asyncio.Lock()

    async def checked(self, request: Request, reply: Reply, is_ollama: bool) -> Reply:
        if not (read := reply.prompt_tokens):
            return reply
        if await self._was_cut(request, read, is_ollama):
            return reply.to_cut_prompt()
        written = reply.completion_tokens or 0
        if reply.cut and 0 < written < self._max_tokens and _is_round(read + written, 2):
            cause = "the reply filled the server's context; raise its context length"
            return replace(reply, error=cause, cut=False)
        return reply

    async def _was_cut(self, request: Request, read: int, is_ollama: bool) -> bool:
        # Other servers count low for other reasons, such as leaving cached tokens out.
        if (is_ollama or _is_round(read, 8)) and read < fewest_prompt_tokens(request):
            return True
        if not (is_ollama or _is_round(read, 0)):
            self._safe_below = max(self._safe_below, read)
            return read in self._contexts
        # Ollama also drops whole messages, the oldest first, which leaves any count at all.
        spoken = [n for n, message in enumerate(request.messages) if message["role"] != "system"]
        size = max(read, 2 * estimate_prompt(request)) if is_ollama and spoken[1:] else read
        async with self._turn:
            if read in self._contexts or size < self._safe_below or not spoken:
                return read in self._contexts
            messages = [message.copy() for message in request.messages]
            messages[spoken[0]]["content"] += _PADDING
            if (padded := await self._count(Request(messages))) != read:
                self._safe_below = max(self._safe_below, padded or 0)
                return False
            if await self._count(Request([{"role": "user", "content": "Hello"}])) == read:
                self._safe_below = math.inf  # its counts mean nothing
                return False
            if not spoken[1:]:
                self._contexts.add(read)
            return True


def _is_round(count: int, slack: int) -> bool:
    """Whether it looks like the size of a context."""
    return count > 500 and min(count % 512, -count % 512) <= slack
