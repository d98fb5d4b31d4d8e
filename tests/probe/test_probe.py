"""The whole probe, on a tiny Qwen3.5."""

import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

import rankjudge
from rankjudge import InputError
from rankjudge.core.records import Label
from rankjudge.judging.adapters import unseen_by
from rankjudge.judging.roster import resolve_judges
from rankjudge.models.local.loading import load_model
from rankjudge.probe import arms
from rankjudge.probe.recipe import RECIPES, load_recipe
from rankjudge.probe.run import probe
from tests.support.hub_server import HubServer
from tests.support.pairs import make_pairs, write_pairs

BANDS = ("top-20", "20-40", "40-100")


@pytest.fixture(scope="module")
def finished(judged, tiny_recipe, tmp_path_factory):
    out = tmp_path_factory.mktemp("probe")
    probe(judged, tiny_recipe, out=out)
    return out


@pytest.fixture
def loads(monkeypatch):
    """The models that the probe loads."""
    seen = []

    def load(name, **settings):
        seen.append(name)
        return load_model(name, **settings)

    monkeypatch.setattr(arms, "load_model", load)
    return seen


def adapter(out, band):
    return out / "adapters" / f"{band}-seed-0"


def weights(out, band):
    return load_file(adapter(out, band) / "adapter_model.safetensors")


def record(out, band):
    return json.loads((adapter(out, band) / "rankjudge.json").read_text())


def test_it_leaves_results_a_chart_and_a_card_for_each_adapter(finished):
    result = json.loads((finished / "results.json").read_text())
    assert [row["band"] for row in result["results"]] == ["untuned", *BANDS]
    assert result["complete"] and result["scored"] == 3 and result["significant"] is False
    assert result["conclusion"] in (finished / "chart.html").read_text()
    for band in BANDS:
        card = (adapter(finished, band) / "README.md").read_text()
        assert f"| {band} **(this adapter)** |" in card and str(finished.parent) not in card
        assert record(finished, band)["losses"][-1] < record(finished, band)["losses"][0]


def test_the_adapter_is_of_the_text_model_and_changes_its_output(finished, tiny_recipe):
    assert not any(
        "visual" in name or "language_model" in name for name in weights(finished, "20-40")
    )
    names = (load_recipe(tiny_recipe).model, str(adapter(finished, "20-40")))
    base, tuned = (load_model(name)[0](torch.arange(9)[None]).logits for name in names)
    assert (base - tuned).abs().max() > 0.1


def test_a_plain_local_judge_repeats_the_probes_evaluation(finished):
    ours = pq.read_table(finished / "matches" / "top-20-seed-0.parquet")
    pairs = [pair for pair in make_pairs(42) if pair.item_id in ours["pair_id"].to_pylist()]
    theirs = rankjudge.judge(pairs, f"local:{adapter(finished, 'top-20')}").matches
    columns = ["pair_id", "reply", "prompt_hash", "prompt_tokens", "correct"]
    assert theirs.select(columns) == ours.select(columns)


def test_an_adapter_is_not_scored_on_what_it_learnt_from(finished):
    pairs, model = make_pairs(42), f"local:{adapter(finished, 'top-20')}"
    judge = {"model": model, "max_tokens": 1}

    def asked(items, judge, **options):
        return rankjudge.judge(items, [judge, "baseline:first"], dry_run=True, **options)

    [resolved] = resolve_judges([judge], {})
    unseen = unseen_by([resolved], pairs)
    learnt = [pair for pair in pairs if pair not in unseen]
    assert record(finished, "top-20")["pairs"] <= len(learnt) < len(pairs)
    skipping = asked(pairs, judge)
    assert skipping.unfinished == len(unseen) and skipping.matches.num_rows == len(pairs)
    assert f"skips {len(learnt)} items" in " ".join(skipping.notes)
    assert asked(pairs, judge, limit=len(unseen)).unfinished == len(unseen)
    assert asked(pairs, judge | {"trained_on": []}).unfinished == len(pairs)
    with pytest.raises(rankjudge.InputError, match="training pairs"):
        asked([replace(pair, item_id="renamed", context="Edited.") for pair in learnt[:1]], judge)


def test_a_judges_own_setting_wins_over_the_adapters_record(tmp_path):
    (tmp_path / "rankjudge.json").write_text('{"judge": {"context": false, "analysis": false}}')
    given = [f"local:{tmp_path}", {"model": f"local:{tmp_path}", "context": True}]
    judges = resolve_judges(given, {"context": True, "analysis": True})
    assert [(judge.context, judge.analysis) for judge in judges] == [(False, False), (True, False)]


def test_an_interrupted_probe_resumes_from_its_checkpoint(finished, judged, tiny_recipe, loads):
    def interrupt(message):
        if message.startswith("20-40-seed-0: update 3/"):
            raise KeyboardInterrupt

    out, said = Path("out"), []
    with pytest.raises(KeyboardInterrupt):
        probe(judged, tiny_recipe, out=out, tell=interrupt)
    (out / "checkpoints/20-40-seed-0/checkpoint-3").mkdir()  # as a kill would leave it
    probe(judged, tiny_recipe, out=out, tell=said.append)
    assert said[0].startswith("20-40-seed-0: update 3/") and len(loads) == 2  # one for each run
    for band in BANDS:
        torch.testing.assert_close(weights(out, band), weights(finished, band))
        assert record(out, band)["losses"] == pytest.approx(record(finished, band)["losses"])
    probe(judged, tiny_recipe, out=out)
    assert len(loads) == 2


