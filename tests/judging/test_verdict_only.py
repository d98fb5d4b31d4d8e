"""Judges that give only verdicts, and pairs that have only a verdict."""

import json
from dataclasses import replace

import pytest

import rankjudge
from rankjudge.analysis import open_study
from rankjudge.analysis.audit import audit
from rankjudge.analysis.report import write_report
from rankjudge.core.records import Label
from tests.support.chat_server import ChatServer
from tests.support.pairs import make_pairs
from tests.support.scripted import prompt_of

PAIRS = make_pairs(12)


def right(pair):
    return "B" if "FLAW" in str(pair["conversation_a"]) else "A"


def second(pair):
    return {"verdict": "B"}


@pytest.mark.parametrize("others", [[], ["baseline:first", "baseline:longer"]])
def test_their_verdicts_are_ranked_reported_and_released(tmp_path, others):
    run = tmp_path / "run"
    assert rankjudge.judge(PAIRS, [right, second, *others], out=run).ratings.criterion == "verdict"
    release = rankjudge.make_release(run, version="1.0.0", out=tmp_path / "release")
    for source in (run, release):
        row = rankjudge.rate(source, criterion="verdict")["right"]
        assert (row.accuracy, row.scored, row.joint_accuracy) == (1, 12, None)
        study = open_study(source, criterion="verdict")
        write_report(study, tmp_path / "report.html")
        assert len(audit(study).suspects) == 12


def test_a_verdict_wins_over_a_failed_try_at_the_same_match():
    failing = {"name": "right", "function": lambda pair: 1 / 0}
    tries = [rankjudge.judge(PAIRS, one) for one in (failing, right)]
    assert rankjudge.rate(tries, criterion="verdict")["right"].scored == 12


def test_a_judge_that_names_rounds_at_all_must_always_do_so():
    def unsure(pair):
        flaw = {"flawed_round": 1, "failure_type": "evasion"} if pair["n_rounds"] == 3 else {}
        return flaw | {"verdict": right(pair)}

    statuses = rankjudge.judge(PAIRS, unsure).matches["status"].to_pylist()
    assert statuses == ["ok" if pair.n_rounds == 3 else "invalid" for pair in PAIRS]


def test_a_preference_is_not_said_to_hold_one_flaw():
    preferences = [replace(pair, label=Label(pair.label.verdict)) for pair in PAIRS]
    with ChatServer(lambda body: '{"verdict": "A"}') as server:
        result = rankjudge.judge(preferences, server.model())
    assert "exactly one" not in prompt_of(server.requests[0])
    assert "flawed_round" not in json.dumps(server.requests)
    assert result.matches["correct"].to_pylist() == [1, 0] * 6
