import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binomtest

from rankjudge.probe.card import adapter_card
from rankjudge.probe.chart import accuracy_figure, chart_page
from rankjudge.probe.plan import make_plan
from rankjudge.probe.recipe import load_recipe
from rankjudge.probe.results import compare, summarise
from rankjudge.readers.taxonomy_files import default_taxonomy
from tests.support.pairs import make_pairs


def test_with_one_pair_a_document_the_test_is_mcnemars():
    first = np.array([[1] * 12 + [0] * 3 + [1] * 5], float)
    second = np.array([[0] * 12 + [1] * 3 + [1] * 5], float)
    found = compare(first, second, np.arange(20))
    assert found["p_value"] == pytest.approx(binomtest(12, 15).pvalue)
    assert found["significant"] and found["difference"] == pytest.approx(0.45)
    assert not compare(first, second, np.arange(20) // 10)["significant"]
    assert compare(first, first, np.arange(20))["p_value"] == 1


def test_a_difference_that_one_seed_reverses_is_not_significant():
    first, second = np.zeros((2, 2, 30))
    first[0], second[1, 0] = 1, 1
    found = compare(first, second, np.arange(30))
    assert found["p_value"] < 0.001 and not found["significant"]


def result_with(credit):
    pairs = make_pairs(150)
    elo = {pair.item_id: float(index) for index, pair in enumerate(pairs)}
    plan = make_plan(
        pairs, elo, {}, load_recipe(seeds=2, corrupt=0.5), lambda pair: 9, default_taxonomy()
    )
    ids = [pair.item_id for pair in plan.split.evaluation]
    matches = {}
    for arm in plan.arms:
        earned = [credit(arm, index) for index in range(len(ids))]
        matches[arm.name] = pa.table({"pair_id": ids, "correct": earned, "correct_type": earned})
    return plan, {"source": "made-up", **plan.to_dict(), **summarise(plan, matches)}


def test_the_summary_reaches_the_chart_and_the_card():
    plan, result = result_with(lambda arm, index: float(arm.band == "40-100" and index < 27))
    assert result["complete"] and result["significant"]
    assert "+90.0 points" in result["conclusion"] and "did not detect" not in result["conclusion"]
    joint, _ = accuracy_figure(result)["data"]
    assert joint["x"] == [0, 0, 0, 0.9, 0] and min(joint["error_x"]["array"]) > 0
    page = chart_page(result | {"notes": ["<b>mine</b>"]})
    assert "&lt;b&gt;mine" in page and "<script src" not in page
    card = adapter_card(plan.arms[-1], 1, result)
    assert 'base_model: "Qwen/Qwen3.5-4B"' in card and "wrong on purpose" in card
    row = next(row["joint"] for row in result["results"] if row["band"] == "40-100")
    assert row["low"] < 0.7  # Wilson's is 74.4%, but the three misses are on one document
    assert f"| 40-100, mean of 2 seeds | 90.0% ({row['low']:.1%} to {row['high']:.1%}) |" in card


def test_a_pair_that_one_model_was_not_scored_on_counts_for_none():
    _, result = result_with(lambda arm, i: None if (arm.band, i) == ("20-40", 0) else float(i == 0))
    assert (result["complete"], result["scored"]) == (False, 29)
    assert all(row["joint"]["accuracy"] == 0 for row in result["results"])
    assert "did not detect planted noise" in result["conclusion"]
