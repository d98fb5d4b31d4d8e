import json
import subprocess
import sys
from pathlib import Path

import datasets
import evaluate
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import BaseModel

import rankjudge
from rankjudge import InputError
from rankjudge.core.records import Answer, items_table
from rankjudge.core.text import digest
from rankjudge.metric.uploads import score_file
from rankjudge.readers.sources import open_source
from tests.support.pairs import make_pairs
from tests.support.scripted import perfect_judge

PAIRS = make_pairs(84)
ROWS = [pair.row() for pair in PAIRS]
LABEL = {"verdict": "A", "flawed_round": 2, "failure_type": "evasion"}


def judge_of_skill(name, skill):
    def judge(pair):
        right = int(digest([name, pair["pair_id"]]), 16) % 100 < skill
        return perfect_judge(pair) if right else json.dumps(LABEL)

    return {"name": name, "function": judge}


def replies_of(result, judge):
    return [row["reply"] for row in result.matches.to_pylist() if row["judge"] == judge]


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """A release, and the run that it was made from."""
    folder = tmp_path_factory.mktemp("panel")
    judges = [judge_of_skill(f"skill {skill}", skill) for skill in (30, 55, 80)]
    run = rankjudge.judge(PAIRS, [*judges, "baseline:first"], out=folder / "run")
    rankjudge.make_release([folder / "run"], version="1.0.0", out=folder / "release")
    return str(folder / "release"), run


@pytest.fixture
def metric(tmp_path):
    return evaluate.load(rankjudge.METRIC, cache_dir=str(tmp_path))


MIXED = [
    None,
    LABEL,
    f"<think>{{</think>```json\n{json.dumps(LABEL)}\n```",
    {"verdict": "a", "worst_round": np.int64(2), "problem_type": "B"},
    Answer(**LABEL),
    LABEL | {"flawed_round": 2.7},
    LABEL | {"flawed_round": True},
    LABEL | {"flawed_round": 4},
    {"verdict": "A", "failure_type": "evasion"},
    LABEL | {"failure_type": "disorganized"},
]


@pytest.mark.parametrize("first", range(4))
def test_forms_mix_in_any_order_however_they_are_added(metric, first):
    predictions = MIXED[first:] + MIXED[:first]
    references = [LABEL | {"n_rounds": 3}] * len(MIXED)
    result = metric.compute(predictions=predictions, references=references)
    assert (result["joint_accuracy"], result["verdict_accuracy"]) == (0.4, 0.5)
    assert (result["round_accuracy"], result["type_accuracy"]) == (0.5, 0.4)
    assert result["invalid_rate"] == 0.5
    assert result["joint_accuracy_interval"] == pytest.approx([0.168, 0.687], abs=0.001)
    assert "elo" not in result

    for prediction in predictions[:3]:
        metric.add(prediction=prediction, reference=references[0])
    metric.add_batch(predictions=predictions[3:8], references=references[3:8])
    assert len(metric) == 8
    assert metric.compute(predictions=predictions[8:], references=references[8:]) == result


@pytest.mark.parametrize(
    "form", [datasets.Dataset(items_table(PAIRS)), pd.DataFrame(ROWS), PAIRS], ids=type
)
def test_references_in_other_forms(form):
    result = rankjudge.score(pd.DataFrame(ROWS)[list(LABEL)], form)
    assert result["joint_accuracy"] == 1
    assert [figures["scored"] for figures in result["by_domain"].values()] == [28, 28, 28]
    assert result["by_type"]["evasion"]["scored"] == 12


def test_the_same_replies_get_the_elo_that_judge_gives(metric, panel):
    release, _ = panel
    judged = rankjudge.judge(release, judge_of_skill("new", 70))
    references = datasets.load_dataset(release, "pairs", split="test", cache_dir="cache")
    replies = dict(
        zip(judged.matches["pair_id"].to_pylist(), replies_of(judged, "new"), strict=True)
    )
    predictions = [replies[pair_id] for pair_id in references["pair_id"]]
    result = metric.compute(predictions=predictions, references=references, panel=release)
    row = judged.ratings["new"]
    assert (result["elo"], result["elo_ci95"]) == pytest.approx((row.elo, row.ci95))
    assert (result["rank"], result["joint_accuracy"]) == (row.rank, row.accuracy)
    members = [row["elo"] for row in result["judges"] if row["judge"] != "your judge"]
    assert np.mean(members) == pytest.approx(1500)


