"""What `compare` found, as data, as sentences and as Markdown for a pull request."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from rankjudge.core.text import counted
from rankjudge.rating.estimates import Difference

_LISTED = 20  # ids in a summary
HEADER = ("", "Base", "New", "New minus base, with a 95% interval", "p")
_OUTCOMES = {
    "better": "The new judge is better.",
    "worse": "The new judge is worse.",
    "same": "The two judges do equally well.",
    "unclear": "These items do not show which judge is better.",
}


@dataclass(frozen=True)
class Change:
    """One figure of both judges, on the items that both answered."""

    measure: str
    base: float | None
    new: float | None
    difference: Difference | None

    @property
    def name(self) -> str:
        return self.measure.replace("_", " ").replace("false alarm", "false-alarm").capitalize()

    def to_dict(self) -> dict[str, Any]:
        found = self.difference
        return {
            "measure": self.measure,
            "base_value": self.base,
            "new_value": self.new,
            "difference": found and found.value,
            "interval": found and [found.low, found.high],
            "p_value": found and found.p_value,
        }


@dataclass(frozen=True, repr=False)
class GateResult:
    """True if the gate passed. `outcome`, `difference`, `interval` and `p_value` are about the
    first of `changes`."""

    base: str
    new: str
    outcome: Literal["better", "worse", "unclear", "same"]
    changes: tuple[Change, ...]
    items: int  # that both judges answered
    fixed: list[str]
    broken: list[str]
    changed: list[str]  # left out, since their text or label differs between the runs
    places: dict[str, str]  # the file and line of those among them that have no id there
    margin: float | None
    more_items: int | None  # about how many would settle an unclear outcome
    requirements: list[dict[str, Any]]
    failures: tuple[str, ...]  # why the gate failed
    notes: tuple[str, ...]
    source_notes: tuple[str, ...]  # from reading the sources, so they may quote users' text

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    @property
    def difference(self) -> float | None:
        found = self.changes[0].difference
        return found.value if found else None

    @property
    def interval(self) -> tuple[float, float] | None:
        found = self.changes[0].difference
        return (found.low, found.high) if found else None

    @property
    def p_value(self) -> float | None:
        found = self.changes[0].difference
        return found.p_value if found else None

    def to_dict(self) -> dict[str, Any]:
        """Everything, as `rankjudge compare --json` prints it."""
        plain = (
            "base",
            "new",
            "items",
            "fixed",
            "broken",
            "changed",
            "places",
            "margin",
            "more_items",
        )
        return {
            "outcome": self.outcome,
            "passed": self.passed,
            **self.changes[0].to_dict(),
            **{name: getattr(self, name) for name in plain},
            "other_measures": [change.to_dict() for change in self.changes[1:]],
            "requirements": self.requirements,
            "failures": list(self.failures),
            "notes": [*self.notes, *self.source_notes],
        }

    def rows(self) -> list[tuple[str, ...]]:
        """The cells under `HEADER`."""
        return [
            (
                *(change.name, f"{change.base:.1%}", f"{change.new:.1%}", found.points()),
                "<0.001" if found.p_value < 0.001 else f"{found.p_value:.3f}",
            )
            for change in self.changes
            if (found := change.difference)
        ]

    def finding(self) -> str:
        counts = f"{len(self.fixed):,} fixed and {len(self.broken):,} broken"
        text = f"{_OUTCOMES[self.outcome]} Of {counted(self.items, 'item')}, {counts}."
        if self.more_items:
            text += f" About {counted(self.more_items, 'more item')} like these would settle it."
        return text

    def checks(self) -> list[str]:
        """Why the gate failed, and then each requirement that was met."""
        met = [row for row in self.requirements if row["met"]]
        return [
            *self.failures,
            *(f"{r['requirement']} is met: it is {r['value']:.4g}." for r in met),
        ]

    def listed(self, spell: Any = str) -> list[str]:
        lists = {"Broken": self.broken, "Fixed": self.fixed, "Changed": self.changed}
        files = {place.rpartition(", ")[0] for place in self.places.values()}
        lines = []
        for name, ids in lists.items():
            shown = [self.places.get(item, item) for item in ids]
            if len(files) == 1 and self.places.keys() >= set(ids):
                name += f", in {spell(min(files))}"
                shown = [place.rpartition(", ")[2] for place in shown]
                shown.sort(key=lambda place: (len(place), place))
            more = f" and {len(ids) - _LISTED:,} more" if len(ids) > _LISTED else ""
            lines += [f"{name}: {', '.join(map(spell, shown[:_LISTED]))}{more}"] if ids else []
        return lines

    def markdown(self) -> str:
        """Names and ids are code spans, in which nothing is a link, a tag or a mention."""
        cells = [HEADER, (":--", *["--:"] * 4), *self.rows()] if self.rows() else []
        blocks = [
            f"### Judge gate {'passed' if self.passed else 'failed'}",
            f"Base {_code(self.base)}, new {_code(self.new)}. {self.finding()}",
            "\n".join(f"- {line}" for line in self.checks()),
            "\n".join(f"| {' | '.join(row)} |" for row in cells),
            *self.listed(_code),
            *self.notes,
            *map(_code, self.source_notes),
        ]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def __repr__(self) -> str:
        figures = (f"{name} {base} to {new}: {gap}" for name, base, new, gap, _ in self.rows())
        verdict = f"Gate {'passed' if self.passed else 'failed'}. {self.finding()}"
        return "\n".join([verdict, *self.checks(), *figures, *self.listed(), *self.notes])


def _code(text: str) -> str:
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"
