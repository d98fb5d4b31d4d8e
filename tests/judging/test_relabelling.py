"""When only labels change, the judges that are not run again are credited against the new ones."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import rankjudge
from rankjudge.core.records import Label, items_table
from tests.support.chat_server import ChatServer
from tests.support.pairs import TYPES, make_pairs, write_pairs

PAIRS = make_pairs(20)
SINGLES = [
    replace(pair, item_id=f"single-{n}", conversations=pair.conversations[:1], label=Label())
    for n, pair in enumerate(PAIRS[:8])
]
RELABELLED = [
    replace(pair, label=Label("AB"[n % 3 == 0], 1 + n % 2, TYPES[n % 2]), domain="law")
    for n, pair in enumerate(PAIRS)
] + [replace(one, label=Label(passed=n % 2 == 0)) for n, one in enumerate(SINGLES)]


@pytest.fixture
def server():
    dice = random.Random(0)

    def erratic(_):
        answer = {"verdict": dice.choice("AB"), "flawed": dice.random() < 0.8}
        answer |= {"flawed_round": dice.choice([1, 2]), "failure_type": dice.choice(TYPES[:2])}
        return json.dumps(answer | {"score": dice.choice([3, 4])}) if dice.random() < 0.9 else "?"

    with ChatServer(erratic) as server:
        yield server


def of(judge, table, folder="run"):
    rows = pq.read_table(f"{folder}/{table}.parquet").to_pylist()
    return [row for row in rows if row["judge"] == judge]


@pytest.mark.parametrize(
    "setup",
    [
        {},
        {"both_orders": True},
        {"both_orders": True, "repeats": 3},
        {"protocol": "pointwise"},
        {"protocol": "pointwise", "repeats": 2, "higher": "worse"},
        {"answers": "score", "threshold": 4, "repeats": 2},
    ],
)
@pytest.mark.parametrize("edited", ["items.jsonl", "run"])
def test_a_judge_left_out_scores_as_if_it_had_been_run_again(setup, edited, server):
    judge = {"model": server.model(), "name": "left out", **setup}
    source = write_pairs(Path("items.jsonl"), PAIRS + SINGLES)
    rankjudge.judge(source, judge, out="run", keep_going=True)
    before = of("left out", "matches")
    write_pairs(source, RELABELLED)
    if edited == "run":
        pq.write_table(items_table(RELABELLED), "run/pairs.parquet")
    notes = rankjudge.judge(edited, "baseline:first", out="run").notes
    kept = of("left out", "matches"), of("left out", "judgments")
    assert len(kept[0]) == 28 and kept[0] != before and "left the table" not in str(notes)

    assert not rankjudge.judge(edited, judge, out="run", keep_going=True).calls.calls
    assert kept == (of("left out", "matches"), of("left out", "judgments"))


def test_a_pair_that_gains_a_flawed_round_was_never_asked_for_one(server):
    plain = [replace(pair, label=Label(pair.label.verdict)) for pair in PAIRS]
    rankjudge.judge(write_pairs(Path("items.jsonl"), plain), server.model(), out="run")
    source = write_pairs(Path("items.jsonl"), PAIRS[:1] + plain[1:])
    assert "1 earlier match left" in str(rankjudge.judge(source, "baseline:first", out="run").notes)
    assert len(of(server.model(), "matches")) == 19
