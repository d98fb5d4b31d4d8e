import json
import subprocess
import sys

import pytest
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from rankjudge import InputError, joint_reward
from tests.support.tiny_models import tiny_model

LABEL = {"verdict": "B", "flawed_round": 2, "failure_type": "evasion"}


def columns(count, label=LABEL):
    return {name: [value] * count for name, value in label.items()}


def test_only_a_whole_diagnosis_is_rewarded():
    right = json.dumps(LABEL)
    wrong = [{"verdict": "A"}, {"flawed_round": 1}, {"failure_type": "disorganized"}]
    replies = [right, f"<think>{json.dumps(LABEL | wrong[0])}</think>{right}", "", "B"]
    replies += [json.dumps(LABEL | change) for change in wrong]
    expected = [1, 1, 0, 0, 0, 0, 0]
    assert joint_reward(replies, **columns(7)) == expected
    chats = [[{"role": "assistant", "content": reply or None}] for reply in replies]
    assert joint_reward(completions=chats, prompts=None, **columns(7)) == expected


def test_failure_types_of_ones_own_count():
    label = LABEL | {"failure_type": "flattery"}
    assert joint_reward([json.dumps(label), json.dumps(LABEL)], **columns(2, label)) == [1, 0]


def test_a_missing_label_is_an_error_and_not_a_reward_of_zero():
    with pytest.raises(InputError, match="flawed_round"):
        joint_reward(["x"], verdict=["A"])
    with pytest.raises(InputError, match="No reference has a label"):
        joint_reward(["x"], **columns(1, LABEL | {"verdict": None}))


def test_it_needs_no_torch():
    code = "import sys; from rankjudge import joint_reward; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_real_grpo_trainer_calls_it():
    model, tokenizer = tiny_model()
    replies = [json.dumps(LABEL), json.dumps(LABEL | {"verdict": "A"}), "no idea", "{}"]

    class Scripted(GRPOTrainer):
        """A random model would never earn a reward, so its sampling alone is replaced."""

        def _generate_single_turn(self, *given, **named):
            _, *rest = super()._generate_single_turn(*given, **named)
            return [tokenizer.encode(reply + tokenizer.eos_token) for reply in replies], *rest

    settings = GRPOConfig(
        "grpo",
        per_device_train_batch_size=4,
        num_generations=4,
        max_completion_length=2,
        max_steps=1,
        logging_steps=1,
        bf16=False,
        use_cpu=True,
        save_strategy="no",
        report_to="none",
    )
    row = LABEL | {"prompt": [{"role": "user", "content": "Which?"}], "n_rounds": 3}
    trainer = Scripted(
        model, joint_reward, settings, Dataset.from_list([row]), processing_class=tokenizer
    )
    trainer.train()
    logged = trainer.state.log_history[0]
    assert logged["rewards/joint_reward/mean"] == 0.25 and logged["grad_norm"] > 0
