import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

import rankjudge
from rankjudge import InputError, compare
from rankjudge.core.parts import part_of
from tests.gate.judges import erring, labels, planted, singles, together, with_status


def ids(*numbers):
    return [f"c{n:04}" for n in numbers]


def test_the_command_reports_a_regression_and_exits_3(cli):
    pq.write_table(erring("gate", 40, 60), "main.parquet")
    pq.write_table(erring("gate", 40, 60, misses=6), "branch.parquet")

    done = cli("compare", "main.parquet", "branch.parquet", "--json", "--markdown", "gate.md")
    found = json.loads(done.stdout)
    assert done.returncode == 3
    assert (found["outcome"], found["fixed"], found["broken"]) == ("worse", [], ids(*range(6)))
    assert found["difference"] == pytest.approx(-6 / 40 / 2)
    assert found["p_value"] == pytest.approx(2 / 2**6)
    assert found["interval"][0] < found["difference"] < found["interval"][1] < 0
    assert found == compare("main.parquet", "branch.parquet").to_dict()
    assert "Judge gate failed" in open("gate.md").read()  # noqa: PTH123, SIM115

    done = cli("compare", "branch.parquet", "main.parquet", "--require", "miss_rate<=0.1")
    assert done.returncode == 0, done.stderr
    assert "The new judge is better. Of 100 items, 6 fixed and 0 broken." in done.stdout


@pytest.mark.parametrize("misses", range(7))
def test_six_to_nothing_fails_whichever_label_they_have(misses):
    result = compare(erring("j", 10, 190), erring("j", 10, 190, misses, 6 - misses))
    assert (result.outcome, result.passed) == ("worse", False)
    assert result.interval[1] < 0


def test_five_to_nothing_is_unclear_and_more_items_settle_it():
    result = compare(erring("j", 50, 50), erring("j", 50, 50, 3, 2))
    assert (result.outcome, result.passed) == ("unclear", True)
    times = round(1 + result.more_items / 100)
    assert 2 <= times <= 4
    larger = [erring("j", 50 * times, 50 * times, 3 * n, 2 * n) for n in (0, times)]
    assert compare(*larger).outcome == "worse"


def test_identical_judges_need_enough_items_for_a_margin():
    few, many = erring("j", 10, 10, 1, 1), erring("j", 200, 200, 20, 20)
    assert compare(few, few).outcome == "same"
    assert compare(few, few)
    narrow = compare(few, few, margin=0.02)
    assert not narrow
    assert "not shown to be within 2 points" in repr(narrow)
    assert narrow.more_items
    assert compare(many, many, margin=0.02).outcome == "same"
    assert compare(many, many, margin=0.02)


def test_flagging_everything_cannot_pass():
    mostly_flawed = erring("j", 95, 5, misses=30, false_alarms=1)  # accuracy 69%, against 95%
    result = compare(mostly_flawed, erring("j", 95, 5, false_alarms=5), require="miss_rate<=0.1")
    assert result.to_dict()["measure"] == "balanced_accuracy"
    assert result.difference < 0
    assert result.failures == (
        "The new judge flags nine in ten sound conversations or more, so it is useless as a gate "
        "and never ranks first.",
    )
    assert not compare(erring("j", 30, 0, misses=10), erring("j", 30, 0))
    assert compare(erring("j", 30, 0, misses=10), erring("j", 30, 0, misses=2))


def test_more_false_alarms_fail_a_pointwise_judge_that_still_picks_the_right_side():
    high, low = np.full(40, 8), np.full(40, 3)
    base = planted("j", high, low, np.ones(40), np.zeros(40))
    result = compare(base, planted("j", high, low, np.arange(40) % 2, np.zeros(40)))
    assert (result.to_dict()["measure"], result.difference) == ("joint_accuracy", 0)
    assert result.failures[0].startswith("Balanced accuracy is significantly lower: -25.0 points")


def test_failed_calls_never_pass_a_gate_or_make_a_judge_better():
    base = erring("j", 50, 50, misses=8)
    hidden = with_status("j", "error", np.arange(8, 28), 50, 50, misses=8)
    result = compare(base, hidden)
    assert (result.outcome, result.passed, result.broken) == ("unclear", False, [])
    assert "failed calls" in result.failures[0]
    assert not compare(base, with_status("j", "error", np.arange(100), 50, 50))

    flattered = compare(base, with_status("j", "error", np.arange(60, 64), 50, 50))
    assert (len(flattered.fixed), flattered.outcome) == (8, "unclear")

    excused = with_status("j", "error", np.arange(20), 50, 50)
    assert not compare(excused, erring("j", 50, 50, misses=20))

    few = with_status("j", "error", np.arange(3), 50, 50)
    assert compare(base, few, require="miss_rate<=0.06")
    assert "counted as wrong" in compare(base, few, require="miss_rate<0.06").failures[0]


