"""Reward models as judges: each conversation gets a score, and the higher one is the verdict."""

from collections.abc import Sequence
from typing import Any

from rankjudge.core.conversations import Message
from rankjudge.judging.protocols import higher
from rankjudge.models.blocking import all_finished
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply, Request
from rankjudge.models.spec import Model


async def score_each(
    caller: Caller, model: Model, conversations: Sequence[list[Message]], document: str = ""
) -> list[Reply]:
    """Raises `Deferred`."""
    requests = (Request(_with_document(document, messages)) for messages in conversations)
    return await all_finished(caller.ask(model, request) for request in requests)


def by_score(replies: Sequence[Reply]) -> dict[str, Any]:
    """The columns of a match."""
    if failed := next((reply for reply in replies if not reply.answered), None):
        return {"status": failed.outcome, "error": failed.error}
    first, second = (float(reply.text) for reply in replies)
    return {"status": "ok", "verdict": higher(first, second), "score_a": first, "score_b": second}


def _with_document(document: str, messages: list[Message]) -> list[Message]:
    """In the opening message, since few reward models were trained with a system prompt."""
    if not document:
        return messages
    opening = f"<document>\n{document}\n</document>\n\n{messages[0]['content']}"
    return [Message(role=messages[0]["role"], content=opening), *messages[1:]]
