"""The prompts of this layer, and calls whose replies must have a given shape."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from rankjudge.core.conversations import Conversation, conversation
from rankjudge.core.errors import explain
from rankjudge.core.text import digest
from rankjudge.judging.parsing import UnusableReply, final_object
from rankjudge.judging.prompt import Prompt
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply, Request
from rankjudge.models.spec import Model

TRIES_FOR_FORMAT = 2


def _not_blank(text: str) -> str:
    if not text:
        raise ValueError("is empty")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]


class Shape(BaseModel):
    """Its schema is strict, as services want; reading it tolerates extra keys.

    The names and docstrings of its subclasses are part of the schema, and so of a request's key.
    """

    model_config = ConfigDict(
        frozen=True, str_strip_whitespace=True, json_schema_extra={"additionalProperties": False}
    )


class Round(Shape):
    user: Text
    assistant: Text


class Rendering(Shape):
    rounds: list[Round]


S = TypeVar("S", bound=Shape)


@cache
def prompt(step: str) -> Prompt:
    return Prompt(Path(__file__).with_name("prompts") / f"{step}.jinja")


@cache
def reply_schema(shape: type[Shape], **list_lengths: int) -> dict[str, Any]:
    """The JSON schema of `shape`, with the named lists fixed in length."""
    schema = shape.model_json_schema()
    for name, length in list_lengths.items():
        schema["properties"][name] |= {"minItems": length, "maxItems": length}
    return schema


def attempt_number(*identity: object) -> int:
    """Keeps two requests that happen to read the same from sharing a stored reply."""
    return int(digest(identity)[:7], 16)


def expect_rounds(rounds: int, expected: int) -> None:
    if rounds != expected:
        raise UnusableReply(f"it has {rounds} rounds, not {expected}")


class Asker:
    """`received` gathers the replies, for whoever keeps account."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.received: list[Reply] = []

    async def ask(
        self,
        model: Model,
        request: Request,
        shape: type[S],
        check: Callable[[S], None] = lambda _: None,
    ) -> S:
        """Raises `UnusableReply`, as `check` may, if the model will not keep the format."""
        for extra in range(TRIES_FOR_FORMAT):
            attempt = replace(request, attempt=request.attempt + extra)
            reply = await self._caller.answer(model, attempt)
            self.received.append(reply)
            try:
                answer = shape.model_validate(final_object(reply.text))
                check(answer)
            except ValidationError as error:
                problem = explain(error)
            except UnusableReply as error:
                problem = "the model refused" if reply.outcome == "refused" else str(error)
            else:
                return answer
        raise UnusableReply(f"unusable {request.stage} reply from {model.label}: {problem}")

    async def conversation(self, model: Model, request: Request, n_rounds: int) -> Conversation:
        request = replace(request, schema=reply_schema(Rendering, rounds=n_rounds))
        written = await self.ask(
            model, request, Rendering, lambda reply: expect_rounds(len(reply.rounds), n_rounds)
        )
        return conversation(*zip(*((r.user, r.assistant) for r in written.rounds), strict=True))
