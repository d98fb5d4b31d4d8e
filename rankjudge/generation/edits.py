"""Edits: small, exact replacements in a document or a conversation, checked as they are made."""

import re
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, get_args

import orjson
from pydantic import ConfigDict

from rankjudge.core.conversations import Conversation, round_numbers
from rankjudge.core.taxonomy import PLACE_ROLES, Place
from rankjudge.generation.calls import Shape
from rankjudge.readers.passages import length_in_words

MOST_REPLACEMENTS = 10
MOST_WORDS = 200  # that an edit may change
# How far a message may grow or shrink. Any more, and length would point to the flawed side.
_DRIFT_WORDS, _DRIFT_SHARE = 8, 0.2
# Models do not copy these faithfully.
_LOOK_ALIKES = ("'\u2018\u2019", '"\u201c\u201d', "\u2010\u2011\u2013\u2212-")


class Replacement(Shape):
    model_config = ConfigDict(str_strip_whitespace=False)

    place: Place
    round: int
    old: str
    new: str


class BadEdit(Exception):
    """Its message tells the model that proposed the edit what to mend."""


@dataclass(frozen=True)
class Edited:
    document: str
    conversation: Conversation
    place: Place  # of those that changed, the nearest to the answer
    changes: list[dict[str, str]]  # {where, old, new}


def places_in(document: str, conversation: Conversation) -> list[Place]:
    roles = {message["role"] for message in conversation}
    present = {place for place, role in PLACE_ROLES.items() if role in roles}
    return [p for p in get_args(Place) if p in present or (p == "document" and document)]


def apply_edit(
    document: str,
    conversation: Conversation,
    replacements: Sequence[Replacement],
    allowed: Collection[Place],
    flawed_round: int,
) -> Edited:
    """The texts with every replacement made, or `BadEdit`. The originals stay as they are."""
    if not 1 <= len(replacements) <= MOST_REPLACEMENTS:
        raise BadEdit(f"An edit takes 1 to {MOST_REPLACEMENTS} replacements.")
    edited, held = deepcopy(conversation), {"content": document}
    changes = []
    for replacement in replacements:
        place, number = replacement.place, replacement.round
        if place not in allowed:
            raise BadEdit(f"It changes the {place}, but may change only: {', '.join(allowed)}.")
        if place == "answer" and number != flawed_round:
            raise BadEdit(f"It changes an answer outside round {flawed_round}.")
        where = place if place in ("document", "policy") else f"{place}, round {number}"
        texts = [(held, "content")] if place == "document" else _texts(edited, place, number)
        old = _replace(list(texts), replacement, where)
        changes.append({"where": where, "old": old, "new": replacement.new})
    if sum(_words_changed(change["old"], change["new"]) for change in changes) > MOST_WORDS:
        raise BadEdit(f"It changes more than {MOST_WORDS} words.")
    if (held["content"].split(), edited) == (document.split(), conversation):
        raise BadEdit("It changes nothing.")
    _check_lengths(conversation, edited)
    nearest = min((replacement.place for replacement in replacements), key=get_args(Place).index)
    return Edited(held["content"], edited, nearest, changes)


def _texts(conversation: Conversation, place: Place, number: int) -> Iterator[tuple[Any, str]]:
    """Each text of that place and round, as the mapping that holds it and its key."""
    for message, its_round in zip(conversation, round_numbers(conversation), strict=True):
        if message["role"] == PLACE_ROLES[place] and (
            place == "policy" or max(its_round, 1) == number
        ):
            yield message, "content"
            yield from ((call["function"], "arguments") for call in message.get("tool_calls", ()))


def _replace(texts: list[tuple[Any, str]], replacement: Replacement, where: str) -> str:
    """Make the replacement in the one text that holds it, and return what stood there."""
    if not replacement.old.strip():
        raise BadEdit('"old" is empty. To add text, quote its neighbour and repeat that in "new".')
    pattern = "".join(map(_pattern, re.findall(r"\s+|.", replacement.old)))
    found = [(holder, key, at) for holder, key in texts for at in re.finditer(pattern, holder[key])]
    if len(found) != 1:
        raise BadEdit(f"{replacement.old!r} occurs {len(found)} times in the {where}, not once.")
    [(holder, key, at)] = found
    before = holder[key]
    holder[key] = before[: at.start()] + replacement.new + before[at.end() :]
    if not holder[key].strip():
        raise BadEdit(f"It leaves the {where} empty.")
    if _is_json(before) and not _is_json(holder[key]):
        raise BadEdit(f"It breaks the JSON of the {where}.")
    return at[0]


def _pattern(piece: str) -> str:
    if piece.isspace():
        return r"\s+"
    return next((f"[{alike}]" for alike in _LOOK_ALIKES if piece in alike), re.escape(piece))


def _is_json(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict | list)
    except orjson.JSONDecodeError:
        return False


def _words_changed(old: str, new: str) -> float:
    """Without what was quoted on either side only to find the spot."""
    texts = [re.findall(r"\w{1,12}\W*|\W+", text) for text in (old, new)]
    shared = sum(
        block.size for block in SequenceMatcher(a=texts[0], b=texts[1]).get_matching_blocks()
    )
    return max(length_in_words("".join(text)) * (1 - shared / len(text)) for text in texts if text)


def _check_lengths(conversation: Conversation, edited: Conversation) -> None:
    for before, after in zip(conversation, edited, strict=True):
        was, now = length_in_words(before["content"]), length_in_words(after["content"])
        spoken = before["role"] in ("user", "assistant")
        if spoken and abs(now - was) > max(_DRIFT_WORDS, _DRIFT_SHARE * was):
            raise BadEdit(
                f"It takes a message of the {before['role']} from {was:.0f} words to {now:.0f}. "
                "Keep the length."
            )
