import json

import numpy as np
import pytest
import torch
import yaml

from tests.support.pairs import make_pairs, write_pairs
from tests.support.tiny_models import save_tiny_multimodal_qwen


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """On tiny models, further threads only wait for each other."""
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(usual)


@pytest.fixture(scope="session")
def judged(tmp_path_factory):
    """A folder of 42 pairs, three to a document, and nine simulated judges' results on them."""
    folder, pairs = tmp_path_factory.mktemp("judged"), make_pairs(42)
    write_pairs(folder / "pairs.jsonl", pairs)
    random = np.random.default_rng(0)
    rows = [
        {
            "judge": f"j{j}",
            "pair_id": pair.item_id,
            "correct": int(random.logistic() < skill - hard),
        }
        for pair, hard in zip(pairs, random.normal(0, 1, len(pairs)), strict=True)
        for j, skill in enumerate(np.linspace(-1.5, 1.5, 9))
    ]
    (folder / "matches.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    """Trains a tiny Qwen3.5 that is saved as the real one is, with its vision tower."""
    folder = tmp_path_factory.mktemp("recipe")
    settings = {
        "model": str(save_tiny_multimodal_qwen(folder / "qwen")),
        "device": "cpu",
        "pairs_per_band": 2,
        "max_evaluation": 3,
        "learning_rate": 0.02,
        "epochs": 3,
        "batch_size": 2,
        "compile": False,
        "save_steps": 1,
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(settings))
    return folder / "tiny.yaml"
