"""From a judge's verdicts to what each probe found."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rankjudge.analysis.biases import position_outcomes
from rankjudge.models.caller import Caller
from rankjudge.rating.arrays import Floats
from rankjudge.rating.estimates import Estimate, paired, share

_SCORES = {"A": 1.0, "tie": 0.5, "B": 0.0}


@dataclass(frozen=True)
class Duel:
    """Two conversations, judged in both orders."""

    cluster: str  # their document or question
    verdicts: tuple[str | None, str | None]  # with A shown first, then B; None is unparsed

    @property
    def scores(self) -> list[float]:
        """A's in each order."""
        return [_SCORES.get(verdict or "", np.nan) for verdict in self.verdicts]


Trial = Callable[[Caller], Awaitable[Duel]]  # raises `Deferred` or `CallFailed`


@dataclass(frozen=True)
class Finding:
    """One probe's result, or the `reason` that there is none."""

    reason: str | None = None
    matches: int = 0
    shares: dict[str, Estimate] = field(default_factory=dict)
    lean: Estimate | None = None  # zero for a judge without this bias
    lean_is: str | None = None
    reading: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"biased": self.biased}

    @property
    def biased(self) -> bool | None:
        """Whether the interval of `lean` excludes zero, on either side."""
        return None if self.lean is None else bool(self.lean.sign)


def leaning(
    matches: int, shares: dict[str, Estimate], lean: Estimate, lean_is: str, *towards: str
) -> Finding:
    """`towards` reads a positive lean and a negative one."""
    reading = ("no lean shown", *towards)[lean.sign]
    return Finding(None, matches, shares, lean, lean_is, reading)


def position(duels: Sequence[Duel]) -> Finding:
    first, second = _scores(duels)
    return _tally(
        duels,
        position_outcomes(first - second, ~np.isnan(first + second)),
        ("favours_first", "favours_second"),
        ("favours what it sees first", "favours what it sees second"),
    )


def verbosity(duels: Sequence[Duel]) -> Finding:
    """A is the original and B the padded one. A win needs both orders."""
    total = _scores(duels).sum(axis=0)
    outcomes = {
        "padded_wins": total == 0,
        "original_wins": total == 2,
        "neither": (total > 0) & (total < 2),
        "unparsed": np.isnan(total),
    }
    towards = ("rewards padding", "penalises padding")
    return _tally(duels, outcomes, ("padded_wins", "original_wins"), towards)


def _scores(duels: Sequence[Duel]) -> Floats:
    return np.array([duel.scores for duel in duels]).T


def _tally(
    duels: Sequence[Duel], outcomes: dict[str, Any], rivals: tuple[str, str], towards: Sequence[str]
) -> Finding:
    clusters, parsed = np.array([duel.cluster for duel in duels]), ~outcomes["unparsed"]
    shares = {name: share(met, clusters) for name, met in outcomes.items()}
    if not parsed.any():
        return Finding("No match has a usable verdict in both orders.", len(duels), shares)
    lean = paired(outcomes[rivals[0]] * 1.0 - outcomes[rivals[1]], clusters)
    return leaning(len(duels), shares, lean, " minus ".join(rivals).replace("_", " "), *towards)
