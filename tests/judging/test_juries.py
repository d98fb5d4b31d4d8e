import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

import rankjudge
from rankjudge import InputError, best_jury, mtbench
from rankjudge.core.records import Label
from rankjudge.judging.roster import read_roster, resolve_judges
from rankjudge.models.names import in_families, model_key
from tests.release.sources import agent_logs
from tests.support.benches import fair_judge, read_rows, write_bench
from tests.support.chat_server import ChatServer, error
from tests.support.pairs import TYPES, make_pairs, write_pairs
from tests.support.scripted import perfect_judge


def saying(name, verdict, flawed_round=1, kind=0, **settings):
    answer = {"verdict": verdict, "flawed_round": flawed_round, "failure_type": TYPES[kind]}
    return {"function": lambda pair: answer, "name": name, **settings}


@pytest.mark.parametrize(
    ("ballots", "expected"),
    [
        ([("A", 1, 0), ("B", 2, 1), ("B", 2, 1)], 1),
        ([("A", 1, 0), ("B", 2, 0), ("B", 3, 0)], 1),  # then the commoner verdict
        ([("B", 1, 0), ("B", 2, 1), ("B", 2, 2)], 1),  # then the commoner round
        ([("B", 1, 0), ("A", 1, 0)], 0),  # then the first listed
        ([("?", 1, 0), ("?", 1, 0), ("B", 2, 1)], 2),  # unusable replies abstain
        ([("B", 1, 0), ("B", 2, 0), ("B", 3, 0), ("A", 1, 1), ("A", 1, 1)], 3),
    ],
)
def test_the_vote_is_over_whole_diagnoses(ballots, expected):
    members = [saying(f"m{n}", *ballot) for n, ballot in enumerate(ballots)]
    (row,) = rankjudge.judge(make_pairs(1), {"jury": members}).matches.to_pylist()
    found = row["verdict"], row["flawed_round"], TYPES.index(row["failure_type"])
    assert found == ballots[expected]


def test_a_jury_shares_its_members_replies_and_sums_their_cost(cli, tmp_path):
    path = write_pairs(tmp_path / "pairs.jsonl", make_pairs(4))
    with ChatServer(perfect_judge, cost=0.01) as server:
        a, b = server.model("a"), server.model("b")
        jury = f"jury:{a},{b}, baseline:first"
        run = cli("judge", path, "--judge", a, "--judge", jury, "--both-orders", "--json")
        assert (run.returncode, len(server.requests)) == (0, 16)
    name = "jury:a+b+first (both orders)"
    row = next(r for r in json.loads(run.stdout)["judges"] if r["judge"] == name)
    assert (row["accuracy"], row["cost_usd"]) == (1, pytest.approx(0.16))


@pytest.mark.parametrize(
    ("code", "unfinished", "status"), [("context_length_exceeded", 0, "ok"), ("other", 2, "error")]
)
def test_a_cut_member_abstains_and_a_failed_one_awaits_a_rerun(code, unfinished, status):
    with ChatServer(lambda body: error(400, "No.", code=code)) as server:
        result = rankjudge.judge(make_pairs(2), {"jury": [saying("a", "A"), server.model()]})
    assert (result.unfinished, set(result.matches["status"].to_pylist())) == (unfinished, {status})


def test_a_member_sits_out_its_own_familys_pairs():
    writers = ("openrouter:anthropic/claude-x", "our-bot", "batch:gpt-4")
    pairs = [replace(p, generator=name) for p, name in zip(make_pairs(3), writers, strict=True)]
    members = [saying("a", "A", family=["claude", "our-bot"]), saying("b", "B", family="openai")]
    result = rankjudge.judge(pairs, {"jury": members, "exclude_own_family": True})
    assert result.matches["verdict"].to_pylist() == ["B", "B", "A"]
    members[1]["family"] = "claude"
    with pytest.raises(InputError, match="Every member"):
        rankjudge.judge(pairs, {"jury": members, "exclude_own_family": True})


def test_a_roster_lists_a_jury(tmp_path):
    (tmp_path / "r.yaml").write_text("- {name: two, jury: ['baseline:first', 'baseline:longer']}")
    assert rankjudge.judge(make_pairs(3), roster="r.yaml").judges == ("two",)


