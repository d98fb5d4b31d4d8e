"""What a board may claim: giving up, luck and lack of evidence must not win."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from benchmarks.calibration import cheap_judge, equal_judges, matches, two_judges
from rankjudge import rate
from rankjudge.analysis import ANALYSES, open_study
from rankjudge.cli.board import print_board
from rankjudge.rating.simulate import simulate
from tests.support.frames import frame

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def with_quitter(status):
    """A cheap copy of the middle judge, whose wrong matches have this status and no credit."""
    panel = frame(simulate([1750, 1500, 1300], 300), ["best", "middle", "worst"])
    panel = panel.assign(status="ok", cost_usd=1.0, domain=panel.pair_id.str.len().astype(str))
    copy = panel[panel.judge == "middle"].assign(judge="copy", cost_usd=0.5)
    copy.loc[copy.correct == 0, ["status", "correct"]] = status, None
    return pd.concat([panel, copy])


@pytest.mark.parametrize("method", ["calibrated", "paper"])
@pytest.mark.parametrize("status", ["truncated", "error"])
def test_giving_up_wins_nothing(status, method):
    study = open_study(with_quitter(status), method=method)
    ratings = study.ratings
    ranks = [(row.judge, row.rank) for row in ratings.judges]
    assert sorted(ranks) == [("best", 1), ("copy", 2), ("middle", 2), ("worst", 4)]
    for board in ratings.domains.values():
        assert len({row.rank for row in board if row.judge in ("copy", "middle")}) == 1
    for other in ("middle", "best"):
        test = ratings.compare("copy", other)
        assert test.lead <= 0 and test.difference <= 0
    assert ratings.compare("copy", "worst").significant
    assert ANALYSES["elo"](study).finding.startswith("best leads, and every other")
    assert ANALYSES["best_value"](study).finding.startswith("best, the best judge")
    front = ANALYSES["cost_front"](study).table.to_pandas().set_index("judge")
    assert front.on_front["best"] and front.elo["copy"] == front.elo["middle"]
    assert ratings.eip["judges"][0]["judge"] == "best"


@pytest.mark.parametrize(
    ("status", "column", "remedy"),
    [("truncated", "Truncated", "max_tokens"), ("error", "Failed", "asks them again")],
)
def test_each_kind_of_failure_has_its_column_and_remedy(status, column, remedy, capsys):
    ratings = rate(with_quitter(status))
    copy, middle = ratings["copy"], ratings["middle"]
    assert getattr(copy, column.lower()) == round(300 * (1 - middle.accuracy))
    assert copy.accuracy == (1 if status == "error" else middle.accuracy)
    print_board(ratings)
    shown = capsys.readouterr().out
    assert column in shown and remedy in shown


def test_an_outage_does_not_make_a_judge_significantly_worse():
    table = frame(simulate([1500, 1500], 400)).assign(status="ok")
    table.loc[(table.judge == "j1") & (table.index < 400), "status"] = "error"
    ratings = rate(table)
    assert ratings["j0"].rank == 1 and not ratings.compare("j0", "j1").significant


def test_a_cut_order_of_a_stored_match_earns_nothing_and_the_other_counts():
    row = {"judge": "a", "label_verdict": "A", "verdict": "A", "status": "ok"}
    rows = [
        row | {"pair_id": "1", "status_swapped": "truncated", "verdict_swapped": None},
        row | {"pair_id": "2", "status_swapped": "ok", "verdict_swapped": "A"},
    ]
    table = pd.DataFrame(rows).assign(correct=[None, 1], correct_verdict=[None, 1])
    (found,) = rate(table).judges
    assert (found.accuracy, found.truncated) == (0.75, 1)


def test_the_cut_hides_no_regression():
    credit = np.ones((100, 3))
    credit[:6, 1] = 0
    ratings = rate(frame(credit))
    loss, same = ratings.compare("j0", "j1"), ratings.compare("j0", "j2")
    assert (loss.p_value, loss.significant, loss.lead, loss.pairs) == (1 / 32, True, 0.06, 100)
    assert (same.difference, same.p_value) == (0, 1)
    alone = rate(frame(credit[:, [0, 2]])).compare("j0", "j1")
    assert (alone.difference, alone.lead, alone.p_value) == (0, 0, 1)


@pytest.mark.parametrize("documents", [12, 60])
def test_luck_on_documents_is_not_significant(documents):
    different, *cover = two_judges(documents, luck=0.8, gap=0, runs=200)
    assert different <= 0.07 and min(cover) >= 0.92


def test_a_real_gap_is_still_found():
    assert two_judges(60, luck=0, gap=100, runs=100)[0] > 0.6


def test_a_board_of_equal_judges_seldom_excludes_one():
    assert max(equal_judges(12, 0.8, runs=50)) <= 0.07


def test_best_value_takes_evidence():
    assert cheap_judge(behind=250, asked=10, runs=60) <= 0.05
    assert cheap_judge(behind=0, asked=3000, runs=5, pairs=3000) == 1


def test_a_judge_that_is_first_on_a_few_pairs_is_not_called_the_best():
    credit = np.c_[simulate([1700, 1400], 400), np.full(400, np.nan)]
    credit[:10, 2] = 1
    study = open_study(matches(credit, costs=[1, 0.5, 0.1]))
    assert study.board[0].judge == "2" and "few_pairs" in study.board[0].flags
    assert ANALYSES["elo"](study).finding.startswith("0 leads")
    assert ANALYSES["best_value"](study).finding.startswith("0, the best judge")
    assert ANALYSES["cost_front"](study).table["on_front"].to_pylist() == [False, True, True]


@pytest.mark.parametrize(("documents", "said"), [(1, "one document"), (3, "only 3 documents")])
def test_few_documents_are_explained(documents, said):
    ratings = rate(matches(simulate([1700, 1400], 200), documents))
    assert said in ratings.to_dict()["notes"][0]
    json.dumps(ratings.to_dict(), allow_nan=False)


def test_a_judge_seen_on_one_of_many_documents_is_not_called_better():
    credit = simulate([1400, 1400, 2200], 600)
    credit[np.arange(600) % 12 != 0, 2] = np.nan
    assert not rate(matches(credit, 12)).compare("2", "0").significant


def test_the_papers_intervals_ignore_documents():
    credit = simulate([1700, 1500, 1400], 300, documents=5, luck=1)
    plain, named = (rate(matches(credit, documents), method="paper") for documents in (None, 5))
    assert [row.ci95 for row in plain.judges] == [row.ci95 for row in named.judges]


@pytest.mark.parametrize("name", ["run", "release"])
def test_stored_matches_get_their_documents_from_their_pairs(name):
    folder = Path(shutil.copytree(FORMAT_1 / name, name))
    pairs = pq.read_table(folder / ("pairs.parquet" if name == "run" else "pairs")).to_pandas()
    found = rate(folder).results.table.to_pandas().groupby("pair_id").document_id.first()
    assert found.to_dict() == pairs.set_index("pair_id").document_id[found.index].to_dict()


def test_twins_count_together():
    table = frame([[1, 1], [1, 0], [1, 0], [0, 1], [1, 0.5], [1, 1], [1, 1]])
    number = table.pair_id.str[1:].astype(int)
    # Each twin has a document of its own, as planting may edit it. The last has lost its twin.
    ratings = rate(table.assign(twin_id=number // 2, document_id=number))
    assert (ratings["j0"].twin_accuracy, ratings["j1"].twin_accuracy) == (2 / 3, 0.5 / 3)
    assert ratings.results.clusters.tolist() == [0, 0, 1, 1, 2, 2, 3]


def test_judges_are_ranked_by_the_strictest_criterion_that_all_answer(capsys):
    table = frame(simulate([1700, 1500, 1400], 50)).assign(correct_verdict=1.0, label_round=2)
    assert rate(table).criterion == "joint"
    table.loc[table.judge == "j2", "correct"] = None
    print_board(rate(table))
    assert "Judges by verdict correctness" in capsys.readouterr().out
    assert rate(table, criterion="joint")["j2"].flags == ("unscored",)


def test_singles_are_ordered_by_balanced_accuracy():
    sound = np.arange(200) >= 20
    answers = {"lenient": np.ones(200, bool), "careful": np.arange(200) >= 60}
    rows = [
        {"judge": judge, "pair_id": n, "label": "pass" if sound[n] else "fail", "passed": said[n]}
        for judge, said in answers.items()
        for n in range(200)
    ]
    ratings = rate(pd.DataFrame(rows))
    careful, lenient = ratings.judges
    assert (careful.judge, lenient.balanced_accuracy, ratings.criterion) == (
        "careful",
        0.5,
        "verdict",
    )
    assert careful.accuracy < lenient.accuracy
    assert ratings.neighbours[0].significant and ratings.neighbours[0].lead > 0
