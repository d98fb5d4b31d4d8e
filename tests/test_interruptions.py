"""Failed, killed, out of room or run twice at once, the commands give what one clean run gives."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.chat_server import PASSING, PATIENCE, TRUNCATED, ChatServer
from tests.support.faults import Ordeal
from tests.support.pairs import make_pairs, write_pairs
from tests.support.scripted import builder, perfect_judge


def test_faults_kills_and_a_full_disk_change_no_table_and_repeat_no_stored_call(tmp_path):
    decks = {
        "build": [*TRUNCATED, *PASSING, "no_quota"],
        "judge": [*PASSING, *TRUNCATED, "bad_key"],
    }
    ordeal = Ordeal(tmp_path, pairs=24, faults=decks.get, kills=2, concurrency=8).run()
    assert ordeal.dealt.total() == sum(map(len, decks.values()))
    assert ordeal.differing() == []
    assert ordeal.paid_twice() == 0
    endings = [start.ending for start in ordeal.starts]
    assert endings.count("full disk") == 2 and endings.count("killed") >= 2
    # Under a limit on file size, freeing the spare room cannot save the calls in flight.
    lossy = {"killed"} if ordeal.disk == "tmpfs" else {"killed", "full disk"}
    for start in ordeal.starts:
        assert start.lost <= (ordeal.concurrency if start.ending in lossy else 0)


@pytest.mark.parametrize("command", ["build", "judge"])
def test_two_processes_on_one_folder(command):
    with ChatServer(builder if command == "build" else perfect_judge, delay=0.01) as server:
        if command == "build":
            Path("notes.md").write_text("Some facts. " * 50)
            arguments = ["notes.md", "--generator", server.model(), "--pairs", "14"]
            arguments += ["--planting", "paper"]
        else:
            write_pairs(Path("pairs.jsonl"), make_pairs(84))
            arguments = ["pairs.jsonl", "--judge", server.model()]

        def start(out):
            options = ["--concurrency", "4", "--out", out]
            line = [sys.executable, "-m", "rankjudge", command, *arguments, *options]
            return subprocess.Popen(line, stdout=subprocess.DEVNULL)

        for process in [start("clean"), start("shared"), start("shared")]:
            assert process.wait(PATIENCE) == 0
        assert len(server.requests) == 2 * 84
    clean, shared = (sorted(Path(out).glob("*.parquet")) for out in ("clean", "shared"))
    assert len(clean) == (2 if command == "build" else 4)
    assert [path.read_bytes() for path in shared] == [path.read_bytes() for path in clean]
