"""What a service has shown that it does not take, and how requests are changed to suit it."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rankjudge.core.text import digest
from rankjudge.models.body import Body
from rankjudge.models.chat import Request, without_system_role

logger = logging.getLogger(__name__)

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}  # tokens for an effort; else 12,288


@dataclass(frozen=True)
class _Quirk:
    complaint: str  # a pattern in the service's error
    applies: Callable[[Body], Any]
    change: Callable[[Body], Any]
    notice: str | None = None


def _format(body: Body) -> Any:
    return (body.get("response_format") or {}).get("type")


def _rename(old: str, new: str) -> _Quirk:
    # "max_tokens is too large" names the field too, and no other name would help.
    refusal = "unsupported|not supported|unrecognized|unknown|unexpected|extra|not permitted"
    return _Quirk(
        rf"^(?=.*\b{old}\b)(?=.*({refusal}))",
        lambda body: old in body,
        lambda body: body.update({new: body.pop(old)}),
    )


def _spare(field: str, other: str, complaint: str) -> _Quirk:
    return _Quirk(complaint, lambda body: field in body and other in body, lambda b: b.pop(field))


def _unmark(body: Body) -> None:
    del body["prompt_cache_options"]
    body["messages"] = [
        turn | {"content": "".join(part["text"] for part in turn["content"])}
        if isinstance(turn["content"], list)
        else turn
        for turn in body["messages"]
    ]


_FORMAT = (
    "response.?format|json.?schema|json.object|json mode|structured.output|grammar"
    "|output.format|output_config.format"
)
_LOOSER_FORMATS = (
    _Quirk(
        _FORMAT,
        lambda body: _format(body) == "json_schema",
        lambda body: body.update(response_format={"type": "json_object"}),
        "refuses a reply schema, so the prompt alone states the format",
    ),
    _Quirk(
        _FORMAT,
        lambda body: _format(body) == "json_object",
        lambda body: body.pop("response_format"),
    ),
)
_QUIRKS = (
    _rename("max_tokens", "max_completion_tokens"),
    _rename("max_completion_tokens", "max_tokens"),
    _Quirk(
        r"^(?!.*(between|range|maximum|less than|at most)).*\btemperature\b",
        lambda body: "temperature" in body,
        lambda body: body.pop("temperature"),
        "refuses the temperature setting, so it samples at its own default",
    ),
    _Quirk(
        "system role|roles must alternate|developer instruction",
        lambda body: (
            (first := body["messages"][0])["role"] == "system" and isinstance(first["content"], str)
        ),
        lambda body: body.update(messages=without_system_role(body["messages"])),
        "has no system role, so that text opens the user's message",
    ),
    _spare("chat_template_kwargs", "reasoning_effort", "chat_template_kwargs"),
    _spare("reasoning_effort", "chat_template_kwargs", "reasoning.effort"),
    _Quirk(  # a model that cannot reason needs no telling
        r"^(?!.*\bvalue)(?=.*reasoning.effort)",
        lambda body: body.get("reasoning_effort") == "none",
        lambda body: body.pop("reasoning_effort"),
    ),
    _Quirk(
        r"adaptive.*not supported|not support the effort|thinking.?level.*not supported",
        lambda body: any(map(body.get("reasoning", {}).get, ("enabled", "effort"))),
        lambda body: body.update(
            reasoning={
                "max_tokens": _BUDGETS.get(body["reasoning"].get("effort", "medium"), 12_288)
            }
        ),
        "takes no effort, so it is given a budget of tokens to reason in",
    ),
    _Quirk("prompt_cache", lambda body: "prompt_cache_options" in body, _unmark),
    _Quirk(
        "no endpoints found.*parameters",
        lambda body: (body.get("provider") or {}).get("require_parameters"),
        lambda body: body.update(provider=body["provider"] | {"require_parameters": False}),
        "has no provider that takes every setting, so some may be ignored",
    ),
    *_LOOSER_FORMATS,
)


class Quirks:
    def __init__(self, label: str) -> None:
        self._label = label
        self._known: set[_Quirk] = set()
        self._looseness: dict[str, int] = {}  # the least at which each schema has been answered
        self._told: set[str] = set()

    def tell(self, notice: str) -> None:
        if notice not in self._told:
            self._told.add(notice)
            logger.warning("%s %s.", self._label, notice)

    def suit(self, body: Body, looseness: int) -> Body:
        """At a `looseness` of 1 a schema becomes JSON mode, and at 2 it is left out."""
        for quirk in _QUIRKS:
            if (quirk in self._known or quirk in _LOOSER_FORMATS[:looseness]) and quirk.applies(
                body
            ):
                quirk.change(body)
        return body

    def looseness_to_try(self, request: Request) -> tuple[int, ...]:
        """In turn, for as long as the request is refused without a cause that we know.

        The schema is a suspect only until it has been answered. It is tried twice, so that one
        stray refusal does not cost the whole run its structured output.
        """
        if request.schema is None:
            return (0,)
        known = self._looseness.get(digest(request.schema))
        return (0, 0, 1, 2) if known is None else (known,)

    def answered(self, request: Request, looseness: int) -> None:
        schema = digest(request.schema)
        self._looseness[schema] = min(looseness, self._looseness.get(schema, looseness))
        if self._looseness[schema]:
            self.tell(
                "answers only without the reply schema, so the prompt alone states the format"
            )

    def learn(self, sent: Body, complaint: str) -> None:
        """Note the first quirk that explains why `sent` was refused."""
        for quirk in _QUIRKS:
            if quirk.applies(sent) and re.search(quirk.complaint, complaint, re.IGNORECASE):
                if quirk.notice:
                    self.tell(quirk.notice)
                self._known.add(quirk)
                return
