"""A rerun renders no prompt that has an answer, and is never served another question's."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import rankjudge
from rankjudge.core.conversations import conversation
from rankjudge.core.records import Label
from rankjudge.judging import answers, wording
from rankjudge.judging.prompt import Prompt
from rankjudge.models import store
from rankjudge.models.chat import Request
from rankjudge.readers.taxonomy_files import default_taxonomy
from tests.support.chat_server import ChatServer
from tests.support.pairs import make_pairs
from tests.support.scripted import perfect_judge

PAIRS = make_pairs(4)
TEMPLATE = (
    "{{ domain }} {{ reference }} {{ context }} {{ analysis }} {{ failure_types[0].planting }} "
    "{{ conversation_a }} {{ conversation_b }} Name the flawed_round."
)


@pytest.fixture
def server():
    with ChatServer(perfect_judge) as server:
        yield server


@pytest.fixture
def rendered(monkeypatch):
    prompts, messages = [], Prompt.messages

    def counting(self, **values):
        prompts.append(values)
        return messages(self, **values)

    monkeypatch.setattr(Prompt, "messages", counting)
    return prompts


def test_a_rerun_renders_only_the_prompt_that_checks_the_template(server, rendered):
    judges = [server.model("one"), {"model": server.model("two"), "both_orders": True}]
    first = rankjudge.judge(PAIRS, judges, out="run")
    assert len(rendered) == 8
    rendered.clear()
    again = rankjudge.judge(PAIRS, judges, out="run")
    assert len(rendered) == 1 and (again.calls.calls, again.calls.reused) == (0, 12)
    assert again.matches == first.matches and again.judgments == first.judgments


@pytest.mark.parametrize(
    "edit",
    [
        {"context": "Another document."},
        {"domain": "law"},
        {"reference": "An answer."},
        {"conversations": (conversation("abc", "def"), PAIRS[0].conversations[1])},
        {"conversations": PAIRS[0].conversations[::-1]},
    ],
)
def test_an_edited_item_is_asked_again(edit, server):
    Path("own.jinja").write_text(TEMPLATE)
    for pairs in (PAIRS, [replace(PAIRS[0], **edit), *PAIRS[1:]]):
        result = rankjudge.judge(pairs, server.model(), prompt="own.jinja", out="run")
    assert (result.calls.calls, result.calls.reused) == (1, 3)


def test_a_label_that_calls_for_another_prompt_is_asked_again(server):
    for pairs in (PAIRS, [replace(PAIRS[0], label=Label("A")), *PAIRS[1:]]):
        result = rankjudge.judge(pairs, server.model(), out="run")
    assert (result.calls.calls, result.calls.reused) == (1, 3)


@pytest.mark.parametrize(
    "edit",
    [
        {"context": False},
        {"context_chars": 3},
        {"analysis": False},
        {"temperature": 0.5},
        {"answers": "verdict"},
        "prompt",
        "taxonomy",
    ],
)
def test_an_edited_judge_is_asked_again(edit, server):
    types, judge = default_taxonomy().model_dump(mode="json"), {"model": server.model()}
    for edited in (False, True):
        Path("own.jinja").write_text(TEMPLATE + "!" * (edited and edit == "prompt"))
        types["failure_types"][0]["planting"] += "!" * (edited and edit == "taxonomy")
        Path("types.yaml").write_text(yaml.safe_dump(types))
        judge |= edit if edited and isinstance(edit, dict) else {}
        result = rankjudge.judge(PAIRS, judge, prompt="own.jinja", taxonomy="types.yaml", out="run")
    assert (result.calls.calls, result.calls.reused) == (4, 0)


def test_other_code_renders_again_and_pays_only_for_what_differs(server, monkeypatch):
    rankjudge.judge(PAIRS, server.model(), out="run")
    shown = wording.transcript
    monkeypatch.setattr(wording, "transcript", lambda said: shown(said).replace("x0", "z0"))
    monkeypatch.setattr(store, "_CODE_HASH", store._CODE_HASH ^ 1)
    result = rankjudge.judge(PAIRS, server.model(), out="run")
    assert (result.calls.calls, result.calls.reused) == (1, 3)


def test_a_mended_parser_reads_stored_replies(server, monkeypatch):
    assert rankjudge.judge(PAIRS, server.model(), out="run").matches["correct"].to_pylist()[0] == 1
    monkeypatch.setattr(answers, "final_fields", lambda *_: {})
    result = rankjudge.judge(PAIRS, server.model(), out="run")
    assert set(result.matches["status"].to_pylist()) == {"invalid"} and not result.calls.calls


def test_replies_that_moved_within_the_store_are_not_mixed_up(server):
    first = rankjudge.judge(PAIRS, server.model(), out="run")
    with closing(sqlite3.connect("run/replies.sqlite")) as db, db:
        db.execute("DELETE FROM answers WHERE rowid = 1")
        db.execute("UPDATE answers SET rowid = rowid - 1")  # as VACUUM may
    again = rankjudge.judge(PAIRS, server.model(), out="run")
    assert again.matches == first.matches and (again.calls.calls, again.calls.reused) == (1, 3)


def test_long_prompts_are_not_kept():
    recent = wording.Recent()
    for number in range(20):
        recent.add(number, Request(conversation(["x" * 1_000_000], [""])))
    assert list(recent) == list(range(12, 20))