@pytest.mark.parametrize(
    "jury",
    [
        "jury:baseline:first",
        "jury:baseline:first,baseline:first",
        {"jury": "baseline:first"},
        {"jury": ["baseline:first", "jury:baseline:longer,baseline:random"]},
        {"jury": ["openai:a", "openai:b"], "exclude_family": True},
    ],
)
def test_a_faulty_jury_is_refused(jury):
    with pytest.raises(InputError):
        rankjudge.judge(make_pairs(1), jury, dry_run=True)


def test_names():
    assert model_key("server:Org/X-1@http://localhost:1/v1 (no document) #2") == "x-1"
    assert in_families("HuggingFaceTB_SmolLM2-135M", ["smollm"])
    assert in_families("openai:o3", ["gpt"])
    assert not in_families("gpt-4", ["gpt-3.5-turbo", "claude"])


def test_a_jury_on_mtbench(tmp_path):
    bench = write_bench(tmp_path / "bench")

    def reply(body):
        return fair_judge(body) if body["model"] != "poor" else "Rating: [[1]]\n[[C]]"

    with ChatServer(reply) as server:
        members = [server.model(name) for name in ("poor", "good", "other")]
        mtbench.judge(bench, judge_model="jury:" + ",".join(members))
        scores = mtbench.results(bench, judge_model="jury:" + ",".join(members)).models
        assert [row["score"] for row in scores] == [9, 6, 2]
        jury = {"jury": members[:2], "exclude_own_family": True, "name": "two"}
        result = mtbench.judge(bench, judge_model=jury, mode="pairwise-all")
    winners = {(r["model_1"], r["model_2"], r["g2_winner"]) for r in read_rows(result.file)}
    assert winners == {("fair", "good", "tie"), ("fair", "poor", "model_1")}
    assert result.complete
    assert "6 turns with a model of every" in result.notes[0]


def noisy(name, accuracy):
    def judge(pair):
        chance = random.Random(name + str(pair["conversation_a"]))
        if chance.random() < accuracy:
            return perfect_judge(pair)
        guess = {"flawed_round": chance.randint(0, 2), "failure_type": chance.choice(TYPES[:2])}
        return guess | {"verdict": chance.choice("AB")}

    return {"function": judge, "name": name}


def test_the_search_scores_a_jury_as_running_it_does():
    judges = {name: noisy(name, 0.6) for name in "abcde"}
    pairs = make_pairs(90)
    rankjudge.judge(pairs, judges.values(), out="run", both_orders=True)
    found = best_jury("run")
    assert (found.split_by, found.choosing_pairs, found.held_out_pairs) == ("document", 45, 45)
    assert found.gain.value == pytest.approx(
        found.jury.accuracy.value - found.single.accuracy.value
    )
    assert found.gain.value > 0.1
    jury = {"jury": [judges[name] for name in found.jury.members]}
    earned = rankjudge.judge(pairs, jury, both_orders=True).matches["correct"].to_numpy().mean()
    assert earned == pytest.approx((found.jury.choosing_accuracy + found.jury.accuracy.value) / 2)


def votes(judges, count):
    chance = random.Random(0)
    return [
        {"judge": name, "pair_id": n, "label": "A", "cost_usd": cost}
        | {"verdict": "AB"[chance.random() > accuracy]}
        for name, (accuracy, cost) in judges.items()
        for n in range(count)
    ]


def test_the_cost_limit_holds_and_an_unknown_cost_is_not_free():
    rows = votes(dict.fromkeys("abcd", (0.75, 0.1)) | {"dear": (1, 1), "unpriced": (1, None)}, 800)
    found = best_jury(rows, max_cost_per_pair=0.3)
    assert (len(found.jury.members), found.gain.sign) == (3, 1)
    assert found.jury.cost_per_pair_usd == pytest.approx(0.3)
    assert "no recorded cost: unpriced" in found.notes[0]
    assert best_jury(rows, max_cost_per_pair=1).jury.members == ("dear",)
    with pytest.raises(InputError, match="over the limit"):
        best_jury(rows, max_cost_per_pair=0.01)


def test_luck_in_choosing_does_not_reach_the_held_out_score():
    found = best_jury(votes({f"coin{n}": (0.5, 0) for n in range(20)}, 200))
    assert found.jury.choosing_accuracy > 0.62
    assert found.jury.accuracy.low < 0.5 < found.jury.accuracy.high


