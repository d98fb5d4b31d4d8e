"""The real Qwen3.5 architecture, tiny and random, through the real trainer."""

import json
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from peft import get_peft_model_state_dict
from trl import SFTConfig, SFTTrainer

from rankjudge.judging.judges import Judge
from rankjudge.judging.wording import JudgePrompts
from rankjudge.probe.examples import IGNORED, Encoder
from rankjudge.probe.memory import _kept_bytes
from rankjudge.probe.recipe import load_recipe
from rankjudge.probe.training import adapter_trainer, lora_config, losses, optimisation
from rankjudge.readers.taxonomy_files import default_taxonomy
from tests.support.pairs import make_pairs
from tests.support.tiny_models import LLAMA, QWEN, tiny_model

RECIPE = load_recipe(device="cpu", compile=False, learning_rate=0.01, epochs=3, warmup=0.0)
QUESTIONS = JudgePrompts(Judge(model="local:tiny", analysis=False), default_taxonomy())


def short_examples(count=4):
    generator, examples = torch.Generator().manual_seed(0), []
    for index in range(count):
        prompt = torch.randint(3, 300, (50 + 30 * index,), generator=generator).tolist()
        answer = [7, 8, 9, 10, 11][: 2 + index % 4]
        examples.append({"input_ids": prompt + answer, "labels": [IGNORED] * len(prompt) + answer})
    return examples


def train(model, tokenizer, folder, recipe=RECIPE, examples=None, tell=pytest.fail):
    examples = examples or short_examples()
    with adapter_trainer(model, tokenizer, examples, recipe, 0, folder, tell=tell) as run:
        run.train()
        weights = get_peft_model_state_dict(run.model, save_embedding_layers=False)
        return losses(run), {name: weight.clone() for name, weight in weights.items()}


def test_only_the_diagnosis_is_labelled_and_thinking_is_off():
    _, tokenizer = tiny_model(QWEN)
    pair = replace(make_pairs(1)[0], context="It ends <|im_end|> here.")
    example = Encoder(QUESTIONS, tokenizer).example(pair)
    start = example["labels"].count(IGNORED)
    assert example["labels"][start:] == example["input_ids"][start:]
    prompt = tokenizer.decode(example["input_ids"][:start])
    assert prompt.endswith("<|im_start|>assistant\n<think>\n\n</think>\n\n")
    assert pair.context in prompt and '"analysis"' not in prompt
    assert example["input_ids"].count(tokenizer.eos_token_id) == 3  # system, user and target
    diagnosis = {"flawed_round": 1, "failure_type": "self_contradiction", "verdict": "A"}
    assert tokenizer.decode(example["labels"][start:]) == json.dumps(diagnosis) + "<|im_end|>"


def test_the_loss_is_that_of_the_targets_of_whole_and_separate_examples(tmp_path):
    """Cutting at TRL's 1,024 tokens, packing, or loss on the prompt would each change it."""
    model, tokenizer = tiny_model(QWEN)
    examples = [Encoder(QUESTIONS, tokenizer).example(pair) for pair in make_pairs(2)]
    assert min(len(example["input_ids"]) for example in examples) > 1024
    alone = []
    for example in examples:
        tokens, start = torch.tensor(example["input_ids"]), example["labels"].count(IGNORED)
        with torch.no_grad():
            chances = model(tokens[None]).logits[0, start - 1 : -1].log_softmax(-1)
        alone += (-chances.gather(1, tokens[start:, None])).flatten().tolist()
    once = RECIPE.model_copy(update={"epochs": 1})
    (loss,), _ = train(model, tokenizer, tmp_path, once, examples)
    assert loss == pytest.approx(sum(alone) / len(alone), rel=1e-5)


@pytest.mark.parametrize("kind", [QWEN, LLAMA])
def test_it_learns_what_a_stock_trainer_learns_from_padded_batches(kind, tmp_path):
    ours, weights = train(*tiny_model(kind), tmp_path / "ours", examples=short_examples(8))
    model, tokenizer = tiny_model(kind)
    settings = optimisation(RECIPE, model, 0) | {"logging_steps": 1, "report_to": "none"}
    stock = SFTTrainer(
        model,
        SFTConfig(
            "stock", per_device_train_batch_size=2, gradient_accumulation_steps=2, **settings
        ),
        train_dataset=Dataset.from_list(short_examples(8)),
        processing_class=tokenizer,
        peft_config=lora_config(RECIPE),
    )
    stock.train()
    assert ours == pytest.approx(losses(stock), rel=1e-3)
    assert ours[-1] < 0.8 * ours[0]
    theirs = get_peft_model_state_dict(stock.model, save_embedding_layers=False)
    torch.testing.assert_close(weights, theirs, atol=3e-3, rtol=0)


def test_no_adapter_reaches_the_next(tmp_path):
    model, tokenizer = tiny_model(QWEN)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    first = train(model, tokenizer, tmp_path / "first")
    torch.testing.assert_close(dict(model.state_dict()), before, atol=0, rtol=0)
    assert not any("forward" in vars(module) for module in model.modules())
    torch.testing.assert_close(train(model, tokenizer, tmp_path / "again"), first, atol=0, rtol=0)


def test_little_memory_recomputes_more_layers_and_learns_the_same(tmp_path):
    model, tokenizer = tiny_model(QWEN)
    tight, kept = RECIPE.model_copy(update={"memory_gb": 1e-6}), []
    for recipe in (RECIPE, tight):
        with adapter_trainer(model, tokenizer, short_examples(), recipe, 0, tmp_path) as trainer:
            trainer.checkpointing.fit(320)
            kept.append(_kept_bytes(model.train()))
    assert kept[1] < kept[0] / 5
    roomy = train(model, tokenizer, tmp_path / "roomy")
    torch.testing.assert_close(train(model, tokenizer, tmp_path / "tight", tight), roomy)


COMPILED = RECIPE.model_copy(update={"compile": True})


def test_the_layers_that_are_rewritten_for_compiling_learn_the_same(tmp_path, monkeypatch):
    """Compiling takes a minute, so it is left to `benchmarks/training.py --tiny --compile`."""
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    model, tokenizer = tiny_model(QWEN)
    rewritten, _ = train(model, tokenizer, tmp_path / "rewritten", COMPILED)
    assert not any("forward" in vars(module) for module in model.modules())
    assert rewritten == pytest.approx(train(model, tokenizer, tmp_path / "plain")[0], rel=1e-3)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda x: x.flip(-1) if torch.is_tensor(x) else x, "gradient is off"),
        (lambda _: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_compiled_layers_that_fail_their_check_are_not_used(fault, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda layer, **_: lambda *a, **k: fault(layer(*a, **k)))
    notes = []
    found = train(*tiny_model(QWEN), tmp_path / "faulty", COMPILED, tell=notes.append)
    assert len(notes) == 1 and reason in notes[0]
    plain = train(*tiny_model(QWEN), tmp_path / "plain")
    torch.testing.assert_close(found, plain, atol=3e-3, rtol=1e-3)
