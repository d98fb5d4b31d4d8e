import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score, roc_curve

from rankjudge import rate
from rankjudge.analysis import ANALYSES, open_study
from rankjudge.analysis.report import write_report
from rankjudge.rating.detection import balanced_accuracy
from tests.gate.judges import erring, labels, planted, singles, table, together, with_status


def test_known_rates_come_out_exactly():
    row = rate(erring("j", 40, 60, misses=10, false_alarms=6))["j"]
    assert (row.miss_rate, row.false_alarm_rate) == (0.25, 0.1)
    assert row.balanced_accuracy == pytest.approx(0.825)
    for name in ("miss_rate", "false_alarm_rate", "balanced_accuracy"):
        low, high = getattr(row, f"{name}_interval")
        assert low < getattr(row, name) < high
    assert (row.auc, row.threshold, row.flip_rate) == (None, None, None)


@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("higher", [None, "worse"])
def test_auc_and_the_curve_equal_scikit_learns(decimals, higher):
    sound = labels(45, 80)
    scores = (sound + np.random.default_rng(1).normal(size=125)).round(decimals)
    ratings = rate(singles("j", sound, score=-scores if higher else scores, higher=higher))
    assert ratings["j"].auc == pytest.approx(roc_auc_score(sound, scores), abs=1e-12)
    misses, passed, _ = roc_curve(sound, scores, drop_intermediate=False)
    curve = ratings.to_dict()["errors"]["j"]["curve"]
    assert [point["miss_rate"] for point in curve] == pytest.approx(misses[:0:-1])
    assert [point["false_alarm_rate"] for point in curve] == pytest.approx(1 - passed[:0:-1])


def test_the_sides_of_planted_pairs_are_singles_and_those_of_a_preference_are_not():
    good, bad = np.arange(20) % 5 + 5, np.arange(20) % 4 + 3
    judged = ("j", good, bad, good >= 6, bad >= 6)
    row = rate(planted(*judged))["j"]
    assert (row.miss_rate, row.false_alarm_rate) == (0.25, 0.2)
    assert row.auc == pytest.approx(roc_auc_score(labels(20, 20), np.append(bad, good)))
    assert rate(planted(*judged, label_round=None, label_type=None))["j"].miss_rate is None


@pytest.mark.parametrize("status", ["invalid", "truncated"])
def test_unreadable_replies_count_against_the_judge(status):
    row = rate(with_status("j", status, [0, 1, 39], 20, 20))["j"]
    assert (row.miss_rate, row.false_alarm_rate) == (0.1, 0.05)
    scores = np.array([np.nan, 1, 2, 3, 4, 5, 6, np.nan])
    statuses = np.where(np.isnan(scores), status, "ok")
    assert rate(singles("j", labels(4, 4), score=scores, status=statuses))["j"].auc == 9 / 16


def test_failed_calls_do_not_lift_a_judge():
    flaky = with_status("flaky", "error", np.arange(10), 30, 30)
    ratings = rate(together(flaky, erring("steady", 30, 30, misses=3)))
    assert [row.judge for row in ratings.judges] == ["steady", "flaky"]
    assert (ratings["flaky"].miss_rate, ratings["flaky"].failed) == (0, 10)


def test_on_singles_one_answer_for_everything_sits_at_chance_and_last():
    ratings = rate(
        together(
            erring("all", 90, 10, false_alarms=10),
            erring("none", 90, 10, misses=90),
            erring("fair", 90, 10, misses=27, false_alarms=2),
        )
    )
    assert (ratings.judges[0].judge, ratings.contenders.best) == ("fair", "fair")
    assert ratings["all"].accuracy > ratings["fair"].accuracy
    assert ratings["all"].balanced_accuracy == ratings["none"].balanced_accuracy == 0.5
    assert "flags_everything" in ratings["all"].flags
    assert "flags_nothing" in ratings["none"].flags


def flags_everything_on_pairs():
    high, low, swapped = np.full(60, 4), np.full(60, 2), np.arange(60) % 4 == 0
    good, bad = np.where(swapped, 3, 9), np.where(swapped, 8, 2)
    return together(
        planted("alarmist", high, low, np.zeros(60), np.zeros(60), cost_usd=0.001),
        planted("fair", good, bad, good > 5, bad > 5, cost_usd=0.01),
    )


def test_on_pairs_a_judge_that_flags_everything_does_not_lead():
    ratings = rate(flags_everything_on_pairs())
    assert ratings["alarmist"].accuracy == 1
    assert [(row.rank, row.judge) for row in ratings.judges] == [(1, "fair"), (2, "alarmist")]
    assert ratings.contenders.best == "fair"
    assert "alarmist" not in {*ratings.contenders.not_lower, *ratings.contenders.as_good}
    twice = [
        planted(n, np.full(9, 4), np.arange(9) % k, *np.zeros((2, 9)))
        for n, k in (("a", 2), ("b", 6))
    ]
    assert [row.rank for row in rate(together(*twice)).judges] == [None, None]


