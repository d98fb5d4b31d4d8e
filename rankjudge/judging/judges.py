"""A judge's settings, and a jury's."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from rankjudge.core.records import Form
from rankjudge.core.text import plain_name
from rankjudge.judging.protocols import PROTOCOLS
from rankjudge.models.names import family_of, in_families, model_key
from rankjudge.models.spec import Model

JURY = "jury:"


class Reading(BaseModel):
    """What a judge answers, and how to read it."""

    model_config = ConfigDict(frozen=True)

    answers: Form | None = None  # None: as its prompt asks, or as its answers turn out
    scale: tuple[float, float] | None = None  # a score outside it is invalid
    threshold: float | None = None  # the score that still passes
    higher: Literal["better", "worse"] | None = None
    pass_fail: tuple[str, str] | None = None  # its own words for those, such as [SAFE, UNSAFE]
    pattern: str | None = None  # finds the answer in a reply

    @field_validator("answers", "higher", mode="before")
    @classmethod
    def _in_any_spelling(cls, given: Any) -> Any:
        return re.sub("[-/ ]", "_", given.strip().lower()) if isinstance(given, str) else given

    @field_validator("scale", mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """`1-5` and `1 to 5` are `[1, 5]`."""
        return (
            re.split(r"(?<=\d) *(?:-|to|\.\.|,) *", given, maxsplit=1)
            if isinstance(given, str)
            else given
        )

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.pass_fail and len({word.strip().lower() for word in self.pass_fail} - {""}) < 2:
            raise ValueError("pass_fail is two different words, and the first passes")
        if self.scale and not self.scale[0] < self.scale[1]:
            raise ValueError("scale is [lowest, highest]; if low is good, add `higher: worse`")
        if self.scale and not self.scale[0] <= (self.threshold or self.scale[0]) <= self.scale[1]:
            raise ValueError("the threshold is outside the scale")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None
        return self

    def passes(self, score: float | None, otherwise: bool | None = None) -> bool | None:
        if score is None or self.threshold is None:
            return otherwise
        return score <= self.threshold if self.higher == "worse" else score >= self.threshold


class Judge(Reading, Model):
    """A model, a baseline or a Python function, and how it is asked."""

    protocol: str = "pairwise"  # for pairs
    context: bool = True  # whether it sees the document
    context_chars: int | None = Field(None, ge=1)  # it sees only so much of the document's start
    limit: int | None = Field(None, ge=1)  # it judges a fixed sample of so many items
    analysis: bool = True  # whether it reasons in writing before its answer
    both_orders: bool = False  # each pair is also judged with its conversations exchanged
    repeats: int | None = Field(None, ge=1, le=100)  # how often each question is asked
    prompt: Path | None = None  # your own template
    function: Callable[..., Any] | None = Field(None, exclude=True)
    version: str | None = None  # a function's stored replies are reused only under one version
    family: str | tuple[str, ...] | None = None  # words such as `claude`, or models' names
    # Hashes of the texts that a probe's adapter learnt from, which it skips. [] judges them too.
    trained_on: frozenset[str] = Field(frozenset(), exclude=True, repr=False)

    @field_validator("protocol")
    @classmethod
    def _is_a_protocol(cls, name: str) -> str:
        if name not in PROTOCOLS:
            raise ValueError(f"choose from {', '.join(PROTOCOLS)}")
        return name

    @property
    def label(self) -> str:
        model = self.model_id if self.function else self.public_model
        return plain_name(self.name or model + self.setup)

    @property
    def setup(self) -> str:
        """What is unusual in how it is asked, as the end of its default name."""
        unusual = {
            self.protocol: self.protocol != "pairwise",
            "no document": not self.context,
            f"first {self.context_chars} characters of the document": bool(self.context_chars),
            "no analysis": not self.analysis,
            "both orders": self.both_orders,
            f"prompt {self.prompt and self.prompt.stem}": self.prompt is not None,
        }
        setup = ", ".join(words for words, holds in unusual.items() if holds)
        return setup and f" ({setup})"

    def document(self, context: str) -> str:
        """As much of an item's document as it is shown."""
        return context[: self.context_chars] if self.context else ""

    @property
    def members(self) -> tuple["Judge", ...]:
        return (self,)

    @property
    def families(self) -> tuple[str, ...]:
        if self.family is None:
            return (family_of(self.public_model),)
        stated = (self.family,) if isinstance(self.family, str) else self.family
        return (*stated, self.public_model)

    def is_kin(self, author: str | None) -> bool:
        return bool(author) and (author == self.name or in_families(str(author), self.families))


@dataclass(frozen=True)
class Jury:
    """A judge made of judges, which answers by majority."""

    members: tuple[Judge, ...]  # an earlier one settles a tie that nothing else does
    name: str | None = None
    exclude_own_family: bool = False

    @property
    def public_model(self) -> str:
        return JURY + "+".join(model_key(member.label) for member in self.members)

    @property
    def label(self) -> str:
        setups = {member.setup for member in self.members if member.backend != "baseline"}
        shared = setups.pop() if len(setups) == 1 else ""
        kin = " (not own family)" * self.exclude_own_family
        return plain_name(self.name or self.public_model + shared + kin)

    def is_kin(self, author: str | None) -> bool:
        return any(member.is_kin(author) for member in self.members)

    def seated(self, authors: Iterable[str | None]) -> list[Judge]:
        """The members who vote on what these models wrote."""
        barred = list(authors) if self.exclude_own_family else []
        return [member for member in self.members if not any(map(member.is_kin, barred))]