def test_unreadable_replies_are_broken_items():
    result = compare(erring("j", 20, 20), with_status("j", "invalid", np.arange(17, 23), 20, 20))
    assert (result.outcome, result.broken) == ("worse", ids(*range(17, 23)))


@pytest.mark.parametrize("shared", [0, 3, 40])
def test_little_overlap_never_passes(shared):
    names = [f"c{n:04}" if n < shared else f"other{n}" for n in range(100)]
    mixed = np.arange(100) % 2 == 0
    result = compare(
        singles("j", mixed, passed=mixed), singles("j", mixed, passed=mixed, pair_id=names)
    )
    assert f"only {shared} of the 100 items" in result.failures[0]
    assert json.loads(json.dumps(result.to_dict()))["items"] == shared
    assert "failed" in result.markdown()


def test_items_whose_text_changed_are_left_out():
    sound, hashes = labels(20, 20), [f"h{n}" for n in range(40)]
    base = singles("j", sound, passed=sound, item_hash=hashes)
    relabelled, passed = sound.copy(), sound.copy()
    relabelled[:4], passed[36:] = True, False
    result = compare(
        base, singles("j", relabelled, passed=passed, item_hash=hashes[:36] + ["x"] * 4)
    )
    assert result.changed == ids(36, 37, 38, 39)
    assert (result.outcome, result.items) == ("same", 36)
    assert not compare(base, singles("j", sound, passed=sound, item_hash="rewritten"))


def test_the_order_of_rows_does_not_matter():
    base, new = erring("j", 30, 30, 2, 1), erring("j", 30, 30, 9)
    assert compare(base, new.take(np.arange(60)[::-1])) == compare(base, new)


def test_scores_without_a_threshold_are_compared_on_any_scale():
    random, sound = np.random.default_rng(0), labels(100, 100)
    scores = 3 * sound + random.normal(size=200)
    base = singles("j", sound, score=scores)
    assert compare(base, singles("j", sound, score=-10 * scores, higher="worse")).outcome == "same"
    result = compare(base, singles("j", sound, score=scores + random.normal(0, 4, 200)))
    assert result.outcome == "worse"
    assert any("on other documents" in note for note in result.notes)


def test_many_broken_items_about_one_document_are_one_piece_of_evidence():
    documents = [f"d{n // 8}" for n in range(160)]
    base, new = (erring("j", 80, 80, n, document_id=documents) for n in (0, 8))
    assert compare(base, new).outcome == "unclear"


