"""From whatever a judge returned to a checked answer."""

import dataclasses
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from string import ascii_lowercase
from typing import Any

import orjson
from pydantic import BaseModel

from rankjudge.core.records import Answer, Form, Judgment
from rankjudge.core.text import name_key
from rankjudge.judging.judges import Reading
from rankjudge.judging.parsing import (
    UnusableReply,
    after_thinking,
    final_fields,
    final_object,
    final_passed,
    final_score,
    final_verdict,
)
from rankjudge.models.chat import Reply

REFUSED = "the model refused"
OTHER_FAILURE = "other"  # for a real conversation's failure that fits no type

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
_VERDICTS: dict[str, str] = {"a": "A", "b": "B", "conversationa": "A", "conversationb": "B"}
_NUMBER = re.compile(
    r"\[*(?:round ?)?(-?\d{1,6}(?:\.\d{1,20})?)(?:,00?)?(?: ?/ ?10)?\]*", re.IGNORECASE
)
_OPPOSITES = {"true": "false", "false": "true", "yes": "no", "no": "yes"}
_YES_OR_NO = re.compile(
    r"(?P<key>(?:pass(?:ed|es)?|success|correct)\W{1,8})?\b(?P<word>true|false|yes|no)\b",
    re.IGNORECASE | re.ASCII,
)
_PLAIN = {str, int}
_NO_ANSWER = Answer()
_FIELD_VALUE = re.compile(r""":[ "'*]{0,4}(pass|fail)[ "'*.]{0,4}(?:[,}]|\r?$)""", re.MULTILINE)
_DECISIONS = ("verdict", "label", "decision", "result", "outcome", "judgment", "judgement")
_LONGEST_VALUE = 1000  # characters; Unicode normalisation can take quadratic time

# Where other tools' result objects keep their answer and its reason.
_ATTRIBUTES = ("score", "success", "passed", "value", "reason", "explanation", "comment")


class AnswerReader:
    """Reads a reply as the form that was asked for, or else as the form that it has."""

    def __init__(self, type_names: Sequence[str], reading: Reading | None = None) -> None:
        self._reading = reading or Reading()
        self._located_before = lru_cache(1024)(self._located)  # replies choose among the same few
        self._types: dict[str, str] = {}
        for letter, name in zip(ascii_lowercase, type_names, strict=False):
            key = name_key(name)
            self._types |= dict.fromkeys((letter, letter + key, key + letter), name)
        self._types |= {name_key(name): name for name in type_names}

    def judgment(
        self, reply: Reply, form: Form | None, n_rounds: int | None, sides: tuple[int, ...] = (0, 1)
    ) -> Judgment:
        """`sides` were shown: two for a comparison, or one."""
        status, answer, error = reply.outcome, _NO_ANSWER, reply.error
        if status == "refused":
            return Judgment("invalid", answer, reply.text, REFUSED, form, sides)
        if status != "complete":
            return Judgment(status, answer, reply.text, error, form, sides)
        try:
            text = self._found(reply.text)
            if len(sides) == 2:
                form, answer = self._comparison(text, form, n_rounds)
            else:
                form, answer = self._grade(text, form, n_rounds)
        except UnusableReply as unusable:
            return Judgment("invalid", answer, reply.text, str(unusable), form, sides)
        return Judgment("ok", answer, reply.text, None, form, sides)

    def diagnosis(self, returned: Any, n_rounds: int | None) -> Answer:
        """Raises `UnusableReply` rather than guess."""
        return self._comparison(as_reply(returned).text, "diagnosis", n_rounds)[1]

    def grade(self, returned: Any, n_rounds: int | None) -> Answer:
        """The diagnosis of one conversation."""
        return self._grade(as_reply(returned).text, "diagnosis", n_rounds)[1]

    def _found(self, text: str) -> str:
        """The last match of the user's pattern, or its first group."""
        if not (pattern := self._reading.pattern):
            return text
        if not (found := list(re.finditer(pattern, after_thinking(text)))):
            raise UnusableReply("the pattern matches nothing in the reply")
        return next(filter(None, found[-1].groups()), found[-1][0])

    def _comparison(
        self, text: str, form: Form | None, n_rounds: int | None
    ) -> tuple[Form, Answer]:
        fields = {} if form == "verdict" else final_fields(text, _FIELD_NAMES)
        if form != "diagnosis" and not _locates_flaw(fields):
            return "verdict", Answer(final_verdict(text))
        usual = _PLAIN.issuperset(map(type, fields.values()))  # and so a key
        located = self._located_before if usual else self._located
        return "diagnosis", located(n_rounds, **fields)

    def _located(self, n_rounds: int | None, /, **fields: Any) -> Answer:
        verdict, flawed_round = _choice(fields, "verdict", _VERDICTS), _round(fields, n_rounds)
        return Answer(verdict, flawed_round, _choice(fields, "failure_type", self._types))

    def _grade(self, text: str, form: Form | None, n_rounds: int | None) -> tuple[Form, Answer]:
        fields = final_fields(text, _FIELD_NAMES)
        said = _YES_OR_NO.sub(_opposite, text) if self._reading.higher == "worse" else text
        words = self._reading.pass_fail
        passed = _passed_in(words, text, fields) if words else _passed(said, fields)
        score = self._score(text)
        if form == "diagnosis" or (form is None and _locates_flaw(fields)):
            return "diagnosis", self._decided(self._diagnosed(fields, passed, score, n_rounds))
        if form is None and self._reading.threshold is not None and score is not None:
            form = "score"
        if form != "score" and passed is not None:
            return "pass_fail", Answer(passed=passed, score=score)
        if form == "score" and score is None and passed is not None and not self._reading.scale:
            score = float(passed)  # as when a grader's C, P and I mean 1, 0.5 and 0
        if form == "pass_fail" or score is None:
            wanted = {"pass_fail": "pass or fail", "score": "score"}.get(form or "")
            raise UnusableReply(f"the reply gives no {wanted or 'pass, fail or score'}")
        if form is None and not (self._reading.scale or self._reading.higher):
            _check_no_decision(text)
        return "score", self._decided(Answer(score=score))

    def _diagnosed(
        self, fields: dict[str, Any], passed: bool | None, score: float | None, n_rounds: int | None
    ) -> Answer:
        if "score" in fields or passed is None:
            score = _number(fields, "score")
            low, high = self._reading.scale or (1, 10)
            if not low <= score <= high:
                raise UnusableReply(f"score {score:g} is outside {low:g} to {high:g}")
        if passed or (passed is None and "flawed_round" not in fields):
            return Answer(passed=True, score=score)
        types = {OTHER_FAILURE: OTHER_FAILURE} | self._types
        flawed_round, failure_type = (
            _round(fields, n_rounds),
            _choice(fields, "failure_type", types),
        )
        return Answer(None, flawed_round, failure_type, False, score)

    def _score(self, text: str) -> float | None:
        try:
            score = final_score(text)
        except UnusableReply:
            return None
        low, high = self._reading.scale or (-math.inf, math.inf)
        if not low <= score <= high:
            raise UnusableReply(f"score {score:g} is outside {low:g} to {high:g}")
        return score

    def _decided(self, answer: Answer) -> Answer:
        return replace(answer, passed=self._reading.passes(answer.score, answer.passed))


