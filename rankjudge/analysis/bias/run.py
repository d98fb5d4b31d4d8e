"""`bias`: run the three probes on one judge."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankjudge.analysis.bias import findings
from rankjudge.analysis.bias.findings import Duel, Finding, Trial
from rankjudge.analysis.bias.on_bench import BenchProbes
from rankjudge.analysis.bias.on_pairs import PairProbes
from rankjudge.analysis.bias.padding import Padder
from rankjudge.core.errors import InputError, check_count
from rankjudge.core.text import counted
from rankjudge.judging.parsing import UnusableReply
from rankjudge.judging.roster import JudgeLike
from rankjudge.judging.run import DEFAULT_RUNS
from rankjudge.models.caller import Caller
from rankjudge.models.running import StageResult, failure_notes, run_jobs
from rankjudge.models.spec import Model, ModelLike, language_model
from rankjudge.mtbench.folder import Bench

_AWAITED = "None of its matches is finished yet."


@dataclass(frozen=True)
class BiasResult(StageResult):
    judge: str
    position: Finding
    verbosity: Finding
    self_enhancement: Finding
    folder: Path | None  # of the reply store

    @property
    def findings(self) -> dict[str, Finding]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Finding)}

    def to_dict(self) -> dict[str, Any]:
        found = {name: finding.to_dict() for name, finding in self.findings.items()}
        own = {"judge": self.judge, **found, "out": self.folder and str(self.folder)}
        return own | super().to_dict()


def _default_store(probes: BenchProbes | PairProbes, models: Sequence[Model]) -> Path | None:
    """Where judging keeps its replies, if that can be written to."""
    if all(model.backend == "baseline" for model in models):
        return None
    if usual := probes.folder:
        nearest = next(path for path in (usual, *usual.parents) if path.exists())
        if os.access(nearest, os.W_OK):
            return usual
    return DEFAULT_RUNS / probes.source_name


def measure_bias(
    source: Any,
    judge: JudgeLike,
    *,
    rewriter: ModelLike | None = None,
    votes: Sequence[Any] = (),
    reference: str | Path | None = None,
    out: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    concurrency: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> BiasResult:
    """Probe `judge` on an MT-Bench folder, or on any pairs that `rankjudge.judge` takes.

    `rewriter` rewords the lists of the verbosity test. `votes` are files or tables of other
    voters, and `reference` chooses the references; both are for an MT-Bench folder.
    """
    check_count("--limit", limit)
    votes = votes if isinstance(votes, list | tuple) else [votes]
    probes: BenchProbes | PairProbes
    if isinstance(source, str | Path) and (bench := Bench(source)).question_file.exists():
        probes = BenchProbes(bench, judge, limit, seed, votes, reference)
    elif votes or reference:
        raise InputError("--votes and --reference go with a folder that holds question.jsonl.")
    else:
        probes = PairProbes(source, judge, limit, seed)
    writer = language_model(rewriter) if rewriter else None
    models = [*probes.members, *([writer] if writer else [])]
    folder = Path(out) if out else _default_store(probes, models)
    if folder and folder.is_file():
        raise InputError(f"{folder} is a file; --out takes a folder.")
    caller = Caller(folder, concurrency=concurrency, max_cost=max_cost, dry_run=dry_run)
    caller.check(models)

    ordered, padded = probes.position(), probes.verbosity(Padder(caller, writer, dry_run))
    trials = [*ordered, *padded]
    duels: dict[Trial, Duel] = {}
    skipped: list[Trial] = []

    async def play(trial: Trial) -> None:
        try:
            duels[trial] = await trial(caller)
        except UnusableReply:
            skipped.append(trial)

    def found(
        probe: Callable[[list[Duel]], Finding], planned: list[Trial], lacking: str
    ) -> Finding:
        if played := [duels[trial] for trial in planned if trial in duels]:
            return probe(played)
        return Finding(_AWAITED if set(planned) - set(skipped) else lacking)

    failures = run_jobs(caller, "Probing", trials, play, models, progress).failures
    notes = [*probes.notes, *failure_notes(failures, "call")]
    if skipped:
        notes.append(f"Left out: {counted(len(skipped), 'list')} that the rewriter did not reword.")
    awaited = ordered and not any(trial in duels for trial in ordered)
    return BiasResult(
        probes.name,
        found(findings.position, ordered, "It takes two models' answers to one question."),
        found(findings.verbosity, padded, "No answer has a numbered or bulleted list to pad."),
        Finding(_AWAITED) if awaited else probes.self_enhancement(),
        folder,
        unfinished=len(trials) - len(duels) - len(skipped),
        calls=caller.report,
        notes=tuple(notes),
    )
