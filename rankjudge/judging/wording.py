"""How a question is put to a judge in words, and how the words that come back are read."""

import re
import uuid
from collections import OrderedDict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from rankjudge.core.conversations import conversation, last_exchange, transcript
from rankjudge.core.errors import InputError
from rankjudge.core.records import SIDES, Form, Item, Judgment, Label
from rankjudge.core.taxonomy import FailureType, Taxonomy
from rankjudge.core.text import digest
from rankjudge.judging.answers import OTHER_FAILURE, AnswerReader
from rankjudge.judging.judges import Judge
from rankjudge.judging.prompt import Prompt
from rankjudge.judging.protocols import Question
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Reply, Request, object_schema

_ONE_CONVERSATION = ("conversation", "transcript", "output")
_VARIABLES = (*SIDES, *_ONE_CONVERSATION, "input", "context", "reference")
_STAGES = {(0, 1): "judge", (1, 0): "judge-swapped", (0,): "judge-a", (1,): "judge-b"}
_RECENT_CHARACTERS = 8_000_000

# A judge's prompts are named, in the run record, by the one that it gets for a planted pair.
PLANTED = Question(Item("", (conversation("?", "."),) * 2, Label("A", 1)), (0, 1))


class Recent(OrderedDict[object, Request]):
    """The latest requests of a run, so that judges with one prompt fill it in once."""

    _characters = 0

    def add(self, key: object, request: Request) -> Request:
        self[key] = request
        self._characters += _length(request)
        while self._characters > _RECENT_CHARACTERS:
            self._characters -= _length(self.popitem(last=False)[1])
        return request


class Wording:
    """Subclass it to ask through other prompts, as MT-Bench does."""

    run_id = uuid.uuid4().hex  # an unversioned function's replies serve within one run
    compares = True  # whether it can show two conversations at once

    def failure_types(self, item: Item) -> tuple[FailureType, ...]:
        return ()

    def request(self, question: Question) -> Request:
        raise NotImplementedError

    def read(self, question: Question, reply: Reply, form: Form | None = None) -> Judgment:
        """As `form`, if that is given."""
        raise NotImplementedError

    async def ask(self, judge: Judge, question: Question, caller: Caller) -> Reply:
        return await caller.ask(judge, self.request(question))

    def prompt_hash(self, question: Question) -> str | None:
        return None


