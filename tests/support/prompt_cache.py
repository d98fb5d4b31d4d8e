"""A scripted model behind a prompt cache that follows one provider's published rules.

All of them match an exact start of at least 1,024 tokens, schema included, and have it only once
the request that wrote it is answered. A token is four characters here.

- `marks` (Anthropic): only a start that ends at a `cache_control` mark.
- `breakpoints` (OpenAI from GPT-5.6): only one that ends at a `prompt_cache_breakpoint`, or at the
  end of the prompt unless `prompt_cache_options` says `explicit`.
- `automatic` (earlier OpenAI models, Gemini): any start, in steps of 128 tokens; writing is free.
"""

import json
import time

from tests.support.chat_server import completion
from tests.support.providers import text_of

SHORTEST, STEP = 4 * 1024, 4 * 128


class PromptCache:
    def __init__(self, reply, rules, delay):
        self._reply, self._rules, self._delay = reply, rules, delay
        self._ready = {}  # when each start can first be read
        self.tokens = self.read = self.written = 0

    @property
    def share_read(self):
        return self.read / self.tokens

    @property
    def relative_cost(self):
        """Of the prompts, against no cache: a read costs 0.1 and a write 1.25."""
        return 1 - 0.9 * self.share_read + 0.25 * self.written / self.tokens

    def __call__(self, body):
        text, ends = json.dumps(body.get("response_format")), []
        mark = {"marks": "cache_control", "breakpoints": "prompt_cache_breakpoint"}.get(self._rules)
        for message in body["messages"]:
            content = message["content"]
            for part in [{"text": content}] if isinstance(content, str) else content:
                text += part["text"]
                ends += [len(text)] * (mark in part)
        if self._rules == "automatic":
            ends = range(SHORTEST, len(text), STEP)
        elif self._rules == "breakpoints" and "prompt_cache_options" not in body:
            ends.append(len(text))
        starts, now = {end: hash(text[:end]) for end in ends if end >= SHORTEST}, time.monotonic()
        read = max((end for end in starts if self._ready.get(starts[end], now) < now), default=0)
        written = 0 if self._rules == "automatic" else max(starts, default=0) - read
        for start in starts.values():
            self._ready.setdefault(start, now + 0.9 * self._delay)
        self.tokens += len(text) // 4
        self.read += read // 4
        self.written += written // 4
        plain = [turn | {"content": text_of(turn["content"])} for turn in body["messages"]]
        details = {"cached_tokens": read // 4, "cache_write_tokens": written // 4}
        usage = {"prompt_tokens": len(text) // 4, "completion_tokens": 100}
        answer = self._reply(body | {"messages": plain})
        return completion(answer, usage=usage | {"prompt_tokens_details": details})
