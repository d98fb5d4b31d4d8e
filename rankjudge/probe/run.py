"""`probe`: does training on the hardest pairs teach a judge less than training on easier ones?"""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankjudge.core.errors import InputError, needs_extra
from rankjudge.core.records import Item
from rankjudge.core.text import digest
from rankjudge.judging.folders import DEFAULT_RUNS
from rankjudge.judging.judges import Judge
from rankjudge.judging.wording import JudgePrompts
from rankjudge.leaderboard import rate
from rankjudge.models.local import local_identity
from rankjudge.models.tokens import estimate_prompt
from rankjudge.probe.card import adapter_card
from rankjudge.probe.chart import chart_page
from rankjudge.probe.examples import Encoder
from rankjudge.probe.folder import ProbeFolder, write_json
from rankjudge.probe.plan import Plan, check_labels, make_plan
from rankjudge.probe.recipe import OPERATIONAL, Recipe, load_recipe
from rankjudge.probe.results import summarise
from rankjudge.readers.audit_labels import AUDIT_MODEL, read_details, read_labels
from rankjudge.readers.files import write_file
from rankjudge.readers.sources import Source, open_source

_ADDS_ARMS = {"seeds", "corrupt"}  # these only add adapters, so a rerun may change them


def probe(
    source: str | Path | Source,
    recipe: str | Path = "paper",
    *,
    out: str | Path | None = None,
    labels: Any = None,
    dry_run: bool = False,
    tell: Callable[[str], None] = lambda _: None,
    **settings: Any,
) -> dict[str, Any] | None:
    """Run or resume the probe, and return what `results.json` holds. `settings` go over `recipe`.

    A dry run returns the plan. Under `accelerate launch`, only the first process gets a result.
    """
    chosen = load_recipe(recipe, **settings)
    if not dry_run:
        _check_hardware(chosen)
    opened = open_source(source)
    check_labels(opened.items)
    elo = _pair_elo(opened)
    audit = opened.labels if labels is None else read_labels(labels)
    # A model's audit can rule a pair out, but only a person's makes it one to evaluate on.
    by_model = read_details(opened.audit_sheets() if labels is None else [labels])[AUDIT_MODEL]
    audit = {i: label for i, label in audit.items() if label != "clean" or i not in by_model}
    judge = Judge.parse(
        {"model": f"local:{chosen.model}", "context": chosen.context, "analysis": False}
    )
    questions = JudgePrompts(judge, opened.taxonomy)

    def plan_by(length: Callable[[Item], int]) -> Plan:
        return make_plan(opened.items, elo, audit, chosen, length, opened.taxonomy)

    try:
        encoder = _encoder(chosen, questions)
    except InputError as error:
        if not dry_run:
            raise
        plan = plan_by(lambda pair: estimate_prompt(questions.first_request(pair)))
        note = f"Token counts are estimates, for want of the tokenizer. {error}"
        return replace(plan, notes=(*plan.notes, note)).to_dict()
    plan = plan_by(encoder.length)
    if dry_run:
        return plan.to_dict()

    folder = ProbeFolder(Path(out or DEFAULT_RUNS / f"{opened.name}-probe-{Path(recipe).stem}"))
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # the libraries print as they please
        from accelerate import PartialState

        processes = PartialState(cpu=chosen.device == "cpu")
        if processes.is_main_process:
            stack.enter_context(folder.claimed(_identity(plan, judge, questions)))
        processes.wait_for_everyone()
        size = len(plan.split.evaluation)
        if left := [arm for arm in plan.arms if not folder.is_finished(arm, size)]:
            with needs_extra("train", "The probe"):
                from rankjudge.probe.arms import Experiment
            say = tell if processes.is_main_process else lambda _: None
            Experiment(plan, judge, encoder, opened.taxonomy, folder, processes, say).run(left)
        result = _write_results(plan, folder, opened.name) if processes.is_main_process else None
        processes.wait_for_everyone()
        return result


def _check_hardware(recipe: Recipe) -> None:
    """Refuse before anything is downloaded."""
    with needs_extra("train", "The probe"):
        import accelerate  # noqa: F401
        import torch
    if recipe.device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"This recipe trains {recipe.model} on a CUDA GPU, and there is none here. "
            "Add --recipe cpu for a small probe on a laptop, `device: cpu` to a recipe of your "
            "own, or --dry-run to see the plan."
        )
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if recipe.batch_size % processes:
        raise InputError(
            f"A batch of {recipe.batch_size} cannot be shared among {processes} processes. "
            "Launch a number that divides it, or change batch_size in a recipe of your own."
        )


def _pair_elo(source: Source) -> dict[str, float]:
    """Of every informative pair, including those that curation cuts as suspect."""
    if source.matches is None:
        raise InputError(
            f"{source.given} has no matches, so its pairs have no Elo. Run `rankjudge judge` "
            "with a panel of judges first, and probe the folder that it writes."
        )
    ratings = rate(source.matches, **source.rating)
    return {row["pair_id"]: row["elo"] for row in ratings.pairs if row["elo"] is not None}


def _encoder(recipe: Recipe, questions: JudgePrompts) -> Encoder:
    with needs_extra("train", "The probe"):
        from rankjudge.models.local.loading import load_tokenizer
    return Encoder(questions, load_tokenizer(recipe.model))


def _identity(plan: Plan, judge: Judge, questions: JudgePrompts) -> dict[str, Any]:
    return plan.recipe.model_dump(exclude=OPERATIONAL | _ADDS_ARMS) | {
        "model": local_identity(judge),
        "prompt": questions.prompt_hash(),
        "evaluation pairs": digest([pair.row() for pair in plan.split.evaluation]),
        "bands": digest({band: [p.row() for p in pairs] for band, pairs in plan.bands.items()}),
    }


def _write_results(plan: Plan, folder: ProbeFolder, source: str) -> dict[str, Any]:
    matches = {arm.name: folder.matches(arm) for arm in plan.arms}
    result = {"source": source, **plan.to_dict(), **summarise(plan, matches)}
    if not result["complete"]:
        errors = [e for table in matches.values() for e in table["error"].drop_null().to_pylist()]
        result["notes"].append(
            f"Only {result['scored']} of {len(plan.split.evaluation)} evaluation pairs were scored "
            "for every model; a rerun tries the rest again."
            + (f" One reason: {errors[0]}" if errors else "")
        )
    for row in result["results"]:
        arms = [arm for arm in plan.arms if arm.band == row["band"] and arm.pairs]
        row["adapters"] = [str(folder.adapter(arm)) for arm in arms]
        for replicate, arm in enumerate(arms):
            card = adapter_card(arm, replicate, result)
            write_file(folder.adapter(arm) / "README.md", card)
    result["out"] = str(folder.path)
    write_json(folder.path / "results.json", result)
    write_file(folder.path / "chart.html", chart_page(result))
    return result
