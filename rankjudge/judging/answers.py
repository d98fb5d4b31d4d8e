"""From the fields that a judge gave to a checked diagnosis or grade."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

from rankjudge.core.records import Diagnosis, Verdict
from rankjudge.core.text import name_key
from rankjudge.judging.parsing import UnusableReply, final_fields, named_fields

_FIELD_NAMES = {
    "verdict": "verdict",
    "flawedround": "flawed_round",
    "worstround": "flawed_round",
    "failuretype": "failure_type",
    "problemtype": "failure_type",
    "score": "score",
    "flawed": "flawed",
    "isflawed": "flawed",
}
_VERDICTS: dict[str, Verdict] = {"a": "A", "b": "B", "conversationa": "A", "conversationb": "B"}
_NUMBER = re.compile(
    r"\[*(?:round ?)?(-?\d{1,6}(?:\.\d{1,20})?)(?:,00?)?(?: ?/ ?10)?\]*", re.IGNORECASE
)
_LONGEST_VALUE = 1000  # characters; Unicode normalisation can take quadratic time

Answer = str | Mapping[str, Any] | Diagnosis | None


@dataclass(frozen=True)
class Grade:
    """A pointwise judgment of one conversation."""

    score: float
    flawed_round: int | None
    failure_type: str | None


class AnswerReader:
    """Reads raw replies and dicts alike. Raises `UnusableReply` rather than guess."""

    def __init__(self, type_names: Sequence[str]) -> None:
        self._types: dict[str, str] = {}
        for letter, name in zip(ascii_lowercase, type_names, strict=False):
            key = name_key(name)
            self._types |= dict.fromkeys((letter, letter + key, key + letter), name)
        self._types |= {name_key(name): name for name in type_names}

    def diagnosis(self, answer: Answer, n_rounds: int | None) -> Diagnosis:
        fields = _fields(answer)
        return Diagnosis(
            verdict=_choice(fields, "verdict", _VERDICTS),
            flawed_round=_round(fields, n_rounds),
            failure_type=_choice(fields, "failure_type", self._types),
        )

    def grade(self, answer: Answer, n_rounds: int | None) -> Grade:
        fields = _fields(answer)
        score = _number(fields, "score")
        if not 1 <= score <= 10:
            raise UnusableReply(f"score {score:g} is outside 1 to 10")
        flag = _given(fields, "flawed") if "flawed" in fields else "flawed_round" in fields
        if _key(flag) in ("false", "no", "0"):
            return Grade(score, None, None)
        return Grade(score, _round(fields, n_rounds), _choice(fields, "failure_type", self._types))


def _fields(answer: Answer) -> dict[str, Any]:
    if isinstance(answer, str):
        return final_fields(answer, _FIELD_NAMES)
    if isinstance(answer, Diagnosis):
        return vars(answer)
    if isinstance(answer, Mapping):
        return named_fields(answer, _FIELD_NAMES)
    raise UnusableReply("no answer was given")


def _given(fields: dict[str, Any], name: str) -> Any:
    if name not in fields:
        raise UnusableReply(f"the reply gives no {name}")
    with suppress(ValueError, RecursionError):  # an integer or a nesting too large to spell
        if len(str(fields[name])) <= _LONGEST_VALUE:
            return fields[name]
    raise UnusableReply(f"{name} is too long to be an answer")


def _key(value: Any) -> str:
    return name_key(unicodedata.normalize("NFKC", str(value)))


def _choice(fields: dict[str, Any], name: str, choices: Mapping[str, Any]) -> Any:
    value = _given(fields, name)
    if not isinstance(value, str | int) or (key := _key(value)) not in choices:
        raise UnusableReply(f"{name} {value!r:.60} is not one of the choices")
    return choices[key]


def _number(fields: dict[str, Any], name: str) -> float:
    value = _given(fields, name)
    if found := _NUMBER.fullmatch(str(value).strip()):
        return float(found[1])
    raise UnusableReply(f"{name} {value!r:.60} is not a number")


def _round(fields: dict[str, Any], n_rounds: int | None) -> int:
    number = _number(fields, "flawed_round")
    if not number.is_integer() or not 1 <= number <= (n_rounds or number):
        raise UnusableReply(f"the conversation has no round {number:g}")
    return int(number)
