"""The one reply parser: finds a model's final answer among whatever else it wrote.

Valid JSON is never rewritten. A later answer replaces an earlier one, even when it is unusable.
Time is linear in the length of the reply.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from rankjudge.core.text import name_key

_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks inside strings
_OBJECT_START = re.compile(r'\{\s*+"')
_THINKING_START = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_THINKING_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
# `Verdict: B`, `**Flawed round:** 3` or a field of broken JSON, but not a `> quoted` line.
_LABELLED = re.compile(
    r"""(?:^[-#\d.)]{0,4}|[{,;]|(?<=\.)\ ) [\ \t*_`]{0,12}+ (?P<quote>["']?)
    (?P<label>[a-z][a-z_\ -]{2,24}+) ["'*`]{0,3}+ \ ? [:=] [\s*_`]{0,12}+
    (?=(?P<value>[^\n,;}]{1,200}+))""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_VALUE_END = re.compile(
    r"\.\s|\s[-\u2013\u2014]\s(?=\w+\s)|(?: is better)? because\b| is better(?:\.\s|[\s*_.]*+$)"
)
_CHOICE = re.compile(r"\[\[[ *]{0,4}+([a-z]|tie)[ *]{0,4}+\]\]", re.IGNORECASE)
# `[[8]]` or `[[8/10]]`; single brackets only after a label, since `[8]` is also code or a citation.
_RATING = re.compile(
    r"""(?: \[ | (?:rating|score) [:*\ ]{1,6}+ ) \[ [\ *]{0,4}+
    (?P<rating>[-+]?\d{1,20}+(?:\.\d{1,20}+)?) (?:\ ?/\ ?(?P<top>\d{1,20}+))? [\ *]{0,4}+ \]
    (?!,\ ?\[)""",
    re.IGNORECASE | re.VERBOSE,
)
# A failed decoding can cost a pass over the reply, so only so many are tried at each end.
_FALSE_STARTS = 32
_field_key = lru_cache(256)(name_key)  # every reply has the same few


class UnusableReply(ValueError):
    """The reply holds no usable answer. The message says why."""


def final_object(reply: str) -> dict[str, Any]:
    """The last JSON object outside the model's thinking."""
    objects = [found for found, _, _ in _objects(_after_thinking(reply))]
    if not objects:
        raise UnusableReply("the reply holds no complete JSON object")
    return objects[-1]


def final_fields(reply: str, names: Mapping[str, str]) -> dict[str, Any]:
    """The fields of the final answer, given as JSON or as labelled lines.

    `names` maps the `name_key` of each accepted spelling to the field that it stands for.
    """
    answer = _after_thinking(reply if reply.isascii() else _INVISIBLE.sub("", reply))
    fields: dict[str, Any] = {}
    rest = 0
    for found, _, end in _objects(answer):
        if named := named_fields(found, names):
            fields, rest = named, end
    for line in _LABELLED.finditer(answer, rest):
        if name := names.get(name_key(line["label"]).removeprefix("final")):
            if line["quote"] and rest:
                fields, rest = {}, 0  # a later, broken object: the earlier one was a draft
            fields[name] = _VALUE_END.split(line["value"], maxsplit=1)[0].strip(" \t\r\"'*_`.")
    return fields


def final_choice(reply: str) -> str:
    """The last of `[[A]]`, `[[B]]` and `[[C]]` outside the thinking, as "A", "B" or "tie"."""
    letter = _final_marker(reply, _CHOICE, "[[A]], [[B]] or [[C]]")[1].upper()
    if letter not in ("A", "B", "C", "TIE"):
        raise UnusableReply(f"[[{letter}]] is not one of [[A]], [[B]] and [[C]]")
    return letter if letter in ("A", "B") else "tie"


def final_rating(reply: str) -> float:
    """The last `[[rating]]` outside the thinking, which must be from 1 to 10."""
    marker = _final_marker(reply, _RATING, "[[rating]]")
    rating = float(marker["rating"])
    if not 1 <= rating <= 10 or marker["top"] not in (None, "10"):
        raise UnusableReply("the rating is not on the scale from 1 to 10")
    return rating


def _final_marker(reply: str, marker: re.Pattern[str], form: str) -> re.Match[str]:
    answer = _after_thinking(_INVISIBLE.sub("", reply))
    markers = list(marker.finditer(answer.replace("\\[", "[").replace("\\]", "]")))
    if not markers:
        raise UnusableReply(f"the reply holds no {form}")
    return markers[-1]


def named_fields(found: Mapping[Any, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """The fields of `found`, or of the one object wrapped in it, that `names` knows."""

    def known(fields: Mapping[Any, Any]) -> dict[str, Any]:
        keyed = ((names.get(_field_key(key)), value) for key, value in fields.items())
        return {name: value for name, value in keyed if name and value is not None}

    if fields := known(found):
        return fields
    wrapped = [known(value) for value in found.values() if isinstance(value, Mapping)]
    answers = [fields for fields in wrapped if fields]
    return answers[0] if len(answers) == 1 else {}


def _after_thinking(reply: str) -> str:
    """What follows the thinking, whose opening tag some chat templates keep to themselves."""
    # A tag inside a JSON string is text that the model quoted.
    spans = ((start, end) for _, start, end in _objects(reply))
    start, end = 0, 0
    answer_start = 0
    for tag in _THINKING_END.finditer(reply):
        while end <= tag.start():
            start, end = next(spans, (len(reply), len(reply)))
        if tag.start() < start:
            answer_start = tag.end()
    answer = reply[answer_start:].lstrip()
    if _THINKING_START.match(answer):
        raise UnusableReply("the reply was cut off while the model was thinking")
    return answer


def _objects(text: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Each outermost JSON object, with where it starts and ends."""
    starts = [found.start() for found in _OBJECT_START.finditer(text)]
    end = failures = 0
    for index, start in enumerate(starts):
        if start < end or (failures >= _FALSE_STARTS and index < len(starts) - _FALSE_STARTS):
            continue
        try:
            found, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            failures += 1
        else:
            yield found, start, end
