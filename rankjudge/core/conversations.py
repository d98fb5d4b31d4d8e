"""Conversations, their rounds, and how a judge is shown one.

A round is one user message and all that follows until the next. Rounds count from 1.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NotRequired

from typing_extensions import TypedDict


class Function(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    id: str | None
    type: str
    function: Function


class Message(TypedDict):
    """In OpenAI's shape. The role is `system`, `user`, `assistant` or `tool`."""

    role: str
    content: str
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    name: NotRequired[str]


Conversation = list[Message]

_SPEAKERS = {"system": "System prompt", "user": "User", "assistant": "Assistant"}
_ROUND_MARK = re.compile(r"\[( *round +\d+ *)\]", re.IGNORECASE)
_SPEAKER_MARK = re.compile(
    r"([\n\r\u2028\u2029] *+"
    r"(?:User|Assistant|System prompt|Tool (?:call|result)(?: \d++)?)(?: \([^()\n]{1,99}\))?):"
)


def conversation(turns: Iterable[str], answers: Iterable[str]) -> Conversation:
    """The rounds that have both a user's turn and an answer."""
    return [
        Message(role=role, content=text)
        for exchange in zip(turns, answers, strict=False)
        for role, text in zip(("user", "assistant"), exchange, strict=True)
    ]


def round_numbers(messages: Sequence[Message]) -> list[int]:
    """Each message's round; 0 before the first user message."""
    return list(accumulate(int(message["role"] == "user") for message in messages))


def count_rounds(messages: Sequence[Message]) -> int:
    """At least 1, so that a log in which the user never speaks can still fail somewhere."""
    return [message["role"] for message in messages].count("user") or 1


def is_plain(messages: Sequence[Message]) -> bool:
    """Whether user and assistant take turns, in text alone."""
    roles = [message["role"] for message in messages if "tool_calls" not in message]
    return len(roles) == len(messages) and roles == ["user", "assistant"] * (len(roles) // 2)


def answer_length(messages: Sequence[Message]) -> int:
    """How many characters the assistant wrote."""
    return sum(len(message["content"]) for message in messages if message["role"] == "assistant")


def transcript(messages: Sequence[Message]) -> str:
    """A conversation as text, with its rounds and tool calls numbered."""
    lines = []
    rounds = calls = 0
    unanswered: list[tuple[int, ToolCall]] = []
    for message in messages:
        role, text = message["role"], _unmarked(message["content"])
        if role == "user":
            rounds += 1
            lines.append(f"[Round {rounds}]")
        if role == "tool":
            lines.append(f"Tool result{_answered_call(message, unanswered)}: {text}")
        elif text or "tool_calls" not in message:
            name = _in_brackets(message.get("name"))
            lines.append(f"{_SPEAKERS[role]}{name}: {text}")
        for call in message.get("tool_calls", ()):
            calls += 1
            unanswered.append((calls, call))
            name, arguments = _in_brackets(call["function"]["name"]), call["function"]["arguments"]
            lines.append(f"Tool call {calls}{name}: {_unmarked(arguments)}")
    return "\n".join(lines)


def last_exchange(messages: Sequence[Message]) -> tuple[str, str]:
    """All before the last answer and that answer, for judges that take an input and an output."""
    roles = [message["role"] for message in messages]
    if roles == ["user", "assistant"] and "tool_calls" not in messages[1]:
        return messages[0]["content"], messages[1]["content"]
    if roles[-1] != "assistant" or "tool_calls" in messages[-1]:  # the log ends after its answer
        said = (m["content"] for m in reversed(messages) if m["role"] == "assistant")
        return transcript(messages), next(filter(None, said), "")
    return transcript(messages[:-1]), messages[-1]["content"]


def as_text(text: str, tags: Iterable[str]) -> str:
    """Users' text with `tags` escaped, so that it cannot open or close a part of a prompt."""
    if "<" not in text or not (names := "|".join(map(re.escape, tags))):
        return text
    return re.sub(rf"(?i)<(?=\s{{0,9}}/?\s{{0,9}}(?:{names})(?:\s[^<>]{{0,200}})?>)", "&lt;", text)


def _unmarked(text: str) -> str:
    """Escape what would read as a new round or another speaker."""
    if "[" in text:
        text = _ROUND_MARK.sub(r"\\[\1\\]", text)
    return _SPEAKER_MARK.sub(r"\1\\:", text) if ":" in text else text


def _in_brackets(name: str | None) -> str:
    return f" ({_unmarked(' '.join(name.split()))})" if name else ""


def _answered_call(result: Message, unanswered: list[tuple[int, ToolCall]]) -> str:
    """The number and name of the call that `result` answers: by id, by name, or the oldest."""
    call_id, name = result.get("tool_call_id"), result.get("name")
    by_id = [entry for entry in unanswered if call_id and entry[1]["id"] == call_id]
    others = [
        (number, call)
        for number, call in unanswered
        if not (call_id and call["id"]) and name in (None, call["function"]["name"])
    ]
    if not by_id and not others:
        return _in_brackets(name)
    unanswered.remove(entry := (by_id or others)[0])
    return f" {entry[0]}{_in_brackets(entry[1]['function']['name'])}"
