import pandas as pd
import pytest

import rankjudge
from rankjudge.core.errors import InputError
from rankjudge.readers.documents import read_documents
from rankjudge.readers.logs import read_logs
from rankjudge.readers.sources import open_items
from tests.support.tables import json_lines, write

IDS = ("007", "7", "c")
LOGS = [
    {
        "conversation_id": name,
        "task_id": "t",
        "messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": name}],
    }
    for name in IDS
]


def labelled(sheet, theirs="labels.csv:ok", logs=LOGS, **more):
    write("labels.csv", sheet)
    return open_items(write("logs.jsonl", json_lines(logs)), columns={"passed": theirs} | more)


def passes(found):
    return [item.label.passed for item in found.items]


@pytest.mark.parametrize(
    ("sheet", "theirs"),
    [
        ("conversation_id,ok\n7,bad\n007,Good\nc,\n", "labels.csv:ok"),
        ("Review\n\nPair ID;OK\n007;thumbs up\n7;no\n7;rejected\n", "labels.csv:ok"),
        ("id,conversation_id,is_bad\n1,007,0\n2,7,YES\n", "labels.csv:is_bad==false"),
        ("line,stars\n1,4.0\n2,3\n3,NA\n", "labels.csv:stars>=4"),
        ("id,state\n007,Resolved\n7,open\n", "labels.csv:state==resolved"),
        ("id,state\n007,Resolved\n7,open\n", "labels.csv:state != open"),
    ],
)
def test_labels_join_their_logs(sheet, theirs):
    assert passes(labelled(sheet, theirs)) == [True, False, None]


def test_the_note_counts_what_did_not_match_and_ids_stay_as_they_were():
    found = labelled("id,ok\n7,1\nx,0\n")
    assert found.notes[:1] == [
        "labels.csv gives passed for 1 of 3 rows of logs.jsonl, by conversation_id and id; "
        "no match for 1 id, such as 'x'."
    ]
    assert list(found.places) == [item.item_id for item in open_items("logs.jsonl").items]
    assert found.places[found.items[1].item_id] == "logs.jsonl, line 2 (7)"


@pytest.mark.parametrize(
    ("sheet", "theirs", "message"),
    [
        ("id,ok\n7.0,1\n", "labels.csv:ok", "share no .*'7.0'.*retype"),
        (
            "id,ok\n7,1\n7,0\n",
            "labels.csv:ok",
            "labels.csv, line 3: '7' has passed False, and True",
        ),
        ("id,ok\n7,1\n,0\n", "labels.csv:ok", "line 3: it gives passed, but no"),
        ("id,ok\n7,meh\n", "labels.csv:ok", "labels.csv, line 2: .*passed=THEIRS==resolved"),
        ("id,ok\n7,meh\n", "labels.csv:ok==mhe", "is not 'mhe', nor is any other. It has: meh"),
        ("id,ok\n7,1\n", "labels.csv:ok>high", "followed by a number"),
        ("id,passed\n7,1\n", "labels.csv:okay==1", "labels.csv has no column okay"),
        ("id,ok\n7,\n", "labels.csv:ok", "gives passed in no row"),
        ("task_id,ok\nt,1\n", "labels.csv:ok", "task_id repeats"),
        ("line,ok\n0,1\n1,0\n", "labels.csv:ok", "lines count from 1"),
        ("who,ok\nx,1\n", "labels.csv:ok", "needs a column of ids"),
        ("id,ok\n7,1\n", "other.csv:ok", "other.csv: no such file"),
    ],
)
def test_a_sheet_that_cannot_be_joined_is_refused(sheet, theirs, message):
    with pytest.raises(InputError, match=message):
        labelled(sheet, theirs)


def test_the_user_s_own_id_and_a_group_s_domain():
    logs = [log | {"key": f"k{number}"} for number, log in enumerate(LOGS)]
    write("tasks.csv", "task_id,area\nt,shop\n")
    found = labelled("key,ok\nk2,1\n", logs=logs, pair_id="key", domain="tasks.csv:area")
    assert passes(found) == [None, None, True]
    assert {item.domain for item in found.items} == {"shop"}


def test_a_test_of_the_logs_own_field():
    logs = [
        log | {"info": {"error": e}} for log, e in zip(LOGS, (None, "late", "None"), strict=True)
    ]
    assert passes(labelled("", "info.error==none", logs)) == [True, False, True]


def test_a_row_for_each_message_and_a_folder_of_which_one_file_is_labelled():
    rows = [
        {"conversation_id": log["conversation_id"]} | m for log in LOGS for m in log["messages"]
    ]
    assert passes(labelled("id,ok\n7,0\n", logs=rows)) == [None, False, None]
    write("days/1.jsonl", json_lines(LOGS[:1]))
    write("days/2.jsonl", json_lines(LOGS[1:2]))
    logs, _ = read_logs("days", {"passed": "labels.csv:ok"})
    assert {log.label.passed for log in logs.values()} == {None, False}


def test_a_sheet_serves_judge_score_and_a_release_made_elsewhere(monkeypatch, tmp_path):
    pd.DataFrame({"id": IDS, "ok": ["good", "bad", "bad"]}).to_excel("labels.xlsx", index=False)
    columns = {"passed": "labels.xlsx:ok"}
    write("logs.jsonl", json_lines(LOGS))
    run = rankjudge.judge("logs.jsonl", lambda _: False, columns=columns, out="run", progress=False)
    assert sorted(run.matches["correct"].to_pylist()) == [0, 1, 1]
    assert run.ratings.mistakes(run.judges[0])[0]["place"] == "logs.jsonl, line 1 (007)"
    scored = rankjudge.score([True, False, True], LOGS, columns=columns)
    assert scored["verdict_accuracy"] == pytest.approx(2 / 3)
    write("logs.jsonl", json_lines(LOGS))  # newer than the run, so the release reads it again
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert rankjudge.make_release(tmp_path / "run", version="1.0.0", out="release").manifest


@pytest.mark.parametrize("rows", [LOGS, LOGS[0]["messages"]])
def test_logs_given_as_documents_point_to_their_option(rows):
    with pytest.raises(InputError, match="holds conversations; give it with --logs"):
        read_documents(write("chats.jsonl", json_lines(rows)))
