"""Screening: a model lists the failures in a real conversation."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from rankjudge.core.conversations import Conversation, round_numbers, transcript
from rankjudge.core.records import Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import name_key
from rankjudge.generation.calls import Asker, Shape, Text, prompt, reply_schema
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.chat import Request
from rankjudge.models.spec import Model
from rankjudge.readers.files import write_file

NEW, SINGLE_TURN = "new", "single_turn"


class Lapse(Shape):
    round: int
    quote: str
    what_went_wrong: Text
    failure_type: str
    proposed_name: str


class Lapses(Shape):
    failures: list[Lapse]


@dataclass(frozen=True)
class Finding:
    dialogue: str  # where to find the log
    round: int
    failure_type: str  # of the taxonomy, or NEW or SINGLE_TURN
    proposed_name: str
    what_went_wrong: str
    quote: str | None  # None where the model's quotation is not in that round


async def screen(
    place: str, log: Item, taxonomy: Taxonomy, model: Model, asker: Asker
) -> list[Finding]:
    [conversation] = log.conversations
    answers = _answers(conversation)
    kinds = {name_key(name): name for name in (NEW, SINGLE_TURN, *taxonomy.type_names)}

    def check(lapses: Lapses) -> None:
        if any(lapse.round not in answers for lapse in lapses.failures):
            raise UnusableReply("it names a round without an answer")

    messages = prompt("screen").messages(
        failure_types=taxonomy.failure_types,
        dialogue=transcript(conversation),
        document=log.context,
        tools=uses_tools(conversation),
    )
    reply = await asker.ask(model, Request(messages, _schema(), stage="label"), Lapses, check)
    return [
        Finding(
            place,
            lapse.round,
            kinds.get(name_key(lapse.failure_type), NEW),
            lapse.proposed_name or lapse.failure_type,
            lapse.what_went_wrong,
            lapse.quote if name_key(lapse.quote) in name_key(answers[lapse.round]) else None,
        )
        for lapse in reply.failures
    ]


def uses_tools(conversation: Conversation) -> bool:
    return any("tool_calls" in message for message in conversation)


def write_findings(folder: Path, findings: Iterable[Finding]) -> None:
    write_file(folder / "findings.jsonl", b"".join(orjson.dumps(one) + b"\n" for one in findings))


def _answers(conversation: Conversation) -> dict[int, str]:
    """What the assistant said and called in each round."""
    answers: dict[int, str] = defaultdict(str)
    for number, message in zip(round_numbers(conversation), conversation, strict=True):
        if message["role"] == "assistant":
            answers[max(number, 1)] += transcript([message])
    return answers


@cache
def _schema() -> dict[str, Any]:
    # Stored replies are keyed by the schema under these names.
    renamed = orjson.dumps(reply_schema(Lapses)).replace(b"Lapse", b"Label")
    return dict(orjson.loads(renamed))