def test_a_control_can_be_added_but_another_probe_cannot(finished, judged, tiny_recipe):
    out, said = shutil.copytree(finished, "out"), []
    with pytest.raises(InputError, match="differs in epochs"):
        probe(judged, tiny_recipe, out=out, epochs=1)
    with pytest.raises(InputError, match="other than a probe"):
        probe(judged, tiny_recipe, out=judged)
    result = probe(judged, tiny_recipe, out=out, corrupt=0.5, tell=said.append)
    assert all(message.startswith("control-1-wrong") for message in said)
    assert result["results"][-1]["band"] == "control" and "corrupted copy" in result["conclusion"]


def test_an_adapter_that_learnt_nothing_is_not_evaluated(judged, tiny_recipe):
    with pytest.raises(InputError, match="changes nothing"):
        probe(judged, tiny_recipe, epochs=1, learning_rate=1e-300)


def test_a_single_update_is_not_spent_on_warming_up(judged, tiny_recipe):
    assert probe(judged, tiny_recipe, epochs=1)["complete"]


def test_an_unknown_setting_is_answered_with_the_known_ones():
    with pytest.raises(InputError, match=r"eval_pairs is not a setting.*max_evaluation"):
        load_recipe("cpu", eval_pairs=3)


def test_two_processes_learn_what_one_does(finished, judged, tiny_recipe):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch"]
    launch += ["--config_file", RECIPES / "accelerate/multi_cpu.yaml"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port)]
    command = [
        "-m",
        "rankjudge",
        "probe",
        judged,
        "--recipe",
        tiny_recipe,
        "--out",
        "two",
        "--json",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    done = subprocess.run(
        launch + command, capture_output=True, text=True, timeout=300, env=os.environ | loopback
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["scored"] == 3
    assert sorted(path.name for path in Path("two/replies").iterdir()) == ["0", "1"]
    for band in BANDS:
        ours, alone = record(Path("two"), band)["losses"], record(finished, band)["losses"]
        assert ours == pytest.approx(alone, rel=1e-2)


def test_a_dry_run_needs_no_weights_and_writes_nothing(cli, judged, tiny_recipe):
    model = load_recipe(tiny_recipe).model
    shutil.copytree(model, "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    done = cli("probe", judged, "--model", "bare", "--dry-run")
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in (*BANDS, "Longest", "tokens in training"))
    assert "estimates" not in done.stderr and not Path("runs").exists()


def test_a_dry_run_without_the_tokenizer_says_that_it_estimates(judged, tmp_path):
    plan = probe(judged, model=str(tmp_path), dry_run=True)
    assert plan["training_tokens"] > 0 and "estimates" in plan["notes"][-1]


def test_a_sources_audit_decides_the_evaluation_and_noise_keeps_its_band(judged, tiny_recipe):
    folder, pairs = shutil.copytree(judged, Path("audited")), make_pairs(42)
    labels = ["clean"] * 6 + ["noise"] * 12 + [None] * 24
    rows = [pair.row() | {"audit_label": label} for pair, label in zip(pairs, labels, strict=True)]
    pq.write_table(pa.Table.from_pylist(rows), folder / "pairs.parquet")
    plan = probe(folder, tiny_recipe, dry_run=True, pairs_per_band=99, max_evaluation=99)
    ids = [pair.item_id for pair in pairs]
    assert plan["evaluation"]["pair_ids"] == ids[:6]
    assert {i for band in plan["bands"] for i in band["samples"][0]["pair_ids"]} & set(ids[6:18])


def test_what_is_missing_is_named_at_once(judged, tiny_recipe, monkeypatch, loads):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="--recipe cpu"):
        probe(judged)
    with pytest.raises(InputError, match="has no matches"):
        probe(write_pairs(Path("pairs.jsonl"), make_pairs(9)), tiny_recipe)
    verdicts = [replace(pair, label=Label(pair.label.verdict)) for pair in make_pairs(9)]
    with pytest.raises(InputError, match="9 are pairs that lack"):
        probe(write_pairs(Path("verdicts.jsonl"), verdicts), tiny_recipe)
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(InputError, match="among 3 processes"):
        probe(judged, tiny_recipe)
    assert not loads


def test_a_published_adapter_is_private_and_keeps_its_set_up(cli, finished, judged, tmp_path):
    folder = shutil.copytree(adapter(finished, "top-20"), tmp_path / "adapter")
    (folder / "notes.txt").write_text("private")
    with HubServer() as hub:
        env = hub.env(tmp_path / "hf")
        refused = cli("publish", "adapter", finished, "--repo", "me/judge", env=env)
        assert refused.returncode == 2 and "adapters/" in refused.stderr and not hub.repos
        done = cli("publish", "adapter", folder, "--repo", "me/judge", env=env)
        assert done.returncode == 0, done.stderr
        planned = cli("judge", judged, "--judge", "local:me/judge", "--dry-run", env=env)
    repo = hub.repos["model", "me/judge"]
    files = repo.files()
    assert repo.private and "notes.txt" not in files and b"local:me/judge" in files["README.md"]
    assert files["adapter_model.safetensors"] == (folder / "adapter_model.safetensors").read_bytes()
    assert json.loads(files["adapter_config.json"])["base_model_name_or_path"] == "qwen"
    assert "local:me/judge (no analysis)" in planned.stdout
