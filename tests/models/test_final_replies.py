"""Which replies are bought once, and which are asked for again, through `rankjudge.judge`."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

import rankjudge
from rankjudge.models.chat import Request
from tests.models.asking import run
from tests.support.chat_server import completion

ANSWER = json.dumps({"flawed_round": 1, "failure_type": "evasion", "verdict": "A"})


def pairs(sizes):
    def conversation(text):
        return [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": text}]

    return [
        {
            "pair_id": f"p{number}",
            "context": f"Case {number}. " + "word " * size,
            "conversation_a": conversation("Because."),
            "conversation_b": conversation("Never mind."),
            "verdict": "A",
            "flawed_round": 1,
            "failure_type": "evasion",
        }
        for number, size in enumerate(sizes)
    ]


def case(body):
    return int(re.search(r"Case (\d+)", body["messages"][-1]["content"])[1])


@pytest.fixture
def judge(server, tmp_path):
    """Judges pairs whose documents have these sizes. Gives the statuses and the cases asked."""

    def judge(sizes, **settings):
        server.requests.clear()
        path = tmp_path / "pairs.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in pairs(sizes)))
        model = {"model": server.model(), **settings}
        matches = rankjudge.judge(path, [model], out=tmp_path / "run").matches
        asked = [case(body) for body in server.requests if "response_format" in body]
        return Counter(matches["status"].to_pylist()), sorted(asked)

    return judge


def as_version_1(tmp_path, **fields):
    """Make the store as its first version wrote it, with every reply changed by `fields`."""
    with closing(sqlite3.connect(tmp_path / "run/replies.sqlite")) as db:
        db.executescript("DROP TABLE limits; PRAGMA user_version = 1")
        for name, value in fields.items():
            db.execute("UPDATE answers SET reply = json_set(reply, ?, ?)", (f"$.{name}", value))
        db.commit()


def wordy(body):
    needs, limit = 70 * (case(body) + 1), body.get("max_tokens", 10_000)
    usage = {"prompt_tokens": 900, "completion_tokens": min(needs, limit)}
    return completion(ANSWER, usage=usage) if needs <= limit else completion("{", "length", usage)


@pytest.mark.parametrize("old_store", [False, True])
def test_raising_max_tokens_asks_again_only_for_the_cut_replies(server, judge, tmp_path, old_store):
    server.reply, sizes = wordy, [1] * 6
    assert judge(sizes, max_tokens=222) == ({"ok": 3, "truncated": 3}, [*range(6)])
    if old_store:
        as_version_1(tmp_path)
    assert judge(sizes, max_tokens=222) == ({"ok": 3, "truncated": 3}, [])
    assert judge(sizes, max_tokens=300) == ({"ok": 4, "truncated": 2}, [3, 4, 5])
    assert judge(sizes) == ({"ok": 6}, [4, 5])
    assert judge(sizes, max_tokens=150) == ({"ok": 2, "truncated": 4}, [2, 3, 4, 5])
    assert judge(sizes, max_tokens=300, temperature=1)[1] == [*range(6)]


def test_an_old_stores_limit_is_read_from_the_run_record(server, judge, tmp_path):
    server.reply = wordy
    judge([1] * 3, max_tokens=777)
    as_version_1(tmp_path)
    assert judge([1] * 3, max_tokens=900) == ({"ok": 3}, [])


def test_a_reply_that_filled_the_context_is_asked_for_again(server, judge):
    usage = {"prompt_tokens": 4000, "completion_tokens": 96}
    server.reply = lambda body: completion("{", "length", usage)
    assert judge([1], max_tokens=500)[0] == {"truncated": 1}
    server.reply = wordy
    assert judge([1], max_tokens=500) == ({"ok": 1}, [0])


@pytest.mark.parametrize("empty", ["", " \n", None, []])
def test_an_empty_reply_is_not_final(server, judge, empty):
    server.reply = lambda body: completion(empty) if case(body) else ANSWER
    assert judge([1, 1]) == ({"ok": 1, "error": 1}, [0, 1, 1])
    server.reply = lambda body: ANSWER
    assert judge([1, 1]) == ({"ok": 2}, [1])


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_an_answer_filed_as_reasoning_is_the_answer(server, judge, field):
    server.reply = lambda body: completion("", ("stop", "length")[case(body)], **{field: ANSWER})
    assert judge([1, 1])[0] == {"ok": 1, "truncated": 1}


@pytest.mark.parametrize(("reasoning", "asked"), [(None, [0, 1]), (ANSWER, [])])
def test_empty_replies_in_an_old_store(server, judge, tmp_path, reasoning, asked):
    server.reply = lambda body: ANSWER
    judge([1, 1])
    as_version_1(tmp_path, text="", reasoning=reasoning)
    assert judge([1, 1]) == ({"ok": 2}, asked)


def tokens(messages):
    return sum(len(re.findall(r"\w+|\S", message["content"])) + 5 for message in messages)


def cutting_at(context, fingerprint):
    """As Ollama does: the oldest messages go first, and then the start of what is left."""

    def reply(body):
        messages = body["messages"]
        while tokens(messages) > context and len(messages) > 2:
            messages = messages[1:]
        usage = {"prompt_tokens": min(tokens(messages), context), "completion_tokens": 9}
        return completion(ANSWER, usage=usage, fingerprint=fingerprint)

    return reply


@pytest.mark.parametrize(
    ("context", "fingerprint"), [(2048, "fp_ollama"), (1777, "fp_ollama"), (2048, None)]
)
def test_every_silently_cut_prompt_is_noticed_and_asked_again(server, judge, context, fingerprint):
    server.reply, sizes = cutting_at(context, fingerprint), range(900, 2100, 30)
    statuses, _ = judge(sizes)
    real = [body for body in server.requests if "response_format" in body]
    cut = sorted(case(body) for body in real if tokens(body["messages"]) >= context)
    assert 10 < len(cut) < 35
    assert statuses == {"ok": 40 - len(cut), "truncated": len(cut)}
    assert len(server.requests) <= 40 + 4
    server.reply = cutting_at(8192, fingerprint)
    assert judge(sizes) == ({"ok": 40}, cut)


def test_a_dropped_message_is_noticed(server):
    server.reply = cutting_at(700, "fp_ollama")
    turns = [("user", "word " * 30), ("assistant", "word " * 640), ("user", "word " * 40)]
    request = Request([{"role": role, "content": text} for role, text in turns])
    [reply], _ = run(server.model(), [request])
    assert "the server cut the prompt" in reply.error


@pytest.mark.parametrize("context", [2048, 2000])
def test_replies_to_cut_prompts_in_an_old_store_are_asked_again(server, judge, tmp_path, context):
    server.reply, sizes = cutting_at(8192, None), range(1200, 2000, 40)
    judge(sizes)
    cut = sorted(case(body) for body in server.requests if tokens(body["messages"]) >= context)
    as_version_1(tmp_path)
    with closing(sqlite3.connect(tmp_path / "run/replies.sqlite")) as db, db:
        count = "min(json_extract(reply, '$.prompt_tokens'), ?)"
        db.execute(
            f"UPDATE answers SET reply = json_set(reply, '$.prompt_tokens', {count})", (context,)
        )
    assert 3 < len(cut) < 17
    assert judge(sizes) == ({"ok": 20}, cut)
    assert judge(sizes) == ({"ok": 20}, [])