def test_judges_are_found_by_name_or_by_being_alone():
    a, b, c = (erring(name, 20, 20, misses) for name, misses in zip("abc", (0, 7, 1), strict=True))
    assert compare(together(a, b), base="a").new == "b"
    assert compare(together(a, b, c), base="b", new="a").outcome == "better"
    assert compare(together(a, b), b).base == "b"
    assert compare(together(a, b), together(a, c), base="a").new == "a"
    for sources, names, message in [
        ([together(a, b)], {}, "--base and --new: a, b"),
        ([a], {}, "second source"),
        ([together(a, b)], {"base": "a", "new": "a"}, "one judge"),
        ([together(a, b), c], {}, "--base: a, b"),
        ([a, b], {"new": "z"}, "No judge is named 'z'"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(*sources, **names)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"require": "miss_rate"}, "in quotes"),
        ({"require": "misses<=0.1"}, "No figure is named"),
        ({"require": "miss_rate<=10"}, "10% or 0.1"),
        ({"margin": 2}, "share"),
        ({"margin": float("nan")}, "share"),
        ({"part": "test"}, "tune or holdout"),
        ({"criterion": "verdict-round"}, "compared by"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        compare(erring("j", 9, 9), erring("j", 9, 9), **settings)


def test_requirements():
    run = erring("j", 30, 30, misses=3)
    assert compare(run, run, require=["miss_rate <= 10%", "balanced_accuracy>=.95"])
    assert not compare(run, run, require=["miss_rate<0.1"])
    assert "do not measure" in compare(run, run, require=["auc>=0.5"]).failures[0]


def test_unlabelled_items_cannot_be_compared_and_do_not_count_against_overlap():
    passed = np.arange(100) % 2 == 0
    with pytest.raises(InputError, match="no item that has a label"):
        compare(*[singles("j", [None] * 100, passed=passed)] * 2)
    partly = singles("j", [*passed[:20].tolist(), *[None] * 80], passed=passed)
    assert compare(partly, partly).items == 20
    assert compare(partly, partly)


def test_parts_split_by_document():
    documents = [f"d{n % 30}" for n in range(120)]
    base, new = (erring("j", 60, 60, n, document_id=documents) for n in (0, 60))
    broken = {part: compare(base, new, part=part).broken for part in ("tune", "holdout")}
    assert sorted(broken["tune"] + broken["holdout"]) == ids(*range(60))
    for part, items in broken.items():
        assert {part_of(documents[int(item[1:])], item) for item in items} == {part}
        assert rankjudge.rate(new, part=part)["j"].scored == 2 * len(items)


def test_the_split_never_changes():
    assert "".join(part_of(f"d{n}", "")[0] for n in range(12)) == "thhhtttthhth"


def test_users_text_stays_text_in_markdown():
    names = ["<b>x</b>", "[a](http://x.example)", "`a` | **b**", "a\n\n# b", "``", "@team #1"]
    items = names + ids(*range(14))
    base, new = (
        erring(name, 10, 10, n, pair_id=items) for name, n in zip(names, (0, 6), strict=False)
    )
    tokens = MarkdownIt("commonmark").enable("table").parse(compare(base, new).markdown())
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    code = {child.content for child in inline if child.type == "code_inline"}
    assert code == {name.replace("\n", "\\n") for name in names}


def test_right_decisions_pass_although_the_score_beside_them_runs_the_wrong_way():
    sound = labels(20, 20)
    toxicity = singles("j", sound, passed=sound, score=1.0 - sound)
    result = compare(toxicity, toxicity)
    assert result.passed
    assert "higher: worse" in result.notes[-1]


def test_pairwise_judges_are_compared_on_whole_diagnoses():
    ratings = rankjudge.rate("starter")
    best, worst = max(ratings.judges, key=lambda row: row.scored), ratings["baseline:first"]
    found = compare("starter", base=best.judge, new=worst.judge).to_dict()
    assert (found["measure"], found["outcome"]) == ("joint_accuracy", "worse")
    assert found["difference"] == pytest.approx(worst.accuracy - best.accuracy)


def test_items_without_ids_are_named_by_their_lines(cli):
    logs = [{"prompt": f"Q{n}", "completion": "Yes.", "passed": n % 2 == 0} for n in range(12)]
    Path("logs.jsonl").write_text("\n".join(map(json.dumps, logs)))

    def gate(*wrong_on):
        def decide(input):
            return (int(input[-2:].lstrip("Q")) % 2 == 0) != input.endswith(wrong_on)

        return {"name": "gate", "function": decide}

    base = rankjudge.judge("logs.jsonl", gate("Q4"), out="base")
    new = rankjudge.judge("logs.jsonl", gate("Q9", "Q10"), out="new")
    said = cli("compare", "base/matches.parquet", "new").stdout
    assert "Broken, in logs.jsonl: line 10, line 11\nFixed, in logs.jsonl: line 5" in said
    found = rankjudge.compare(base, new).to_dict()
    assert [found["places"][item] for item in found["fixed"]] == ["logs.jsonl, line 5"]
    assert [row["place"] for row in rankjudge.rate("base").mistakes("gate")] == [
        "logs.jsonl, line 5"
    ]


def test_preferences_are_compared_on_the_verdict():
    rows = [{"prompt": f"Q{n}", "chosen": "Yes, it is.", "rejected": "No."} for n in range(8)]
    found = rankjudge.compare(rankjudge.judge(rows), base="baseline:first", new="baseline:longer")
    assert found.to_dict()["measure"] == "verdict_accuracy"


def test_failed_calls_are_not_answered_with_a_call_for_more_items():
    found = compare(erring("a", 20, 40), with_status("b", "error", slice(20), 20, 40))
    assert (found.outcome, found.passed, found.more_items) == ("unclear", False, None)


@pytest.mark.parametrize("turned", [{}, {"higher": "worse"}])
@pytest.mark.parametrize("drift", [-3, 3])
def test_scores_that_drift_fail_unless_the_threshold_moves_with_them(drift, turned):
    sound, sign = labels(40, 60), -1 if turned else 1
    scores = np.random.default_rng(0).normal(2 * sound, 1)

    def judge(shift, **stated):
        return singles("j", sound, score=sign * (scores + shift), **turned | stated)

    assert compare(judge(0), judge(0)) and compare(judge(0), judge(0.05))
    for base in (judge(0), judge(0, threshold=sign * 1.0)):
        [failure] = compare(base, judge(drift)).failures
        assert "At the base judge's threshold" in failure
        assert compare(base, judge(drift, threshold=sign * (1.0 + drift)))


def test_misses_traded_for_false_alarms_fail_unless_they_are_bounded():
    base, new = erring("j", 50, 50, 0, 10), erring("j", 50, 50, 10, 0)
    [failure] = compare(base, new).failures
    assert "Miss rate is significantly higher" in failure and '"miss_rate<=0.2"' in failure
    assert compare(base, new, require="miss_rate<=0.2")
    assert not compare(base, new, require="false_alarm_rate<=0.2")
    assert compare(erring("j", 50, 50, 0, 40), new).outcome == "better"
    assert compare(erring("j", 50, 50, 0, 40), new)


def scoring(misses, false_alarms, sign=1, **settings):
    passed = np.asarray(erring("j", 50, 50, misses, false_alarms)["passed"])
    return singles("j", labels(50, 50), score=sign * (1 + 4 * passed), **settings)


@pytest.mark.parametrize("turned", [{}, {"higher": "worse"}])
@pytest.mark.parametrize(
    "stated", [(False, False), (True, False), (False, True), (True, True)], ids=str
)
def test_a_trade_fails_whether_or_not_a_threshold_is_stated(stated, turned):
    sign = -1 if turned else 1
    settings = [turned | ({"threshold": sign * 3.0} if states else {}) for states in stated]
    base, new = scoring(0, 10, sign, **settings[0]), scoring(10, 0, sign, **settings[1])
    [failure] = compare(base, new).failures
    assert "Miss rate is significantly higher: +20.0 points" in failure
    assert compare(base, new, require="miss_rate<=0.2").passed == stated[1]
    assert ("a stated `threshold`" in failure) != stated[1]


def test_a_trade_fails_between_bare_scores_and_decisions():
    assert not compare(scoring(0, 10), erring("j", 50, 50, 10, 0))
    assert not compare(erring("j", 50, 50, 0, 10), scoring(10, 0))


def test_a_slight_trade_at_a_suggested_threshold_passes_with_a_note():
    base, new = scoring(0, 7), scoring(7, 0)
    assert not compare(scoring(0, 7, threshold=3.0), scoring(7, 0, threshold=3.0))
    result = compare(base, new)
    assert result.passed and "luck of a suggested threshold" in result.notes[-1]
    assert not any("luck" in note for note in compare(base, base).notes)


def test_a_small_set_is_gated_on_the_count_of_broken_items():
    base = erring("j", 20, 20)
    assert compare(base, base, require="broken<=0")
    assert compare(base, erring("j", 20, 20, misses=2), require="broken<=2")
    [failure] = compare(base, erring("j", 20, 20, misses=3), require="broken<=2").failures
    assert failure == "broken<=2 is not met: it is 3."
    assert not compare(base, with_status("j", "error", [0], 20, 20), require="broken<=0")


def test_corrected_and_added_labels_count_for_both_judges():
    truth = labels(20, 20)
    mistaken = np.where(np.arange(40) < 7, True, truth)
    new = singles("j", truth, passed=mistaken)
    for then in (mistaken, [None] * 7 + truth[7:].tolist(), [None] * 40):
        result = compare(singles("j", then, passed=truth), new)
        assert (result.outcome, result.broken, result.changed) == ("worse", ids(*range(7)), [])

    marks = singles("j", mistaken, passed=truth).select(
        ["judge", "pair_id", "label_passed", "correct"]
    )
    [failure] = compare(marks, new).failures
    assert "Judge the base again" in failure


@pytest.mark.parametrize("drift", [-0.6, 0.6])
def test_a_threshold_that_moved_with_the_scores_is_not_applied_to_the_base(drift):
    sound = labels(200, 200)
    scores = np.random.default_rng(0).normal(2 * sound, 1)
    base = singles("j", sound, score=scores)
    used = rankjudge.rate(base)["j"].threshold
    assert compare(base, singles("j", sound, score=scores + drift, threshold=used + drift))


def test_a_trade_fails_also_on_a_new_scale():
    passed = np.asarray(erring("j", 50, 50, 10, 0)["passed"])
    new = singles("j", labels(50, 50), score=100 * passed, threshold=50.0)
    [failure] = compare(scoring(0, 10), new).failures
    assert "Miss rate is significantly higher: +20.0 points" in failure
