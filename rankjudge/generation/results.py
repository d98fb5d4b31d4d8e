"""What a build made, and why it fell short if it did."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from rankjudge.core.records import Item
from rankjudge.core.text import counted
from rankjudge.generation.cascade import cascade
from rankjudge.generation.jobs import Job, Settings
from rankjudge.models.running import StageResult

_REJECTIONS = "Every rejection is in verification.parquet."


@dataclass(frozen=True)
class BuildResult(StageResult):
    """It stands for its folder wherever a SOURCE is taken."""

    folder: Path
    planting: str  # "mirrored", "paper" or "logs"
    items: list[Item]  # the folder's own: pairs from documents, or singles from logs
    pairs: list[Item]  # those from logs are in the sub-folder `paired`
    found: list[Item]  # logs that really fail, in the sub-folder `found`
    verification: pa.Table
    requested: int | None  # flaws to plant; None for as many as the logs allow
    estimate: dict[str, dict[str, Any]] | None  # of a dry run, by model

    @property
    def verified(self) -> int:
        return sum(item.label.locates_flaw for item in self.items)

    @property
    def complete(self) -> bool:
        return not self.unfinished and self.verified >= (self.requested or 1)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "out": str(self.folder),
            "planting": self.planting,
            "requested": self.requested,
            "verified": self.verified,
            "singles": sum(not item.is_pair for item in self.items),
            "pairs": len(self.pairs),
            "found": len(self.found),
            "cascade": {
                by: cascade(self.verification, by)
                for by in ("domain", "failure_type", "user_behavior", "generator")
            },
            "estimate": self.estimate,
        }

    def messages(self) -> list[str]:
        # A dry run's calls end at the first step; the estimate covers them all.
        return super().messages() if self.estimate is None else list(self.notes)

    def summary(self) -> str:
        if self.planting != "logs":
            return f"{self.verified} of {self.requested} pairs are verified, in {self.folder}."
        sound = len(self.items) - self.verified
        lines = [
            f"{self.verified} flawed and {sound} sound singles are verified, in {self.folder}."
        ]
        if self.pairs:
            lines.append(f"They make {len(self.pairs)} pairs, in {self.folder / 'paired'}.")
        elif self.verified:
            lines.append("They make no pair, which takes flaws in the logs of two tasks.")
        if self.found:
            lines.append(
                f"Screening found real failures in {counted(len(self.found), 'log')}, kept as "
                f"model-labelled in {self.folder / 'found'}. See {self.folder / 'findings.jsonl'}."
            )
        return "\n".join(lines)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return "\n".join([self.summary(), *self.notes, *self.calls.messages()])


def logs_shortfall(checks: Sequence[dict[str, Any]], planted: int) -> str:
    """More logs help only where they ran out, and not where their flaws were rejected."""
    note = f"The logs ran out after {counted(planted, 'flaw')}."
    rejected = [row for row in checks if not row["passed"]]
    if planted or not rejected:
        return f"{note} Give more logs, or raise --pairs-per-base. {_REJECTIONS}"
    [(check, _)] = Counter(row["check"] for row in rejected).most_common(1)
    reason = next(row["reason"] for row in rejected if row["check"] == check)
    return f"{note} Most were lost at the check `{check}`. One reason: {reason}\n{_REJECTIONS}"


def shortfall(jobs: Sequence[Job], settings: Settings) -> list[str]:
    last: list[dict[str, Any]] = []  # the final rejection of each type that a job gave up
    short = 0
    for job in jobs:
        if job.finished and len(job.items) < job.wanted:
            short += job.wanted - len(job.items)
            rejections = (row for row in job.checks if not row["passed"] and row["check"] != "twin")
            by_type = {row["failure_type"]: row for row in rejections}
            kept = {item.label.failure_type for item in job.items}
            last += [row for name, row in by_type.items() if name not in kept]
    if not short:
        return []
    cells = Counter(f"{row['domain']} {row['failure_type']} at {row['check']}" for row in last)
    where = ", ".join(f"{count} {cell}" for cell, count in cells.items())
    return [
        f"Short by {short}: each was rejected through {settings.max_candidates} candidates with "
        f"up to {settings.max_repairs} repairs ({where}). One reason: {last[0]['reason']}\n"
        "Raise --max-candidates to go on and keep these pairs, or use a stronger generator. "
        f"{_REJECTIONS}"
    ]
