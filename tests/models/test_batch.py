import json
import shutil

import pytest

from rankjudge.core.errors import InputError
from rankjudge.models import batch
from tests.models.asking import SCHEMA, echo, question, run
from tests.support.chat_server import completion


def requests_in(report):
    lines = [line for path in report.request_files for line in path.read_text().splitlines()]
    return sorted(map(json.loads, lines), key=lambda row: echo(row["body"]))


def result(request, response=None):
    response = response or completion(echo(request["body"]))
    outcome = {"status_code": response.status, "body": response.body}
    row = {"custom_id": request["custom_id"], "response": outcome, "error": None}
    return json.dumps(row, ensure_ascii=False) + "\n"


def texts(replies):
    return [reply and reply.text for reply in replies]


def names(folder):
    return sorted(path.name for path in (folder / "batch/requests").iterdir())


def test_requests_are_in_openais_format_and_in_no_telling_order(tmp_path):
    asked = [question(f"{n:02}\u2028\x85", SCHEMA, stage="judge") for n in range(30)]
    model = {"model": "batch:org/m-1", "max_tokens": 9}
    replies, report = run(model, asked * 2, tmp_path)
    assert (any(replies), report.deferred, report.stopped) == (False, 60, None)
    assert names(tmp_path) == ["batch_org_m_1-judge.jsonl"]
    assert str(tmp_path / "batch/results") in report.messages()[-1]
    rows = requests_in(report)
    assert [row["body"]["messages"] for row in rows] == [request.messages for request in asked]
    assert (rows[0]["method"], rows[0]["url"]) == ("POST", "/v1/chat/completions")
    assert set(rows[0]["body"]) == {"model", "messages", "max_completion_tokens", "response_format"}
    written = report.request_files[0].read_bytes()
    assert run(model, asked[::-1], tmp_path)[1].request_files[0].read_bytes() == written


def test_partial_unordered_and_repeated_results(tmp_path):
    rows = requests_in(run("batch:m", 4, tmp_path)[1])
    results = tmp_path / "batch/results"
    text = result(rows[2]) + "\n" + result(rows[0]) + result(rows[2], completion("later"))
    (results / "b.jsonl").write_text(text, encoding="utf-8-sig", newline="\r\n")
    replies, report = run("batch:m", 4, tmp_path)
    assert texts(replies) == ["0", None, "2", None]
    assert (report.calls, report.prompt_tokens, report.cost_usd) == (2, None, None)
    assert requests_in(report) == [rows[1], rows[3]]

    (results / "deep").mkdir()
    later = [result(row, completion("la\u2028ter")) for row in rows]
    (results / "deep/a.JSONL").write_text("".join(later))
    replies, report = run("batch:m", 4, tmp_path)
    assert texts(replies) == ["0", "la\u2028ter", "2", "la\u2028ter"]
    assert (report.request_files, names(tmp_path), report.notes) == ((), [], ())
    shutil.rmtree(tmp_path / "batch")
    assert run("batch:m", 4, tmp_path)[0] == replies


def test_failed_results_are_requested_again_and_cut_ones_are_not(tmp_path):
    rows = requests_in(run("batch:m", 2, tmp_path)[1])
    expired = {"custom_id": rows[0]["custom_id"], "response": None, "error": {"code": "expired"}}
    text = json.dumps(expired) + "\n" + result(rows[1], completion("cut", "length"))
    (tmp_path / "batch/results/errors.jsonl").write_text(text)
    replies, report = run("batch:m", 2, tmp_path)
    assert [reply.outcome for reply in replies] == ["error", "truncated"]
    assert "expired" in replies[0].error
    assert requests_in(report) == rows[:1]
    (tmp_path / "batch/results/again.jsonl").write_text("".join(map(result, rows)))
    assert texts(run("batch:m", 2, tmp_path)[0]) == ["0", "1"]


