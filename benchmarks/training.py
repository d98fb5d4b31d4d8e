"""Time the probe's trainer against a stock `SFTTrainer` that runs the paper's recipe.

The model is Qwen3.5-4B's architecture with random weights, so nothing is downloaded. Each trainer
runs in a process of its own, on the same weights, adapter, tokens and batches. The first epoch, in
which kernels compile, is timed apart. The exit status is 1 if a check fails.

    python -m benchmarks.training           # one 80 GB GPU
    python -m benchmarks.training --tiny    # a small model on the CPU, to try the script itself
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from tokenizers import Tokenizer, models
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    PreTrainedTokenizerFast,
    PrinterCallback,
    TrainerCallback,
)
from transformers.utils import is_flash_linear_attention_available
from trl import SFTConfig, SFTTrainer

from rankjudge.probe.examples import IGNORED
from rankjudge.probe.recipe import load_recipe
from rankjudge.probe.training import TOLERANCE, adapter_trainer, lora_config, losses, optimisation

FULL = {
    "vocab_size": 248_320,
    "hidden_size": 2560,
    "intermediate_size": 9216,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}
TINY = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 224,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
TARGET_TOKENS = 25
EPOCHS = 3
LENGTH_STEP = 128  # TRL pads to a multiple of this, and padding would slow its attention down
SMALL_CARD_GIB = 22  # what a 24 GB card has left beside the driver
LOSS_TOLERANCE = 0.02  # relative, at every update
SPEED_UP = 2


def make_model(tiny):
    sizes = TINY if tiny else FULL
    pattern = ["linear_attention"] * 3 + ["full_attention"]
    config = AutoConfig.for_model(
        "qwen3_5_text",
        **sizes,
        layer_types=pattern * (sizes["num_hidden_layers"] // 4),
        linear_conv_kernel_dim=4,
        tie_word_embeddings=True,
        pad_token_id=0,
        eos_token_id=1,
    )
    torch.manual_seed(0)
    with torch.device("cpu" if tiny else "cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    words = Tokenizer(models.WordLevel({"<pad>": 0, "<end>": 1}, unk_token="<pad>"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<end>"
    )
    return model, tokenizer


def make_examples(count, shortest, longest, vocabulary):
    """Random prompts of evenly spread lengths. Like diagnoses, targets differ in three places."""
    random = np.random.default_rng(0)
    frame = random.integers(2, vocabulary, TARGET_TOKENS)
    examples = []
    steps = np.linspace(shortest, longest, count) / LENGTH_STEP
    for length in steps.round().astype(int) * LENGTH_STEP:
        prompt = random.integers(2, vocabulary, length - TARGET_TOKENS).tolist()
        target = frame.copy()
        target[[6, 14, 21]] = random.integers(2, 9, 3)
        labels = [IGNORED] * len(prompt) + target.tolist()
        examples.append({"input_ids": prompt + target.tolist(), "labels": labels})
    return examples


@contextmanager
def stock_trainer(model, tokenizer, examples, recipe, seed, folder, together):
    """TRL's defaults, apart from what the paper states. Its fast kernels are used if installed."""
    settings = SFTConfig(
        str(folder),
        **optimisation(recipe, model, seed),
        per_device_train_batch_size=together,
        gradient_accumulation_steps=recipe.batch_size // together,
        max_length=recipe.max_length,
        logging_steps=1,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = SFTTrainer(
        model,
        settings,
        train_dataset=Dataset.from_list(examples),
        processing_class=tokenizer,
        peft_config=lora_config(recipe),
    )
    trainer.remove_callback(PrinterCallback)
    yield trainer


TRAINERS = {
    "stock": partial(stock_trainer, together=1),  # pays for no padding
    "stock_2x2": partial(stock_trainer, together=2),  # the paper's batches
    "ours": adapter_trainer,
    "ours_24gb": adapter_trainer,
}


class Watch(TrainerCallback):
    def __init__(self, adapter):
        self.adapter, self.gradient, self.ends = adapter, None, []

    def on_pre_optimizer_step(self, *_, **__):
        if self.gradient is None:
            self.gradient = torch.cat([w.grad.flatten() for w in self.adapter]).cpu().numpy()

    def on_step_end(self, args, state, control, **_):
        if args.device.type == "cuda":
            torch.cuda.synchronize()
        self.ends.append(time.perf_counter())
        control.should_save = False


def measure(name, options):
    on_gpu, memory_gb = not options.tiny, None
    if name == "ours_24gb":
        memory_gb = SMALL_CARD_GIB if on_gpu else 1e-3  # either way, layers are recomputed
    if on_gpu and memory_gb:  # enforced: going over is an out-of-memory error
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, memory_gb * 2**30 / total))
    recipe = load_recipe("paper", epochs=EPOCHS, memory_gb=memory_gb, compile=options.compile)
    model, tokenizer = make_model(options.tiny)
    count = recipe.batch_size * options.updates
    examples = make_examples(count, *options.lengths, model.config.vocab_size)
    start = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        TRAINERS[name](model, tokenizer, examples, recipe, 0, Path(folder)) as trainer,
    ):
        adapter = [weight for weight in model.parameters() if weight.requires_grad]
        torch.manual_seed(0)
        for weight in adapter:  # PEFT starts B at zero, which would leave A without a gradient
            torch.nn.init.normal_(weight, std=0.01)
        trainer.add_callback(watch := Watch(adapter))
        trainer.train()
    warm = watch.ends[options.updates - 1]
    clipped_by = max(1.0, trainer.state.log_history[0]["grad_norm"] / trainer.args.max_grad_norm)
    return watch.gradient * clipped_by, {
        "samples_per_second": count * (EPOCHS - 1) / (watch.ends[-1] - warm),
        "first_epoch_seconds": warm - start,
        "peak_allocated_gib": torch.cuda.max_memory_allocated() / 2**30 if on_gpu else None,
        "peak_reserved_gib": torch.cuda.max_memory_reserved() / 2**30 if on_gpu else None,
        "losses": losses(trainer),
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "flash_linear_attention": is_flash_linear_attention_available(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--updates", type=int, default=4, help="of 4 samples, in each epoch")
    parser.add_argument("--lengths", type=int, nargs=2, metavar=("SHORTEST", "LONGEST"))
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction)
    parser.add_argument("--skip", nargs="+", default=[], choices=list(TRAINERS)[1:])
    options = parser.parse_args()
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    if not options.tiny and not torch.cuda.is_available():
        parser.error("there is no CUDA GPU here; --tiny tries the script on the CPU")
    options.lengths = options.lengths or ((256, 512) if options.tiny else (4096, 8192))
    if options.compile is None:
        options.compile = not options.tiny

    runs, gradients, checks = {}, {}, {}
    for name in [name for name in TRAINERS if name not in options.skip]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            gradients[name], runs[name] = process.submit(measure, name, options).result()
        run, stock = runs[name], runs["stock"]
        run["speed_up"] = run["samples_per_second"] / stock["samples_per_second"]
        run["loss_gap"] = float(np.abs(np.divide(run["losses"], stock["losses"]) - 1).max())
        gap = np.linalg.norm(gradients[name] - gradients["stock"])
        run["gradient_gap"] = float(gap / np.linalg.norm(gradients["stock"]))
        print(name, json.dumps(run), flush=True)
        if name.startswith("ours"):
            checks[f"{name} has the stock loss"] = run["loss_gap"] <= LOSS_TOLERANCE
            checks[f"{name} has the stock gradient"] = run["gradient_gap"] <= TOLERANCE
    if "ours" in runs and not options.tiny:
        best = max(run["speed_up"] for name, run in runs.items() if name.startswith("stock"))
        checks[f"ours is {SPEED_UP} times as fast"] = runs["ours"]["speed_up"] >= SPEED_UP * best
    versions = {name: version(name) for name in ("torch", "transformers", "trl", "peft")}
    print(json.dumps({"settings": vars(options), "versions": versions, "checks": checks}, indent=2))
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
