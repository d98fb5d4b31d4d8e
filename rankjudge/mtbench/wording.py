"""MT-Bench's prompts, ours or those of a user's `judge_prompts.jsonl`, and their verdicts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from string import Formatter
from typing import Any

from rankjudge.core.conversations import Conversation, Message
from rankjudge.core.errors import InputError
from rankjudge.core.records import Answer, Form, Item, Judgment
from rankjudge.core.text import digest
from rankjudge.judging.judges import Judge
from rankjudge.judging.parsing import UnusableReply, final_choice, final_object, final_rating
from rankjudge.judging.prompt import Prompt
from rankjudge.judging.protocols import Question
from rankjudge.judging.wording import Wording
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply, Request, object_schema
from rankjudge.readers.fastchat import Answers, Turns
from rankjudge.readers.tables import read_table

_TEMPLATES = Path(__file__).with_name("prompts")
_SPEAKER = r"(?-i:[\n\r\u2028\u2029] *+(?:User|Assistant(?: [AB])?):)"
_OUR_MARKS = re.compile(rf"\[ *turn +\d+ *\]|{_SPEAKER}", re.IGNORECASE)
_A_MARK = re.compile(r"^\[[^\[\]{}\n]+\]$|^#+ [^{}\n]+:$|</?[a-zA-Z|][^<>{}\n]*>", re.MULTILINE)
# What a judge must give, for a grade and for a comparison: a field and its JSON schema.
_FIELDS: dict[str, tuple[str, dict[str, Any]]] = {
    "single": ("rating", {"type": "integer", "enum": list(range(1, 11))}),
    "pair": ("verdict", {"type": "string", "enum": ["A", "B", "C"]}),
}


class BenchWording(Wording):
    """An item's `document_id` is its question's key in `references`."""

    def __init__(
        self, file: str | Path | None, *, few_shot: bool = False, chain_of_thought: bool = False
    ) -> None:
        if file and (few_shot or chain_of_thought):
            raise InputError(
                "--few-shot and --chain-of-thought change rankjudge's own prompts; "
                "with --judge-file, write them into that file."
            )
        self.file = file
        self.references: Answers = {}
        self._variants = {"few_shot": few_shot, "chain_of_thought": chain_of_thought}
        self._ours = {kind: Prompt(_TEMPLATES / f"{kind}.jinja") for kind in _FIELDS}
        self._theirs = _read(file) if file else {}
        self._requests: dict[object, Request] = {}
        sources = self._theirs or [prompt.hash for prompt in self._ours.values()]
        self.hash = digest([sources, self._variants])[:16]

    def name(self, item: Item) -> str:
        """Of the prompt for `item`, as FastChat's files record it."""
        guided = bool(self._guide(item))
        version = "math-v1" if guided else "v2" if item.is_pair else "v1"
        version = version if self.file else "rankjudge" + "-reference" * guided
        return f"{_kind(item)}-{version}{'-multi-turn' * (item.n_rounds > 1)}"

    def request(self, question: Question) -> Request:
        item = question.item
        reference = self.references.get(str(item.document_id), ())
        if (key := (item.item_id, question.sides, reference)) not in self._requests:
            turns = spoken(item.conversations[0], "user")
            answers = [spoken(side, "assistant") for side in question.conversations]
            if self.file:
                messages = self._fill(self.name(item), turns, answers, reference)
            else:
                speakers = ["Assistant A", "Assistant B"] if item.is_pair else ["Assistant"]
                shown = [_transcript(turns, *side) for side in zip(answers, speakers, strict=True)]
                messages = self._ours[_kind(item)].messages(
                    turns=turns, conversations=shown, reference=self._guide(item), **self._variants
                )
            self._requests[key] = Request(messages, stage=_kind(item))
        return self._requests[key]

    def read(self, question: Question, reply: Reply, form: Form | None = None) -> Judgment:
        if reply.outcome == "truncated" or reply.outcome == "error":
            return Judgment(reply.outcome, reply=reply.text, error=reply.error)
        return _judgment(reply.text, question.is_comparison)

    async def ask(self, judge: Judge, question: Question, caller: Caller) -> Reply:
        """A local model is held to a schema. Others are asked for a verdict that they omit."""
        request, (field, values) = self.request(question), _FIELDS[_kind(question.item)]
        if judge.backend == "local":
            schema = object_schema({"reasons": {"type": "string"}, field: values})
            last = reply = await caller.ask(judge, replace(request, schema=schema))
            reasons = final_object(reply.text)["reasons"] if reply.answered else ""
            # They may name markers, or open thoughts, that would hide the verdict.
            text = reasons.replace("[[", "[").replace("]]", "]").lstrip("< \n")
        else:
            reply = await caller.ask(judge, request)
            omitted = reply.outcome == "complete" and self.read(question, reply).status != "ok"
            if not (omitted and (text := reply.text).strip()):
                return reply
            choices = ", ".join(map(str, values["enum"]))
            reminder = f'Reply with a JSON object whose "{field}" is one of {choices}.'
            said = Message(role="assistant", content=text), Message(role="user", content=reminder)
            schema, stage = object_schema({field: values}), f"{request.stage} again"
            last = await caller.ask(judge, Request([*request.messages, *said], schema, stage=stage))
        try:
            return replace(reply, text=f"{text}\n{marker(final_object(last.text)[field])}")
        except (UnusableReply, KeyError):
            return reply if last.answered else last

    def _guide(self, item: Item) -> str:
        reference = self.references.get(str(item.document_id), ())
        return "".join(reference[item.n_rounds - 1 : item.n_rounds]).strip()

    def _fill(
        self, name: str, turns: Turns, answers: Sequence[Turns], reference: Turns
    ) -> list[Message]:
        if name not in self._theirs:
            raise InputError(f"{self.file} has no prompt named {name}, which this run needs.")
        system, template, output_format = self._theirs[name]
        expected = "[[rating]]" if len(answers) == 1 else "[[A]]"
        if output_format not in (None, expected):
            raise InputError(f"{self.file}: the output_format of {name} must be {expected}.")
        marks = _marks_of(template, len(turns) > 2)
        turns, reference, *answers = (
            tuple(_as_text(text, marks) for text in texts) for texts in (turns, reference, *answers)
        )
        values = _variables(turns, answers, reference)
        try:
            for _, field, _, _ in Formatter().parse(template):
                if field is not None and field not in values:
                    raise ValueError(f"{{{field}}} is not one of {', '.join(values)}")
            user = Message(role="user", content=template.format_map(values))
        except (ValueError, LookupError) as error:
            raise InputError(
                f"{self.file}, prompt {name}: {error}. Write a literal brace twice."
            ) from None
        return [Message(role="system", content=system), user] if system else [user]


