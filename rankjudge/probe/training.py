"""Training one LoRA adapter on a base model that is handed back unchanged."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from torch.nn.functional import cross_entropy
from transformers import PrinterCallback
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from rankjudge.core.errors import InputError
from rankjudge.models.local.checkpoints import locate
from rankjudge.probe.examples import IGNORED
from rankjudge.probe.kernels import checked_compilation, decoder_layers
from rankjudge.probe.memory import Checkpointing
from rankjudge.probe.recipe import Recipe


class _OneDeviceConfig(SFTConfig):
    @property
    def n_gpu(self) -> int:
        """TRL refuses a process that sees several GPUs, although it would use only the first."""
        return min(int(super().n_gpu), 1)


def _target_loss(model: Any, tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Summed over one example's target. Any padding comes after that, so it needs no mask."""
    predicting = (labels[1:] != IGNORED).nonzero()[:, 0]
    targets = labels[predicting + 1]
    output = model(input_ids=tokens[None], use_cache=False, logits_to_keep=predicting)
    return cross_entropy(output.logits[0].float(), targets, reduction="sum")


class TargetTrainer(SFTTrainer):
    """SFTTrainer's loss, one example to a pass: no padding to pay for and no state to leak."""

    checkpointing: Checkpointing

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        (tokens,), (labels,) = inputs["input_ids"], inputs["labels"]
        self.checkpointing.fit(len(tokens))
        loss = _target_loss(model, tokens, labels)
        # The count covers the whole update on all processes, whose gradients are then averaged.
        return loss / num_items_in_batch * self.accelerator.num_processes

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """The probe writes its own."""


def lora_config(recipe: Recipe) -> LoraConfig:
    return LoraConfig(
        r=recipe.rank,
        lora_alpha=recipe.alpha,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
        revision=locate(recipe.model)[1],
    )


def optimisation(recipe: Recipe, model: Any, seed: int) -> dict[str, Any]:
    """The part of an `SFTConfig` that the paper fixes."""
    return {
        "learning_rate": recipe.learning_rate,
        "lr_scheduler_type": "cosine",
        "warmup_steps": recipe.warmup,
        "num_train_epochs": recipe.epochs,
        "bf16": model.dtype == torch.bfloat16,
        "use_cpu": model.device.type == "cpu",
        "seed": seed,
    }


@contextmanager
def adapter_trainer(
    model: Any,
    tokenizer: Any,
    examples: Sequence[dict[str, list[int]]],
    recipe: Recipe,
    seed: int,
    folder: Path,
    processes: int = 1,
    tell: Callable[[str], None] = print,
) -> Iterator[TargetTrainer]:
    """A trainer for a fresh adapter, which is taken off `model` again on leaving."""
    settings = _OneDeviceConfig(
        output_dir=str(folder),
        **optimisation(recipe, model, seed),
        per_device_train_batch_size=1,
        gradient_accumulation_steps=recipe.batch_size // processes,
        optim="adamw_torch_fused",
        activation_checkpointing=False,  # `Checkpointing` decides, layer by layer
        max_length=None,  # the default cuts targets off
        dataset_kwargs={"skip_prepare_dataset": True},
        ddp_find_unused_parameters=False,
        dataloader_pin_memory=False,
        save_steps=recipe.save_steps,
        save_total_limit=2,
        logging_steps=1,
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = TargetTrainer(
        model=model,  # given a name, TRL would load the multimodal class
        args=settings,
        train_dataset=Dataset.from_list(list(examples)),
        processing_class=tokenizer,
        peft_config=lora_config(recipe),
    )
    trainer.remove_callback(PrinterCallback)
    vars(model).pop("forward", None)  # TRL wraps it, and each trainer would wrap it again
    adapted: Any = trainer.model
    first = trainer.data_collator([examples[0]])

    def first_loss() -> torch.Tensor:
        with trainer.accelerator.autocast():
            return _target_loss(
                model, *(first[n][0].to(model.device) for n in ("input_ids", "labels"))
            )

    try:
        with ExitStack() as stack:
            model.train()
            if decoder_layers(model):
                model.activation_checkpointing_enable()
                stack.callback(model.activation_checkpointing_disable)
                stack.callback(model.disable_input_require_grads)
            if recipe.compile:
                stack.enter_context(checked_compilation(model, first_loss, tell))
            with trainer.accelerator.autocast():
                trainer.checkpointing = Checkpointing(model, recipe.memory_gb, processes)
            yield trainer
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Give a lower --memory-gb, or lower the recipe's max_length."
        ) from error
    finally:
        trainer.accelerator.free_memory()
        adapted.unload().eval()


def last_checkpoint(folder: Path) -> str | None:
    """The newest one that was written to the end; its state file comes last."""
    steps = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            steps[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
    return steps[max(steps)] if steps else None


def losses(trainer: SFTTrainer) -> list[float]:
    """The mean loss over the target tokens of each update."""
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
