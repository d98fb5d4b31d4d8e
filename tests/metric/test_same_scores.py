"""One table scores the same through the metric, an upload and a function judge."""

import json
from dataclasses import replace
from pathlib import Path

import evaluate
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rankjudge
from rankjudge import InputError
from rankjudge.core.records import Label
from rankjudge.metric.uploads import score_file
from rankjudge.readers.sources import open_source
from tests.release.sources import agent_logs
from tests.support.pairs import make_pairs

PAIRS, LOGS = make_pairs(36), agent_logs(36)
PREFERENCES = [replace(pair, label=Label(pair.label.verdict)) for pair in PAIRS]
FIGURES = ("accuracy", "joint_accuracy", "verdict_accuracy", "invalid_rate", "truncated_rate")
FIGURES += ("scored", "failed", "miss_rate", "false_alarm_rate", "auc")
DIAGNOSIS = {"verdict": "B", "flawed_round": 2, "failure_type": "evasion"}
ANSWER = json.dumps(DIAGNOSIS)


def label(item):
    return {name: value for name, value in vars(item.label).items() if value is not None}


def statuses(item, n):
    return {"reply": json.dumps(label(item)), "status": ("ok", "ok", "truncated", "error")[n % 4]}


# The items, each one's row, and the accuracy that the table deserves.
TABLES = {
    "labels beside a refusal": (PAIRS, lambda i, n: label(i) | {"reply": "I cannot say"}, 0),
    "labels beside no reply": (PAIRS, lambda i, n: label(i) | {"reply": None}, 0),
    "labels beside some replies": (
        PAIRS,
        lambda i, n: label(i) | {"reply": json.dumps(label(i)) if n < 9 else None},
        0.25,
    ),
    "a single's label beside a refusal": (LOGS, lambda i, n: label(i) | {"reply": "Hm."}, 0),
    "cut replies and failed calls": (PAIRS, statuses, 2 / 3),
    "a round too late": (
        PAIRS,
        lambda i, n: label(i) | {"flawed_round": 9} if n < 9 else label(i),
        0.75,
    ),
    "verdicts alone": (PAIRS, lambda i, n: {"verdict": i.label.verdict}, 1),
    "verdicts in words": (PAIRS, lambda i, n: {"reply": f"[[{i.label.verdict}]]"}, 1),
    "a verdict where it is unsure": (
        PAIRS,
        lambda i, n: label(i) if n < 18 else {"verdict": i.label.verdict},
        0.5,
    ),
    "diagnoses of preferences": (PREFERENCES, lambda i, n: DIAGNOSIS, 0.5),
    "pass or fail": (
        LOGS,
        lambda i, n: {"reply": "PASS" if i.label.passed or n < 9 else "FAIL"},
        33 / 36,
    ),
    "ones and zeros": (LOGS, lambda i, n: {"score": int(i.label.passed)}, 1),
    "scores": (LOGS, lambda i, n: {"score": 5 * i.label.passed + n % 2 / 10}, 1),
}


def panel_of(items):
    constant = {
        "name": "constant",
        "function": lambda asked: DIAGNOSIS if items[0].is_pair else True,
    }
    rankjudge.judge(items, constant, out="panel", progress=False)
    return open_source("panel")


@pytest.mark.parametrize("case", TABLES)
def test_one_table_scores_the_same_everywhere(case):
    items, cells, accuracy = TABLES[case]
    rows = {i.item_id: {"pair_id": i.item_id} | cells(i, n) for n, i in enumerate(items)}
    function = {"name": "f", "function": lambda asked: rows[asked["pair_id"]]}
    judged = rankjudge.judge(items, function, out="run", progress=False, keep_going=True)
    expected = judged.ratings["f"]
    assert expected.accuracy == pytest.approx(accuracy)

    table = pd.DataFrame(rows.values())
    table.to_csv("mine.csv", index=False)
    results = [
        rankjudge.score(list(rows.values()), [item.row() for item in items]),
        rankjudge.score(table, items),
        score_file(Path("mine.csv"), panel_of(items)),
    ]
    for result in results:
        found = {name: result.get(name) for name in FIGURES}
        assert found == pytest.approx({name: getattr(expected, name) for name in FIGURES})
        assert result["accuracy_interval"] == pytest.approx(expected.accuracy_interval)


