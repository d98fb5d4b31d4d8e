import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pyarrow as pa
import pytest
from scipy import stats

from rankjudge import rate
from rankjudge.analysis import ANALYSES, open_study
from rankjudge.analysis.audit import audit
from tests.support.panels import simulated_matches
from tests.support.tables import upstream_match


@pytest.fixture
def matches():
    return simulated_matches(8, 600).to_pandas()


def table(key, matches, *judges, **settings):
    return ANALYSES[key](open_study(matches, **settings), *judges).table.to_pandas()


def shown(study):
    keys = set()
    for key, analysis in ANALYSES.items():
        exhibit = analysis(study)
        if exhibit.absent:
            assert exhibit.absent.endswith(".") and exhibit.figure is None
            continue
        keys.add(key)
        assert len(exhibit.table)
        if analysis.chart:
            assert go.Figure(exhibit.chart).data  # checked against plotly's schema
    assert len(audit(study).suspects) == len(study.results.pair_ids)
    return keys


def test_everything_shows_on_a_full_run_and_inside_a_domain(matches):
    candidate = {"candidate_id": "c", "domain": "ml", "failure_type": "x", "user_behavior": "y"}
    checks = pa.Table.from_pylist(
        [candidate | {"check": "coherence", "passed": True, "repairs": 0}]
    )
    study = open_study(matches, labels={"p00002": "noise"}).view(verification=checks)
    on_pairs = {key for key, analysis in ANALYSES.items() if analysis.section != "Errors"}
    assert shown(study) == shown(study.view(domain="ml", criterion="verdict")) == on_pairs
    assert study.view(domain="ml").board == study.ratings.domains["ml"]


def test_plain_matches_show_what_they_can(public_data):
    study = open_study(public_data / "llmbar" / "matches.csv")
    assert shown(study) == {
        *("elo", "elo_by_domain", "head_to_head", "curation", "difficulty_by_domain"),
        *("rank_agreement", "subsample_stability"),
    }
    assert ANALYSES["cost_front"](study).absent == "The matches record no cost."


def results(**judges):
    return [
        {"judge": judge, "pair_id": f"p{n}", "correct": mark, "cost_usd": 0}
        for judge, marks in judges.items()
        for n, mark in enumerate(marks)
        if mark != " "
    ]


@pytest.mark.parametrize(
    "rows",
    [
        results(a="1"),
        results(a="11", b="11"),
        results(a="111", b="000"),
        results(a="101   ", b="011   ", c="   110", d="   010", e="-"),
        [upstream_match("a"), upstream_match("b", answer="A", correct=False)],
    ],
)
def test_degenerate_panels_give_tables_or_sentences(rows):
    assert "curation" in shown(open_study(rows))


def test_the_front_agrees_with_brute_force():
    matches = simulated_matches(20, 150)
    assert table("best_value", matches).judge[0] == rate(matches).judges[0].judge
    for row in (front := table("cost_front", matches)).itertuples():
        beaten = (front.elo >= row.elo) & (front.cost_per_match_usd < row.cost_per_match_usd)
        assert row.on_front == (not beaten.any())


def test_a_judge_that_loses_every_pair_is_not_level_with_the_best():
    rows = results(good="1" * 9, bad="0" * 9)
    rows = [
        row
        | {"cost_usd": int(row["correct"]), "domain": "few" if row["pair_id"] < "p2" else "many"}
        for row in rows
    ]
    for domain, apart in {None: True, "many": True, "few": False}.items():
        study = open_study(rows, trim=0).view(domain=domain)
        value = ANALYSES["best_value"](study).finding
        assert value.startswith("good") and ("More pairs are needed" in value) != apart
        assert (": significant" in ANALYSES["head_to_head"](study).finding) == apart


def test_a_front_names_what_it_leaves_out(matches):
    assert ANALYSES["cost_front"](open_study(matches)).finding is None
    matches.loc[matches.judge > "judge-05", "cost_usd"] = None
    finding = ANALYSES["cost_front"](open_study(matches)).finding
    assert "2 of the 8 judges, the best one (judge-07)" in finding


def test_failure_tables_agree_with_pandas(matches):
    own = matches[matches.judge == "judge-02"]
    shares = [own[column].value_counts(normalize=True) for column in ("failure_type", "label_type")]
    bias = table("class_bias", matches).query("judge == 'judge-02'").set_index("failure_type")
    assert bias.bias_points.to_dict() == pytest.approx((100 * (shares[0] - shares[1])).to_dict())
    counts = table("confusion", matches, "judge-02")["count"]
    assert counts.tolist() == pd.crosstab(own.label_type, own.failure_type).stack().tolist()
    weakest = table("weakest_types", matches, "judge-02").accuracy
    assert weakest.tolist() == pytest.approx(sorted(own.groupby("label_type").correct.mean()))
    grid = matches.pivot(index="pair_id", columns="judge", values="correct")
    duel = table("head_to_head", matches, "judge-02", "judge-05")
    assert duel.only_other.sum() == (grid["judge-05"] > grid["judge-02"]).sum()


