"""Bounds that a judge must keep, such as `miss_rate<=0.1`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from rankjudge.core.columns import is_among, is_true, with_column
from rankjudge.core.errors import InputError
from rankjudge.core.records import CREDITS, UNSCORED, Criterion
from rankjudge.leaderboard.build import rate
from rankjudge.readers.matchset import MatchSet

SHARES = (
    *("miss_rate", "false_alarm_rate", "balanced_accuracy", "auc", "flip_rate", "accuracy"),
    *("joint_accuracy", "verdict_accuracy", "round_accuracy", "type_accuracy"),
    *("invalid_rate", "coverage"),
)
AMOUNTS = (
    *("broken", "cost_usd", "cost_per_match_usd"),
    *("mean_prompt_tokens", "mean_completion_tokens"),
)
_FORM = re.compile(r"\s*(\w+)\s*([<>]=?)\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", re.ASCII)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Requirement:
    text: str
    figure: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: object) -> Self:
        if not (found := _FORM.fullmatch(str(text))):
            raise InputError(
                f'{text!r} is not a requirement. Write one like "miss_rate<=0.1", in quotes.'
            )
        figure, relation, number, percent = found.groups()
        if figure not in SHARES + AMOUNTS:
            raise InputError(f"No figure is named {figure!r}: {', '.join(SHARES + AMOUNTS)}.")
        bound = float(number) / (100 if percent else 1)
        if figure in SHARES and bound > 1:
            raise InputError(
                f"{figure} is a share from 0 to 1; write {number}% or {bound / 100:g}."
            )
        return cls("".join(found.groups()), figure, relation, bound)

    def holds(self, value: float | None) -> bool:
        """A figure that was not measured meets no bound."""
        if value is None:
            return False
        room = self.bound - value if self.relation.startswith("<") else value - self.bound
        return room >= -_ROUNDING if self.relation.endswith("=") else room > _ROUNDING


def check_requirements(
    requirements: Sequence[Requirement], judge: MatchSet, criterion: Criterion, lost: list[int]
) -> list[dict[str, Any]]:
    """Each must hold for the one judge in the matches, also with its failed calls as wrong.

    `lost` counts the broken items, without and with those calls.
    """
    if not requirements:
        return []
    views = [judge, *_with_failures_wrong(judge)]
    rows = [rate(view, criterion=criterion).judges[0] for view in views]
    checked = []
    for requirement in requirements:
        figure = requirement.figure
        values = lost if figure == "broken" else [getattr(row, figure) for row in rows]
        unmet = [value for value in values if not requirement.holds(value)]
        checked.append(
            {
                "requirement": requirement.text,
                "value": (unmet or values)[0],
                "met": not unmet,
                "counts_failed_calls": bool(unmet) and requirement.holds(values[0]),
            }
        )
    return checked


def _with_failures_wrong(judge: MatchSet) -> list[MatchSet]:
    """No view at all if no call failed."""
    table = judge.table
    failed = is_among(table["status"], UNSCORED)
    failed |= is_among(table["status_swapped"], UNSCORED)
    failed |= is_true(table["status"].is_null()) & is_true(table["correct"].is_null())
    if not failed.any():
        return []
    changes = {name: 0.0 for name in CREDITS if table[name].null_count < len(table)}
    answers = ("passed", "passed_a", "passed_b", "score", "score_a", "score_b")
    for name, value in (changes | dict.fromkeys(answers) | {"status": "invalid"}).items():
        cell = pa.scalar(value, table[name].type)
        table = with_column(table, name, pc.if_else(failed, cell, table[name]))
    return [replace(judge, table=table)]
