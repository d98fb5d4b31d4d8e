import dataclasses
import json
import tracemalloc

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from rankjudge import InputError, rate
from rankjudge.rating.simulate import simulate
from rankjudge.readers.matches import read_matches
from tests.support.frames import frame

PANEL = [1800, 1600, 1590, 1300]
both_methods = pytest.mark.parametrize("method", ["calibrated", "paper"])


def as_json(ratings):
    result = ratings.to_dict()
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert "nan" not in repr(ratings)
    return result


@both_methods
@pytest.mark.parametrize(("judges", "missing"), [(PANEL, 0.2), (PANEL * 20, 0.93)])
def test_row_order_changes_no_digit(method, judges, missing):
    matches = frame(simulate(judges, 200, missing=missing, orders=3))
    matches["domain"] = matches.pair_id.str[-1].map(lambda digit: "ab"[int(digit) % 2])
    matches["cost_usd"] = np.random.default_rng(0).random(len(matches))
    shuffled = matches.sample(frac=1, random_state=1)
    assert as_json(rate(shuffled, method=method)) == as_json(rate(matches, method=method))


@both_methods
def test_judges_names_do_not_move_the_cut(method):
    credit = simulate(PANEL, 200, missing=0.2)
    one, other = (rate(frame(credit, list(names)), method=method) for names in ("abcd", "zyxw"))
    assert (one.fates["trimmed"] == other.fates["trimmed"]).all()
    assert one["a"].elo == pytest.approx(other["z"].elo)


def test_every_kind_of_table_and_repeated_rows_give_the_same_ratings():
    matches = frame(simulate(PANEL, 60))
    matches.to_csv("matches.csv", index=False)
    records = matches.to_dict("records")
    tables = [pa.Table.from_pylist(records), datasets.Dataset.from_list(records), records * 2]
    for table in [*tables, "matches.csv", ["matches.csv", "matches.csv"]]:
        assert rate(table).judges == rate(matches).judges


def test_curation_is_counted_and_accuracy_ignores_it():
    credit = np.r_[simulate(PANEL, 200), [[1, np.nan, np.nan, np.nan]]]
    ratings = rate(frame(credit))
    solved = credit[:200].sum(axis=1)
    mixed = int(((solved > 0) & (solved < 4)).sum())
    assert ratings.curation == {
        "pairs": 201,
        "kept": mixed - round(0.05 * mixed),
        "trimmed": round(0.05 * mixed),
        "all_right": (solved == 4).sum(),
        "all_wrong": (solved == 0).sum(),
        "too_few_judges": 1,
    }
    assert ratings["j0"].accuracy == credit[:, 0].mean()
    assert ratings["j1"].coverage == 200 / 201
    pairs = pd.DataFrame(as_json(ratings)["pairs"])
    assert pairs.elo.dropna().is_monotonic_decreasing
    assert pairs[pairs.reason == "trimmed"].elo.min() >= pairs[pairs.kept].elo.max()
    assert (pairs.elo.notna() == (pairs.kept | (pairs.reason == "trimmed"))).all()


def test_domains_are_refitted_after_the_global_cut():
    matches = pd.concat(
        [
            frame(simulate(PANEL, 150), prefix="m").assign(domain="med"),
            frame(simulate(PANEL[::-1], 150, seed=1), prefix="f").assign(domain="fin"),
        ]
    )
    ratings = rate(matches)
    kept = [pair["pair_id"] for pair in ratings.pairs if pair["kept"] and pair["domain"] == "fin"]
    alone = rate(matches[matches.pair_id.isin(kept)], trim=0)
    assert [(row.judge, row.elo, row.ci95) for row in ratings.domains["fin"]] == [
        (row.judge, row.elo, row.ci95) for row in alone.judges
    ]
    assert ratings.domains["med"][0].judge == "j0" and ratings.domains["med"][0].scored == 150


def test_the_paired_test_sees_what_overlapping_intervals_hide():
    credit = simulate([1500, 1500, 1400], 400)
    credit[:, 1] = credit[:, 0]
    credit[np.flatnonzero(credit[:, 0])[:12], 1] = 0
    ratings = rate(frame(credit), trim=0)
    first, second, comparison = ratings["j0"], ratings["j1"], ratings.compare("j0", "j1")
    assert first.elo - first.ci95 < second.elo + second.ci95
    assert comparison.significant and ratings.neighbours[0].significant
    assert comparison.p_value == pytest.approx(stats.binomtest(12, 12).pvalue)
    assert ratings.compare("j1", "j0").difference == -comparison.difference
    assert ratings.compare("j0", "j0").p_value == 1
    with pytest.raises(InputError, match="No judge is named 'j9'"):
        ratings.compare("j0", "j9")


