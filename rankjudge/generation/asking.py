"""Asking a model for a reply of a given shape."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from pydantic import ValidationError

from rankjudge.core.errors import explain
from rankjudge.generation.replies import Shape
from rankjudge.judging.parsing import UnusableReply, final_object
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply, Request
from rankjudge.models.spec import Model

S = TypeVar("S", bound=Shape)

TRIES_FOR_FORMAT = 2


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
