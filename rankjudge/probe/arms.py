"""Training and evaluating each arm in turn, on one loaded model and any number of processes."""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from transformers import TrainerCallback

from rankjudge.core.errors import InputError
from rankjudge.core.taxonomy import Taxonomy
from rankjudge.judging.adapters import ADAPTER_RECORD, text_hashes
from rankjudge.judging.judges import Judge
from rankjudge.judging.matches import scored_matches
from rankjudge.judging.runner import answerers, run_judges
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Backend, Reply, Request
from rankjudge.models.local import LocalBackend
from rankjudge.models.local.loading import load_model, with_adapter
from rankjudge.models.spec import Model
from rankjudge.probe.examples import Encoder
from rankjudge.probe.folder import ProbeFolder, write_json
from rankjudge.probe.plan import Arm, Plan
from rankjudge.probe.training import adapter_trainer, last_checkpoint, losses


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    judge: Judge  # the untuned model; adapters are asked in the same way
    encoder: Encoder
    taxonomy: Taxonomy
    folder: ProbeFolder
    processes: PartialState
    tell: Callable[[str], None]

    def run(self, arms: Sequence[Arm]) -> None:
        model, _ = load_model(self.plan.recipe.model, device=self.processes.device)
        for arm in arms:
            if not arm.pairs:
                self._evaluate(arm, model, self.judge.model)
                continue
            if not self.folder.is_trained(arm):
                self._train(arm, model)
            # What is evaluated is what was saved, loaded as `--judge local:PATH` loads it.
            path = self.folder.adapter(arm).resolve()
            adapted = with_adapter(model, str(path)).eval()
            try:
                if not any(w.any() for name, w in adapted.named_parameters() if "lora_B" in name):
                    raise InputError(
                        f"The adapter {path} changes nothing. It needs more updates: raise the "
                        "recipe's epochs or lower its batch_size, and choose another --out."
                    )
                self._evaluate(arm, adapted, f"local:{path}")
            finally:
                adapted.unload()

    def _train(self, arm: Arm, model: Any) -> None:
        recipe, checkpoints = self.plan.recipe, self.folder.checkpoints(arm)
        examples = [self.encoder.example(pair) for pair in arm.pairs]
        tokenizer, count = self.encoder.tokenizer, self.processes.num_processes
        with adapter_trainer(
            model, tokenizer, examples, recipe, arm.seed, checkpoints, count, self.tell
        ) as trainer:
            trainer.add_callback(_Progress(arm.name, self.tell))
            trainer.train(resume_from_checkpoint=last_checkpoint(checkpoints))
            if self.processes.is_main_process:
                self.folder.forget_matches(arm)
                adapted: Any = trainer.model
                adapted.save_pretrained(self.folder.adapter(arm), save_embedding_layers=False)
                setup = {"context": self.judge.context, "analysis": self.judge.analysis}
                seen = {text for pair in arm.pairs for text in text_hashes(pair)}
                record = {
                    "judge": setup | {"trained_on": sorted(seen)},
                    "band": arm.band,
                    "seed": arm.seed,
                    "pairs": len(arm.pairs),
                    "corrupted": arm.corrupted,
                    "dtype": str(model.dtype).removeprefix("torch."),
                    "losses": losses(trainer),
                }
                write_json(self.folder.adapter(arm) / ADAPTER_RECORD, record)  # marks it as done
        self.processes.wait_for_everyone()
        if self.processes.is_main_process:
            shutil.rmtree(checkpoints, ignore_errors=True)
        torch.cuda.empty_cache()

    def _evaluate(self, arm: Arm, model: Any, name: str) -> None:
        pairs, index = self.plan.split.evaluation, self.processes.process_index
        self.tell(f"{arm.name}: judging {len(pairs)} pairs")
        # Pairs on one document go to one process where they can, as they share a prefix.
        ordered = sorted(pairs, key=lambda pair: (pair.context, pair.item_id))
        share = math.ceil(len(pairs) / self.processes.num_processes)
        mine = ordered[index * share : (index + 1) * share]
        judge = self.judge.model_copy(update={"model": name, "name": arm.name})
        caller = _ResidentCaller(self.folder.replies(index))
        caller.resident = LocalBackend(judge, loaded=(model, self.encoder.tokenizer))
        (outcome,) = run_judges(answerers([judge], self.taxonomy, mine), mine, caller)
        parts = gather_object([scored_matches(outcome.answerer, outcome.judged)])
        if self.processes.is_main_process:
            self.folder.save_matches(arm, pa.concat_tables(parts).sort_by("pair_id"))


class _ResidentCaller(Caller):
    """Asks the model that is already in memory."""

    resident: Backend

    async def ask(self, model: Model, request: Request, **how: Any) -> Reply:
        how["backend"] = self.resident
        return await super().ask(model, request, **how)

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            await super().__aexit__(failure)
        finally:
            await self.resident.close()


class _Progress(TrainerCallback):
    def __init__(self, name: str, tell: Callable[[str], None]) -> None:
        self._name, self._tell = name, tell

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if (loss := given["logs"].get("loss")) is None:
            return
        if not math.isfinite(loss):
            raise InputError(f"{self._name}: the loss is {loss}. Lower the recipe's learning_rate.")
        self._tell(f"{self._name}: update {state.global_step}/{state.max_steps}, loss {loss:.3f}")
