import json
from math import comb

import pandas as pd
import pytest

from rankjudge import InputError, mtbench
from rankjudge.mtbench.chart import figure
from tests.support.benches import write_rows


def votes(*battles, **fields):
    return [dict(zip(("model_a", "model_b", "winner"), b, strict=True)) | fields for b in battles]


def by_model(result):
    return {row["model"]: row for row in result.models}


def test_the_published_figures(cli, public_data):
    folder = public_data / "mt_bench"
    before = sorted(folder.rglob("*"))
    (row,) = json.loads(cli("mtbench", "results", folder, "--json").stdout)["models"]
    assert (row["turns"], row["score"]) == ({"1": 8.3625, "2": 8.0375}, 8.2)
    assert len(row["categories"]) == 8

    files = sorted((folder / "votes").iterdir())
    run = cli(
        "mtbench", "agreement", "--judges", "gpt4-pair", "human", "--votefiles", *files, "--json"
    )
    comparisons = json.loads(run.stdout)["comparisons"]
    assert {
        tuple(found["voters"]): [
            f"{measure['agreed']}/{measure['total']}"
            for turn in found["turns"].values()
            for measure in turn.values()
        ]
        for found in comparisons
    } == {
        ("gpt4_pair", "human"): ["886/1343", "727/859", "871/1325", "731/864"],
        ("human", "human"): ["454/721", "388/479", "471/707", "388/474"],
    }
    by_gap = [band["without_ties"]["rate"] for band in comparisons[0]["by_gap"]]
    assert by_gap == sorted(by_gap)
    assert "727/859 (85%)" in cli("mtbench", "agreement", "--votefiles", *files).stdout
    assert sorted(folder.rglob("*")) == before


def test_repeats_and_failures_do_not_count(tmp_path):
    grades = [(1, 2), (1, 8), (2, -1), (3, 85), ("4", 6), (4, 4)]
    rows = [{"question_id": q, "model": "m", "score": s, "turn": 1} for q, s in grades]
    result = mtbench.results(input_file=write_rows(tmp_path / "j.jsonl", rows))
    assert [result.models[0][key] for key in ("score", "judged", "failed")] == [6, 2, 2]
    assert result.models[0]["ci95"] == pytest.approx(12.706 * 2, abs=0.01)
    assert "2 judgments that another row repeats" in result.notes[0]


def test_games_that_disagree_tie_and_errors_drop():
    games = [("model_1", "model_1"), ("model_1", "model_2"), ("tie", "model_2"), ("error", "tie")]
    rows = [
        {"question_id": n, "model_1": "a", "model_2": "b", "g1_winner": one, "g2_winner": two}
        for n, (one, two) in enumerate(games)
    ]
    a = by_model(mtbench.results(input_file=rows))["a"]
    assert (a["wins"], a["losses"], a["ties"], a["win_rate"]) == (1, 0, 2, 2 / 3)


def test_arena_votes_in_a_spreadsheet(tmp_path):
    path = tmp_path / "votes.csv"
    path.write_text("Model A,Model B,Winner\nx, y,Model A\ny,x,tie (bothbad)\nx,x,tie\nz,x,\n")
    result = mtbench.results(path)
    assert [row["win_rate"] for row in result.models] == [0.75, 0.25]
    assert len(result.notes) == 2
    path.write_text("model_a,model_b,winner\nx,y,tie\nx,y,left\n")
    with pytest.raises(InputError, match="line 3: winner 'left'"):
        mtbench.results(path)


def test_unbeaten_models_and_separate_groups_are_flagged():
    rows = votes(("a", "b", "model_a"), ("b", "c", "tie"), ("x", "y", "model_b")) * 3
    found = by_model(mtbench.results(input_file=pd.DataFrame(rows)))
    assert list(found) == ["a", "b", "c", "y", "x"]
    assert found["a"]["flags"] == ["disconnected", "unbeaten"]
    assert (found["x"]["flags"], found["x"]["group"]) == (["disconnected", "winless"], 2)
    assert all(0 < row["ci95"] < 2000 for row in found.values())


def test_one_question_gives_no_interval():
    rows = votes(("a", "b", "model_a"), ("a", "b", "tie"), question_id="q")
    best = mtbench.results(input_file=rows).models[0]
    assert best["ci95"] is None
    assert "two or more questions" in best["reason"]


def test_length_control_removes_a_lead_that_length_explains():
    def longer_wins_three_in_four(a, b):
        winners = ["model_a"] * 3 + ["model_b"] if a > b else ["model_b"] * 3 + ["model_a"]
        return votes(*(("wordy", "terse", w) for w in winners), length_a=a, length_b=b)

    rows = longer_wins_three_in_four(200, 100) * 900 + longer_wins_three_in_four(100, 200) * 100
    assert mtbench.results(input_file=rows).models[0]["elo"] > 1570
    controlled = mtbench.results(input_file=rows, length_control=True)
    assert controlled.models[0]["elo"] == pytest.approx(1500, abs=0.5)
    assert controlled.length_elo == pytest.approx(190.8, abs=0.5)  # 400 log10(3)
    with pytest.raises(InputError, match="length_a and length_b"):
        mtbench.results(input_file=votes(("a", "b", "tie")), length_control=True)


