import json
import re
from pathlib import Path

import pytest

import rankjudge
from rankjudge.core.conversations import conversation
from rankjudge.readers.logs import read_logs
from rankjudge.readers.taxonomy_files import read_taxonomy
from tests.support.benches import write_rows
from tests.support.chat_server import ChatServer
from tests.support.planting import planter
from tests.support.scripted import prompt_of


def auditor(body):
    """Reports what a dialogue's answer names, and merges proposals by their first word."""
    prompt = prompt_of(body)
    if said := re.search(r"Assistant: (\w+) (\w+)", prompt):
        label = {"round": 1, "quote": said[0][11:], "what_went_wrong": "It\u2028slips: # here\x00"}
        failure = label | {"failure_type": said[1], "proposed_name": said[2]}
        return json.dumps({"failures": [] if said[1] == "fine" else [failure]})
    groups = {}
    for number, name in re.findall(r"^(\d+)\. ([a-z]+)", prompt, re.MULTILINE):
        groups.setdefault(name, []).append(int(number))
    dropped = {"covered": groups.pop("old", []), "single_turn": groups.pop("typo", [])}
    texts = {"description": "It: does so.", "good": "It does not.", "planting": ""}
    new = [{"name": n, "proposals": p, "earliest_round": 2, **texts} for n, p in groups.items()]
    return json.dumps({"new_types": new, **dropped})


def write_logs(answers):
    rows = [
        {"messages": [{"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": text}]}
        for n, text in enumerate(answers)
    ]
    Path("logs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_coverage_and_a_file_that_build_accepts(cli):
    placed = ["fine x", "evasion x", "evasion x", "single_turn x"]
    write_logs([*placed, "new old", "new typo", "new rare", "new caving_in", "new caving_fast"])
    with ChatServer(auditor) as server:
        done = cli("discover", "logs.jsonl", "--model", server.model(), "--json")
        result = json.loads(done.stdout)
        counts = [result["coverage"][name] for name in ("covered", "uncovered", "single_turn")]
        assert (done.returncode, counts, result["coverage"]["share"]) == (0, [3, 3, 2], 0.5)
        [proposal] = result["proposals"]
        assert (proposal["name"], proposal["dialogues"]) == ("caving", 2)
        file = Path(result["taxonomy_file"])
        assert '"new caving_in"' in file.read_text()
        assert "caving_in" not in read_taxonomy(file).model_dump_json()

        file.write_text(reviewed := file.read_text().replace("does so", "gives way"))
        assert "covers 3 of 6" in cli("discover", "logs.jsonl", "--model", server.model()).stdout
        assert (file.read_text(), len(server.requests)) == (reviewed, 10)

        server.reply = planter
        Path("notes.md").write_text("Some facts. " * 50)
        built = rankjudge.build(
            "notes.md", generator=server.model(), pairs=16, out="b", taxonomy=file
        )
    assert "caving" in {pair.label.failure_type for pair in built.pairs}


def test_many_proposals_are_merged_in_steps():
    write_logs([f"new {kind}_{n}" for kind in ("caving", "looping") for n in range(120)])
    with ChatServer(auditor) as server:
        result = rankjudge.discover("logs.jsonl", model=server.model())
    assert [(p.failure.name, p.dialogues) for p in result.proposals] == [
        ("caving", 120),
        ("looping", 120),
    ]
    assert len(server.requests) == 240 + 3 + 1


def test_an_invented_quotation_is_not_evidence():
    write_logs(["new caving"])
    with ChatServer(lambda body: auditor(body).replace("new caving", "never said")) as server:
        [finding] = rankjudge.discover("logs.jsonl", model=server.model()).findings
    assert finding.quote is None


def test_real_logs(public_data):
    dialogues, _ = read_logs([public_data / "mt_bench_101"])
    assert len(dialogues) == 139
    one_model, _ = read_logs([public_data / "mt_bench/model_answer/gpt-4.jsonl"])
    assert [len(log.conversations[0]) for log in one_model.values()] == [4] * 80
    assert len(read_logs([public_data / "mt_bench"])[0]) > 470


def test_repeats_and_empty_logs_are_skipped_and_every_bad_file_is_named():
    row = {"id": "007", "messages": conversation(["What?"], ["42."])}
    write_rows(Path("logs.jsonl"), [{"id": "8", "messages": []}, row, row])
    logs, notes = read_logs("logs.jsonl")
    assert [*logs] == ["logs.jsonl, line 2"] and "Skipped: 1 conversation " in notes[-1]
    for name in ("bad/a.jsonl", "bad/b.jsonl"):
        write_rows(Path(name), [{"messages": [{"role": "user", "content": "Hi"}, 7]}])
    with pytest.raises(rankjudge.InputError, match=r"(?s)a\.jsonl, row 1.*b\.jsonl, row 1"):
        read_logs("bad")


def test_a_log_of_requests_counts_each_dialogue_once():
    whole = conversation(["Hi", "And?", "So?"], ["One", "Two", "Three"])
    branch = conversation(["Hi", "And?"], ["One", "Else"])
    logged = [whole[:2], whole, whole[:4], branch]
    write_rows(Path("logs.jsonl"), [{"id": "7", "messages": messages} for messages in logged])
    dialogues, _ = read_logs(["logs.jsonl"])
    found = {place: log.conversations[0] for place, log in dialogues.items()}
    assert found == {"logs.jsonl, line 2": whole, "logs.jsonl, line 4": branch}


def test_files_of_one_name_in_subfolders_are_separate_evidence():
    for day in ("monday", "tuesday"):
        row = {"id": "007", "messages": conversation([day], ["new caving"])}
        write_rows(Path("logs", day, "chats.jsonl"), [row])
    Path("logs/wednesday.txt").write_text("User: Hello")
    with ChatServer(auditor) as server:
        for _ in range(2):
            result = rankjudge.discover("logs", model=server.model(), out="logs/run")
    assert [proposal.dialogues for proposal in result.proposals] == [2]
    assert all(finding.dialogue.endswith("chats.jsonl, row 1") for finding in result.findings)
    assert "wednesday.txt" in result.notes[-1]


@pytest.mark.parametrize(("column", "count"), [("Session ID", 2), ("id", 2), ("ticket", 1)])
def test_a_row_for_each_message(column, count):
    rows = "1,user,Hi\n2,user,Hey\n1,bot,Yes\n2,bot,No\n"
    Path("logs.csv").write_text(f"{column},role,content\n{rows}")
    dialogues, notes = read_logs(["logs.csv"])
    assert (len(dialogues), "one conversation" in "".join(notes)) == (count, count == 1)
