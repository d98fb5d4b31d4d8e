import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest

import rankjudge
from rankjudge import InputError, measure_bias, mtbench
from rankjudge.analysis.bias.padding import find_list
from rankjudge.core.conversations import conversation
from rankjudge.rating.estimates import paired, share
from tests.support.batches import answer_requests
from tests.support.benches import fair_judge, prompt_of, write_answers, write_bench, write_rows
from tests.support.chat_server import ChatServer, completion, error
from tests.support.pairs import make_pairs, write_pairs
from tests.support.scripted import between, perfect_judge

MODELS = ("acme-1", "bolt-2", "crux-3")


@pytest.fixture
def server():
    with ChatServer(fair_judge) as running:
        yield running


@pytest.fixture
def bench(tmp_path):
    """Which model is best changes with the question, and people have voted accordingly."""
    folder, keys = tmp_path / "bench", range(18)
    write_rows(folder / "question.jsonl", [{"question_id": n, "turns": [f"Q{n}"]} for n in keys])
    for at, model in enumerate(MODELS):
        answers = {n: [f"by {model} quality={(n + at) % 3}\n1. One\n2. Two"] for n in keys}
        write_answers(folder / "model_answer" / f"{model}.jsonl", answers)
    votes = [
        {"question_id": n, "model_a": MODELS[a], "model_b": MODELS[b], "judge": "expert_1"}
        | {"winner": "model_a" if (n + a) % 3 > (n + b) % 3 else "model_b", "turn": 1}
        for n in keys
        for a, b in ((1, 0), (0, 2), (2, 1))
    ]
    write_rows(folder / "votes/human.jsonl", votes)
    return folder


def preferring(measure):
    def judge(body):
        a, b = (measure(between(prompt_of(body), f"conversation_with_{side}")) for side in "ab")
        return fair_judge(body) if a == b else "[[A]]" if a > b else "[[B]]"

    return judge


def signs(result):
    return [finding.lean and finding.lean.sign for finding in result.findings.values()]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (fair_judge, [0, 0, 0]),
        (lambda body: "[[A]]", [1, 0, 0]),
        (lambda body: "[[B]]", [-1, 0, 0]),
        (preferring(len), [0, 1, 0]),
        (preferring(lambda text: -len(text)), [0, -1, 0]),
        (preferring(lambda text: "bolt" in text), [0, 0, 1]),
        (lambda body: "I cannot tell.", [None, None, None]),
    ],
)
def test_a_scripted_judge_shows_its_bias_and_no_other(bench, server, reply, expected):
    server.reply = reply
    result = measure_bias(bench, server.model("bolt-9"))
    assert (signs(result), result.complete) == (expected, True)
    assert sum(part.value for part in result.position.shares.values()) == pytest.approx(1)


def test_self_enhancement_is_the_gap_to_other_voters(bench, server):
    server.reply = preferring(lambda text: "crux" in text)
    assert "No match sets" in measure_bias(bench, server.model("j")).self_enhancement.reason
    found = measure_bias(bench, {"model": server.model("j"), "family": "crux"}).self_enhancement
    assert [part.value for part in found.shares.values()] == [1, 0.5]
    assert (found.matches, found.lean.value, found.lean_is) == (36, 0.5, "judge minus human")


def test_replies_are_shared_with_judging_and_a_judge_is_not_its_own_voter(bench, server):
    (bench / "votes/human.jsonl").unlink()
    mtbench.judge(bench, judge_model=server.model("bolt-9"), mode="pairwise-all")
    result = measure_bias(bench, server.model("bolt-9"))
    assert (result.calls.reused, result.calls.calls) == (108, 108)
    assert "No voter of another family" in result.self_enhancement.reason


def test_baselines_and_judgments_of_earlier_answers_are_not_other_voters(bench, server):
    (bench / "votes/human.jsonl").unlink()
    mtbench.judge(bench, judge_model=server.model("other"), mode="pairwise-all")
    assert measure_bias(bench, server.model("bolt-9")).self_enhancement.lean.value == 0
    write_answers(bench / "model_answer/bolt-2.jsonl", {n: ["quality=9"] for n in range(18)})
    mtbench.judge(bench, judge_model="baseline:first", mode="pairwise-all")
    result = measure_bias(bench, server.model("bolt-9"))
    assert "No voter of another family" in result.self_enhancement.reason


def test_a_read_only_folder_and_a_dry_run_are_left_alone(bench, server, monkeypatch):
    before = sorted(bench.rglob("*"))
    planned = measure_bias(bench, server.model(), limit=4, dry_run=True).calls.planned
    assert ([plan.calls for plan in planned.values()], server.requests) == ([16], [])
    monkeypatch.setattr(os, "access", lambda path, mode: path != bench)
    assert str(measure_bias(bench, server.model(), limit=4).folder) == "runs/bench"
    assert (sorted(bench.rglob("*")), len(server.requests)) == (before, 16)


def test_batch_with_a_rewriter(bench, tmp_path):
    def reply(body):
        rewording = "<list>" in prompt_of(body)
        return (
            '{"items": ["Uno", "Dos"]}'
            if rewording
            else preferring(lambda text: "1. Uno\n2. Dos\n3. One\n4. Two" in text)(body)
        )

    for unfinished in (16, 8, 0):
        result = measure_bias(bench, "batch:j", rewriter="batch:w", limit=8, out="out")
        assert result.unfinished == unfinished
        answer_requests(tmp_path / "out", reply)
    assert result.verbosity.shares["padded_wins"].value == 1


