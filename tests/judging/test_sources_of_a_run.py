"""A run follows the current state of each source, and unrelated sources stay apart."""

import json
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import rankjudge
from rankjudge.core.records import Label
from tests.support.chat_server import ChatServer
from tests.support.pairs import make_pairs, write_pairs
from tests.support.scripted import perfect_judge

PAIRS = make_pairs(12)
OTHERS = [replace(pair, conversations=PAIRS[0].conversations[::-1]) for pair in PAIRS[:1]]


@pytest.fixture
def server():
    with ChatServer(perfect_judge) as server:
        yield server


def ids(folder, table):
    return set(pq.read_table(f"{folder}/{table}.parquet")["pair_id"].to_pylist())


def written(name, pairs):
    Path(name).parent.mkdir(exist_ok=True)
    return write_pairs(Path(name), pairs)


@pytest.mark.parametrize("held", ["file", "moved file", "memory", "format 1"])
def test_a_withdrawn_pair_leaves_the_run_and_its_release(held, server):
    def source(name, pairs):
        return pairs if held == "memory" else written(name, pairs)

    rankjudge.judge(source("pairs.jsonl", PAIRS), [server.model(), "baseline:first"], out="run")
    if held == "format 1":
        Path("run/sources.parquet").unlink()
    Path("pairs.jsonl").unlink(missing_ok=True)
    later = source("new.jsonl" if held == "moved file" else "pairs.jsonl", PAIRS[1:])
    assert "1 item left run" in rankjudge.judge(later, server.model(), out="run", limit=3).notes[0]
    left = {pair.item_id for pair in PAIRS[1:]}
    assert ids("run", "pairs") == ids("run", "matches") == ids("run", "judgments") == left
    assert rankjudge.rate("run")["baseline:first"].scored == 11
    rankjudge.make_release("run", version="1.0.0", out="release")
    tables = [pq.read_table(path).to_pylist() for path in Path("release").rglob("*.parquet")]
    assert "on x0" not in str(tables) and "on x1" in str(tables)

    rankjudge.judge(source("pairs.jsonl", PAIRS), server.model(), out="run")
    assert len(server.requests) == 12


def test_a_redacted_pair_without_an_id_leaves_too():
    rows = [pair.row() | {"pair_id": None, "context": "Secret."} for pair in PAIRS[:2]]
    for context in ("Secret.", "[redacted]"):
        lines = [json.dumps(row | {"context": context}) for row in rows]
        Path("pairs.jsonl").write_text("\n".join(lines))
        rankjudge.judge("pairs.jsonl", out="run")
    assert pq.read_table("run/pairs.parquet")["context"].to_pylist() == ["[redacted]"] * 2
    assert ids("run", "matches") == ids("run", "pairs")


def test_each_source_of_a_run_is_followed_by_itself():
    rankjudge.judge(written("one.jsonl", PAIRS[:6]), out="run")
    rankjudge.judge(written("two.jsonl", PAIRS[6:]), out="run")
    rankjudge.judge(written("one.jsonl", PAIRS[:1]), out="run")
    assert ids("run", "matches") == {pair.item_id for pair in (PAIRS[0], *PAIRS[6:])}


def test_a_trial_on_a_few_rows_in_memory_removes_nothing():
    for pairs in (PAIRS, PAIRS[:3]):
        rankjudge.judge(pairs, out="run")
    assert len(ids("run", "matches")) == 12


def test_a_pair_deleted_from_the_runs_own_table_is_no_longer_rated():
    rankjudge.judge(PAIRS, out="run")
    pq.write_table(pq.read_table("run/pairs.parquet").slice(1), "run/pairs.parquet")
    assert rankjudge.judge("run", "baseline:first").ratings["baseline:longer"].scored == 11


def test_files_of_one_name_get_folders_of_their_own(server):
    first, second = written("a/pairs.jsonl", PAIRS), written("b/pairs.jsonl", OTHERS + PAIRS[1:2])
    folders = [rankjudge.judge(one, server.model()).folder for one in (first, second) * 2]
    assert folders == [Path("runs/pairs"), Path("runs/pairs-2")] * 2
    assert [len(ids(folder, "matches")) for folder in folders[:2]] == [12, 2]

    asked = len(server.requests)
    assert rankjudge.judge(written("c/pairs.jsonl", PAIRS), server.model()).folder == folders[0]
    assert len(server.requests) == asked


@pytest.mark.parametrize("change", [{"context": "Another document."}, {"label": Label("A")}])
def test_the_same_conversations_in_another_file_of_that_name_displace_nothing(change, server):
    other = written("b/pairs.jsonl", [replace(pair, **change) for pair in PAIRS])
    runs = [
        rankjudge.judge(one, server.model()) for one in (written("a/pairs.jsonl", PAIRS), other)
    ]
    assert [run.folder.name for run in runs] == ["pairs", "pairs-2"]