def test_giving_up_does_not_lift_a_judge(tmp_path):
    honest = [
        label(pair) if n % 2 else DIAGNOSIS | {"verdict": "AB"[pair.label.verdict == "A"]}
        for n, pair in enumerate(PAIRS)
    ]
    cut = {
        "choices": [{"finish_reason": "length", "message": {"role": "assistant", "content": "{"}}]
    }
    copies = {
        name: [answer if n % 2 else instead for n, answer in enumerate(honest)]
        for name, instead in (("cut", cut), ("failed", TimeoutError()))
    }
    metric = evaluate.load(rankjudge.METRIC, cache_dir=str(tmp_path))
    metric.add_batch(predictions={"honest": honest} | copies, references=PAIRS)
    figures = metric.compute(panel=panel_of(PAIRS))["by_judge"]
    assert (figures["cut"]["accuracy"], figures["cut"]["truncated_rate"]) == (0.5, 0.5)
    assert (figures["failed"]["failed"], figures["failed"]["cautious_accuracy"]) == (18, 0.5)
    assert figures["failed"]["rank"] >= figures["honest"]["rank"] == figures["cut"]["rank"]


@pytest.mark.parametrize(
    "prediction",
    [
        {"role": "assistant", "content": "", "reasoning_content": ANSWER},
        {
            "choices": [
                {"finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}
            ]
        },
        [
            {
                "generated_text": [
                    {"role": "user", "content": "?"},
                    {"role": "assistant", "content": ANSWER},
                ]
            }
        ],
    ],
)
def test_replies_as_servers_and_pipelines_wrap_them(prediction):
    assert rankjudge.score([prediction], [DIAGNOSIS])["joint_accuracy"] == 1


def test_intervals_are_clustered_by_document():
    # The judge is right on all of a document's pairs, or on none.
    verdicts = ["AB"[(p.label.verdict == "B") == (n // 3 % 2)] for n, p in enumerate(PAIRS)]
    rows = [pair.row() for pair in PAIRS]
    low, high = rankjudge.score(verdicts, rows)["accuracy_interval"]
    alone = rankjudge.score(verdicts, [row["verdict"] for row in rows])["accuracy_interval"]
    assert high - low > 1.5 * (alone[1] - alone[0])


def test_scores_with_a_stated_threshold_and_other_column_names():
    table = pd.DataFrame(
        {"reward": [True] * 6 + [False] * 4, "risk": [1, 1, 2, 3, 3, 4, 2, 4, 5, 5]}
    )
    names = {"passed": "reward", "score": "risk"}
    result = rankjudge.score(table, table, columns=names, threshold=3, higher="worse")
    assert (result["miss_rate"], result["false_alarm_rate"]) == pytest.approx((1 / 4, 1 / 6))
    assert result["auc"] == pytest.approx(roc_auc_score(~table["reward"], table["risk"]))
    assert rankjudge.score([True] * 10, table["reward"])["balanced_accuracy"] == 0.5


def test_messages_for_any_item():
    (single, preference) = rankjudge.judge_messages([LOGS[0], PREFERENCES[0]])
    assert "Tool call 1 (refund)" in single[-1]["content"]
    assert "flawed_round" not in str(preference)
    named = rankjudge.judge_messages(
        [{"log": LOGS[0].conversations[0]}], columns={"messages": "log"}
    )
    assert named == [single]


@pytest.mark.parametrize(
    ("sheet", "accuracy"),
    [
        ("\ufeffMy results\r\nPair ID;Verdict;Worst round;Problem type;Reply\r\n"
         "pair-0000;a;1,00E+00;A;\r\n\r\npair-0001;;;;No idea\r\n", 0.5),
        ("pair_id;reply;verdict;flawed_round;failure_type\n"
         "pair-0000; ;A;1,0;self_contradiction\npair-0001; ;A;1,0;evasion\n", 0.5),
    ],
)  # fmt: skip
def test_an_upload_as_a_spreadsheet_saves_it(sheet, accuracy):
    Path("mine.csv").write_text(sheet, newline="")
    assert score_file(Path("mine.csv"), panel_of(PAIRS))["joint_accuracy"] == accuracy


def test_an_upload_with_two_answers_for_one_item_is_refused():
    Path("twice.csv").write_text("id,said\npair-0000,one\npair-0000,two\n")
    with pytest.raises(InputError, match="line 3: item 'pair-0000' already has another"):
        score_file(Path("twice.csv"), panel_of(PAIRS), columns={"pair_id": "id", "reply": "said"})
