"""Juries: several judges that give one diagnosis, by majority."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from rankjudge.core.errors import InputError
from rankjudge.core.text import plain_name
from rankjudge.models.backends import BACKENDS
from rankjudge.models.names import family_of, is_among, model_key
from rankjudge.models.spec import Model

PREFIX = "jury:"
_NEXT_MEMBER = re.compile(rf",\s*(?=(?:{'|'.join(BACKENDS)}):)", re.IGNORECASE)


class Juror(Model):
    """A model that can tell its own family's outputs."""

    family: str | tuple[str, ...] | None = None  # words such as `claude`, or models' names

    @property
    def setup(self) -> str:
        """What is unusual in how it is asked, as the end of its default name."""
        return ""

    @property
    def families(self) -> tuple[str, ...]:
        if self.family is None:
            return (family_of(self.public_model),)
        stated = (self.family,) if isinstance(self.family, str) else self.family
        return (*stated, self.public_model)

    def is_kin(self, author: str | None) -> bool:
        return bool(author) and (author == self.name or is_among(str(author), self.families))


J = TypeVar("J", bound=Juror)


@dataclass(frozen=True)
class Jury(Generic[J]):
    members: tuple[J, ...]  # an earlier one settles a tie that nothing else does
    name: str | None = None
    exclude_own_family: bool = False

    @property
    def public_model(self) -> str:
        return PREFIX + "+".join(model_key(member.label) for member in self.members)

    @property
    def label(self) -> str:
        setups = {member.setup for member in self.members if member.backend != "baseline"}
        shared = setups.pop() if len(setups) == 1 else ""
        kin = " (not own family)" * self.exclude_own_family
        return plain_name(self.name or self.public_model + shared + kin)

    def is_kin(self, author: str | None) -> bool:
        return any(member.is_kin(author) for member in self.members)

    def seated(self, authors: Iterable[str | None]) -> list[J]:
        """The members who vote on what these models wrote."""
        barred = list(authors) if self.exclude_own_family else []
        return [member for member in self.members if not any(map(member.is_kin, barred))]


def members_of(judge: "J | Jury[J]") -> tuple[J, ...]:
    return judge.members if isinstance(judge, Jury) else (judge,)


def as_jury(given: Any, resolve: Callable[[Any, dict[str, Any]], J]) -> Jury[J] | None:
    """The jury that `given` describes, if any. Its other settings are its members' defaults."""
    if isinstance(given, Jury):
        return given
    if (settings := _jury_settings(given)) is None:
        return None
    listed, name = settings.pop("jury"), settings.pop("name", None)
    try:  # a roster gives it as text
        excludes = TypeAdapter(bool).validate_python(settings.pop("exclude_own_family", False))
    except ValidationError:
        raise InputError("exclude_own_family must be true or false.") from None
    if not isinstance(listed, list | tuple) or len(listed) < 2:
        raise InputError("A jury lists at least two judges, as in jury:openai:ONE,openai:OTHER.")
    if any(_jury_settings(member) is not None for member in listed):
        raise InputError("A jury cannot be a member of a jury.")
    members = tuple(resolve(member, settings) for member in listed)
    for seat, member in enumerate(members):
        if member in members[:seat]:
            raise InputError(f"{member.label} is on the jury twice, and would only repeat itself.")
    return Jury(members, None if name is None else str(name), excludes)


def _jury_settings(given: Any) -> dict[str, Any] | None:
    settings = dict(given) if isinstance(given, Mapping) else {"model": given}
    if isinstance(model := settings.get("model"), str) and model.lower().startswith(PREFIX):
        settings["jury"] = _NEXT_MEMBER.split(settings.pop("model")[len(PREFIX) :])
    return settings if "jury" in settings else None


def support(ballots: NDArray[Any], seats: int) -> NDArray[Any]:
    """How much each judge's ballot supports each other's: judges by judges by pairs.

    `ballots` holds codes for the verdict, the round and the type, as 3 by judges by pairs; a
    verdict of -1 abstains. On a jury of up to `seats`, one vote for a whole diagnosis outweighs
    all votes for its verdict, and one of those outweighs all votes for its round as well.
    """
    base = seats + 1
    weight = np.min_scalar_type(base**3).type
    verdict, flawed_round, failure_type = (part[:, None] == part[None] for part in ballots)
    verdict &= ballots[0] >= 0
    flawed_round &= verdict
    failure_type &= flawed_round
    return np.asarray(failure_type * weight(base**2) + verdict * weight(base) + flawed_round)


def prevailing(supports: NDArray[Any], juries: NDArray[np.intp]) -> NDArray[np.intp]:
    """The judge whose ballot each jury adopts on each pair. A row of `juries` lists its judges."""
    most = np.zeros((len(juries), supports.shape[2]), supports.dtype)
    seat_taken = np.zeros(most.shape, np.min_scalar_type(juries.shape[1]))
    for seat, judge in enumerate(juries.T):
        gained = np.zeros_like(most)
        for other in juries.T:
            gained += supports[judge, other]
        np.maximum(seat_taken, (gained > most) * seat_taken.dtype.type(seat), out=seat_taken)
        np.maximum(most, gained, out=most)
    return np.take_along_axis(juries, seat_taken, axis=1)
