"""What a judge is shown. Nothing here reads a pair's label."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankjudge.core.conversations import transcript
from rankjudge.core.errors import InputError
from rankjudge.core.records import Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import digest
from rankjudge.judging.prompt import Prompt
from rankjudge.judging.roster import Judge
from rankjudge.models.chat import Request, object_schema

_CONVERSATIONS = {"pairwise": ("conversation_a", "conversation_b"), "pointwise": ("conversation",)}
_MOST_RECENT = 1024  # requests; judges that keep pace are nearer to each other than this


@dataclass(frozen=True)
class Question:
    stage: str  # the two questions about one pair never share a batch file
    view: dict[str, Any]


Recent = OrderedDict[tuple[str, str, int], tuple[Item, Request]]


class Questions:
    """One judge's questions: one for each pair, or two when pointwise or in both orders."""

    def __init__(self, judge: Judge, taxonomy: Taxonomy, recent: Recent | None = None) -> None:
        """Judges that are asked alike fill a prompt in once, if they share `recent`."""
        self._recent = Recent() if recent is None else recent
        self._judge = judge
        self._taxonomy = taxonomy
        built_in = Path(__file__).with_name("prompts") / f"{judge.protocol}.jinja"
        self._prompt = Prompt(judge.prompt or built_in)
        for name in _CONVERSATIONS[judge.protocol]:
            if name not in self._prompt.variables:
                raise InputError(
                    f"{self._prompt.path} never shows {name} to the judge; add {{{{ {name} }}}}."
                )
        described = [(failure.name, failure.description) for failure in taxonomy.failure_types]
        setup = [self._prompt.hash, described, judge.context, judge.analysis]
        self.prompt_hash = digest(setup)[:16]

    def about(self, pair: Item) -> list[Question]:
        shared = {
            "pair_id": pair.item_id,
            "domain": pair.domain,
            "context": pair.context if self._judge.context else "",
            "n_rounds": pair.n_rounds,
            "failure_types": self._taxonomy.failure_types,
        }
        first, second = pair.conversations[0], pair.conversations[1]
        if self._judge.protocol == "pointwise":
            return [
                Question("judge-a", shared | {"conversation": first}),
                Question("judge-b", shared | {"conversation": second}),
            ]
        questions = [
            Question("judge", shared | {"conversation_a": first, "conversation_b": second})
        ]
        if self._judge.both_orders:
            swapped = shared | {"conversation_a": second, "conversation_b": first}
            questions.append(Question("judge-swapped", swapped))
        return questions

    def request(self, question: Question) -> Request:
        view = question.view
        shown = {name: transcript(view[name]) for name in _CONVERSATIONS[self._judge.protocol]}
        messages = self._prompt.messages(
            **shown,
            **{name: view[name] for name in ("domain", "context", "n_rounds", "failure_types")},
            analysis=self._judge.analysis,
        )
        return Request(messages, self._schema(view["n_rounds"]), stage=question.stage)

    def shared_request(self, pair: Item, question: Question) -> Request:
        key = self.prompt_hash, question.stage, id(pair)  # the entry keeps that id from reuse
        if key not in self._recent:
            self._recent[key] = pair, self.request(question)
            if len(self._recent) > _MOST_RECENT:
                self._recent.popitem(last=False)
        return self._recent[key][1]

    def first_request(self, pair: Item) -> Request:
        return self.request(self.about(pair)[0])

    def _schema(self, n_rounds: int) -> dict[str, Any]:
        flawed_round = {"type": "integer", "enum": list(range(1, n_rounds + 1))}
        failure_type = {"type": "string", "enum": list(self._taxonomy.type_names)}
        fields: dict[str, Any] = {"analysis": {"type": "string"}} if self._judge.analysis else {}
        if self._judge.protocol == "pairwise":
            fields |= {
                "flawed_round": flawed_round,
                "failure_type": failure_type,
                "verdict": {"type": "string", "enum": ["A", "B"]},
            }
        else:
            fields |= {
                "flawed": {"type": "boolean"},
                "flawed_round": {"anyOf": [flawed_round, {"type": "null"}]},
                "failure_type": {"anyOf": [failure_type, {"type": "null"}]},
                "score": {"type": "integer", "enum": list(range(1, 11))},
            }
        return object_schema(fields)