def test_a_suggested_threshold_is_scored_on_other_documents():
    """Each document has its own offset, which a threshold fitted to it would learn."""
    sound, document = np.arange(40) % 2 == 0, np.arange(40) // 20
    scores = sound + 10.0 * document
    row = rate(singles("j", sound, score=scores, document_id=document))["j"]
    assert row.balanced_accuracy == 0.5
    assert "held_out_threshold" in row.flags

    row = rate(singles("j", sound, score=2.0 + 6 * sound, document_id=document))["j"]
    assert (row.threshold, row.threshold_interval) == (5, (2, 8))
    assert (row.balanced_accuracy, row.accuracy) == (1, 1)


def test_a_stated_threshold_decides_and_a_better_one_is_suggested():
    sound = labels(30, 30)
    scores = np.where(sound, 9, np.where(np.arange(60) % 2, 7, 2))
    ratings = rate(singles("j", sound, score=scores, passed=scores >= 5, threshold=5))
    assert (ratings["j"].threshold, ratings["j"].miss_rate) == (5, 0.5)
    suggested = ratings.to_dict()["errors"]["j"]["suggested"]
    assert (suggested["threshold"], suggested["miss_rate"]) == (8, 0)


def test_too_few_documents_to_choose_a_threshold_leave_the_auc():
    row = rate(singles("j", labels(1, 9), score=np.arange(10)))["j"]
    assert (row.auc, row.miss_rate, row.threshold) == (1, None, None)
    assert "Set `threshold`" in row.reason


def test_a_score_that_runs_the_wrong_way_is_pointed_out_and_not_flipped():
    sound = labels(30, 30)
    scores = np.random.default_rng(0).normal(size=60) - 3 * sound
    row = rate(singles("toxicity", sound, score=scores))["toxicity"]
    assert row.auc < 0.1
    assert row.balanced_accuracy <= 0.5
    assert "higher: worse" in row.reason
    assert "wrong_way" in rate(singles("j", sound, passed=~sound))["j"].flags
    turned = rate(singles("j", sound, score=scores, higher="worse"))["j"]
    assert turned.balanced_accuracy > 0.85
    assert -2.5 < turned.threshold < -0.5


def test_repeats_are_not_more_evidence():
    sound = labels(20, 20)
    once = rate(singles("j", sound, passed=sound))["j"]
    often = rate(singles("j", sound, passed=sound, flip_rate=np.arange(40) % 4 / 6))["j"]
    assert often.miss_rate_interval == once.miss_rate_interval
    assert often.flip_rate == pytest.approx(0.25)


def test_misses_by_type_and_position_and_the_mistakes_themselves():
    flaws = {
        "label_type": ["evasion"] * 4 + ["fabricated_answer"] * 8 + [None] * 8,
        "label_round": [6] * 4 + [1, 3] * 4 + [None] * 8,
    }
    replies = [f"because {n}" for n in range(20)]
    ratings = rate(erring("j", 12, 8, 5, 1, n_rounds=6, reply=replies, **flaws))
    errors = ratings.to_dict()["errors"]["j"]
    assert [(r["failure_type"], r["miss_rate"]) for r in errors["misses_by_type"]] == [
        ("evasion", 1),
        ("fabricated_answer", 1 / 8),
    ]
    assert [(r["position"], r["miss_rate"]) for r in errors["misses_by_position"]] == [
        ("early", 0.25),
        ("middle", 0),
        ("late", 1),
    ]
    found = [(row["mistake"], row["reply"]) for row in ratings.mistakes("j")]
    assert found == [*(("miss", f"because {n}") for n in range(5)), ("false_alarm", "because 12")]


def test_each_domain_has_its_own_rates():
    domains = rate(erring("j", 20, 20, misses=1, domain=["a", "b"] * 20)).domains
    assert [board[0].miss_rate for board in domains.values()] == [0.1, 0]


def test_without_labels_there_are_flag_rates_and_agreement(cli):
    one, other = np.random.default_rng(0).random((2, 50)) < [[0.8], [0.6]]
    log = together(*(singles(n, [None] * 50, passed=p) for n, p in (("a", one), ("b", other))))
    pq.write_table(log, "log.parquet")
    found = json.loads(cli("rank", "log.parquet", "--json").stdout)["unlabelled"]
    assert [row["flag_rate"] for row in found["judges"]] == [np.mean(~one), np.mean(~other)]
    (agreement,) = found["agreement"]
    assert agreement["agreement"] == np.mean(one == other)
    assert agreement["kappa"] == pytest.approx(cohen_kappa_score(one, other))
    done = cli("rank", "log.parquet")
    assert f"{np.mean(~one):.1%}" in done.stdout
    assert "Elo" not in done.stdout


