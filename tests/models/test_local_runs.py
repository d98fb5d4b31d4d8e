"""`local:` judges in whole runs: on the Hub, and beside functions."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_api
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, PreTrainedModel

import rankjudge
from rankjudge.models.local import loading
from tests.support.hub_server import HubServer
from tests.support.pairs import make_pairs, write_pairs
from tests.support.tiny_models import save_tiny_model, tiny_model


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HubServer() as server:
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it keeps its first endpoint
        yield server


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def weights(seed):
    return files_in(save_tiny_model(Path(f"weights{seed}"), seed=seed))


def quick(model_id):
    return rankjudge.Judge(model=f"local:{model_id}", analysis=False)


def calls(model_id, out="run"):
    pairs = write_pairs(Path("pairs.jsonl"), make_pairs(1))
    return rankjudge.judge(pairs, [quick(model_id)], out=out).calls.calls


def test_replies_follow_the_weights_on_the_hub(hub, monkeypatch):
    repo = hub.add("me/judge", weights(0), "model")
    assert (calls("me/judge"), calls("me/judge")) == (1, 0)
    with closing(sqlite3.connect("run/replies.sqlite")) as store:
        store.executescript("DROP TABLE weights; PRAGMA application_id = 0")  # as it once was
    assert calls("me/judge") == 0
    repo.commit(repo.files() | {"README.md": b"New words."})
    assert calls("me/judge") == 0
    repo.commit(weights(1))
    assert (calls("me/judge"), calls("me/judge")) == (1, 0)
    repo.commit(weights(0))
    assert calls("me/judge") == 0

    repo.commit(weights(2))
    assert calls("me/judge", "other") == 1  # which updates the cache
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert (calls("me/judge", "other"), calls("me/judge"), calls("me/judge")) == (0, 1, 0)
    shutil.rmtree("cache")
    assert calls("me/judge") == 0


@pytest.mark.parametrize("adapter", ["adapter", "me/adapter"])
def test_replies_follow_an_adapters_base_on_the_hub(hub, adapter):
    base = hub.add("me/base", weights(0), "model")
    get_peft_model(tiny_model()[0], LoraConfig(r=2)).save_pretrained("adapter")
    config = Path("adapter/adapter_config.json")
    named = json.loads(config.read_text()) | {"base_model_name_or_path": "me/base"}
    config.write_text(json.dumps(named))
    hub.add("me/adapter", files_in("adapter"), "model")
    assert (calls(adapter), calls(adapter)) == (1, 0)
    base.commit(weights(1))
    assert calls(adapter) == 1


def test_a_function_and_a_local_judge_never_load_models_at_once(monkeypatch):
    folder = save_tiny_model(Path("tied"), tie_word_embeddings=True)
    post_init, load_model, events = PreTrainedModel.post_init, loading.load_model, []

    def slowly(model):
        time.sleep(0.1)  # as a large model is built
        post_init(model)

    def recorded(load, *arguments, **settings):
        events.append("begin")
        loaded = load(*arguments, **settings)
        events.append("end")
        return loaded

    def own_model(pair):
        recorded(AutoModelForCausalLM.from_pretrained, folder)
        return "A"

    monkeypatch.setattr(PreTrainedModel, "post_init", slowly)
    monkeypatch.setattr(PreTrainedModel, "tie_weights", PreTrainedModel.tie_weights)
    monkeypatch.setattr(loading, "load_model", lambda *a, **k: recorded(load_model, *a, **k))
    pairs = write_pairs(Path("pairs.jsonl"), make_pairs(2))
    result = rankjudge.judge(pairs, [own_model, quick(folder)], out="run")
    assert events == ["begin", "end"] * 3
    assert result.calls.calls == 4
