"""`build`: from documents or logs to verified items, and the record of how that went."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from rankjudge.core.errors import InputError
from rankjudge.core.records import Document, Item
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.core.text import counted
from rankjudge.generation.bases import BaseJob
from rankjudge.generation.calls import prompt
from rankjudge.generation.cascade import VERIFICATION_SCHEMA
from rankjudge.generation.jobs import Job, Settings, estimate
from rankjudge.generation.logs import LogJob, checks_of_pairs, log_pairs
from rankjudge.generation.paper.pipeline import PaperJob
from rankjudge.generation.phrases import words
from rankjudge.generation.plan import BuildPlan, Planting
from rankjudge.generation.results import BuildResult, logs_shortfall, shortfall
from rankjudge.generation.sampling import PAPER_PASSAGE_WORDS, sample_slots
from rankjudge.generation.screening import uses_tools, write_findings
from rankjudge.generation.tables import left_out, save_build
from rankjudge.models.blocking import run_blocking
from rankjudge.models.caller import Caller
from rankjudge.models.running import failure_notes, working
from rankjudge.models.spec import Model, ModelLike, language_model
from rankjudge.readers.documents import read_documents
from rankjudge.readers.logs import read_logs
from rankjudge.readers.passages import PASSAGE_WORDS, length_in_words
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.taxonomy_files import chosen_taxonomy, name_for_items

Docs = str | Path | Document

_FEWEST_WORDS = 20  # of the documents, for each pair
_PROMPTS = {
    "paper": ("blueprint", "coherence", "render", "adherence", "grounding"),
    "mirrored": ("write", "edit", "verify"),
    "logs": ("screen", "edit", "verify"),
}


def build(
    docs: Docs | Sequence[Docs] = (),
    *,
    logs: str | Path | Sequence[str | Path] = (),
    generator: ModelLike | Sequence[ModelLike],
    verifier: ModelLike | None = None,
    pairs: int | None = None,
    out: str | Path,
    planting: Planting | None = None,
    pairs_per_base: int | None = None,
    language: str | None = None,
    taxonomy: str | Path | None = None,
    column: str | None = None,
    columns: Mapping[str, str] | None = None,
    domain: str | None = None,
    passage_words: int | None = None,
    rounds: tuple[int, int] = (3, 7),
    max_repairs: int = 2,
    max_candidates: int = 3,
    avoid: Mapping[str, Sequence[str]] | None = None,
    seed: int = 0,
    concurrency: int | None = None,
    max_cost: float | None = None,
    batch: bool = False,
    wait: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> BuildResult:
    """Make `pairs` verified pairs from `docs`, or plant at least so many flaws in `logs`.

    `planting` is by default the one that `out` was begun with, or else "mirrored". One base
    serves `pairs_per_base` pairs (6), and one log takes so many flaws (3). What is rejected is
    repaired up to `max_repairs` times, then replaced, up to `max_candidates` for one pair. The
    verifier is by default the first generator. `avoid` lists, by failure type, stock phrases
    that a flaw must not use. `column` is the documents' text; `columns` maps the logs' columns.
    """
    if bool(docs) == bool(logs):
        raise InputError("Give either documents or --logs.")
    if docs and pairs is None:
        raise InputError("Say how many pairs to make, with --pairs.")
    counts = [max_candidates, max_repairs + 1, rounds[0], rounds[1] - rounds[0] + 1]
    if min(counts) < 1 or (pairs is not None and pairs < 1):
        raise InputError(
            "--pairs and --max-candidates must be at least 1, --max-repairs at least 0, "
            "and --rounds a lowest and a highest number from 1."
        )
    if pairs_per_base is not None and pairs_per_base < (1 if logs else 2):
        raise InputError("--pairs-per-base must be at least 2, for twins, or 1 with --logs.")
    if planting not in (None, "mirrored", "paper"):
        raise InputError(f"--planting is mirrored or paper, not {planting!r}.")
    if logs and (planting == "paper" or language or column):
        raise InputError(
            "Logs are edited as they are, so --planting paper and --language do not apply, "
            "and --column takes OURS=THEIRS."
        )
    if docs and columns:
        raise InputError("For documents, name the column of text with `column`.")
    given = [generator] if isinstance(generator, str | Mapping | Model) else generator
    if not (generators := [language_model(model) for model in given]):
        raise InputError("Name at least one --generator.")
    checker = language_model(verifier) if verifier else generators[0]
    run = RunFolder(Path(out))
    run.check_writable()
    if "judges" in (record := run.record()) and "build" not in record:
        raise InputError(f"{run.path} holds a judging run of other pairs; choose another --out.")
    plan = BuildPlan.of(run)
    plan.planting = "mirrored" if logs else planting or plan.planting
    method = "logs" if logs else plan.planting

    read, notes = read_logs(logs, columns, domain) if logs else ({}, [])
    agentic = any(uses_tools(log.conversations[0]) for log in read.values())
    types = chosen_taxonomy(taxonomy or ("agent" if agentic else None))
    settings = Settings(
        Caller(
            run.path,
            concurrency=concurrency,
            max_cost=max_cost,
            batch=batch,
            wait=wait,
            dry_run=dry_run,
        ),
        types,
        generators,
        checker,
        rounds,
        pairs_per_base or (3 if logs else 6),
        (language or "").strip() or None,
        max_repairs,
        max_candidates,
        _stock_phrases(avoid or {}, types),
        seed,
    )
    log_jobs = [LogJob(settings, place, log) for place, log in read.items()]
    planned: Sequence[Job] = log_jobs
    if docs and pairs:
        paper = method == "paper"
        found = read_documents(
            docs,
            column=column,
            domain=domain,
            passage_words=passage_words or (PAPER_PASSAGE_WORDS if paper else PASSAGE_WORDS),
            dependencies=paper and plan.unweighted,
        )
        notes += found.notes
        if paper and not planting:
            notes.append(f"{run.path} was begun with --planting paper, and goes on with it.")
        planned = _document_jobs(found.documents, pairs, plan, settings, notes)
        pairs = sum(job.wanted for job in planned)
    models = [*generators, checker]
    settings.caller.check(models)
    if not dry_run:
        plan.save(run)

    jobs, failures = run_blocking(_work(planned, pairs if logs else None, settings, progress))
    waiting = [job for job in jobs if not job.finished]
    unfinished = sum(max(job.wanted - len(job.items), 1) for job in waiting)
    calls = settings.caller.report
    # Failed calls alone do not hold a build back, since some fail on every run.
    waits = bool(waiting and (calls.deferred or calls.request_files))
    log_jobs = log_jobs[: len(jobs)]
    planted = [item for job in jobs for item in job.items]
    kept = partial(_kept, taxonomy=name_for_items(types))
    items = kept([one for job in log_jobs for one in job.singles()] if logs else planted)
    apart = {
        "paired": kept([] if waits else log_pairs(log_jobs)),
        "found": kept([item for job in log_jobs for item in job.found()]),
    }
    checks = [row for job in jobs for row in job.checks]
    verification = pa.Table.from_pylist(checks, schema=VERIFICATION_SCHEMA)
    notes += failure_notes(failures, "call")
    if not logs:
        notes += shortfall(jobs, settings)
    elif not waiting and len(planted) < (pairs or 1):
        notes.append(logs_shortfall(checks, len(planted)))
    if not dry_run:
        made = {"planting": method, "pairs": pairs, "unfinished": unfinished}
        record = {
            "taxonomy": types.model_dump(mode="json"),
            "build": made | _record(settings, method),
        }
        midway = waits or bool(waiting and not items)
        notes += save_build(run, record, items, verification, midway)
        for name, others in apart.items():
            if others or (logs and not waits and (run.path / name).exists()):
                own = checks_of_pairs(checks, items, others) if name == "paired" else None
                notes += save_build(RunFolder(run.path / name), record, others, own, midway)
        if apart["found"]:
            write_findings(run.path, (one for job in log_jobs for one in job.findings))
    elif leaving := left_out(run, items):
        at_most = "up to " if waiting else ""  # a pair still to be checked may stay
        notes.append(
            f"This build would leave out {at_most}{counted(leaving, 'pair')} of {run.path}."
        )
    return BuildResult(
        folder=run.path,
        planting=method,
        items=items,
        pairs=apart["paired"] if logs else items,
        found=apart["found"],
        verification=verification,
        requested=pairs,
        unfinished=unfinished,
        estimate=estimate(waiting) if dry_run else None,
        calls=calls,
        notes=tuple(notes),
    )


def _document_jobs(
    documents: Sequence[Document], pairs: int, plan: BuildPlan, settings: Settings, notes: list[str]
) -> Sequence[Job]:
    if (length := sum(length_in_words(d.text) for d in documents)) < _FEWEST_WORDS * pairs:
        notes.append(
            f"The documents have {length:,} words, which is little for {counted(pairs, 'pair')}: "
            "the pairs will repeat each other. Add documents, or lower --pairs."
        )
    if plan.planting == "paper":
        dealt = sample_slots(
            documents,
            settings.taxonomy,
            slots=pairs,
            candidates=settings.max_candidates,
            generators=len(settings.generators),
            rounds=settings.rounds,
            seed=settings.seed,
            weighted=not plan.unweighted,
        )
        return [PaperJob(settings, candidates) for candidates in dealt]
    if pairs % 2:
        notes.append(f"Twins come in twos, so --pairs {pairs} makes {pairs + 1}.")
    slots = plan.fill(documents, (pairs + 1) // 2, settings)
    if (used := len({slot.document for slot in slots})) < len(documents):
        notes.append(
            f"The pairs draw on {used:,} of {len(documents):,} documents or passages. For more, "
            "raise --pairs; in a new folder, a lower --pairs-per-base also spreads them wider."
        )
    return [BaseJob(settings, slot) for slot in slots]


async def _work(
    jobs: Sequence[Job], enough: int | None, settings: Settings, progress: bool
) -> tuple[list[Job], list[str]]:
    """The jobs that were begun, and their failed calls. With `enough`, only as many as it takes."""

    async def do(job: Job) -> None:
        await job.run()
        job.finished = True

    begun: list[Job] = []
    failures: list[str] = []
    rest: Iterator[Job] = iter(jobs)
    async with working(settings.caller, "Building", len(jobs), progress) as work:
        # A log yields about one flaw, so each wave screens as many logs as there are flaws missing.
        while wave := [*islice(rest, enough and max(enough - sum(len(j.items) for j in begun), 0))]:
            begun += wave
            failures += (
                await work.each(wave, do, [*settings.generators, settings.verifier])
            ).failures
            if sum(not job.finished for job in begun) > len(failures):
                break
    return begun, failures


def _kept(items: Sequence[Item], taxonomy: str | None) -> list[Item]:
    """Once each, since logs may share a sound opening, and by id, which tells nothing."""
    by_id = {item.item_id: item for item in items}
    return [replace(item, taxonomy=taxonomy) for _, item in sorted(by_id.items())]


def _record(settings: Settings, method: str) -> dict[str, Any]:
    own = ("seed", "rounds", "pairs_per_base", "language", "max_repairs", "max_candidates", "avoid")
    return {name: getattr(settings, name) for name in own} | {
        "generators": [model.label for model in settings.generators],
        "verifier": settings.verifier.label,
        "models": {m.label: m.public_model for m in [*settings.generators, settings.verifier]},
        "prompt_hashes": {step: prompt(step).hash for step in _PROMPTS[method]},
    }


def _stock_phrases(
    avoid: Mapping[str, Sequence[str]], taxonomy: Taxonomy
) -> dict[str, Sequence[str]]:
    stock = {name: [said] if isinstance(said, str) else said for name, said in avoid.items()}
    if not all(words(phrase) for phrases in stock.values() for phrase in phrases):
        raise InputError("--avoid takes TYPE=PHRASE, with at least one word in the phrase.")
    if unknown := set(stock) - set(taxonomy.type_names):
        raise InputError(f"--avoid names no failure type: {', '.join(sorted(unknown))}.")
    return stock
