"""What is asked of a model, what comes back, and what a back end must do."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from rankjudge.core.conversations import Message
from rankjudge.core.text import encodable

EMPTY = "the reply is empty"


@dataclass(frozen=True)
class Request:
    """Its `stage`, `apart` and `cache` only say how to send it, and are no part of its key."""

    messages: list[Message]  # what many requests share comes first, for prompt caches
    schema: dict[str, Any] | None = None  # a strict JSON schema for the reply
    attempt: int = 0  # a new number asks the same question afresh
    stage: str = "requests"  # `batch:` writes each stage to its own files
    keep_cut: bool = False  # a reply that the token limit cuts short is an answer
    apart: str | None = None  # `batch:` never puts two requests that share this in one file
    cache: bool = False  # set by `Caller`: other requests will read its document from a cache


def object_schema(fields: dict[str, Any]) -> dict[str, Any]:
    """A strict schema for a reply with exactly these fields."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


@dataclass(slots=True)
class Reply:
    """A model's answer. Counts and cost are None where nobody measured them."""

    outcome: Literal["complete", "refused", "truncated", "error"]
    text: str = ""
    reasoning: str | None = None
    error: str | None = None  # why the outcome is `truncated` or `error`
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost_usd: float | None = None
    cut: bool = False  # the token limit ended it, and only a new limit asks again
    cache_read_tokens: int | None = None  # among the prompt's
    cache_write_tokens: int | None = None
    batched: bool = False  # bought with `--batch`

    def __post_init__(self) -> None:
        self.text = encodable(self.text)
        self.reasoning = self.reasoning and encodable(self.reasoning)
        self.error = self.error and encodable(self.error)

    @property
    def answered(self) -> bool:
        """Whether the model had its whole say. A rerun asks again for others, unless `cut`."""
        return self.outcome in ("complete", "refused")

    def to(self, request: Request) -> "Reply":
        """As the answer to `request`, which may accept a reply that was cut."""
        kept = request.keep_cut and self.cut and self.text.strip()
        return replace(self, outcome="complete", error=None) if kept else self

    def unless_empty(self) -> "Reply":
        """For a service, whose silence may be its own fault and not the model's answer."""
        if self.outcome != "complete" or self.text.strip():
            return self
        if self.reasoning and self.reasoning.strip():
            # vLLM and Ollama file the answer there when the model never closes its thoughts.
            return replace(self, text=self.reasoning, reasoning=None)
        return replace(self, outcome="error", error=EMPTY)

    def to_cut_prompt(self) -> "Reply":
        cause = (
            f"the server cut the prompt to {self.prompt_tokens} tokens; raise its context length "
            "(for Ollama, OLLAMA_CONTEXT_LENGTH), or name the model as ollama:ID"
        )
        return replace(self, outcome="truncated", error=cause, cut=False)


class CallFailed(Exception):
    """The service failed, or the reply was cut off."""


def without_system_role(messages: list[Message]) -> list[Message]:
    """For chat templates that have no system role: its text opens the user's first message."""
    if [message["role"] for message in messages[:2]] != ["system", "user"]:
        return messages
    system, user, *rest = messages
    return [Message(role="user", content=f"{system['content']}\n\n{user['content']}"), *rest]


class Deferred(Exception):
    """No reply in this run: it awaits a batch result, or the run is dry or has stopped."""


class Halt(Exception):
    """From a back end: no further call can succeed until the user has acted."""


@dataclass(eq=False)
class Transient(Exception):
    """From a back end: the same call may succeed in a moment."""

    reason: str
    retry_after: float = 0
    tries: int = 8
    halts: bool = False  # whether to stop the run once the tries are spent
    crowded: bool = False  # the calls in flight failed each other, and would do so again


class Backend(Protocol):
    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