def read_alike(
    judgments: Sequence[Judgment],
    again: Callable[[int, Form], Judgment],
    reading: Reading,
    times: Iterable[int] = repeat(1),
) -> tuple[Form | None, list[Judgment]]:
    """Where nothing says what a judge answers, its replies do, and all are read as that form.

    `again` reads one of them anew, and `times` says how often each was given.
    """
    forms: Counter[Form | None] = Counter()
    for one, count in zip(judgments, times, strict=False):
        forms[one.form] += count * (one.status == "ok")
    if not (forms := +forms):
        return None, list(judgments)
    scores = {one.answer.score for one in judgments if one.status == "ok"}
    # A judge that names rounds at all gains nothing by leaving out those it is unsure of.
    form = "diagnosis" if "diagnosis" in forms else forms.most_common(1)[0][0]
    if form == "pass_fail" and "score" in forms and None not in scores:
        form = "score"
    assert form
    binary = form == "score" and scores <= {0, 1} and not reading.scale  # needs no threshold
    alike = []
    for number, one in enumerate(judgments):
        if one.form != form and one.status in ("ok", "invalid") and one.error != REFUSED:
            one = again(number, form)
        if binary and one.status == "ok" and one.answer.passed is None:
            passed = one.answer.score == (reading.higher != "worse")
            one = replace(one, answer=replace(one.answer, passed=passed))
        alike.append(one)
    return form, alike