def test_the_command_on_real_votes(cli, public_data):
    path = public_data / "llmbar/votes.csv"
    run = cli("jury", path, "--max-cost-per-pair", 1, "--max-size", 3, "--json")
    found = json.loads(run.stdout)
    assert (found["candidates"], found["choosing_pairs"] + found["held_out_pairs"]) == (65, 419)
    assert "record no costs" in run.stderr


def test_a_members_fault_is_not_hidden_by_another_that_waits(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="reward:empty"):
        rankjudge.judge(make_pairs(2), "jury:batch:one,reward:empty", out="run")
    bench = write_bench(tmp_path / "bench")
    with pytest.raises(InputError, match="reward:empty"):
        mtbench.judge(bench, judge_model="jury:batch:one,reward:empty", mode="pairwise-all")


def test_the_manuals_rosters_are_read():
    docs = Path(__file__).parents[2] / "docs"
    pages = "".join((docs / name).read_text("utf-8") for name in ("judging.md", "models.md"))
    Path("tuned").mkdir()
    Path("roster.yaml").write_text("".join(re.findall("```yaml\n(.*?)```", pages, re.DOTALL)))
    judges = {judge.label: judge for judge in resolve_judges(read_roster(Path("roster.yaml")), {})}
    assert judges["committee"].exclude_own_family is True
    assert [member.context for member in judges["committee"].members] == [False] * 3
    assert judges["gate"].reasoning == "low"


def test_on_a_single_most_members_decide_however_they_diagnose_it():
    def member(name, **answer):
        return {"function": lambda single: answer, "name": name}

    passing = [member(f"p{n}", flawed=False, score=9) | {"answers": "diagnosis"} for n in range(2)]
    failing = [
        member(f"f{n}", flawed=True, score=2, flawed_round=1, failure_type=TYPES[n])
        for n in range(3)
    ]
    (row,) = rankjudge.judge(agent_logs(1), {"jury": passing + failing}).matches.to_pylist()
    assert (row["passed"], row["failure_type"]) == (0, TYPES[0])


def test_on_singles_the_search_goes_by_balanced_accuracy_as_running_it_does():
    logs = [
        replace(log, label=Label(passed=n % 10 > 0), document_id=None)
        for n, log in enumerate(agent_logs(300))
    ]
    labels = {log.item_id: log.label.passed for log in logs}

    def gate(name, right):
        def decide(pair_id):
            return labels[pair_id] == (random.Random(name + pair_id).random() < right)

        return {"name": name, "function": decide}

    gates = {name: gate(name, 0.8) for name in "abc"}
    lenient = {"name": "lenient", "function": lambda single: True}  # right nine times in ten
    scorer = {"name": "scorer", "function": lambda pair_id: 3 + labels[pair_id]}
    found = best_jury(rankjudge.judge(logs, [*gates.values(), lenient, scorer]))
    assert found.balanced and sorted(found.jury.members) == ["a", "b", "c"]
    assert found.notes == ("Left out, a score with no `threshold`, which casts no vote: scorer.",)
    run = rankjudge.judge(logs, {"jury": [gates[name] for name in found.jury.members]})
    halves = found.jury.choosing_accuracy, found.jury.accuracy.value
    assert min(halves) <= run.ratings.judges[0].balanced_accuracy <= max(halves)


@pytest.mark.parametrize("command", ["jury", "audit"])
def test_items_without_labels_are_refused_for_that_reason(cli, command):
    rankjudge.judge([replace(pair, label=Label()) for pair in make_pairs(6)], out="run")
    run = cli(command, "run")
    assert run.returncode == 2 and "these have no label" in run.stderr


def test_a_jury_of_bare_scores_gives_their_median():
    members = [
        {"name": "low", "function": lambda transcript: 2 - ("sorry" in transcript) / 2},
        {"name": "middle", "function": lambda transcript: 5 - ("sorry" in transcript) * 2},
        {"name": "high", "function": lambda transcript: 9},
    ]
    result = rankjudge.judge(agent_logs(12), {"jury": members})
    assert set(result.matches["score"].to_pylist()) == {3, 5}
    assert result.ratings.judges[0].balanced_accuracy == 1
