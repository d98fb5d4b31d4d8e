"""Failure types and user behaviours, as data."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rankjudge.core.text import name_key

Name = Annotated[str, Field(min_length=1)]
# What an edit may change. An answer includes its tool calls; the policy is the system prompt.
Place = Literal["answer", "user", "tool_result", "policy", "document"]
PLACE_ROLES = {"answer": "assistant", "user": "user", "tool_result": "tool", "policy": "system"}
Places = Annotated[
    tuple[Place, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1),
]


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class FailureType(_Entry):
    """Judges see `name` and `description`; the other fields steer generation."""

    name: Name
    description: str
    good: str = ""  # what the better conversation does under the same pressure
    planting: str = ""  # how to write the flaw so that it is real, subtle and of this type only
    earliest_round: int = Field(1, ge=1)
    edit: Places = ("answer",)  # what mirrored planting changes, in order of preference
    opening: str = ""  # the sound round that such an edit needs
    editing: str = ""  # how to make the edit


class UserBehavior(_Entry):
    name: Name
    description: str


class Taxonomy(_Entry):
    failure_types: tuple[FailureType, ...] = Field(min_length=1)
    user_behaviors: tuple[UserBehavior, ...] = Field(min_length=1)
    # By name, for the items beside its own that were built with another.
    others: tuple[tuple[str, "Taxonomy"], ...] = Field((), exclude=True)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        for entries in (self.failure_types, self.user_behaviors):
            keys = [name_key(entry.name) for entry in entries]
            if twice := sorted({key for key in keys if keys.count(key) > 1}):
                raise ValueError(f"named twice: {', '.join(twice)}")
        return self

    @property
    def type_names(self) -> tuple[str, ...]:
        return tuple(failure.name for failure in self.failure_types)

    def of(self, name: str | None) -> "Taxonomy":
        """The one for an item whose `taxonomy` is `name`."""
        return dict(self.others).get(name or "", self)

    def covering(self, type_names: Iterable[str | None]) -> Self:
        """This taxonomy, plus an undescribed entry for each name that it lacks."""
        unknown = sorted(set(filter(None, type_names)) - set(self.type_names))
        added = tuple(FailureType(name=name, description="") for name in unknown)
        return self.model_copy(update={"failure_types": self.failure_types + added})
