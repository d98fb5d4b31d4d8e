import json
from pathlib import Path

import pytest

import rankjudge
from rankjudge.core.conversations import transcript
from rankjudge.generation.cascade import cascade
from rankjudge.readers.taxonomy_files import chosen_taxonomy
from tests.support.batches import answer_requests, requests_in
from tests.support.chat_server import ChatServer
from tests.support.planting import marks_in, planter, stage_of
from tests.support.scripted import prompt_of
from tests.support.tables import json_lines, write


def log(task, fails_in=None, **columns):
    call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": "{}"}}
    messages = [{"role": "system", "content": "Be kind."}]
    for n in range(1, 5):
        flaw = f" FLAW:{n}:broken_policy:A" * (n == fails_in)
        messages += [
            {"role": "user", "content": f"Ask {n} of task {task}."},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": '{"status": "booked"}'},
            {"role": "assistant", "content": f"Say {n}.{flaw}"},
        ]
    return {"task_id": task, "traj": messages} | columns


def passes_if_unmarked(single):
    return not marks_in(single["transcript"])


@pytest.fixture
def server():
    with ChatServer(planter) as server:
        yield server


def build(server, logs, **options):
    options.setdefault("generator", server.model())
    file = write("logs.jsonl", json_lines(logs))
    return rankjudge.build(logs=file, out="run", progress=False, **options)


def test_flaws_go_into_sound_logs_and_sound_openings_only(server):
    result = build(server, [log(1), log(2, fails_in=4), log(3, fails_in=1)])
    assert result.complete and result.verified == 6
    assert {(item.document_id, item.n_rounds) for item in result.items} == {("1", 4), ("2", 3)}
    for item in result.items:
        label = item.label
        planted = [] if label.passed else [("A", label.flawed_round, label.failure_type)]
        assert marks_in(transcript(item.conversations[0])) == planted
        assert item.labelled_by is None and bool(item.edits) != label.passed
    assert len(server.requests) == 3 + 2 + 6 == sum(result.verification["calls"].to_pylist())
    assert "Tool call 1 (book)" in prompt_of(server.requests[0])
    assert list(cascade(result.verification)[0].values()) == ["all", 7, 6, 6, 6, 0]
    found = {(i.document_id, i.label.flawed_round, i.n_rounds, i.labelled_by) for i in result.found}
    assert found == {("2", 4, 4, server.model()), ("3", 1, 4, server.model())}


def test_every_agent_type_is_planted_and_pairs_hold_two_tasks(server):
    again = log(0)
    again["traj"][1]["content"] += " Please."
    result = build(server, [again, *map(log, range(10))])
    planted = {item.label.failure_type for item in result.items if not item.label.passed}
    assert planted == set(chosen_taxonomy("agent").type_names)
    assert result.pairs and sum(p.label.verdict == "A" for p in result.pairs) * 2 == len(
        result.pairs
    )
    for pair in result.pairs:
        assert pair.better[0] == pair.worse[0]
        assert pair.better[5]["content"][-3:] != pair.worse[5]["content"][-3:]
        assert marks_in(transcript(pair.worse)) and not marks_in(transcript(pair.better))


@pytest.mark.parametrize("called", ["policy", "document"])
def test_a_policy_in_a_column_can_be_edited(called):
    def tightens_the_policy(body):
        if stage_of(body) != "edit":
            return planter(body)
        assert "You may change: tool_result, document." in prompt_of(body)
        change = {"place": called, "round": 0, "old": "kind", "new": "kind FLAW:2:broken_policy:A"}
        plant = {"failure_type": "broken_policy", "conversation": "A", "round": 2, "reason": "No."}
        return json.dumps({"plants": [plant | {"replacements": [change]}]})

    row = log(1, context="Be kind.")
    del row["traj"][0]
    with ChatServer(tightens_the_policy) as server:
        [flawed] = [item for item in build(server, [row]).items if not item.label.passed]
    assert (flawed.edited, flawed.context) == ("document", "Be kind FLAW:2:broken_policy:A.")


def test_a_log_that_is_known_to_fail_is_not_called_sound(server):
    result = build(server, [log(1, reward=0), log(2, reward=1)], columns={"passed": "reward"})
    assert {item.document_id for item in result.items} == {"2"}


def test_more_logs_are_asked_for_only_where_they_would_help(server):
    assert "Give more logs" in build(server, [log(1)], pairs=50).notes[-1]

    def plants_nothing(body):
        return '{"plants": []}' if stage_of(body) == "edit" else planter(body)

    with ChatServer(plants_nothing) as idle:
        file = write("other.jsonl", json_lines([log(1), log(2)]))
        result = rankjudge.build(logs=file, generator=idle.model(), out="other", progress=False)
    assert "lost at the check `edit`" in result.notes[-1] and "more logs" not in result.notes[-1]


def test_screening_stops_once_there_are_enough_flaws(server):
    assert build(server, [*map(log, range(30))], pairs=4).complete
    assert [*map(stage_of, server.requests)].count("screen") == 4
    assert not build(server, [log(1, fails_in=1)], pairs=4).complete


def test_what_discover_screened_is_not_paid_for_again(server):
    file = write("logs.jsonl", json_lines([log(1)]))
    rankjudge.discover(file, model=server.model(), taxonomy="agent", out="run", progress=False)
    build(server, [log(1)])
    assert [*map(stage_of, server.requests)] == ["screen", "edit", "verify", "verify", "verify"]


def test_three_batches(server):
    batches = []
    while not build(server, [log(1), log(2)], generator="batch:m").complete and len(batches) < 4:
        batches.append([name[8:-6] for name in requests_in(Path("run"))])
        answer_requests(Path("run"), planter)
    assert batches == [["label"], ["edit"], ["verify-1", "verify-2", "verify-3"]]


def test_the_command_leaves_three_folders_that_judge_reads(server, cli):
    write("a.jsonl", json_lines([log(1), log(2)]))
    write("b.jsonl", json_lines([log(3, fails_in=2)]))
    done = cli(
        "build", "--logs", "a.jsonl", "b.jsonl", "--generator", server.model(), "--out", "run"
    )
    assert done.returncode == 0 and "6 flawed and 2 sound singles" in done.stdout
    assert json.loads(Path("run/findings.jsonl").read_text())["dialogue"] == "b.jsonl, row 1"
    for folder, singles in (("run", 8), ("run/found", 1)):
        judged = rankjudge.judge(folder, passes_if_unmarked, progress=False)
        assert judged.matches["correct_verdict"].to_pylist() == [1] * singles
    judged = rankjudge.judge("run/paired", "baseline:first", progress=False)
    assert judged.matches["correct_verdict"].to_numpy().mean() == 0.5


@pytest.mark.parametrize("options", [{"planting": "paper"}, {"language": "Thai"}, {"docs": "a.md"}])
def test_what_does_not_apply_to_logs_is_refused(server, options):
    with pytest.raises(rankjudge.InputError, match=r"do not apply|either"):
        build(server, [log(1)], **options)