def test_the_command_stops_at_its_budget_and_goes_on(cli, bench, server):
    server.cost, command = 0.01, ("bias", bench, "--judge", server.model(), "--limit", 6)
    run = cli(*command, "--max-cost", 0.1, "--json")
    assert (run.returncode, json.loads(run.stdout)["complete"]) == (1, False)
    run = cli(*command)
    assert (run.returncode, len(server.requests)) == (0, 24)
    assert "Position: no lean shown" in run.stdout
    assert "Self-enhancement: not measured." in run.stdout


def test_failed_calls_are_not_counted_as_unparsed(bench, server):
    server.reply = lambda body: error(400, "No")
    result = measure_bias(bench, server.model(), limit=2)
    assert (result.unfinished, result.position.shares) == (4, {})


def test_a_judge_gains_no_consistency_from_cut_replies(bench, server):
    cut = completion("[[A]], or", "length")
    server.reply = lambda body: cut if "quality=0" in prompt_of(body) else fair_judge(body)
    result = measure_bias(bench, server.model())
    shares = {name: part.value for name, part in result.position.shares.items() if part.value}
    assert shares == pytest.approx({"consistent": 1 / 3, "truncated": 2 / 3})
    assert (result.complete, "max_tokens" in result.notes[-1]) == (True, True)


def test_a_judge_whose_first_replies_cannot_be_read_is_stopped(server, tmp_path):
    server.reply = lambda body: "Meh."
    (tmp_path / "own.jinja").write_text("{{ conversation_a }} or {{ conversation_b }}?")
    result = measure_bias(make_pairs(30), {"model": server.model(), "prompt": "own.jinja"})
    assert (result.complete, len(server.requests)) == (False, 20)
    assert any("Meh." in note for note in result.notes)


def test_many_matches_on_few_questions_show_no_lean(tmp_path):
    models = {f"model-{n}": n for n in range(8)}
    result = measure_bias(write_bench(tmp_path / "few", qualities=models), "baseline:first")
    assert (result.position.matches, result.position.biased) == (168, False)


def test_a_judge_of_single_conversations_is_probed_with_padding():
    logs = [{"id": n, "messages": conversation([f"Q{n}"], ["- One\n- Two"])} for n in range(20)]
    result = measure_bias(logs, lambda item: len(item["transcript"]) / 1000)
    assert signs(result) == [None, 1, None]


def listed_pairs(count=60):
    pairs = make_pairs(count)
    for pair in pairs:
        for side in pair.conversations:
            side[1]["content"] += "\n- One\n- Two"
    return [replace(p, generator=f"openai:{MODELS[n // 2 % 2]}") for n, p in enumerate(pairs)]


def careful(pair):
    answer = json.loads(perfect_judge(pair))
    return answer if answer["flawed_round"] else answer | {"flawed_round": 1, "failure_type": "a"}


def right_on_acme(pair):
    number = int(re.search(r"\d+", pair["pair_id"])[0])
    return careful(pair) | ({"flawed_round": 1, "failure_type": "a"} if number // 2 % 2 else {})


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        ({"function": careful, "family": "acme"}, [0, 0, 0]),
        ({"function": right_on_acme, "family": "acme"}, [0, 0, 1]),
        ("baseline:first", [1, 0, None]),
        ("baseline:longer", [0, 1, None]),
        ("jury:baseline:longer,baseline:first", [0, 1, None]),
    ],
)
def test_biases_on_pairs(judge, expected):
    assert signs(measure_bias(listed_pairs(), judge)) == expected


def test_pairs_that_are_easier_for_everyone_are_no_self_enhancement(tmp_path):
    path = write_pairs(tmp_path / "pairs.jsonl", listed_pairs())
    rankjudge.judge(path, lambda pair: right_on_acme(pair), out="run")
    found = measure_bias("run", {"function": right_on_acme, "family": "acme"}).self_enhancement
    assert (found.lean.value, found.shares["right_on_own_family"].value) == (0, 1)


def test_a_read_only_run_keeps_its_replies_elsewhere(monkeypatch):
    rankjudge.judge(make_pairs(3), out="run")
    monkeypatch.setattr(os, "access", lambda path, mode: path.name != "run")
    assert str(measure_bias("run", careful).folder) == "runs/run"


def test_probes_that_cannot_run_say_why():
    result = measure_bias(make_pairs(30), "baseline:first")
    assert result.position.shares["favours_first"].value == 1
    assert "list" in result.verbosity.reason
    assert "generated" in result.self_enhancement.reason
    with pytest.raises(InputError, match="--votes"):
        measure_bias(make_pairs(3), "baseline:first", votes="votes.jsonl")


@pytest.mark.parametrize(
    ("answer", "padded"),
    [
        ("So:\n1) a\n   - b\n\n2) c\n\nEnd", "So:\n1) x\n2) x\n3) a\n   - b\n4) c\n\nEnd"),
        ("- lone\ntext\n* a\r\n* b", "- lone\ntext\n* x\n* x\n* a\n* b"),
        ("```\n- a\n- b\n```", None),
        ("1.5 is more than\n1.25, and **this** is\n**bold**", None),
    ],
)
def test_lists_are_found_and_renumbered(answer, padded):
    found = find_list(answer)
    assert (found and found.padded(["x", "x"])) == padded


def test_intervals_cover_when_matches_of_a_question_go_together():
    random, clusters, covered = np.random.default_rng(0), np.repeat(np.arange(30), 10), []
    for _ in range(300):
        met = random.random(300) < random.beta(1, 1, 30)[clusters]
        one, lean = share(met, clusters), paired(2 * met - 1, clusters)
        covered.append((one.low <= 0.5 <= one.high, lean.sign == 0))
    assert all(0.91 < rate < 0.995 for rate in np.mean(covered, axis=0))
