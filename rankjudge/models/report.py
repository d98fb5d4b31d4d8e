"""What a run's calls came to."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rankjudge.core.records import Judgment
from rankjudge.core.text import counted
from rankjudge.models.chat import Reply
from rankjudge.models.prices import cost
from rankjudge.models.spec import Model

ASSUMED_REPLY_TOKENS = 500


def assumed_reply_tokens(model: Model) -> int:
    return min(ASSUMED_REPLY_TOKENS, model.max_tokens or ASSUMED_REPLY_TOKENS)


def total(spenders: Sequence["Reply | Judgment | CallReport"]) -> dict[str, Any]:
    """Tokens and cost by column name; None where none of them was measured."""
    prompt: int | None = None
    completion: int | None = None
    dollars: float | None = None
    for one in spenders:
        if one.prompt_tokens is not None:
            prompt = one.prompt_tokens + (prompt or 0)
        if one.completion_tokens is not None:
            completion = one.completion_tokens + (completion or 0)
        if one.cost_usd is not None:
            dollars = one.cost_usd + (dollars or 0)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "cost_usd": dollars}


@dataclass(frozen=True)
class Plan:
    """The calls that a dry run found lacking for one model. Tokens and cost are estimates."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost_usd: float | None = None

    def adding(self, model: Model, reads: int, writes: int, batched: bool = False) -> "Plan":
        """With one more call, of so many tokens."""
        prompt, completion = self.prompt_tokens + reads, self.completion_tokens + writes
        price = cost(model, reads, writes, batched=batched)
        dollars = None if price is None else price + (self.cost_usd or 0)
        return Plan(self.calls + 1, prompt, completion, dollars)

    def __str__(self) -> str:
        size = f"{counted(self.calls, 'call')}, with about {self.prompt_tokens:,} prompt tokens"
        if self.cost_usd is None:
            return size
        each = self.completion_tokens // self.calls
        return f"{size}: about ${self.cost_usd:,.4f} if a reply takes {each} tokens"


@dataclass(frozen=True)
class CallReport:
    """Tokens and cost are those of this run's `calls`, and None where none was measured."""

    calls: int = 0  # new replies, batch results included
    reused: int = 0
    deferred: int = 0
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int = 0  # of the prompts' tokens, those read from a provider's cache
    cost_usd: float | None = None
    unpriced: int = 0  # answered calls that `cost_usd` leaves out
    stopped: str | None = None
    request_files: tuple[Path, ...] = ()
    planned: Mapping[str, Plan] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def adding(self, reply: Reply) -> "CallReport":
        measured = total([self, reply])
        unpriced = self.unpriced + (reply.answered and reply.cost_usd is None)
        measured["cached_tokens"] = self.cached_tokens + (reply.cache_read_tokens or 0)
        return replace(self, calls=self.calls + 1, unpriced=unpriced, **measured)

    def messages(self) -> list[str]:
        """What to tell the user."""
        messages = [self._spend()] if self.calls or self.reused else []
        messages += [f"{label} would make {plan}." for label, plan in self.planned.items()]
        messages += self.notes
        if self.stopped:
            messages.append(
                f"Stopped. {self.stopped.rstrip('.')}. Stored replies are kept: "
                "the same command goes on from here."
            )
        return messages

    def _spend(self) -> str:
        parts = [counted(self.calls, "new call")]
        if self.prompt_tokens is not None:
            cached = f" ({self.cached_tokens:,} cached)" if self.cached_tokens else ""
            parts.append(f"{self.prompt_tokens:,} tokens in{cached}")
            parts.append(f"{self.completion_tokens or 0:,} out")
        if self.cost_usd is not None:
            left_out = f" (and {self.unpriced:,} of unknown cost)" if self.unpriced else ""
            parts.append(f"${self.cost_usd:,.4f}{left_out}")
        return ", ".join(parts) + (f"; {self.reused:,} from the store." if self.reused else ".")

    def to_dict(self) -> dict[str, Any]:
        files = [str(path) for path in self.request_files]
        return asdict(self) | {"request_files": files, "notes": list(self.notes)}
