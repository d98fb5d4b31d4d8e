"""A reply is paid for once: by an earlier release, under another name, on a jury or by `bias`."""

import shutil
from pathlib import Path

import pytest

from rankjudge import measure_bias, mtbench
from tests.support.benches import fair_judge


@pytest.fixture
def earlier(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "earlier")


@pytest.mark.parametrize(
    "settings",
    [
        {"reference": "self"},
        {"few_shot": True, "chain_of_thought": True},
        {"judge_file": "earlier/own_prompts.jsonl"},
        {"judge_model": {"model": "batch:j", "name": "renamed"}},
        {"judge_model": "jury:batch:j,baseline:longer", "mode": "pairwise-all"},
    ],
)
def test_the_first_releases_judgments_are_not_asked_for_again(earlier, settings):
    result = mtbench.judge(earlier, **{"judge_model": "batch:j"} | settings)
    assert (result.rows, result.complete) == (18, True)


def test_the_first_releases_files_come_out_unchanged(earlier):
    before = {path: path.read_bytes() for path in earlier.rglob("*.jsonl")}
    assert mtbench.answer(earlier, model="batch:bot").calls.reused == 6
    for mode in ("single", "pairwise-all"):
        assert mtbench.judge(earlier, judge_model="batch:j", mode=mode).complete
    assert measure_bias(earlier, "batch:j", rewriter="batch:w", out="elsewhere").complete
    assert {path: path.read_bytes() for path in earlier.rglob("*.jsonl")} == before


def test_a_jury_and_its_members_pay_once_between_them(bench, server):
    server.reply = fair_judge
    one, other = server.model("one"), server.model("other")
    judges = (one, f"jury:{one},{other}", other, {"model": other, "name": "renamed"})
    results = [mtbench.judge(bench, judge_model=judge, mode="pairwise-all") for judge in judges]
    assert [result.calls.calls for result in results] == [36, 36, 0, 0]
    assert measure_bias(bench, f"jury:{other},{one}").position.matches == 18
    assert len(server.requests) == 72