class JudgePrompts(Wording):
    """The built-in prompts, or the judge's own. No request depends on what a label says."""

    def __init__(
        self, judge: Judge, taxonomy: Taxonomy, recent: Recent | None = None, run_id: str = ""
    ) -> None:
        self._judge, self._taxonomy = judge, taxonomy
        self._recent = Recent() if recent is None else recent
        self._reader = cache(lambda name: AnswerReader(taxonomy.of(name).type_names, judge))
        self._setup = cache(self._setup_hash)
        self._hashes: dict[tuple[Prompt, str | None], str] = {}
        self.run_id = run_id or uuid.uuid4().hex
        self._own = own = judge.prompt and Prompt(judge.prompt, braced=_VARIABLES)
        self._stated = judge.answers
        if own:
            self.compares = own.variables.isdisjoint(_ONE_CONVERSATION)
            if not judge.answers and re.search("(flawed|worst)_round", own.source):
                self._stated = "diagnosis"

    def failure_types(self, item: Item) -> tuple[FailureType, ...]:
        return self._taxonomy.of(item.taxonomy).failure_types

    def request(self, question: Question) -> Request:
        key = self._alias(question), question.item.base_id or question.item.twin_id
        return self._recent.get(key) or self._recent.add(key, self._filled(question))

    def read(self, question: Question, reply: Reply, form: Form | None = None) -> Judgment:
        if not (form := form or self._stated) and not self._judge.function:
            form = self._asks_for(question)
        item = question.item
        return self._reader(item.taxonomy).judgment(reply, form, item.n_rounds, question.sides)

    async def ask(self, judge: Judge, question: Question, caller: Caller) -> Reply:
        if reply := caller.recall(judge, alias := self._alias(question)):
            return reply
        request = self.request(question)
        if request.schema is None and question.item.is_pair and not judge.answers:
            # Stores of format 1 hold the replies to any prompt under the diagnosis schema.
            paid = caller.stored(judge, replace(request, schema=self._schema(question, True)))
            if paid:
                return paid
        return await caller.ask(judge, request, alias=alias)

    def first_request(self, item: Item) -> Request:
        """For a pair, with its conversations in their own order."""
        return self.request(Question(item, (0, 1) if item.is_pair else (0,)))

    def prompt_hash(self, question: Question = PLANTED) -> str:
        return self._hash(self._prompt(question), question.item)

    def _asks_for(self, question: Question) -> Form | None:
        if self._stated or self._own:
            return self._stated
        planted = question.item.label.locates_flaw
        return "verdict" if question.is_comparison and not planted else "diagnosis"

    def _prompt(self, question: Question) -> Prompt:
        """The paper's prompts promise exactly one flaw, which holds for planted pairs alone."""
        if self._own:
            return self._own
        if self._is_the_papers_task(question.item):
            return _built_in("pairwise" if question.is_comparison else "pointwise")
        return _built_in("pair" if question.is_comparison else "single")

    def _is_the_papers_task(self, item: Item) -> bool:
        planted = item.is_pair and item.label.locates_flaw and self._stated in (None, "diagnosis")
        return planted and item.is_plain

    def _hash(self, prompt: Prompt, item: Item) -> str:
        if (key := (prompt, item.taxonomy)) not in self._hashes:
            judge = self._judge
            described = [(kind.name, kind.description) for kind in self.failure_types(item)]
            shown = judge.context and (judge.context_chars or True)
            self._hashes[key] = digest([prompt.hash, described, shown, judge.analysis])[:16]
        return self._hashes[key]

    def _alias(self, question: Question) -> str:
        """Stands for all that `_filled` reads."""
        item = question.item
        setup = self._setup(self._prompt(question), self._asks_for(question), item.taxonomy)
        return f"{setup} {item.content_hash} {question.sides} {question.repeat} {item.domain}"

    def _setup_hash(self, prompt: Prompt, form: Form | None, taxonomy: str | None) -> str:
        judge, types = self._judge, self._taxonomy.of(taxonomy).model_dump()
        shown = judge.context, judge.context_chars, judge.analysis
        return digest([prompt.hash, bool(self._own), form, types, shown])[:16]

    def _filled(self, question: Question) -> Request:
        prompt, form = self._prompt(question), self._asks_for(question)
        item, shown = question.item, [transcript(one) for one in question.conversations]
        _check_shown(prompt, question)
        values: dict[str, Any] = dict(zip(SIDES, shown, strict=False))
        if not question.is_comparison:
            values = {"conversation": shown[0], "transcript": shown[0]}
            if not prompt.variables.isdisjoint(("input", "output")):
                values["input"], values["output"] = last_exchange(question.conversations[0])
        messages = prompt.messages(
            **values,
            context=self._judge.document(item.context),
            reference=item.reference or "",
            domain=item.domain,
            n_rounds=item.n_rounds,
            failure_types=self.failure_types(item),
            analysis=self._judge.analysis,
            diagnose=form == "diagnosis",
        )
        as_written = self._own and form != "diagnosis"
        stage = _STAGES[question.sides] if item.is_pair else "judge"
        return Request(
            messages,
            None if as_written else self._schema(question, form == "diagnosis"),
            attempt=question.repeat,
            stage=f"{stage}-repeat-{question.repeat + 1}" if question.repeat else stage,
            apart=item.base_id or item.twin_id,
        )

    def _schema(self, question: Question, diagnose: bool) -> dict[str, Any]:
        item, compares = question.item, question.is_comparison
        closed = compares or self._own or self._is_the_papers_task(item)
        names = self._taxonomy.of(item.taxonomy).type_names
        types = names if closed else dict.fromkeys((*names, OTHER_FAILURE))
        flaw = {
            "flawed_round": {"type": "integer", "enum": list(range(1, item.n_rounds + 1))},
            "failure_type": {"type": "string", "enum": list(types)},
        }
        fields: dict[str, Any] = {"analysis": {"type": "string"}} if self._judge.analysis else {}
        if compares:
            fields |= flaw if diagnose else {}
            return object_schema(fields | {"verdict": {"type": "string", "enum": ["A", "B"]}})
        fields["flawed"] = {"type": "boolean"}
        if diagnose:
            fields |= {name: {"anyOf": [kind, {"type": "null"}]} for name, kind in flaw.items()}
        return object_schema(fields | {"score": {"type": "integer", "enum": list(range(1, 11))}})


def _length(request: Request) -> int:
    return sum(len(message["content"]) for message in request.messages)


@cache
def _built_in(name: str) -> Prompt:
    return Prompt(Path(__file__).with_name("prompts") / f"{name}.jinja")


def _check_shown(prompt: Prompt, question: Question) -> None:
    if not question.is_comparison and prompt.variables.isdisjoint(_ONE_CONVERSATION):
        raise InputError(
            f"{prompt.path} never shows conversation to the judge, which sees one at a time "
            "here; add {{ conversation }}."
        )
    if question.is_comparison and (hidden := [n for n in SIDES if n not in prompt.variables]):
        raise InputError(
            f"{prompt.path} never shows {hidden[0]} to the judge; add {{{{ {hidden[0]} }}}}, or "
            "use {{ conversation }} to judge one conversation at a time."
        )
