import asyncio
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import rankjudge
from rankjudge import InputError
from rankjudge.core.records import Label
from tests.support.batches import answer_requests, requests_in
from tests.support.chat_server import FINAL, TRUNCATED, ChatServer, completion
from tests.support.pairs import make_pairs, write_pairs
from tests.support.scripted import perfect_judge, prompt_of

PAIRS = make_pairs(42)


@pytest.fixture
def server():
    with ChatServer(perfect_judge) as server:
        yield server


def column(result, name):
    return result.matches[name].to_pylist()


def stored_judges(folder):
    return Counter(pq.read_table(f"{folder}/matches.parquet")["judge"].to_pylist())


def test_credit_needs_verdict_round_and_type_together():
    truth = {"verdict": "A", "flawed_round": 1, "failure_type": "self_contradiction"}
    slips = {"verdict": "B", "flawed_round": 2, "failure_type": "evasion"}
    judges = [
        {"name": name, "function": lambda pair, name=name: truth | {name: slips.get(name)}}
        for name in ("nothing", *slips)
    ]
    rows = rankjudge.judge(PAIRS[:1], judges).matches.to_pylist()
    credit = ("correct", "correct_verdict_round", "correct_verdict")
    assert {row["judge"]: [row[name] for name in credit] for row in rows} == {
        "nothing": [1, 1, 1],
        "failure_type": [0, 1, 1],
        "flawed_round": [0, 0, 1],
        "verdict": [0, 0, 0],
    }


def test_judges_share_a_prompt_only_when_asked_alike_and_cannot_change_it():
    def seen_by(*setups):
        seen = [[] for _ in setups]
        judges = [
            {"name": str(n), "function": lambda pair, n=n: seen[n].append(pair["messages"].pop())}
            | setup
            for n, setup in enumerate(setups)
        ]
        rankjudge.judge(PAIRS[:3], judges)
        return [sorted(message["content"] for message in messages) for messages in seen]

    setups = [{}, {}, {"context": False}, {"both_orders": True}, {"protocol": "pointwise"}]
    assert seen_by(*setups) == [seen_by(setup)[0] for setup in setups]


def test_a_long_run_keeps_every_match_in_order(monkeypatch):
    whole = rankjudge.judge(PAIRS).matches
    monkeypatch.setattr("rankjudge.core.records._ROWS_HELD", 5)
    assert rankjudge.judge(PAIRS[::-1]).matches.equals(whole)
    assert whole.equals(whole.sort_by([("judge", "ascending"), ("pair_id", "ascending")]))


def test_invalid_and_cut_replies_are_wrong(server):
    faults = iter(["No idea.", completion(None, refusal="No."), TRUNCATED["vllm_overflow"]])
    server.reply = lambda body: next(faults, None) or perfect_judge(body)
    result = rankjudge.judge(PAIRS[:4], server.model(), concurrency=1)
    assert column(result, "status") == ["invalid", "invalid", "truncated", "ok"]
    assert column(result, "correct") == [0, 0, 0, 1]
    assert result.complete


def test_both_orders_map_back_and_cancel_position_luck(server):
    result = rankjudge.judge(PAIRS, server.model(), both_orders=True)
    assert set(column(result, "correct")) == {1}
    assert column(result, "verdict_swapped") == column(result, "label_verdict")
    first = rankjudge.judge(PAIRS, "baseline:first", both_orders=True)
    assert set(column(first, "correct_verdict")) == {0.5}


def test_pointwise_scores_and_ties(server):
    result = rankjudge.judge(PAIRS, server.model(), protocol="pointwise")
    assert set(column(result, "correct")) == {1}
    assert not any("conversation_b" in prompt_of(body) for body in server.requests)

    server.reply = lambda body: json.dumps(json.loads(perfect_judge(body)) | {"score": 5})
    tied = rankjudge.judge(PAIRS, server.model("tied"), protocol="pointwise")
    assert set(column(tied, "correct")) == {0.5}

    server.reply = lambda body: '{"flawed": false, "score": 5}'
    blind = rankjudge.judge(PAIRS, server.model("blind"), protocol="pointwise")
    assert (set(column(blind, "correct")), set(column(blind, "correct_verdict"))) == ({0}, {0.5})