def test_a_members_replies_get_its_published_rating(panel):
    release, run = panel
    member = rankjudge.rate(release)["skill 55"]
    result = rankjudge.score(replies_of(run, "skill 55"), ROWS, panel=release)
    assert (result["elo"], result["elo_ci95"]) == pytest.approx((member.elo, member.ci95))
    assert (result["rank"], result["joint_accuracy"]) == (member.rank, member.accuracy)


def test_a_namesake_is_the_member_only_with_the_same_results(panel):
    release, _ = panel
    again = rankjudge.judge(release, "baseline:first").ratings
    assert again.to_dict() == rankjudge.rate(release).to_dict()
    other = rankjudge.judge(release, judge_of_skill("skill 30", 90)).ratings
    assert other["skill 30"].elo > other["skill 30 (panel)"].elo


def test_several_judges_get_their_table(metric, panel):
    release, run = panel
    predictions = {name: replies_of(run, name) for name in run.judges}
    result = metric.compute(predictions=predictions, references=[dict(row) for row in ROWS])
    assert [row["elo"] for row in result["judges"]] == [row.elo for row in run.ratings.judges]
    assert result["by_judge"]["skill 80"]["rank"] == 1
    two = {"x": predictions["skill 80"][::-1], "y": [None] * 84}
    assert len(rankjudge.score(two, ROWS, panel=release)["judges"]) == 6


def test_a_judge_in_a_file_is_scored_on_its_own_rows(panel):
    rows = [row | {"judge": "all"} for row in ROWS] + [row | {"judge": "few"} for row in ROWS[:9]]
    pd.DataFrame(rows)[["judge", "pair_id", *LABEL]].to_csv("mine.csv", index=False)
    figures = score_file(Path("mine.csv"), open_source(panel[0]))["by_judge"]
    assert [(f["scored"], f["joint_accuracy"]) for f in figures.values()] == [(84, 1), (9, 1)]


def test_other_prompts_are_pointed_out(panel):
    release, _ = panel
    replies = [perfect_judge({"messages": chat}) for chat in rankjudge.judge_messages(ROWS)]
    Path("mine.jinja").write_text("{{ conversation_a }} {{ conversation_b }}")
    notes = {
        prompt: rankjudge.score(replies, ROWS, panel=release, prompt=prompt)["notes"]
        for prompt in ("default", "mine.jinja", None)
    }
    assert notes["default"] == []
    assert "No judge on the panel used the same prompt" in notes["mine.jinja"][0]
    assert "may differ" in notes[None][0]


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ([LABEL], ROWS[:2], "1 predictions from your judge and 2 references"),
        ([LABEL], [LABEL | {"pair_id": "nowhere"}], "not items of .* 'nowhere'"),
        ([LABEL], [LABEL], "needs its pair_id"),
        ([LABEL], [ROWS[0] | {"verdict": "B"}], "'B' in the references and 'A'"),
        ([LABEL | {"pair_id": "pair-0001"}], ROWS[:1], "same order"),
        (pd.DataFrame({"Pair ID": ["pair-0001"], "reply": ["?"]}), ROWS[:1], "same order"),
        ([LABEL, None], [ROWS[0]] * 2, "two results"),
        ([LABEL], [{"domain": "law"}], "No reference has a label"),
        ([True], [1], "give references as True or False"),
        ([], [], "no predictions"),
    ],
)
def test_mistakes_are_named(metric, panel, predictions, references, message):
    with pytest.raises(InputError, match=message):
        metric.compute(predictions=predictions, references=references, panel=panel[0])


def test_a_mistyped_panel_loses_no_added_prediction(metric):
    metric.add(prediction=LABEL, reference=LABEL)
    with pytest.raises(InputError):
        metric.compute(panel="./nowhere")
    assert metric.compute()["scored"] == 1


WORKER = """
import json, sys, evaluate
path, rank, label = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
metric = evaluate.load(path, num_process=2, process_id=rank, experiment_id="e", cache_dir=".")
metric.add_batch(predictions=[label, None, "?"][rank:], references=[label] * (3 - rank))
print(json.dumps(metric.compute()))
"""