def test_a_domain_of_a_ragged_panel_agrees_with_pandas(matches):
    matches = matches.sample(frac=0.8, random_state=0)
    ratings, study = rate(matches), open_study(matches).view(domain="med")
    pairs = pd.DataFrame(ratings.pairs).query("domain == 'med'").set_index("pair_id")
    own = matches[matches.domain == "med"]
    rated = own[own.pair_id.map(pairs.kept)]

    def found(key, *index):
        return ANALYSES[key](study).table.to_pandas().set_index(list(index)).sort_index()

    def elo(rows):
        plain = rows[["judge", "pair_id", "correct"]]
        return rate(plain, trim=0).to_pandas().set_index("judge").elo.sort_index()

    def same(ours, naive):
        assert ours.to_dict() == pytest.approx(naive.to_dict(), abs=1e-3)

    same(found("elo", "judge").elo, elo(rated))
    same(found("elo_by_domain", "domain", "judge").loc["med"].lead, elo(rated) - elo(rated).mean())
    accuracy = own.groupby(["judge", "label_type"]).correct.mean()
    same(found("accuracy_by_type", "judge", "failure_type").accuracy, accuracy)
    fates = found("curation", "domain").loc["med"]
    same(fates[fates > 0], pairs.reason.fillna("kept").value_counts())
    by_type = pairs.elo[pairs.kept].groupby(own.groupby("pair_id").label_type.first())
    same(found("difficulty_by_type", "group").q3, by_type.quantile(0.75))
    right = own.groupby(["label_verdict", "judge"]).correct_verdict.mean()
    same(found("position_bias", "judge").lean_points, 100 * (right["A"] - right["B"]))

    written = rated.generator == "hf:lab/writer"
    on, off = elo(rated[written]), elo(rated[~written])
    gain = on - off  # measured against the mean of the seven other judges
    gains = found("self_preference", "generator", "judge").loc["hf:lab/writer"].elo_gain
    same(gains, gain - (gain.sum() - gain) / 7)
    kendall = found("rank_agreement", "comparison").kendall
    for name, sides in {
        "Without the cut": (elo(rated), elo(own)),
        "Pairs by hf:lab/writer against the rest": (on, off),
    }.items():
        assert kendall[name] == pytest.approx(stats.kendalltau(*sides).statistic)


def test_position_bias_in_both_orders(public_data):
    votes = pd.read_csv(public_data / "llmbar" / "votes.csv")
    own = votes[votes.judge == "LLaMA2/CoT"]
    row = table("position_bias", votes).set_index("judge").loc["LLaMA2/CoT"]
    assert row.favours_first == ((own.verdict == "A") & (own.verdict_swapped == "B")).mean()
    parsed = own.dropna(subset=["verdict", "verdict_swapped"])
    first = pd.concat([parsed.verdict == "A", parsed.verdict_swapped == "B"])
    assert row.lean_points == pytest.approx(100 * (first.mean() - (~first).mean()))
    assert row[
        ["consistent", "favours_first", "favours_second", "unparsed"]
    ].sum() == pytest.approx(1)


def test_position_bias_in_one_order_ignores_lopsided_labels():
    labels = "AAAAAAAABB"
    rows = [
        {"judge": judge, "pair_id": n, "label": label, "verdict": verdict}
        for judge, verdicts in {"right": labels, "first": "A" * 10}.items()
        for n, (label, verdict) in enumerate(zip(labels, verdicts, strict=True))
    ]
    found = table("position_bias", rows).set_index("judge")
    assert found.lean_points.to_dict() == {"right": 0, "first": 100}
    assert not found.significant.any()  # two pairs of one side show nothing


def test_self_preference_finds_a_planted_one_and_not_easier_pairs(matches):
    def gain(frame):
        plain = frame[["judge", "pair_id", "correct", "generator", "model"]]
        return table("self_preference", plain, trim=0).query("own").iloc[0]

    its_pairs = matches.generator.str.endswith("judge-07")
    ease = matches.groupby("pair_id").correct.transform("mean")
    easier = gain(matches[~its_pairs | (ease > 0.5)])
    assert easier.judge == "judge-07" and abs(easier.elo_gain) < easier.ci95
    matches.loc[
        ~its_pairs & (matches.judge == "judge-07") & (matches.index % 3 == 0), "correct"
    ] = 0
    planted = gain(matches)
    assert planted.elo_gain > planted.ci95 and planted.rank_on < planted.rank_elsewhere


def test_rank_correlations_agree_with_scipy():
    matches = simulated_matches(12, 60).to_pandas()
    number = matches.judge.str[-2:].astype(int)
    matches["model"], matches["protocol"] = (
        number // 2,
        np.where(number % 2, "pairwise", "pointwise"),
    )
    joint, verdict = (
        rate(matches, criterion=criterion).to_pandas().sort_values("judge").elo
        for criterion in ("joint", "verdict")
    )
    found = table("rank_agreement", matches).set_index("comparison")
    expected = {
        "Criterion: verdict": (joint, verdict),
        "Pairwise against pointwise": (joint[1::2], joint[::2]),
    }
    for name, sides in expected.items():
        assert found.spearman[name] == pytest.approx(stats.spearmanr(*sides).statistic)
        assert found.kendall[name] == pytest.approx(stats.kendalltau(*sides).statistic)
    means = table("subsample_stability", matches).query("statistic == 'kendall'")["mean"]
    assert means.is_monotonic_increasing


def test_noise_accumulates_from_the_hardest_pair():
    matches = simulated_matches(8, 600, mislabelled=0.05)
    labels = {p: "noise" if "!" in p else "clean" for p in matches["pair_id"].to_pylist()}
    curve = table("noise_over_elo", matches, labels=labels)
    noise = list(labels.values()).count("noise")
    assert curve.iloc[-1][["clean", "noise"]].tolist() == [600 - noise, noise]
    assert curve.noise[0] > 0.7 * noise and curve.clean[0] < 100