@lru_cache(1024)  # a reply is read to see whether it needs a reminder, and again as the answer
def _judgment(text: str, compares: bool) -> Judgment:
    try:
        if compares:
            return Judgment("ok", Answer(final_choice(text)), text, form="verdict")
        return Judgment("ok", Answer(score=final_rating(text)), text, form="score")
    except UnusableReply as unusable:
        return Judgment("invalid", reply=text, error=str(unusable))


def marker(value: object) -> str:
    """A verdict or a rating as FastChat reads it."""
    is_verdict = str(value).isalpha()
    return f"[[{'C' if value == 'tie' else value}]]" if is_verdict else f"Rating: [[{value}]]"


def spoken(conversation: Conversation, role: str) -> Turns:
    return tuple(message["content"] for message in conversation if message["role"] == role)


def _kind(item: Item) -> str:
    return "pair" if item.is_pair else "single"


def _read(path: str | Path) -> dict[str, tuple[str | None, str, str | None]]:
    table = read_table(path)
    table.require("name", "prompt_template")
    table.coded("prompt_template", required=True)
    columns = ("system_prompt", "prompt_template", "output_format")
    prompts = zip(*(table.text(column).to_pylist() for column in columns), strict=True)
    return dict(zip(table.names("name", required=True).to_pylist(), prompts, strict=True))


@lru_cache(4096)  # an answer meets every other model, in both orders
def _as_text(text: str, marks: re.Pattern[str] = _OUR_MARKS) -> str:
    """With a backslash before the last character of whatever would read as one of the marks."""
    return marks.sub(lambda mark: f"{mark[0][:-1]}\\{mark[0][-1]}", text)


@cache
def _marks_of(template: str, joins_turns: bool) -> re.Pattern[str]:
    """What heads or closes a part of a user's template, such as `[The End of the Answer]`."""
    marks = [re.escape(mark) for mark in _A_MARK.findall(template)]
    marks += [_SPEAKER] * bool(joins_turns or re.search(_SPEAKER, f"\n{template}"))
    return re.compile("|".join(marks) or "(?!)", re.IGNORECASE)


def _transcript(turns: Turns, answers: Turns, speaker: str) -> str:
    return "\n\n".join(
        f"[Turn {number}]\nUser: {_as_text(turn)}\n\n{speaker}: {_as_text(answer)}"
        for number, (turn, answer) in enumerate(zip(turns, answers, strict=False), 1)
    )


def _variables(turns: Turns, answers: Sequence[Turns], reference: Turns) -> dict[str, str]:
    """FastChat's templates have room for two turns, so any in between join the first answer."""
    last = len(turns) - 1
    values = {"question_1": turns[0], "question_2": turns[last]} if last else {"question": turns[0]}
    sides = dict(
        zip(["answer"] if len(answers) == 1 else ["answer_a", "answer_b"], answers, strict=True)
    )
    if len(reference) > last:
        sides["ref_answer"] = reference
    for name, side in sides.items():
        between = (f"\n\nUser: {turns[i]}\n\nAssistant: {side[i]}" for i in range(1, last))
        if last or name == "ref_answer":
            values |= {f"{name}_1": side[0] + "".join(between), f"{name}_2": side[last]}
        else:
            values[name] = side[0]
    return values
