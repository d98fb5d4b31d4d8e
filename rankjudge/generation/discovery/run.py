"""`discover`: how many of the failures in real dialogues a taxonomy covers, and what it lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rankjudge.core.errors import check_count
from rankjudge.core.records import Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.generation.calls import Asker
from rankjudge.generation.discovery.proposals import Proposal, Sorted, merge_findings
from rankjudge.generation.discovery.review_file import write_review_file
from rankjudge.generation.screening import (
    NEW,
    SINGLE_TURN,
    Finding,
    screen,
    uses_tools,
    write_findings,
)
from rankjudge.judging.parsing import UnusableReply
from rankjudge.models.blocking import run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.chat import CallFailed, Deferred
from rankjudge.models.running import StageResult, working
from rankjudge.models.spec import Model, ModelLike, language_model
from rankjudge.rating.estimates import share
from rankjudge.readers.logs import read_logs
from rankjudge.readers.taxonomy_files import chosen_taxonomy

DEFAULT_OUT = Path("runs/discovery")


@dataclass(frozen=True)
class Discovery(StageResult):
    dialogues: int
    labelled: int
    findings: list[Finding]
    merged: Sorted | None  # None until every dialogue has had its turn
    proposals: list[Proposal]  # those with enough evidence
    taxonomy_file: Path | None

    @property
    def complete(self) -> bool:
        return self.merged is not None and not self.unfinished

    def coverage(self) -> dict[str, Any] | None:
        """The share of failures, generic single-turn errors aside, that the taxonomy describes."""
        if self.merged is None:
            return None
        counts = Counter(finding.failure_type for finding in self.findings)
        single_turn = counts.pop(SINGLE_TURN, 0) + len(self.merged.single_turn)
        uncovered = counts.pop(NEW, 0) - len(self.merged.single_turn) - len(self.merged.covered)
        covered = counts.total() + len(self.merged.covered)
        # One dialogue's failures are not independent of each other.
        settled, generic = set(self.merged.covered), set(self.merged.single_turn)
        scoped = [f for f in self.findings if f.failure_type != SINGLE_TURN and f not in generic]
        described = np.array([f.failure_type != NEW or f in settled for f in scoped], float)
        estimate = share(described, [f.dialogue for f in scoped]) if scoped else None
        return {
            "share": estimate and estimate.value,
            "interval": estimate and (estimate.low, estimate.high),
            "covered": covered,
            "uncovered": uncovered,
            "single_turn": single_turn,
            "by_type": dict(counts.most_common()),
        }

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "dialogues": self.dialogues,
            "labelled": self.labelled,
            "coverage": self.coverage(),
            "proposals": [
                proposal.failure.model_dump()
                | {"dialogues": proposal.dialogues, "evidence": [*map(asdict, proposal.evidence)]}
                for proposal in self.proposals
            ],
            "taxonomy_file": self.taxonomy_file and str(self.taxonomy_file),
        }


def discover(
    logs: str | Path | Sequence[str | Path],
    *,
    model: ModelLike,
    out: str | Path = DEFAULT_OUT,
    taxonomy: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    min_dialogues: int = 2,
    concurrency: int | None = None,
    max_cost: float | None = None,
    batch: bool = False,
    wait: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Discovery:
    """Label the failures in `logs`, and propose a type for each kind seen in `min_dialogues`."""
    check_count("--limit", limit)
    labeller, types, folder = language_model(model), chosen_taxonomy(taxonomy), Path(out)
    read, notes = read_logs(logs, columns)
    # They come in order of their hashes, so the first few are a fair sample.
    dialogues = [*read.items()][:limit]
    caller = Caller(
        folder, concurrency=concurrency, max_cost=max_cost, batch=batch, wait=wait, dry_run=dry_run
    )
    caller.check([labeller])
    labels, unusable, merged = run_blocking(
        _ask(dialogues, types, labeller, caller, notes, progress)
    )
    findings = [finding for found in labels for finding in found]
    proposals, taxonomy_file = [], None
    if merged and not dry_run:
        proposals = [one for one in merged.proposals if one.dialogues >= min_dialogues]
        if rare := ", ".join(one.failure.name for one in merged.proposals[len(proposals) :]):
            notes.append(f"Seen in fewer than {min_dialogues} dialogues, so left out: {rare}.")
        taxonomy_file = write_review_file(folder, types, proposals)
        write_findings(folder, findings)
    return Discovery(
        len(dialogues),
        len(labels),
        findings,
        merged,
        proposals,
        taxonomy_file,
        unfinished=len(dialogues) - len(labels) - unusable,
        calls=caller.report,
        notes=tuple(notes),
    )


async def _ask(
    dialogues: Sequence[tuple[str, Item]],
    taxonomy: Taxonomy,
    model: Model,
    caller: Caller,
    notes: list[str],
    progress: bool,
) -> tuple[list[list[Finding]], int, Sorted | None]:
    """Each labelled dialogue's findings, how many got an unusable reply, and the merger."""

    async def label(dialogue: tuple[str, Item]) -> list[Finding] | UnusableReply:
        try:
            return await screen(*dialogue, taxonomy, model, Asker(caller))
        except UnusableReply as error:
            return error

    async with working(caller, "Labelling", len(dialogues), progress) as work:
        asked = await work.each(dialogues, label, [model])
        labels = [found for found in asked.done if isinstance(found, list)]
        unusable = [error for error in asked.done if isinstance(error, UnusableReply)]
        if errors := [*asked.failures, *unusable]:
            notes.append(f"{len(errors):,} dialogues got no labels. One reason: {errors[0]}")
        merged = None
        if labels and len(labels) + len(errors) == len(dialogues):
            unplaced = [one for found in labels for one in found if one.failure_type == NEW]
            tools = any(uses_tools(log.conversations[0]) for _, log in dialogues)
            try:
                merged = await merge_findings(unplaced, taxonomy, model, Asker(caller), tools)
            except Deferred:
                pass
            except (CallFailed, UnusableReply) as error:
                notes.append(f"The proposals could not be merged: {error}")
    return labels, len(unusable), merged
