"""An item laid out for reading: its rounds, its tool calls, and the words that planting changed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from rankjudge.analysis.style import Row
from rankjudge.core.conversations import Conversation, round_numbers
from rankjudge.core.records import Item
from rankjudge.core.taxonomy import PLACE_ROLES

_ALL_OPEN = 8  # rounds; in a longer conversation, those far from a known flaw start folded
_SHORT = 240  # characters of a tool result or a system prompt that need no folding


class Text(NamedTuple):
    """`pieces` alternate between plain and edited, beginning with a plain one."""

    kind: str  # a role, "call" or "document"
    name: str
    pieces: list[str]

    @property
    def edited(self) -> bool:
        return len(self.pieces) > 1

    @property
    def whole(self) -> str:
        return "".join(self.pieces)

    @property
    def folds(self) -> bool:
        return self.kind in ("system", "tool") and len(self.whole) > _SHORT


class Round(NamedTuple):
    number: int  # 0 holds what comes before the user speaks
    texts: list[Text]
    flawed: bool
    open: bool


def laid_out(item: Item, *, blind: bool = False) -> dict[str, Any]:
    """`blind` hides the label and the edits, for whoever is to give a label."""
    edits = [] if blind else _edits(item)
    flawed_round = None if blind else item.label.flawed_round
    sides = []
    for messages in item.conversations:
        worse = not item.is_pair or (item.label.verdict is not None and messages is item.worse)
        rounds = []
        for number, texts in _rounds(messages, edits if worse else []):
            near = not flawed_round or abs(number - flawed_round) <= 1 or item.n_rounds <= _ALL_OPEN
            shown = near or any(text.edited for text in texts)
            rounds.append(Round(number, texts, worse and number == flawed_round, shown))
        sides.append(rounds)
    return {
        "item": item,
        "sides": sides,
        "document": _text("document", "", item.context, edits, "document"),
        "edits": [
            (edit["where"].replace("_", " "), _diff(edit["old"], edit["new"])) for edit in edits
        ],
    }


def _edits(item: Item) -> list[Row]:
    """A user's own column of that name may hold anything."""
    with suppress(ValueError, LookupError, TypeError):
        edits = orjson.loads(item.edits or "[]")
        return [{key: str(edit[key]) for key in ("where", "old", "new")} for edit in edits]
    return []


def _rounds(messages: Conversation, edits: list[Row]) -> Iterator[tuple[int, list[Text]]]:
    tools: dict[str | None, str] = {}
    places = {role: place for place, role in PLACE_ROLES.items()}
    numbers = round_numbers(messages)
    numbered = zip(numbers if numbers[-1] else [1] * len(numbers), messages, strict=True)
    for number, group in groupby(numbered, lambda entry: entry[0]):
        texts = []
        for _, message in group:
            role, calls = message["role"], message.get("tool_calls", [])
            where = places[role] if role == "system" else f"{places[role]}, round {number or 1}"
            name = message.get("name") or tools.get(message.get("tool_call_id") or "", "")
            if message["content"] or not calls:
                texts.append(_text(role, name, message["content"], edits, where))
            for call in calls:
                tools[call["id"]] = name = call["function"]["name"]
                texts.append(_text("call", name, call["function"]["arguments"], edits, where))
        yield number, texts


def _text(kind: str, name: str, text: str, edits: Iterable[Row], where: str) -> Text:
    new = "|".join(re.escape(e["new"]) for e in edits if e["where"] == where and e["new"].strip())
    return Text(kind, name, re.split(f"({new})", text) if new else [text])


def _diff(old: str, new: str) -> Sequence[tuple[str, str, str]]:
    """Runs of words: those that stayed, those that went, and those that came."""
    before, after = (re.findall(r"[\w.,]*\w\s*|\W", text) for text in (old, new))
    return [
        ("".join(before[a:b]), "", "")
        if tag == "equal"
        else ("", "".join(before[a:b]), "".join(after[c:d]))
        for tag, a, b, c, d in SequenceMatcher(a=before, b=after, autojunk=False).get_opcodes()
    ]