def test_a_roster_sets_each_judge_up(server):
    Path("setup").mkdir()
    Path("setup/mine.jinja").write_text(
        "Mine <conversation_a>{{ conversation_a }}</conversation_a> {{ conversation_b }}"
    )
    Path("setup/roster.yaml").write_text(
        f"- baseline:longer\n"
        f"- {{model: '{server.model('bare')}', context: false, analysis: false}}\n"
        f"- {{model: '{server.model('own')}', name: NA, prompt: mine.jinja}}\n"
    )
    result = rankjudge.judge(PAIRS[:1], roster="setup/roster.yaml")
    bare = f"{server.model('bare')} (no document, no analysis)"
    assert set(column(result, "judge")) == {"baseline:longer", bare, "NA"}
    sent = {body["model"]: body for body in server.requests}
    assert PAIRS[0].context not in prompt_of(sent["bare"])
    assert "analysis" not in json.dumps(sent["bare"])
    assert prompt_of(sent["own"]).startswith("Mine <conversation_a>[Round 1]")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{a} {b}", "never shows conversation_a"),
        ("{{ conversation_a }} {{ conversation_b }} {{ verdict }}", "'verdict' is undefined"),
        ("\n{% if %}", "line 2"),
    ],
)
def test_a_bad_prompt_is_refused_before_any_call(server, template, message):
    Path("prompt.txt").write_text(template)
    judges = [server.model("fine"), {"model": server.model(), "prompt": "prompt.txt"}]
    with pytest.raises(InputError, match=message):
        rankjudge.judge(PAIRS, judges)
    assert not server.requests


def test_two_judges_cannot_share_a_name():
    with pytest.raises(InputError, match="give each a `name`"):
        rankjudge.judge(PAIRS, [lambda pair: None, lambda pair: ""])


def test_a_function_sees_no_label_and_is_reused_only_under_a_version():
    seen = []

    async def mine(pair):
        seen.append(pair)
        if pair["pair_id"] == "pair-0000":
            raise KeyError("oops")
        return perfect_judge(pair)

    async def in_a_notebook():
        return rankjudge.judge(PAIRS[:3], mine)

    result = asyncio.run(in_a_notebook())
    assert column(result, "correct") == [None, 1, 1]
    assert "KeyError" in result.notes[0]
    assert not {"verdict", "flawed_round", "failure_type"} & set(seen[0])
    rankjudge.judge(PAIRS[1:3], mine)
    assert len(seen) == 5
    for _ in range(2):
        rankjudge.judge(PAIRS[1:3], {"function": mine, "version": "1"})
    assert len(seen) == 7


def test_baselines():
    rows = rankjudge.judge(PAIRS).matches.to_pylist()
    verdicts = {
        name: [row["verdict"] for row in rows if row["judge"] == f"baseline:{name}"]
        for name in ("first", "longer", "random")
    }
    assert set(verdicts["first"]) == {"A"}
    assert verdicts["longer"] == ["A" if pair.label.verdict == "B" else "B" for pair in PAIRS]
    assert set(verdicts["random"]) == {"A", "B"}
    assert rankjudge.judge(PAIRS[::-1]).matches.to_pylist() == rows
    assert not Path("runs").exists()


def test_a_limit_spans_types_and_domains_and_grows():
    few, more = (rankjudge.judge(PAIRS, "baseline:first", limit=limit) for limit in (7, 21))
    assert len(set(column(few, "label_type"))) == 7
    assert len(set(column(few, "domain"))) == 3
    assert len(set(zip(column(more, "label_type"), column(more, "domain"), strict=True))) == 21
    assert set(column(few, "pair_id")) < set(column(more, "pair_id"))


def test_a_folder_gathers_judges_and_drops_only_what_is_stale(server):
    mine = {"model": server.model(), "name": "mine"}
    rankjudge.judge(PAIRS, mine, out="run")
    result = rankjudge.judge("run", "baseline:first")
    assert [row.judge for row in result.ratings.judges] == ["mine", "baseline:first"]
    rankjudge.judge("run", mine, limit=5)
    assert stored_judges("run") == {"mine": 42, "baseline:first": 42}
    rankjudge.judge("run", mine | {"temperature": 1}, limit=5)
    assert stored_judges("run") == {"mine": 5, "baseline:first": 42}
    rankjudge.judge(
        [replace(PAIRS[0], context="Edited.")],
        "baseline:longer",
        out="run",
    )
    assert stored_judges("run")["baseline:first"] == 41
    assert pq.read_table("run/pairs.parquet").num_rows == 42


