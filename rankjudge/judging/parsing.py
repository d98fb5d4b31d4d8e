"""The one reply parser: finds a model's final answer among whatever else it wrote.

Valid JSON is never rewritten. A later answer replaces an earlier one, even when it is unusable;
prose about an answer, and answers that are only quoted, replace nothing.
Time is linear in the length of the reply.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Literal, TypeVar

import orjson

from rankjudge.core.text import name_key
from rankjudge.core.thinking import THINKING_END, THINKING_START

T = TypeVar("T")
Choice = Literal["A", "B", "tie"]


class UnusableReply(ValueError):
    """The reply holds no usable answer. The message says why."""


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.MULTILINE | re.VERBOSE)


# Thinking

_ASKED_FOR = _pattern("<(?:thinking|reasoning)>")  # prompts ask for these, also after the answer
_END_TOKEN = re.compile(r"(?:<\|\w{1,20}\|>|</s>|<end_of_turn>)\Z")


def after_thinking(reply: str) -> str:
    """The reply without its thinking, whose opening tag some chat templates keep to themselves."""
    if not ("<" in reply or "THINK]" in reply or "◁" in reply or "assistantfinal" in reply):
        return reply.strip()
    spans = ((start, end) for _, start, end in _objects(reply))
    start, end = 0, 0
    tags = []
    for tag in THINKING_END.finditer(reply):
        while end <= tag.start():
            start, end = next(spans, (len(reply), len(reply)))
        if tag.start() < start:  # a tag inside a JSON string is text that the model quoted
            tags.append(tag)
    answer = reply[tags[-1].end() if tags else 0 :].strip()
    if THINKING_START.match(answer):
        raise UnusableReply("the reply was cut off while the model was thinking")
    if tags:
        since = tags[-2].end() if len(tags) > 1 else 0
        opening = _ASKED_FOR.search(reply, since, tags[-1].start())
        if opening and tags[-1][0].lower() == "</" + opening[0][1:].lower():
            answer = f"{reply[since : opening.start()]}\n{answer}".strip()
    token = _END_TOKEN.search(answer, max(len(answer) - 24, 0))
    return answer[: token.start()] if token else answer


_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


def _visible_answer(reply: str) -> str:
    return after_thinking(reply if reply.isascii() else _INVISIBLE.sub("", reply))


# JSON and labelled fields

_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks inside strings
_OBJECT_START = re.compile(r'\{\s*+"')
_FIRST_KEY = re.compile(r"""\{\s*+["'](\w{1,40}+)["']\ ?:""")
# A failed decoding can cost a pass over the reply, so only so many are tried at each end.
_FALSE_STARTS = 32
# `Verdict: B`, `**Flawed round:** 3` or a field of broken JSON, but not a `> quoted` line.
_LABELLED = _pattern(
    r"""(?:^[-\#\d.)]{0,4}|[{,;]|(?<=\.)\ |\*/) [\ \t*_`]{0,12}+ (?P<quote>["']?)
    (?P<label>[a-z][a-z_\ -]{2,24}+) (?:\([^()\n]{1,24}+\))? ["'*`]{0,3}+ \ ? [:=] [\s*_`]{0,12}+
    (?=(?P<value>[^\n,;}]{1,200}+))"""
)
_VALUE_END = re.compile(r"\.\s|\s[-\u2013\u2014]\s(?=\w+\s)| because\b|//|/\*|\s#\s")
_DECORATION = " \t\r\n\"'*_`.\u201c\u201d"
# Words that take an earlier answer back.
_DOUBT = _pattern(
    r"""\b(?:actually|instead|but|cannot|can't|unable|neither|both|tie|equal(?:ly)?|none
    |unclear|unsure|uncertain|undecided|hard\ to|not\ sure)\b"""
)
_LETTER_OR_NUMBER = re.compile(r"\b(?:[AB]|\d+(?:\.\d+)?)\b")
_field_key = lru_cache(256)(name_key)  # every reply has the same few


def final_object(reply: str) -> dict[str, Any]:
    """The last JSON object outside the model's thinking."""
    answer = after_thinking(reply)
    for found, _, end in deque(_objects(answer), maxlen=1):
        if not any(key in found for key in _FIRST_KEY.findall(answer, end)):  # else a draft
            return found
    raise UnusableReply("the reply holds no complete JSON object as its last word")


def final_fields(reply: str, names: Mapping[str, str]) -> dict[str, Any]:
    """The fields of the final answer, given as JSON or as labelled lines.

    `names` maps the `name_key` of each accepted spelling to the field that it stands for.
    """
    answer = _visible_answer(reply)
    try:  # the usual reply is one object and no more
        if type(whole := orjson.loads(answer)) is dict and (named := named_fields(whole, names)):
            return named
    except orjson.JSONDecodeError:
        pass
    fields: dict[str, Any] = {}
    rest = 0
    for found, _, end in _objects(answer):
        if (named := named_fields(found, names)) or any(_field_key(key) in names for key in found):
            fields, rest = named, end
    for line in _LABELLED.finditer(answer, rest):
        if name := names.get(_field_key(line["label"]).removeprefix("final")):
            if line["quote"] and rest:
                fields, rest = {}, 0  # a later, broken object: the earlier one was a draft
            value = _VALUE_END.split(line["value"], maxsplit=1)[0].strip(_DECORATION)
            if " " in value and name == "verdict":
                value = _read_choice(value) or value
            if name not in fields or not _is_remark(value, fields[name]):
                fields[name] = value
    return fields


def _is_remark(value: str, earlier: object) -> bool:
    """Whether `value` is a sentence that leaves the `earlier` answer standing."""
    if value.count(" ") < 3 or _DOUBT.search(value):
        return False
    named = _LETTER_OR_NUMBER.search(value)
    if not isinstance(earlier, str | int | float) or not named:
        return True
    was = _LETTER_OR_NUMBER.search(str(earlier))
    return not was or was[0].isdigit() != named[0].isdigit() or was[0] == named[0]


def named_fields(found: Mapping[Any, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """The fields of `found`, or of the one object wrapped in it, that `names` knows."""
    if fields := _known(found, names):
        return fields
    wrapped = [_known(value, names) for value in found.values() if isinstance(value, Mapping)]
    answers = [fields for fields in wrapped if fields]
    return answers[0] if len(answers) == 1 else {}


def _known(fields: Mapping[Any, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: value
        for key, value in fields.items()
        if value is not None and (name := names.get(_field_key(key)))
    }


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


# One value: a choice, pass or fail, or a score

_ENDS = r"(?=[\ *_`\"'\])]*+(?:$|[.,;:!(\u2013\u2014]|-\ |because\b|since\b|[^\x00-\u2000]))"
_SIDE = r"(?:(?:conversation|assistant|response|answer|output|model|option|candidate)[\ _]?)?"
_CHOICE = _pattern(
    rf"""{_SIDE} \(? (?P<side>[ab]) \)? (?: {_ENDS} | [*_]*+ \ (?:is\ |was\ )?
      (?:(?:\w+ly|much|far|the|overall)\ ){{0,3}}
      (?:better|best|stronger|superior|preferred|preferable|winner|wins)\b
      (?!.*\b(?:but|however|yet|while|whereas)\b.*\b(?-i:[AB])\b) )
    | (?P<left>[ab]) \ ? (?P<sign>>>?|<<?|~?=) \ ? (?!(?P=left)) [ab] {_ENDS}
    | (?:it's\ |it\ is\ )? (?:a\ )? (?:tie|tied|draw|equal) {_ENDS}"""
)
_PASSED = _pattern(
    rf"""(?P<negation>(?:does\ |did\ )?not[\ _])?
    (?: (?P<yes>pass(?:ed|es)?|yes|true|correct|success(?:ful)?)
      | fail(?:ed|s|ure)?|no|false|incorrect|unsuccessful ) {_ENDS}"""
)
_SCORE = _pattern(
    rf"""(?P<score>[-+]?(?:\d{{1,20}}+(?:\.\d{{1,20}}+)?+|\.\d{{1,20}}+)) [*\]]{{0,2}}+
    (?: \ ?(?:/|out\ of|of)\ ?(?P<top>\d{{1,20}}+)(?:\.0)?+ )?+ (?:\ ?(?:%|stars?|points?))?+
    (?![,.:]\d|\ ?[-\u2013]\ ?\d) {_ENDS}"""
)
# `PASS or FAIL`, `"A", "B"`: a list of the options is an instruction, not an answer.
_OPTION = r"(?:pass|fail|yes|no|true|false|correct|incorrect|(?-i:[ABCI]))"
_OPTIONS = _pattern(
    rf"""\b{_OPTION} [*`"'\]]{{0,3}}+ (?:,?\ or\ |\ ?[/|]\ ?) [*`"'\[]{{0,3}}+ {_OPTION}\b"""
)
_OPENING = re.compile(r"[^\w.+-]*+(?:-\ )?[\s*_`]*+")  # emphasis, brackets, bullets, emoji
_WIDE_POINT = re.compile(r"(?<=\d)\uff0e(?=\d)")  # as CJK keyboards type it
_PASS_LABELS = ("pass", "passed", "passes", "success", "correct", "iscorrect")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0}  # Inspect's correct, partial and incorrect


def _bare(value: str) -> str:
    if not value.isascii():
        value = _WIDE_POINT.sub(".", value)
    opening = _OPENING.match(value)
    return value[opening.end() if opening else 0 :].rstrip()


def _read_choice(value: str, label: str = "") -> Choice | None:
    if label == "marker" and value.upper() == "C":
        return "tie"
    if not (found := _CHOICE.match(_bare(value))):
        return None
    if found["side"] or found["sign"] in (">", ">>", "<", "<<"):
        is_a = (found["side"] or found["left"]) in "aA"
        return "A" if is_a != ("<" in (found["sign"] or "")) else "B"
    return "tie"


def _read_passed(value: str, label: str) -> bool | None:
    value = _bare(value)
    if label == "grade" and (grade := _read_grade(value)) is not None:
        return {1.0: True, 0.0: False}.get(grade)
    if value in ("0", "1") and label in _PASS_LABELS:
        return value == "1"
    if not (found := _PASSED.match(value)) or (found["negation"] and not found["yes"]):
        return None
    return bool(found["yes"]) and not found["negation"]


def _read_score(value: str, label: str) -> float | None:
    value = _bare(value)
    if label == "grade" and (grade := _read_grade(value)) is not None:
        return grade
    found = _SCORE.match(value)
    return float(found["score"]) if found else None


def _read_grade(value: str) -> float | None:
    return _GRADES.get(value[0]) if re.match(rf"[CPI]{_ENDS}", value, re.VERBOSE) else None


@dataclass(frozen=True)
class _Form(Generic[T]):
    """How one kind of value is written."""

    name: str
    read: Callable[[str, str], T | None]  # from a value and its label
    labels: tuple[str, ...]  # these always announce the answer
    loose_labels: tuple[str, ...]  # these may also head a remark or a part of the answer
    marker: re.Pattern[str]  # what, between [[ and ]], is an attempt at an answer
    unlabelled: re.Pattern[str]  # an answer within prose; all of them must agree
    mention: re.Pattern[str]


_LOOSE = ("result", "answer", "output", "evaluation", "assessment", "conclusion", "label", "choice")
_VERDICT_LABELS = ("verdict", "judgment", "judgement", "decision")
_VERDICT = _Form[Choice](
    "verdict of A, B or tie",
    _read_choice,
    (*_VERDICT_LABELS, "winner", "preference", "preferred"),
    (*_LOOSE, "better", "best", "betterresponse", "betteranswer", "betterconversation"),
    _pattern(rf"{_SIDE}[a-z]{{1,2}} | tie | [abc](?:\W{{1,4}}|\ (?:or|and)\ )[abc]?"),
    _pattern(
        rf"""(?:^|(?<=[.,]\ )) [*_]{{0,2}}+
          (?=(?P<value>{_SIDE}\(?(?-i:[AB]|(?<=\()[ab])\b.{{0,200}}))
        | \bI\ (?:prefer|choose|pick)\ (?P<other>.{{1,40}})"""
    ),
    re.compile(r"\b[AB]\b"),
)
_PASS = _Form[bool](
    "pass or fail",
    _read_passed,
    (*_VERDICT_LABELS, "grade", "passfail"),
    (*_PASS_LABELS, *_LOOSE, "status", "outcome", "rating", "score", "binaryscore"),
    _pattern(r"(?:pass|fail|yes|no|true|false|correct|incorrect)\b.*"),
    _pattern(
        r"""(?:^[-*_\ ]{0,4}+|\*\*) (?P<value>(?-i:PASS|FAIL)(?:ED)?)\b
          (?![*\ ]{0,3}+[:=][*\ ]{0,3}+(?:true|false|yes|no|\d)\W{0,3}$|\ (?:if|when|means)\b)
        | \b(?P<other>(?-i:PASS|FAIL)(?:ED)?) [*_`"'.!]{0,4}+ $"""
    ),
    _pattern(r"\b(?:not\ )?(?:pass(?:ed|es)?|fail(?:ed|s)?)\b"),
)
_NUMBER = _Form[float](
    "score",
    _read_score,
    ("score", "rating", "grade"),
    (*_LOOSE, *_VERDICT_LABELS, "total"),
    _pattern(r"[-+.]?\d[^,]* | \d+,\d+ | n/a"),
    _pattern(
        r"""\b(?:rate|give|score|rating\ of|score\ of)\ (?:[a-z]{1,12}\ ){0,4}[*]{0,2}
          (?P<value>[\d.]{1,6}\ ?(?:/|out\ of)\ ?\d{1,3})
        | ^[-*\ ]{0,4}+ (?!confidence)[a-z]{3,20}+[\ _](?:score|rating) [*]{0,2}+:
          (?P<other>.{1,60})"""
    ),
    re.compile(r"\d+(?:\.\d+)?"),
)

_MARKER = _pattern(
    r"""\[\[ (?P<value>[^\[\]\n]{0,24}+) (?:\]\]|\]?\Z) (?!,\ ?\[)
    | \[RESULT\] [:\s*(]{0,4}+ (?P<result>[^\n\[)]{0,24}+)
    | \[ (?P<single>[^\[\]\n]{1,24}+) \] (?!,\ ?\[|\()"""
)
_BOXED = re.compile(r"\${0,2}\\boxed\{(?:\\text\{)?([^{}\n]{1,24}+)\}{1,2}\${0,2}")
_ANNOUNCED = _pattern(r"\b(?:verdict|rating|score|answer|grade)(?:\ is)?[:*\ \"'`\u201c]{1,8}\Z")
_REPORTED = _pattern(
    r"""\b(?:says?|said|wr[io]tes?|ends\ with|asks?\ for|demands?|claims?|contains?|includes?
    |return(?:s|ed)|example|format)\b [^.\n]{0,40} \Z"""
)
_REJECTED = _pattern(
    r"(?:\bnot|n't|\bnever|\bthan|\binstead\ of|\bto\ (?:earn|get|reach))\ (?:\w+\ ){0,3}\W{0,2}\Z"
)
_SUPPOSED = _pattern(r"\b(?:if|unless|whether|otherwise)\b [^.\n]* \Z")
_TAG = _pattern(r"<(?P<label>[a-z_]{3,24}+)>\s{0,12}+(?P<value>[^<]{0,200}+)</(?P=label)>")
# `## Verdict` above its value, `so the verdict is FAIL`, or Inspect's `GRADE: C` within a line.
_HEADED = _pattern(
    r"""(?: ^(?:\#{1,4}\ |\*\*) (?P<label>[a-z\ ]{4,24}+) \*{0,2}+ \r?\n\s{0,4}+
    | \b(?:my|the)\ (?P<said>(?:final\ |overall\ )?(?:verdict|answer|score|rating|grade))
      (?:\ is:?|:)\ | (?P<grade>(?-i:GRADE))\ ?:\ ? ) (?=(?P<value>[^\n]{1,200}+))"""
)
_DECIMAL_COMMA = re.compile(r",\d")
_MOST = 64  # of each way to state an answer, only the last so many are read


def final_choice(reply: str) -> Choice:
    """The final marker: `[[A]]`, `[[B]]`, `[[C]]` for a tie, or a graded one such as `[[A>>B]]`."""
    marker = _final_marker(reply, _VERDICT, "[[A]], [[B]] or [[C]]")
    if (choice := _read_choice(marker, "marker")) is None or "," in marker:
        raise UnusableReply(f"[[{marker}]] is not one of [[A]], [[B]] and [[C]]")
    return choice


def final_rating(reply: str) -> float:
    """The final `[[rating]]` or `[RESULT] rating`, which must be from 1 to 10."""
    found = _SCORE.match(_WIDE_POINT.sub(".", _final_marker(reply, _NUMBER, "[[rating]]")))
    if not found or not 1 <= float(found["score"]) <= 10 or found["top"] not in (None, "10"):
        raise UnusableReply("the rating is not on the scale from 1 to 10")
    return float(found["score"])


def final_verdict(reply: str) -> Choice:
    """Which of two is better, in any usual form: `B`, `Winner: B`, JSON, `[[B>A]]`."""
    return _final_value(reply, _VERDICT)


def final_passed(reply: str) -> bool:
    """Pass or fail in any usual form: `FAIL`, `Verdict: no`, `GRADE: I`, a tag, JSON."""
    return _final_value(reply, _PASS)


def final_score(reply: str) -> float:
    """A score on any scale, as written: `4`, `Score: 4/5`, `[[4]]`, `[RESULT] 4`, JSON."""
    return _final_value(reply, _NUMBER)


def _final_marker(reply: str, form: _Form[Any], example: str) -> str:
    markers = _markers(_unescaped(_visible_answer(reply)), form)
    if not markers:
        raise UnusableReply(f"the reply holds no {example}")
    return markers[-1][1]


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    return _BOXED.sub(r"[[\1]]", text.replace("\\[", "[").replace("\\]", "]"))


def _markers(answer: str, form: _Form[Any]) -> list[tuple[int, str]]:
    """Where each marker that the judge means stands, and what it holds."""
    meant: list[tuple[int, str]] = []
    quoted: list[tuple[int, str]] = []
    for found in deque(_MARKER.finditer(answer), maxlen=_MOST * 4):
        value = (found[found.lastgroup or 0]).strip(" *")
        before = _line_before(answer, found.start())
        announced = _ANNOUNCED.search(before, max(len(before) - 20, 0))
        attempt = form.marker.fullmatch(value) or form.read(value, "marker") is not None
        if not (attempt or (announced and value.isalpha() and value.lower() != "rating")):
            continue  # code, a link, or the other kind of marker
        if found["single"] and not (announced and announced[0][:5].lower() in ("ratin", "score")):
            continue  # `[8]` is also code or a citation
        lead = before[: announced.start()] if announced else before
        if not _in_quotes(lead):
            if not _REJECTED.search(before[-60:]):
                meant.append((found.start(), value))
        elif not _REPORTED.search(lead):
            closes = not answer[found.end() : found.end() + 8].strip(_DECORATION)
            (meant if closes and lead[-1] in _DECORATION[4:] else quoted).append(
                (found.start(), value)
            )
    return meant or quoted


def _line_before(text: str, position: int) -> str:
    return text[max(position - 300, 0) : position].rpartition("\n")[2]


def _in_quotes(before: str) -> bool:
    """Whether a quotation is open at the end of the start of a line."""
    return bool(
        before.startswith(">")
        or before.count('"') % 2
        or before.count("`") % 2
        or before.count("\u201c") > before.count("\u201d")
        or ("'" in before and re.search(r"(?<![\w\]])'[^']{0,60}\Z", before[-62:]))
    )


def _final_value(reply: str, form: _Form[T]) -> T:
    """The last answer called final or overall, else the last stated, else what all hints say."""
    answer, objects = _without_objects(_visible_answer(reply))
    answer = _OPTIONS.sub(lambda found: "?" * len(found[0]), _unescaped(answer))
    stated: list[tuple[int, bool, str, T | None]] = [
        (at, False, value, form.read(value, "marker")) for at, value in _markers(answer, form)
    ]
    hints: list[T | None] = []
    lines: list[T | None] = []
    for at, label, value, delimited in _labelled_values(answer, objects, form):
        name = label.removeprefix("final").removeprefix("overall")
        overall, read = name != label, form.read(value, name)
        if overall or delimited or name in form.labels:
            stated.append((at, overall, value, read))
            lines += [read] * (not delimited and read is not None)
        elif read is not None:
            hints.append(read)
    first, last = answer.strip().partition("\n")[0], answer.strip().rpartition("\n")[2]
    opening, closing = _alone(first, form), _alone(last, form)
    heading = answer.strip().removesuffix(last).rstrip("\r\n *")
    if heading.endswith((":", "?")) and not form.mention.search(last):
        closing = None  # `Hallucinated?` above `Yes`
    if not stated and None not in (opening, closing) and opening != closing:
        if form is not _PASS or bool(form.mention.search(first)) == bool(form.mention.search(last)):
            raise UnusableReply("the reply's first and last lines disagree")
        opening = closing = opening if form.mention.search(first) else closing
    if opening is not None:
        stated.append((-1, False, first, opening))
    if closing is not None and (not stated or form.mention.search(last)):
        stated.append((len(answer), False, last, closing))
    if len(lines) > 2 and len(set(lines)) > 1 and not any(entry[1] for entry in stated):
        raise UnusableReply(f"the reply gives a {form.name} for each part, and none overall")

    hints = hints or _hints(answer, form)
    final = hints[0] if len(set(hints)) == 1 else None
    problem = f"the reply gives {'more than one' if hints else 'no'} {form.name}"
    for _, _, value, read in sorted(stated, key=lambda entry: (entry[1], entry[0])):
        mention = form.mention.search(value)
        remark = value.count(" ") >= 3 and not _DOUBT.search(value)
        if read is None and remark and (not mention or form.read(mention[0], "") == final):
            continue
        final, problem = read, f"{value.strip()!r:.60} is not a {form.name}"
    if final is None:
        raise UnusableReply(problem)
    return final


def _without_objects(answer: str) -> tuple[str, list[tuple[int, dict[str, Any]]]]:
    """The text with its JSON objects blanked out, and the objects with where they stood."""
    parts, objects, since = [], [], 0
    for found, start, end in _objects(answer):
        parts += [answer[since:start], " " * (end - start)]
        objects.append((start, found))
        since = end
    if (text := "".join(parts) + answer[since:]).isspace():
        text = ""  # or every pattern would search the blanks
    return re.sub(r"(?m)^```\w{0,12}", lambda fence: " " * len(fence[0]), text), objects[-_MOST:]


def _labelled_values(
    answer: str, objects: list[tuple[int, dict[str, Any]]], form: _Form[Any]
) -> Iterator[tuple[int, str, str, bool]]:
    """Where each value under one of the form's labels stands, and whether it is delimited."""
    labels = ("", *form.labels, *form.loose_labels)
    known = [prefix + label for prefix in ("final", "overall", "") for label in labels][::-1]
    rank = {label: place for place, label in enumerate(known) if label}
    for at, found in objects:
        before = _line_before(answer, at)
        if _in_quotes(before) or _REPORTED.search(before) or re.search(r"[a-z] `?\Z", before):
            continue  # such as a tool's result
        fields = [(_field_key(key), value) for key, value in found.items()]
        for key, inner in fields[:_MOST]:
            if key in rank and isinstance(inner, dict):
                fields += [(_field_key(name), value) for name, value in inner.items()]
        given = [
            (key, "" if isinstance(value, dict | list) else str(value)[:200])
            for key, value in fields
            if key in rank
        ]
        given.sort(key=lambda field: -rank[field[0]])
        for key, value in given[:_MOST]:
            name = key.removeprefix("final").removeprefix("overall")
            if name in form.labels[:1] or form.read(value, name) is not None:
                yield at, name, value, True
                break
        else:
            yield from ((at, "", value, True) for _, value in given[:1])
    for pattern in (_TAG, _LABELLED, _HEADED):
        for line in deque(pattern.finditer(answer), maxlen=_MOST * 4):
            groups = line.groupdict()
            label = _field_key(groups["label"] or groups.get("said") or "grade")
            value = _VALUE_END.split(line["value"], maxsplit=1)[0].strip().rstrip("\"'")
            if value.isdigit() and _DECIMAL_COMMA.match(answer, line.end("value")):
                value += ",0"  # 7,5 is not 7
            before = _line_before(answer, line.start())
            quoted = _in_quotes(before) and not groups.get("quote")
            if label not in rank or quoted or "???" in value or _SUPPOSED.search(before):
                continue
            read = form.read(value, label)
            if groups.get("said") and (read is None or label == "answer"):
                continue  # `the answer is 4` is about the conversation
            if not (label == "overall" and read is None):
                delimited = bool(groups.get("quote")) or pattern is _TAG
                firm = delimited and (read is not None or label in (*form.labels, "result"))
                yield line.start("value"), label, value, firm


def _alone(line: str, form: _Form[T]) -> T | None:
    """The value of a line that holds nothing else."""
    value = _bare(line[:60]).rstrip(_DECORATION + "!)]")
    plain = len(line) < 60 and not line.startswith(">") and re.fullmatch(r"[\w ./%<>=(+-]+", value)
    return form.read(value, "") if plain and not re.search(r"\. | - | \(\w\w", value) else None


def _hints(answer: str, form: _Form[T]) -> list[T | None]:
    """Answers within prose: `FAIL - it refunds twice`, `B is better`, `I rate it 4 out of 5`."""
    hints: list[T | None] = []
    text = answer.strip()
    at_an_end = False
    for found in deque(form.unlabelled.finditer(text), maxlen=_MOST):
        before = _line_before(text, found.start(found.lastgroup or 0))
        if _REJECTED.search(before) or _SUPPOSED.search(before) or _in_quotes(before):
            continue
        if (read := form.read(found[found.lastgroup or 0], "")) is not None:
            hints.append(read)
            at_an_end |= found.start() == 0 or text.find("\n", found.end()) < 0
    opening = text[:200].partition("\n")[0]
    listed = re.match(r"\W*(?:\d+[.):]|\w+\W*[:=]\W*(?:true|false|yes|no|\d)\W*$)", opening, re.I)
    decimal = re.match(r"\W*\d+\.\d", opening)
    read = form.read(opening, "") if decimal or not listed else None
    if read is not None and (not hints or form.mention.match(_bare(opening))):
        return [read, *hints]
    return hints if at_an_end else []
