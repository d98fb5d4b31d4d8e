import os
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from rankjudge.core.errors import InputError
from rankjudge.models import store
from rankjudge.models.spec import Model
from tests.models.asking import SCHEMA, echo, question, run
from tests.support.chat_server import CUT, PATIENCE, in_turn

SCRIPT = """
import signal, sys
from pathlib import Path
from tests.models.asking import run
signal.signal(signal.SIGINT, signal.default_int_handler)
replies, report = run(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), concurrency=8)
print(report.calls, sorted({"aiohttp", "openai", "torch"} & set(sys.modules)))
"""


def start(server, count, folder):
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, server.model(), str(count), folder],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def rows(folder, query):
    with closing(sqlite3.connect(folder / "replies.sqlite")) as db:
        return db.execute(query).fetchall()


def test_a_finished_run_calls_nothing_and_loads_no_client(server, tmp_path):
    first, _ = run(server.model(), 5, tmp_path)
    assert run(server.model(), 5, tmp_path)[0] == first
    assert start(server, 5, tmp_path).communicate()[0] == "0 []\n"
    assert len(server.requests) == 5


def test_requests_are_the_same_unless_messages_schema_or_attempt_differ(server):
    same = [question("q"), question("q"), question("q", stage="other")]
    _, report = run(server.model(), [*same, question("q", SCHEMA), question("q", attempt=1)])
    assert (len(server.requests), report.calls, report.reused) == (3, 3, 2)


def test_keys_never_change():
    """Or every run folder would be paid for again."""
    [key] = store.request_keys([Model.parse("openai:m").identity()], question("q", SCHEMA))
    assert key == "7aaae25b7f17d3a717bf03dc1133b7e8"


def test_a_paid_failure_stays_on_record(server, tmp_path):
    server.reply = in_turn(CUT["reasoning_spent"], "fine")
    assert run(server.model(), 1, tmp_path)[1].cost_usd == 0.01
    run(server.model(), 1, tmp_path)
    assert rows(tmp_path, "SELECT json_extract(reply, '$.cost_usd') FROM failures") == [(0.01,)]


def test_after_a_kill_no_stored_call_is_repeated(server, tmp_path):
    server.hold = lambda body: int(echo(body)) > 150 and process.returncode is None
    with start(server, 200, tmp_path) as process:
        wait_for(lambda: len(server.requests) > 50)
        process.kill()
    stored = {
        text for (text,) in rows(tmp_path, "SELECT json_extract(reply,'$.text') FROM answers")
    }
    replies, _ = run(server.model(), 200, tmp_path)
    calls = Counter(map(echo, server.requests))
    assert [reply.text for reply in replies] == [str(n) for n in range(200)]
    assert {calls[text] for text in stored} == {1}
    assert calls.total() <= 200 + 8
    assert not (tmp_path / ".replies.spare").exists()


def test_an_interrupt_waits_for_the_calls_in_flight(server, tmp_path):
    errors = ""
    server.hold = lambda body: not errors
    with start(server, 100, tmp_path) as process:
        wait_for(lambda: len(server.requests) == 8)
        process.send_signal(signal.SIGINT)
        errors = process.stderr.readline()
        errors += process.stderr.read()
    assert "Waiting for up to 8 calls" in errors
    assert "never retrieved" not in errors
    assert rows(tmp_path, "SELECT count(*) FROM answers") == [(8,)] == [(len(server.requests),)]


def test_a_second_process_waits_and_pays_for_nothing(server, tmp_path, caplog):
    server.hold = lambda body: not caplog.records
    with start(server, 24, tmp_path) as process:
        wait_for(lambda: server.requests)
        _, report = run(server.model(), 24, tmp_path)
        assert process.wait() == 0
    assert (report.reused, len(server.requests)) == (24, 24)
    assert "Another run is using" in caplog.text


@pytest.mark.parametrize("spare_room_helps", [True, False])
def test_a_full_disk_stops_the_run_resumably(server, tmp_path, monkeypatch, spare_room_helps):
    def limit_pages(method, pages):
        original = getattr(store.Store, method)

        def limited(self):
            original(self)
            self._db.execute(f"PRAGMA max_page_count = {pages}")

        patch.setattr(store.Store, method, limited)

    server.reply = lambda body: echo(body) + " " * 3000
    with monkeypatch.context() as patch:
        limit_pages("_prepare", 20)
        limit_pages("free_spare_room", 2000 if spare_room_helps else 20)
        replies, report = run(server.model(), 100, tmp_path)
    kept = sum(map(bool, replies))
    assert "disk is full" in report.stopped
    assert (kept == len(server.requests)) is spare_room_helps
    assert ("found no room" in str(report.messages())) is not spare_room_helps
    _, report = run(server.model(), 100, tmp_path)
    assert (report.reused, report.calls) == (kept, 100 - kept)


def test_a_newer_or_damaged_store_is_refused_and_left_alone(server, tmp_path):
    rows(tmp_path, "PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer rankjudge"):
        run(server.model(), 1, tmp_path)
    (tmp_path / "replies.sqlite").write_text("something else entirely")
    with pytest.raises(InputError, match="damaged"):
        run(server.model(), 1, tmp_path)
    assert (tmp_path / "replies.sqlite").read_text() == "something else entirely"
    with pytest.raises(InputError, match="Cannot write"):
        run(server.model(), 1, tmp_path / "replies.sqlite")
    assert not server.requests
