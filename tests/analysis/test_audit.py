import json

import numpy as np
import pandas as pd
import pytest

from rankjudge.analysis import open_study
from rankjudge.analysis.audit import audit
from rankjudge.analysis.report import write_report
from rankjudge.readers.audit_labels import read_labels
from rankjudge.space.audit_sheet import save_label
from tests.support.panels import simulated_matches


def average_precision(order, wanted):
    hits = np.isin(order, list(wanted))
    return (hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean()


def suspects(matches):
    return audit(open_study(matches)).suspects.to_pandas()


def hardest_first(study):
    solved = np.nansum(study.credit, axis=1) > 0
    elo = study.ratings.pair_elo
    elo = np.where(np.isnan(elo), np.where(solved, -np.inf, np.inf), elo)
    return np.array(study.pair_ids)[np.argsort(-elo, kind="stable")]


def test_flipped_llmbar_labels_are_found(public_data):
    votes = pd.read_csv(public_data / "llmbar" / "votes.csv")
    ids, found = np.unique(votes.pair_id), []
    for seed in range(10):
        flipped = np.random.default_rng(seed).choice(ids, round(0.08 * len(ids)), replace=False)
        other = votes.label.map({"A": "B", "B": "A"})
        noisy = votes.assign(label=other.where(votes.pair_id.isin(flipped), votes.label))
        right = (noisy.verdict == noisy.label) & (noisy.verdict_swapped == noisy.label)
        plain = noisy[["judge", "pair_id"]].assign(correct=right)
        orders = suspects(noisy).pair_id, suspects(plain).pair_id, hardest_first(open_study(noisy))
        found.append([average_precision(order, flipped) for order in orders])
    verdicts, plain, hardest = np.transpose(found)
    for name, values in {"verdicts": verdicts, "plain": plain, "hardest": hardest}.items():
        print(f"{name}: {values.mean():.2f} ({values.min():.2f} to {values.max():.2f})")
    assert verdicts.min() >= 0.65
    assert (verdicts >= 3 * hardest).all()
    assert plain.mean() >= 3 * hardest.mean()


def test_whole_diagnoses_find_more_than_verdicts_and_name_the_true_answer():
    truth = simulated_matches(8, 600).to_pandas().groupby("pair_id").first()
    matches = simulated_matches(8, 600, mislabelled=0.08)
    found = suspects(matches)
    wrong = found.pair_id[found.pair_id.str.endswith("!")]
    verdicts = suspects(matches.select(["judge", "pair_id", "verdict", "label_verdict"]))
    precision = average_precision(found.pair_id, wrong)
    assert precision > 0.85
    assert precision > average_precision(verdicts.pair_id, wrong) + 0.2
    top = found.head(15)
    preferred = top[["preferred_verdict", "preferred_flawed_round", "preferred_failure_type"]]
    true = truth.loc[top.pair_id.str.rstrip("!"), ["label_verdict", "label_round", "label_type"]]
    assert preferred.to_numpy().tolist() == true.to_numpy().tolist()


def test_row_order_does_not_sway_the_scores():
    matches = simulated_matches(6, 200, mislabelled=0.1)
    shuffled = matches.take(np.random.default_rng(0).permutation(len(matches)))
    pd.testing.assert_frame_equal(suspects(matches), suspects(shuffled))


def test_copies_of_a_weak_judge_do_not_outvote_the_panel():
    matches = simulated_matches(8, 400).to_pandas()
    copies = [matches[matches.judge == "judge-00"].assign(judge=f"copy-{n}") for n in range(10)]
    assert (suspects(pd.concat([matches, *copies])).score > 0.5).sum() <= 4


@pytest.mark.parametrize("judges", [1, 2])
def test_a_small_weak_panel_is_flagged_and_accuses_no_pair(judges):
    matches = simulated_matches(8, 200).to_pandas()
    found = audit(open_study(matches[matches.judge < f"judge-0{judges}"]))
    assert len(found.suspects) == 200
    assert max(found.suspects["score"].to_pylist()) < 0.5
    assert ["fewer than 5" in found.warnings[0], "stronger" in found.warnings[1]] == [True, True]


def test_judges_that_share_a_fault_do_not_convict_the_labels():
    matches = simulated_matches(8, 200).to_pandas()
    answer = {"verdict": "A", "flawed_round": 1, "failure_type": "evasion"}
    labels = ["label_verdict", "label_round", "label_type"]
    alike = matches[["judge", "pair_id", *labels]].assign(**answer)
    found = audit(open_study(alike))
    assert "likely wrong" not in found.finding and "share a fault" in found.warnings[0]
    assert not audit(open_study(simulated_matches(8, 600, mislabelled=0.15))).warnings


def test_the_command_scores_every_pair_and_its_sheet_reads_back(cli, tmp_path):
    matches = simulated_matches(6, 40).to_pandas()
    matches["pair_id"] = matches.pair_id.replace({"p00001": "=1+1", "p00002": "007"})
    matches.loc[matches.pair_id == "p00003", "status"] = "error"
    matches.to_parquet("matches.parquet")
    result = cli("audit", "matches.parquet", "--json", "--sheet", "sheet.csv")
    listed = json.loads(result.stdout)["suspects"]
    scores = [row["score"] for row in listed]
    assert {row["pair_id"] for row in listed} == set(matches.pair_id)
    assert scores == sorted(scores, reverse=True)
    assert '"=1+1"' not in (tmp_path / "sheet.csv").read_text()
    assert read_labels("sheet.csv") == {}

    save_label("sheet.csv", "=1+1", "noise")
    save_label("sheet.csv", "007", "clean")
    assert cli("audit", "matches.parquet", "--sheet", "sheet.csv").returncode == 2
    assert read_labels("sheet.csv") == {"=1+1": "noise", "007": "clean"}
    assert pd.read_csv("sheet.csv").score.tolist() == [round(score, 4) for score in scores]
    assert "noise" in cli("audit", "matches.parquet", "--labels", "sheet.csv", "--top", 40).stdout


@pytest.mark.parametrize("diagnosis", [[], ["flawed_round", "failure_type"]])
def test_the_label_follows_from_answers_and_credit(diagnosis):
    matches = simulated_matches(8, 400, mislabelled=0.08).to_pandas()
    if not diagnosis:
        matches["correct"] = matches.correct_verdict
    plain = ["judge", "pair_id", "verdict", "correct", *diagnosis]
    labels = ["label_verdict", "label_round", "label_type"][: 1 + len(diagnosis)]
    told, implied = suspects(matches[plain + labels]), suspects(matches[plain])
    if not diagnosis:
        pd.testing.assert_frame_equal(told, implied)
    wrong = told.pair_id[told.pair_id.str.endswith("!")]
    assert average_precision(implied.pair_id, wrong) > average_precision(told.pair_id, wrong) - 0.05


def test_singles_are_audited_and_reported(tmp_path):
    pairs = simulated_matches(8, 300, mislabelled=0.08).to_pandas()
    singles = pairs[["judge", "pair_id"]].assign(
        passed=pairs.verdict == "A", label_passed=pairs.label_verdict == "A"
    )
    found, expected = (
        suspects(singles),
        suspects(pairs[["judge", "pair_id", "verdict", "label_verdict"]]),
    )
    assert found.score.tolist() == pytest.approx(expected.score.tolist())
    assert set(found.planted_verdict) == {"pass", "fail"}
    assert "elo" not in write_report(open_study(singles), tmp_path / "report.html")