@both_methods
@pytest.mark.parametrize(
    ("credit", "flags"),
    [
        ([[1], [0], [0.5]], [["alone"]]),
        ([[1, 1], [0, 0]], [["no_informative_pair"]] * 2),
        ([[1, np.nan], [np.nan, 0]], [["no_informative_pair"]] * 2),
        ([[1, 0]], [["unbeaten"], ["winless"]]),
        ([[1, 1, 0], [1, 0, 1]] * 20, [["unbeaten"], [], []]),
        ([[1, 1, 0], [1, 0, 0]] * 20, [["unbeaten"], ["separated"], ["winless"]]),
        ([[0.5, 0.5]] * 5, [[], []]),
    ],
)
def test_degenerate_results_are_finite_or_explained(credit, flags, method):
    judges = as_json(rate(frame(credit), method=method))["judges"]
    assert [row["flags"] for row in judges] == flags
    for row in judges:
        assert (row["elo"] is None) == (row["flags"] in (["alone"], ["no_informative_pair"]))
        assert bool(row["reason"]) == bool(row["flags"]) and row["accuracy"] is not None


@both_methods
def test_disconnected_groups_are_rated_apart(method):
    big, small = frame(simulate(PANEL, 100)), frame(simulate(PANEL[:2], 100), ["a", "b"], "q")
    ratings = rate(pd.concat([big, small]), method=method)
    assert [row.group for row in ratings.judges] == [1, 1, 1, 1, 2, 2]
    assert all("disconnected" in row.flags for row in ratings.judges)
    assert ratings["a"].elo == pytest.approx(rate(small, method=method)["a"].elo)
    across = ratings.compare("a", "j0")
    assert across.difference is None and across.reason and not across.significant
    result = as_json(ratings)
    assert len(result["neighbours"]) == 4
    assert result["eip"]["judges"] is None and result["eip"]["reason"]


def test_statuses_costs_criteria_and_score_gaps_are_tallied():
    columns = "judge pair_id status correct correct_verdict label_verdict score_a score_b cost_usd"
    rows = [
        ("a", "1", "ok", 1, 1, "A", 9, 4, 0.5),
        ("a", "2", "ok", 0, 1, "B", 5, 6, 0.25),
        ("a", "3", "invalid", 0, 0, "A", None, None, 0.25),
        ("a", "4", "truncated", None, None, "A", None, None, 1.0),
        ("b", "1", "ok", 0, 0, "A", None, None, None),
        ("c", "1", "error", None, None, "A", None, None, None),
    ]
    matches = pd.DataFrame(rows, columns=columns.split())
    ratings = rate(matches)
    a = ratings["a"]
    assert (a.scored, a.coverage, a.invalid, a.invalid_rate) == (
        4,
        1,
        1,
        1 / 4,
    ) and a.truncated == 1
    assert (a.accuracy, a.verdict_accuracy, a.round_accuracy) == (1 / 4, 2 / 4, None)
    assert (a.score_gap, a.cost_usd, a.cost_per_match_usd) == (3, 2, 0.5)
    assert ratings["b"].cost_usd is None
    assert as_json(ratings)["judges"][-1]["flags"] == ["unscored"]
    assert rate(matches, criterion="verdict")["a"].accuracy == 2 / 4
    assert ratings.to_pandas().judge.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "elo"}, "calibrated, paper"),
        ({"criterion": "round"}, "joint, verdict-round, verdict"),
        ({"criterion": "verdict"}, "can be rated by: joint"),
        ({"trim": 5}, "such as 0.05"),
        ({"trim": float("nan")}, "such as 0.05"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        rate(frame([[1, 0]]), **settings)


def test_ratings_are_frozen_and_record_their_settings():
    ratings = rate(frame([[1, 0]]), method="paper")
    assert (ratings.method, ratings.trim, ratings.criterion) == ("paper", 0.05, "joint")
    with pytest.raises(dataclasses.FrozenInstanceError):
        ratings.trim = 0


def test_the_default_trim_follows_the_source():
    source = read_matches(frame(simulate(PANEL, 100)))
    already_cut = dataclasses.replace(source, already_cut=True)
    assert rate(already_cut).curation["trimmed"] == 0
    assert rate(already_cut, trim=0.1).curation["trimmed"] > 0
    assert rate(dataclasses.replace(source, rating={"trim": 0.2})).trim == 0.2


@pytest.mark.parametrize(("pairs", "significant"), [(5, False), (6, True), (40, True)])
def test_a_clean_sweep_gets_the_exact_sign_test(pairs, significant):
    ratings = rate(frame([[1, 0]] * pairs), trim=0)
    for order in (("j0", "j1"), ("j1", "j0")):
        comparison = ratings.compare(*order)
        assert comparison.p_value == pytest.approx(2 / 2**pairs, rel=1e-9)
        assert comparison.significant == significant


def test_sparse_results_are_never_laid_out_as_pairs_by_judges():
    judges, pairs, random = 300, 20_000, np.random.default_rng(0)
    judge = (random.integers(judges, size=pairs) + np.array([[0], [1], [17]])) % judges
    columns = {"judge": judge.ravel(), "pair_id": np.tile(np.arange(pairs), 3)}
    matches = pa.table(columns | {"correct": random.integers(2, size=judge.size)})
    rate(matches[:10])  # imports are not the point
    tracemalloc.start()
    try:
        board = rate(matches).to_dict()["judges"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert all(row["elo"] for row in board) and peak < 8 * judges * pairs