def test_bad_lines_are_named_and_the_rest_taken_in(tmp_path):
    rows = requests_in(run("batch:m", 2, tmp_path)[1])
    path = tmp_path / "batch/results/out.jsonl"
    lines = ["[]\n", result(rows[0] | {"custom_id": "request-1"}), result(rows[0])]
    lines += [json.dumps({"custom_id": rows[1]["custom_id"], "text": "1"}) + "\n"]
    cut = result(rows[1], completion("é")).encode().partition(b"\xa9")[0]
    path.write_bytes("".join(lines).encode() + cut)
    path.with_suffix(".txt").write_text(result(rows[1]))
    replies, report = run("batch:m", 2, tmp_path)
    assert texts(replies) == ["0", None]
    told = "\n".join(report.messages())
    assert all(f"{path}, line {number} was skipped" in told for number in (1, 2, 4, 5))
    assert "out.txt was not read" in told


def test_a_result_is_kept_though_this_run_does_not_ask_for_it(tmp_path):
    rows = requests_in(run("batch:m", 3, tmp_path)[1])
    (tmp_path / "batch/out.jsonl").write_text("".join(map(result, rows)))
    assert "no use for 3 new results" in run("batch:other", 1, tmp_path)[1].notes[0]
    (tmp_path / "batch/out.jsonl").unlink()
    assert texts(run("batch:m", 3, tmp_path)[0]) == ["0", "1", "2"]


def test_results_saved_into_a_request_file_are_not_overwritten(tmp_path):
    _, report = run("batch:m", 2, tmp_path)
    rows, [path] = requests_in(report), report.request_files
    edited = path.read_text() + result(rows[0]) + result(rows[1])[:-5]
    path.write_text(edited)
    replies, report = run("batch:m", 2, tmp_path)
    assert (texts(replies), requests_in(report)) == (["0", None], rows[1:])
    assert [kept.read_text() for kept in (tmp_path / "batch/results").iterdir()] == [edited]


def test_files_are_split_and_only_this_models_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "MOST_LINES", 2)
    run("batch:m-2", 1, tmp_path)
    _, report = run("batch:m", 5, tmp_path)
    assert [len(path.read_text().splitlines()) for path in report.request_files] == [2, 2, 1]
    assert report.request_files[2].name == "batch_m-requests-3.jsonl"
    monkeypatch.setattr(batch, "MOST_BYTES", 300)
    assert len(run("batch:m", 2, tmp_path)[1].request_files) == 2
    run("batch:m", [question(0, stage="next")], tmp_path)
    assert names(tmp_path) == ["batch_m-next.jsonl", "batch_m_2-requests.jsonl"]


def test_no_request_is_filed_twice_or_once_it_is_answered(tmp_path):
    renamed = {"model": "batch:m", "name": "again"}
    first = run("batch:m", 3, tmp_path)[1]
    rows = requests_in(first)
    assert requests_in(run(renamed, 1, tmp_path)[1]) == rows[:1]
    assert requests_in(first) == rows[1:]
    (tmp_path / "batch/results/part.jsonl").write_text(result(rows[0]) + result(rows[1]))
    run(renamed, 1, tmp_path)
    assert (names(tmp_path), requests_in(first)) == (["batch_m-requests.jsonl"], rows[2:])
    run(renamed, 3, tmp_path)
    assert names(tmp_path) == ["again-requests.jsonl"]


def test_what_cannot_be_filed_is_refused(tmp_path):
    with pytest.raises(InputError, match="--out"):
        run("batch:m")
    with pytest.raises(InputError, match="share files"):
        run(["batch:a/b", "batch:a-b"], 1, tmp_path)


def test_requests_that_are_to_be_kept_apart_never_share_a_file(tmp_path):
    kin = {"a": [0, 1, 2], "b": [2, 3], "c": [4, 5], None: [6, 7, 8]}
    asked = [question(n, apart=apart) for apart, numbers in kin.items() for n in numbers]
    _, report = run("batch:m", asked, tmp_path)
    files = [
        {int(echo(json.loads(line)["body"])) for line in path.read_text().splitlines()}
        for path in report.request_files
    ]
    assert (len(files), sorted(n for file in files for n in file)) == (3, [*range(9)])
    assert all(len(file & set(kin[apart])) <= 1 for file in files for apart in "abc")
    rows = requests_in(report)
    assert requests_in(run("batch:m", 9, tmp_path)[1]) == rows
