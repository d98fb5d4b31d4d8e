"""`build`: fill each slot with a verified pair, and keep the record of how that went."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from rankjudge.core.errors import InputError
from rankjudge.core.records import Document, Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import counted
from rankjudge.generation.asking import Asker
from rankjudge.generation.cascade import VERIFICATION_SCHEMA, cascade
from rankjudge.generation.estimate import calls_to_come
from rankjudge.generation.phrases import words
from rankjudge.generation.pipeline import Pipeline
from rankjudge.generation.sampling import Candidate, sample_slots
from rankjudge.generation.saving import left_out, save_build
from rankjudge.generation.steps import STEP_NAMES, Steps, step_prompt
from rankjudge.models.caller import Caller
from rankjudge.models.running import StageResult, run_jobs
from rankjudge.models.spec import Model, ModelLike, language_model
from rankjudge.readers.documents import read_documents
from rankjudge.readers.passages import PASSAGE_WORDS
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.taxonomy_files import chosen_taxonomy

Docs = str | Path | Document


@dataclass
class _Slot:
    candidates: list[Candidate]
    steps: Steps | None = None  # of the candidate in hand
    pair: Item | None = None
    given_up: bool = False
    log: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class BuildResult(StageResult):
    """It stands for its folder wherever a SOURCE is taken."""

    folder: Path
    pairs: list[Item]
    verification: pa.Table
    requested: int
    estimate: dict[str, dict[str, Any]] | None  # of a dry run, by model

    @property
    def complete(self) -> bool:
        return len(self.pairs) == self.requested

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "out": str(self.folder),
            "requested": self.requested,
            "verified": len(self.pairs),
            "cascade": {
                by: cascade(self.verification, by)
                for by in ("domain", "failure_type", "user_behavior", "generator")
            },
            "estimate": self.estimate,
        }

    def messages(self) -> list[str]:
        # A dry run's calls end at the first step; the estimate covers them all.
        return super().messages() if self.estimate is None else list(self.notes)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        count = f"{len(self.pairs)} of {self.requested} pairs are verified, in {self.folder}."
        return "\n".join([count, *self.notes, *self.calls.messages()])


def build(
    docs: Docs | Sequence[Docs],
    *,
    generator: ModelLike | Sequence[ModelLike],
    verifier: ModelLike | None = None,
    pairs: int,
    out: str | Path,
    taxonomy: str | Path | None = None,
    column: str | None = None,
    domain: str | None = None,
    passage_words: int = PASSAGE_WORDS,
    rounds: tuple[int, int] = (3, 7),
    max_repairs: int = 2,
    max_candidates: int = 3,
    avoid: Mapping[str, Sequence[str]] | None = None,
    seed: int = 0,
    concurrency: int | None = None,
    max_cost: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> BuildResult:
    """Make `pairs` verified pairs from `docs`, balanced over failure types and domains.

    A rejected candidate is repaired up to `max_repairs` times, then replaced, up to
    `max_candidates` for one pair. The verifier is by default the first generator. `avoid` lists,
    by failure type, stock phrases for which a flawed round is rewritten.
    """
    if min(pairs, max_candidates, max_repairs + 1) < 1 or not 1 <= rounds[0] <= rounds[1]:
        raise InputError(
            "--pairs and --max-candidates must be at least 1, --max-repairs at least 0, "
            "and --rounds a lowest and a highest number from 1."
        )
    given = [generator] if isinstance(generator, str | Mapping | Model) else generator
    generators = [language_model(model) for model in given]
    if not generators:
        raise InputError("Name at least one --generator.")
    checker = language_model(verifier) if verifier else generators[0]
    types = chosen_taxonomy(taxonomy)
    stock = _stock_phrases(avoid or {}, types)
    run = RunFolder(Path(out))
    run.check_writable()
    if "judges" in (record := run.record()) and "build" not in record:
        raise InputError(f"{run.path} holds a judging run of other pairs; choose another --out.")
    read = read_documents(docs, column=column, domain=domain, passage_words=passage_words)
    slots = [
        _Slot(candidates)
        for candidates in sample_slots(
            read.documents,
            types,
            slots=pairs,
            candidates=max_candidates,
            generators=len(generators),
            rounds=rounds,
            seed=seed,
        )
    ]
    caller = Caller(run.path, concurrency=concurrency, max_cost=max_cost, dry_run=dry_run)
    models = [*generators, checker]
    caller.check(models)

    async def fill(slot: _Slot) -> None:
        for candidate in slot.candidates:
            writer = generators[candidate.generator]
            slot.steps = Steps(candidate, types, writer, checker, Asker(caller), seed)
            slot.pair = await Pipeline(slot.steps, max_repairs, stock, slot.log).run()
            if slot.pair:
                return
        slot.given_up = True

    failures = run_jobs(caller, "Building", slots, fill, models, progress).failures
    verified = sorted((slot.pair for slot in slots if slot.pair), key=lambda pair: pair.item_id)
    log = [row for slot in slots for row in slot.log]
    verification = pa.Table.from_pylist(log, schema=VERIFICATION_SCHEMA)
    still_open = [slot.steps for slot in slots if slot.steps and not (slot.pair or slot.given_up)]
    notes = [*read.notes, *_shortfall(slots, failures, max_candidates, max_repairs)]
    if dry_run:
        if leaving := left_out(run, verified):
            at_most = "up to " if still_open else ""  # a pair still to be checked may stay
            notes.append(
                f"This build would leave out {at_most}{counted(leaving, 'pair')} of {run.path}."
            )
    else:
        settings = {
            "pairs": pairs,
            "seed": seed,
            "rounds": rounds,
            "max_repairs": max_repairs,
            "max_candidates": max_candidates,
            "avoid": stock,
            "generators": [model.label for model in generators],
            "verifier": checker.label,
            "models": {model.label: model.public_model for model in models},
            "prompt_hashes": {step: step_prompt(step).hash for step in STEP_NAMES},
            "unfinished": len(still_open),
        }
        record = {"taxonomy": types.model_dump(mode="json"), "build": settings}
        # Failed calls alone do not hold a build back, since some fail on every run.
        waits = caller.report.deferred or caller.report.request_files
        midway = bool(still_open and (waits or not verified))
        notes += save_build(run, record, verified, verification, midway)
    return BuildResult(
        folder=run.path,
        pairs=verified,
        verification=verification,
        requested=pairs,
        unfinished=len(still_open),
        estimate=calls_to_come(still_open) if dry_run else None,
        calls=caller.report,
        notes=tuple(notes),
    )


def _stock_phrases(
    avoid: Mapping[str, Sequence[str]], taxonomy: Taxonomy
) -> dict[str, Sequence[str]]:
    stock = {name: [said] if isinstance(said, str) else said for name, said in avoid.items()}
    if not all(words(phrase) for phrases in stock.values() for phrase in phrases):
        raise InputError("--avoid takes TYPE=PHRASE, with at least one word in the phrase.")
    if unknown := set(stock) - set(taxonomy.type_names):
        raise InputError(f"--avoid names no failure type: {', '.join(sorted(unknown))}.")
    return stock


def _shortfall(
    slots: Sequence[_Slot], failures: Sequence[str], max_candidates: int, max_repairs: int
) -> list[str]:
    notes = []
    if given_up := [slot for slot in slots if slot.given_up]:
        last = [slot.log[-1] for slot in given_up]
        cells = Counter(f"{row['domain']} {row['failure_type']} at {row['check']}" for row in last)
        where = ", ".join(f"{count} {cell}" for cell, count in cells.items())
        notes.append(
            f"Short by {len(given_up)}: each was rejected through {max_candidates} candidates with "
            f"up to {max_repairs} repairs ({where}). "
            f"One reason: {last[0]['reason']}\n"
            "Raise --max-candidates to go on and keep these pairs, or use a stronger generator. "
            "Every rejection is in verification.parquet."
        )
    if failures:
        notes.append(
            f"A failed call holds up {counted(len(failures), 'pair')}; a rerun tries it again. "
            f"One reason: {failures[0]}"
        )
    return notes