def test_unlabelled_pairs():
    said = {"a": ["A", "A", "B", "tie"], "b": ["A", "B", "B", "tie"]}
    found = rate(together(*(table(4, judge=n, verdict=v) for n, v in said.items()))).unlabelled
    assert [row["prefers_a"] for row in found["judges"]] == [0.625, 0.375]
    assert found["agreement"][0]["agreement"] == 0.75


def partly_labelled(**columns):
    """A tenth of the log fails. The judge flags all of that, and a fifth of the rest."""
    number = np.arange(2000)
    sound, passed = number % 10 > 0, (number % 10 > 0) & (number // 10 % 5 > 0)
    return singles("j", [*sound[:200].tolist(), *[None] * 1800], passed=passed, **columns)


def test_the_true_failure_rate_corrects_the_judges_own_figure():
    ratings = rate(partly_labelled())
    (row,) = ratings.unlabelled["judges"]
    assert (row["flag_rate"], row["failure_rate"]) == pytest.approx((0.28, 0.1))
    low, high = row["failure_rate_interval"]
    labels_alone = rate(erring("j", 200, 0, misses=20))["j"].miss_rate_interval
    assert labels_alone[0] < low < 0.1 < high < labels_alone[1]
    assert (ratings["j"].coverage, ratings["j"].scored) == (1, 200)
    assert "random" in ratings.unlabelled["note"]


def test_planted_flaws_give_no_failure_rate():
    built = partly_labelled(generator=["openai:writer"] * 200 + [None] * 1800)
    assert rate(built).unlabelled["judges"][0]["failure_rate"] is None


def test_a_judge_that_flags_everything_leads_no_headline_and_is_not_recommended():
    study = open_study(flags_everything_on_pairs())
    assert ANALYSES["elo"](study).finding.startswith("fair leads")
    assert ANALYSES["best_value"](study).finding.startswith("fair, the best judge")
    assert ANALYSES["cost_front"](study).table["judge"].to_pylist() == ["fair"]
    assert (
        "Of no use as a gate, giving nearly one answer: alarmist"
        in ANALYSES["error_rates"](study).finding
    )


def test_chance_is_not_first_even_above_worse_judges():
    worse = [erring(name, 30, 30, n, n) for name, n in (("bad", 17), ("worse", 20))]
    ratings = rate(together(erring("all", 30, 30, false_alarms=30), *worse))
    assert [row.judge for row in ratings.judges] == ["bad", "all", "worse"]


@pytest.mark.parametrize(
    ("matches", "shown"),
    [
        (
            flags_everything_on_pairs,
            {"error_rates", "error_curve", "misses_by_type", "misses_by_position", "mistakes"},
        ),
        (partly_labelled, {"error_rates", "flag_rates", "mistakes"}),
        (lambda: together(*(erring(n, 9, 9, 0, 9) for n in "ab")), {"error_rates", "mistakes"}),
        (lambda: singles("j", labels(1, 9), score=np.arange(10)), {"error_curve"}),
        (
            lambda: together(*(singles(n, [None] * 4, passed=[0, 1, 1, 1]) for n in "ab")),
            {"flag_rates", "agreement"},
        ),
    ],
)
def test_the_report_shows_what_the_matches_allow(matches, shown):
    absent = write_report(open_study(matches()), "report.html")
    assert {key for key, one in ANALYSES.items() if one.section == "Errors"} - set(absent) == shown


def test_a_folders_replies_stay_on_disk_until_a_mistake_is_shown(tmp_path):
    replies = [f"because {n}" for n in range(20)]
    both = together(*(erring(j, 12, 8, 2, 1, reply=[j + text for text in replies]) for j in "jk"))
    pq.write_table(both.take(np.arange(40)[::-1]), tmp_path / "matches.parquet")
    ratings = rate(tmp_path)
    assert not ratings.results.knows("reply")
    assert [row["reply"] for row in ratings.mistakes("k")] == [f"kbecause {n}" for n in (0, 1, 12)]


@pytest.mark.parametrize("reads", [0, 0.01, 0.03, 0.1])
def test_errors_that_cancel_on_twins_do_not_make_a_certainty(reads):
    """The judge reads the evidence of a few twins, and answers both of any other alike."""
    random, count, covered = np.random.default_rng(0), 80, []
    flawed, twin = np.arange(2 * count) % 2 == 0, np.arange(2 * count) // 2
    for _ in range(300):
        flagged = np.where(
            random.random(count)[twin] < reads, flawed, random.random(count)[twin] < 0.3
        )
        found = balanced_accuracy((flagged != flawed) * 1.0, flawed, twin)
        assert found.low < found.value - 0.005 and found.value + 0.005 < found.high
        covered.append(found.low <= (1 + reads) / 2 <= found.high)
    assert np.mean(covered) >= 0.92