def test_the_chart_is_self_contained_and_names_stay_text(tmp_path):
    name = "</script><b>m</b>"
    result = mtbench.results(input_file=votes((name, "7", "tie"), category="<i>", turn=1))
    result.write_chart(tmp_path / "chart.html")
    page = (tmp_path / "chart.html").read_text()
    assert name not in page
    assert "<script src" not in page
    assert {trace.name for trace in figure(result.models, {}).data} == {
        "7",
        "&lt;/script&gt;&lt;b&gt;m&lt;/b&gt;",
    }
    with pytest.raises(InputError, match="html"):
        result.write_chart(tmp_path / "votes.jsonl")


def test_agreement_from_grades_with_named_humans():
    grades = [
        {"question_id": q, "model": model, "score": score, "judge": ["j", "single-v1"]}
        for q, scores in enumerate([(9, 2), (2, 9), (5, 5), (9, 2)])
        for model, score in zip("ab", scores, strict=True)
    ]
    people = [
        *votes(("b", "a", "model_b"), question_id=0, judge="ann"),
        *votes(("a", "b", "model_b"), question_id=1, judge="bo"),
        *votes(("a", "b", "tie"), question_id=2, judge="bo"),
        *votes(("a", "b", "model_b"), question_id=3, judge="bo"),
    ]
    (found,) = mtbench.agreement([grades, people, people], humans=["ann", "bo"]).comparisons
    assert found["voters"] == ["j_single", "human"]
    chance = 0.25**2 + 2 * 0.375**2
    kappa = pytest.approx((0.75 - chance) / (1 - chance))
    assert found["with_ties"] == {"agreed": 3, "total": 4, "rate": 0.75, "kappa": kappa}
    assert found["without_ties"]["kappa"] == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="No two votes"):
        mtbench.agreement(people)


def test_a_judge_gains_no_agreement_by_giving_no_verdict():
    people = [votes(("a", "b", "model_a"), question_id=n, judge="expert_1")[0] for n in range(4)]
    match = {"model_1": "a", "model_2": "b", "judge": ["j", "pair-v2"], "g2_winner": "model_1"}
    winners = ["model_1", "model_1", "model_1", "error"]
    judged = [match | {"question_id": n, "g1_winner": won} for n, won in enumerate(winners)]
    (found,) = mtbench.agreement([judged, people]).comparisons
    assert found["with_ties"]["rate"] == found["without_ties"]["rate"] == 0.75


def test_votes_under_other_column_names():
    rows = [{"left": "x", "right": "y", "choice": "model_b"}]
    columns = {"model_a": "left", "model_b": "right", "winner": "choice"}
    assert mtbench.results(input_file=rows, columns=columns).models[0]["model"] == "y"


def test_a_crowd_on_one_question_is_counted_not_paired():
    crowd = votes(("a", "b", "model_a"), ("a", "b", "model_a"), ("b", "a", "tie"), question_id=1)
    rows = [vote | {"judge": f"expert_{n}"} for n, vote in enumerate(crowd * 30_000)]
    rows += votes(("a", "b", "tie"), question_id=1, judge=["gpt-4", "pair-v2"])
    by_model, by_people = mtbench.agreement(rows, judges=["gpt4-pair", "human"]).comparisons
    assert [by_model["with_ties"][key] for key in ("agreed", "total")] == [30_000, 90_000]
    assert by_people["with_ties"]["agreed"] == comb(60_000, 2) + comb(30_000, 2)
    assert by_people["with_ties"]["total"] == comb(90_000, 2)
    with pytest.raises(InputError, match=r"90,001 kinds of voter.*--humans"):
        mtbench.agreement(rows, humans="staff_*")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["results"], "holds no single or pair judgments"),
        (["results", "--input-file", "bench/question.jsonl"], "neither votes"),
        (["judge", "bench", "--model-list", "good", "nobody"], "no answers for nobody"),
        (["answer", "bench", "--model", "batch:m", "--question-begin", "81"], "not ids"),
    ],
)
def test_bad_input_exits_2(cli, bench, arguments, message):
    run = cli("mtbench", *arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr


def test_tables_that_name_no_voter_are_a_voter_each():
    vote = {"question_id": 1, "model_a": "x", "model_b": "y"}
    tables = [[vote | {"winner": winner}] for winner in ("model_a", "model_a", "model_b")]
    found = mtbench.agreement(tables).comparisons
    assert [(*each["voters"], each["with_ties"]["rate"]) for each in found] == [
        ("Table 1", "Table 2", 1),
        ("Table 1", "Table 3", 0),
        ("Table 2", "Table 3", 0),
    ]
