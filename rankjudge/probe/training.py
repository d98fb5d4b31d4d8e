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
from rankjudge.probe.kernels import compile_layers, decoder_layers
from rankjudge.probe.memory import Checkpointing
from rankjudge.probe.recipe import Recipe

TOLERANCE = 0.15  # relative, on a gradient; it allows for bf16 rounding through many layers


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
    shortcuts = True  # False leaves the loss to TRL

    def check(
        self, model: Any, first: dict[str, list[int]], compiled: bool, undo: ExitStack
    ) -> str:
        """Compile if asked, and say how the first gradient then differs from TRL's, if it does."""
        inputs = {name: t.to(model.device) for name, t in self.data_collator([first]).items()}
        weights = [weight for weight in model.parameters() if weight.requires_grad]

        def gradient(loss: Callable[[], torch.Tensor]) -> torch.Tensor:
            with self.accelerator.autocast():
                total = loss()
            parts = torch.autograd.grad(total, weights, materialize_grads=True)
            return torch.cat([part.flatten().float() for part in parts])

        expected = gradient(lambda: -model(**inputs, fused_lm_head=True).log_probs.sum())
        try:
            if compiled:
                compile_layers(model, undo)
            found = gradient(
                lambda: _target_loss(model, inputs["input_ids"][0], inputs["labels"][0])
            )
        except Exception as error:  # such as a machine without a C compiler
            return f"{type(error).__name__}: {str(error).strip()[:200]}"
        gap = float((found - expected).norm() / expected.norm())
        return "" if gap <= TOLERANCE else f"the gradient is off by {gap:.0%}"

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        (tokens,), (labels,) = inputs["input_ids"], inputs["labels"]
        self.checkpointing.fit(len(tokens))
        if not self.shortcuts:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)  # type: ignore[no-untyped-call]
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
    if recipe.epochs == 1 and len(examples) <= recipe.batch_size:
        recipe = recipe.model_copy(update={"warmup": 0})  # its only update would have a rate of 0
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
    adapted: Any = trainer.model
    try:
        with ExitStack() as stack:
            model.train()
            if decoder_layers(model):
                model.activation_checkpointing_enable()
                stack.callback(model.activation_checkpointing_disable)
                stack.callback(model.disable_input_require_grads)
            if recipe.compile or model.device.type != "cpu":
                compiled = stack.enter_context(ExitStack())
                if problem := trainer.check(model, examples[0], recipe.compile, compiled):
                    compiled.close()
                    trainer.shortcuts = False
                    tell(f"Training TRL's slower way, since the faster one failed: {problem}")
            with trainer.accelerator.autocast():
                trainer.checkpointing = Checkpointing(model, recipe.memory_gb, processes)
            yield trainer
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Give a lower --memory-gb, or lower the recipe's max_length."
        ) from error
    finally:
        trainer.accelerator.free_memory()
        vars(model).pop("forward", None)  # TRL wraps it, and the next trainer would wrap it again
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
