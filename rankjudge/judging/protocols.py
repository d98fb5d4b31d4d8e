"""How a judge's replies about one pair become the columns of its match."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rankjudge.core.records import Item, Status
from rankjudge.judging.answers import Answer, AnswerReader
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.chat import Reply

T = TypeVar("T")

_OTHER_SIDE = {"A": "B", "B": "A"}


def pairwise(
    replies: Sequence[Reply], reader: AnswerReader, n_rounds: int | None
) -> dict[str, Any]:
    """One reply, or two of which the second saw the conversations exchanged."""
    match: dict[str, Any] = {"error": None}
    for reply, suffix in zip(replies, ("", "_swapped"), strict=False):
        status, diagnosis, error = _read(reply, reader.diagnosis, n_rounds)
        match |= {"status" + suffix: status, "reply" + suffix: reply.text}
        match["error"] = match["error"] or error
        if diagnosis:
            match |= {name + suffix: value for name, value in vars(diagnosis).items()}
            if suffix:
                match["verdict_swapped"] = _OTHER_SIDE[diagnosis.verdict]
        if status == "error":
            match |= {"status": status, "error": error}
    return match


def pointwise(replies: Sequence[Reply], reader: AnswerReader, pair: Item) -> dict[str, Any]:
    """The higher score is the verdict; the round and type are those given for the other side."""
    readings = [_read(reply, reader.grade, pair.n_rounds) for reply in replies]
    match: dict[str, Any] = {"reply": replies[0].text, "reply_b": replies[1].text}
    first, second = (grade for _, grade, _ in readings)
    if first is None or second is None:
        failures = [(status, error) for status, _, error in readings if status != "ok"]
        status, error = min(failures, key=lambda failure: failure[0] != "error")
        return match | {"status": status, "error": error}
    verdict = higher(first.score, second.score)
    # A tie earns what a coin would: half, if the flawed conversation was diagnosed rightly.
    worse = second if (pair.label.verdict if verdict == "tie" else verdict) == "A" else first
    return match | {
        "status": "ok",
        "verdict": verdict,
        "flawed_round": worse.flawed_round,
        "failure_type": worse.failure_type,
        "score_a": first.score,
        "score_b": second.score,
    }


def higher(score_a: float, score_b: float) -> str:
    return "tie" if score_a == score_b else "A" if score_a > score_b else "B"


def _read(
    reply: Reply, read: Callable[[Answer, int | None], T], n_rounds: int | None
) -> tuple[Status, T | None, str | None]:
    if reply.outcome == "refused":
        return "invalid", None, "the model refused"
    if reply.outcome != "complete":
        return reply.outcome, None, reply.error
    try:
        return "ok", read(reply.text, n_rounds), None
    except UnusableReply as error:
        return "invalid", None, str(error)