def test_batch_requests_are_the_same_whatever_the_labels():
    relabelled = [replace(p, label=Label("A", 1, "evasion")) for p in PAIRS]
    for pairs, out in ((PAIRS, "true"), (relabelled[::-1], "false")):
        assert not rankjudge.judge(pairs, "batch:m", out=out, protocol="pointwise").complete
    files = requests_in(Path("true"))
    assert files == requests_in(Path("false"))
    assert [len(rows) for rows in files.values()] == [42, 42]
    answer_requests(Path("true"), perfect_judge)
    result = rankjudge.judge("true", "batch:m", protocol="pointwise")
    assert set(column(result, "correct")) == {1}
    assert set(column(result, "cost_usd")) == set(column(result, "prompt_tokens")) == {None}


def test_the_command(cli, server):
    write_pairs(Path("pairs.jsonl"), PAIRS)
    command = ("judge", "pairs.jsonl", "--judge", f"{{model: '{server.model()}', name: mine}}")
    dry = cli(*command, "--dry-run")
    assert (dry.returncode, server.requests) == (0, [])
    assert "42 calls" in dry.stdout

    server.reply = lambda body: FINAL["no_quota"]
    stopped = cli(*command)
    assert stopped.returncode == 1
    assert "quota" in stopped.stderr

    server.reply = perfect_judge
    done = cli(*command, "--judge", "baseline:first", "--json")
    best = json.loads(done.stdout)["judges"][0]
    assert (done.returncode, best["judge"], best["accuracy"], best["scored"]) == (0, "mine", 1, 42)
    assert "baseline:first" in cli("rank", "runs/pairs").stdout

    wrong = cli("judge", "pairs.jsonl", "--judge", "baseline:best")
    assert (wrong.returncode, wrong.stdout) == (2, "")
    assert "baseline:random" in wrong.stderr


def test_a_panel_of_baselines_has_no_prompts_to_differ_from():
    rankjudge.judge(make_pairs(12), out="panel")
    result = rankjudge.judge("panel", lambda pair: perfect_judge(pair), out="other")
    assert len(result.ratings.judges) == 4 and "prompt" not in str(result.ratings.notes)


def test_a_panel_members_name_is_known_with_a_no_break_space():
    member = {"model": "baseline:first", "name": "my\u00a0judge"}
    rankjudge.judge(make_pairs(12), [member, "baseline:longer"], out="panel")
    result = rankjudge.judge("panel", [member], out="other")
    assert sorted(row.judge for row in result.ratings.judges) == ["baseline:longer", "my judge"]


def test_notes_say_what_the_board_cannot(server):
    mute = rankjudge.judge(PAIRS, lambda pair: "I like both.", out="run")
    assert "42 of 42 matches have no usable answer" in mute.notes[0]

    server.reply = lambda body: FINAL["no_quota"] if len(server.requests) > 5 else "{}"
    stopped = rankjudge.judge(PAIRS, server.model(), out="run", concurrency=1)
    assert "run also holds 1 earlier judge. `rankjudge rank run`" in repr(stopped)
    assert "only 5 of 42 items" in repr(stopped)


def test_results_can_be_rated_together():
    results = [rankjudge.judge(PAIRS, one) for one in (perfect_judge, "baseline:first")]
    names = [row.judge for row in rankjudge.rate(results).judges]
    assert names == ["perfect_judge", "baseline:first"]


def test_judging_again_says_what_was_replaced_or_may_be_stale(server):
    for reasoning, replaced in (("low", False), ("high", True), ("high", False)):
        again = rankjudge.judge(PAIRS, {"model": server.model(), "reasoning": reasoning}, out="run")
        assert ("earlier matches are set aside" in repr(again)) == replaced
    assert not rankjudge.judge("run", perfect_judge).notes
    assert "give it a `version`" in rankjudge.judge("run", perfect_judge, limit=5).notes[0]
    rankjudge.judge("run", {"function": perfect_judge, "version": "2"}, limit=5)
    assert stored_judges("run")["perfect_judge"] == 5


def test_a_judge_that_awaits_its_batch_is_not_called_an_earlier_one():
    assert not rankjudge.judge(PAIRS, ["batch:m", "Baseline:first"], out="run").notes


def test_a_jurys_set_ups_share_a_board(server):
    jury = f"jury:{server.model('a')},{server.model('b')},Baseline:first"
    for setup in ({}, {"context": False}):
        rankjudge.judge(PAIRS[:3], jury, out="run", **setup)
    assert stored_judges("run") == {"jury:a+b+first": 3, "jury:a+b+first (no document)": 3}


def test_a_judges_signature_names_all_its_settings():
    fresh = "import inspect, rankjudge; print(*inspect.signature(rankjudge.Judge).parameters)"
    names = subprocess.check_output([sys.executable, "-c", fresh], text=True).split()
    assert {"model", "threshold", "both_orders"} <= set(names)