def test_two_processes_from_the_checkouts_folder():
    folder = Path(__file__).parents[2] / "metrics" / "rankjudge_metric"
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, folder, str(rank), json.dumps(LABEL)],
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    first, second = (json.loads(worker.communicate(timeout=200)[0]) for worker in workers)
    assert (first["scored"], first["joint_accuracy"], second) == (5, 0.2, None)


REPLY = json.dumps(LABEL)


class ChatMessage(BaseModel):
    role: str = "assistant"
    content: str | None


@pytest.mark.parametrize(
    "predictions",
    [
        pd.Series([REPLY, None], dtype="string"),
        pa.array([REPLY, None]),
        pa.table({"reply": [REPLY, None]}),
        {"pair_id": ["p", "q"], "reply": [REPLY, None]},
        [row for _, row in pd.DataFrame([LABEL, {}]).iterrows()],
        [{"role": "assistant", "content": text} for text in (REPLY, None)],
        [ChatMessage(content=text) for text in (REPLY, None)],
        pd.DataFrame({"Reply": [REPLY, None]}),
        {"Reply": [REPLY, None]},
        [{"Reply": REPLY}, {"Reply": ""}],
        pd.DataFrame({"reply": [REPLY, None], "verdict": [None, "A"]}),
        pd.DataFrame({"reply": [REPLY, None], "verdict": ["A", None]}),
        pd.DataFrame([LABEL | {"reply": None}, {"reply": "No idea."}]),
        pd.DataFrame([LABEL | {"reply": "About A alone.", "label_verdict": "A"}, {}]),
    ],
)
def test_predictions_as_libraries_hand_them_over(predictions):
    result = rankjudge.score(predictions, [LABEL] * 2)
    assert (result["joint_accuracy"], result["invalid_rate"]) == (0.5, 0.5)


def test_upstreams_pairs_are_references():
    rows = [
        {
            "id": pair.item_id,
            "convo_a": pair.conversations[0],
            "convo_b": pair.conversations[1],
            "better_is_a": pair.label.verdict == "A",
            "metadata": {
                "bad_round_index": pair.label.flawed_round,
                "assistant_behavior_type": pair.label.failure_type,
            },
        }
        for pair in PAIRS[:4]
    ]
    assert rankjudge.score([pair.label for pair in PAIRS[:4]], rows)["joint_accuracy"] == 1


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        (pd.DataFrame({"output": [REPLY]}), {}, "needs a column reply"),
        (ROWS[:1], {}, "labels are no answers"),
        (PAIRS[:1], {}, "labels are no answers"),
        (pd.DataFrame(ROWS[:1]).assign(output="?"), {}, "labels are no answers"),
        ([LABEL], {"scale": "5-1"}, "scale is"),
        ({"pair-1": LABEL}, {}, "in the references' order"),
        ([LABEL], {"panel": pd.DataFrame()}, "not a DataFrame"),
    ],
)
def test_what_cannot_be_read_is_not_scored_as_wrong(predictions, options, message):
    with pytest.raises(InputError, match=message):
        rankjudge.score(predictions, [LABEL], **options)


def test_a_mistyped_option_loses_no_added_prediction(metric):
    metric.add(prediction=LABEL, reference=LABEL)
    with pytest.raises(TypeError, match="pannel"):
        metric.compute(pannel="starter")
    assert metric.compute()["scored"] == 1


def test_pairs_with_replies_added_earn_nothing_from_their_labels(panel):
    right = json.dumps({name: ROWS[0][name] for name in LABEL})
    replies = [right, None, "", "I cannot tell."]
    rows = [row | {"reply": reply} for row, reply in zip(ROWS, replies, strict=False)]
    pd.DataFrame(rows).to_parquet("mine.parquet")
    forms = rows, pd.DataFrame(rows), datasets.Dataset.from_list(rows)
    results = [rankjudge.score(form, rows) for form in forms]
    for result in (*results, score_file(Path("mine.parquet"), open_source(panel[0]))):
        assert (result["joint_accuracy"], result["invalid_rate"]) == (0.25, 0.75)


def test_rows_out_of_order_are_refused_however_they_name_their_pair():
    typed = [{"Pair ID": pair.item_id, "Reply": json.dumps(LABEL)} for pair in PAIRS]
    for predictions in (typed, [row | {"reply": ""} for row in ROWS]):
        assert rankjudge.score(predictions, ROWS)["scored"] == len(ROWS)
        with pytest.raises(InputError, match="same order"):
            rankjudge.score(predictions[::-1], ROWS)