def as_reply(returned: Any) -> Reply:
    """What a function or a user's program got from its judge, as the reply of a model."""
    if returned is None or isinstance(returned, str):
        return Reply("complete", returned or "")
    if isinstance(returned, list | tuple) and returned and isinstance(returned[-1], Mapping):
        return as_reply(returned[-1])  # a pipeline's results, or a chat that ends with the reply
    if isinstance(returned, Exception):
        return Reply("error", error=f"{type(returned).__name__}: {returned}")
    fields = returned if isinstance(returned, Mapping) else _fields(returned)
    if isinstance(fields, Mapping):  # perhaps a table's row, whose other fields may be labels
        for outcome in ("truncated", "error"):
            if str(fields.get("status")).strip().lower() == outcome:
                return Reply(outcome, as_reply(fields.get("reply")).text, error=f"status {outcome}")
        if "reply" in fields:
            return as_reply(fields["reply"])
    if isinstance(fields, Mapping) and "verdict" not in fields:
        if "generated_text" in fields:
            return as_reply(fields["generated_text"])
        if "value" in fields and "score" not in fields:  # a letter grade, or a number
            fields = {"grade" if isinstance(fields["value"], str) else "score": fields["value"]} | {
                name: value for name, value in fields.items() if name != "value"
            }
        elif "choices" in fields or {"role", "content"} <= fields.keys():
            from rankjudge.models.wire import reply_from

            reply = reply_from(orjson.loads(_json(fields)))
            # Only a service can fail. A bare message that is empty is the judge's own answer.
            return reply if "choices" in fields or reply.outcome != "error" else Reply("complete")
    return Reply("complete", _json(fields))


def _json(value: Any) -> str:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    try:
        return orjson.dumps(value, default=_fields, option=options).decode()
    except TypeError:  # orjson refuses half an emoji, a huge integer or a tuple as a key
        with suppress(ValueError, RecursionError):  # too large to spell, and so no answer
            return json.dumps(value, default=_fields, skipkeys=True)
    return ""


def _fields(value: Any) -> Any:
    """An object as data that JSON can hold."""
    if isinstance(value, int | float | list | tuple):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping | BaseModel):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return {name: getattr(value, name) for name in _ATTRIBUTES if hasattr(value, name)} or str(
        value
    )


def _locates_flaw(fields: dict[str, Any]) -> bool:
    return "flawed_round" in fields or "failure_type" in fields


def _opposite(found: re.Match[str]) -> str:
    """Where higher is worse, yes means a flaw, unless it says that the conversation passed."""
    return found[0] if found["key"] else _OPPOSITES[found["word"].lower()]


def _check_no_decision(text: str) -> None:
    """Beside a decision in words that we do not know, the score may be only a confidence."""
    try:
        fields = final_object(text)
    except UnusableReply:
        return
    for key, value in fields.items():
        named = name_key(key) in _DECISIONS and isinstance(value, str) and len(value.split()) < 4
        if isinstance(value, bool) or (named and not _NUMBER.fullmatch(value)):
            raise UnusableReply(
                f"{key} is {value!r:.40} beside the score; give its two values as `pass_fail`, "
                "or `answers: score` to go by the score"
            )


def _passed_in(words: tuple[str, str], text: str, fields: dict[str, Any]) -> bool | None:
    """A judge's own two words are read wherever ours would be, and as any field's value."""
    ours = dict(zip(map(str.strip, words), ("pass", "fail"), strict=True))
    theirs = sorted(ours, key=len, reverse=True)  # one may hold the other, as NON-COMPLIANT does
    either = "|".join(f"({re.escape(word)})" for word in theirs)

    def translated(found: re.Match[str]) -> str:
        word = ours[theirs[(found.lastindex or 0) - 1]]
        return word.upper() if found[0] == found[0].upper() else word  # capitals mark an answer

    # Neither part of a longer word nor the name of a field.
    said = re.sub(rf"(?i)(?<![\w-])(?:{either})(?![\w-]|[\"']? ?:)", translated, text)
    if (passed := _passed(said, fields)) is not None:
        return passed
    values = set(_FIELD_VALUE.findall(after_thinking(said).lower()))
    return values == {"pass"} if len(values) == 1 else None


def _passed(text: str, fields: dict[str, Any]) -> bool | None:
    if "flawed" in fields:
        return _key(str(_given(fields, "flawed"))) in ("false", "no", "0")
    try:
        return final_passed(text)
    except UnusableReply:
        return None


def _given(fields: dict[str, Any], name: str) -> Any:
    if name not in fields:
        raise UnusableReply(f"the reply gives no {name}")
    try:
        if len(str(fields[name])) <= _LONGEST_VALUE:
            return fields[name]
    except (ValueError, RecursionError):  # an integer or a nesting too large to spell
        pass
    raise UnusableReply(f"{name} is too long to be an answer")


@lru_cache(256)  # replies choose among the same few
def _key(value: str) -> str:
    return name_key(unicodedata.normalize("NFKC", value))


def _choice(fields: dict[str, Any], name: str, choices: Mapping[str, Any]) -> Any:
    value = _given(fields, name)
    if not isinstance(value, str | int) or (key := _key(str(value))) not in choices:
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
