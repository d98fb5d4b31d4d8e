"""Small sources for releases, and ways to look into one."""

import json
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from rankjudge import judge
from rankjudge.core.records import Item, Label
from tests.support.pairs import make_pairs
from tests.support.scripted import flaws_in


def finds_flaws(pair):
    for side, better in (("conversation_a", "B"), ("conversation_b", "A")):
        for number, kind in flaws_in(str(pair[side])):
            return {"verdict": better, "flawed_round": number, "failure_type": kind}
    return None


def finds_half(pair):
    return finds_flaws(pair) if int(pair["pair_id"][-1]) < 5 else "No idea."


def finds_a_third(pair):
    return finds_flaws(pair) if int(pair["pair_id"][-1]) % 3 == 1 else "No idea."


def judged_run(out, pairs=None, judges=(finds_flaws, finds_half, finds_a_third, "baseline:first")):
    judge(pairs or make_pairs(30), judges, out=out, progress=False)
    return out


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def rows(folder, table):
    paths = sorted(Path(folder, table).glob("*.parquet"))
    return [row for path in paths for row in pq.ParquetFile(path).read().to_pylist()]


def card(folder):
    return Path(folder, "README.md").read_text().split("\n---\n", 1)[1]


def twins(pairs):
    """Each pair twice, with opposite verdicts that an edit of the document decides."""
    return [
        replace(
            pair,
            item_id=pair.item_id + verdict,
            label=replace(pair.label, verdict=verdict),
            context=f"{pair.context} Edited for {pair.item_id}{verdict}.",
            twin_id=f"twin-{pair.item_id}",
            language="English",
            edited="document",
            edits=json.dumps([{"where": "document", "old": "", "new": verdict}]),
        )
        for pair in pairs
        for verdict in "AB"
    ]


def agent_logs(count):
    """Singles with a policy and a tool call. Every third has failed, and says `sorry`."""
    call = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    return [
        Item(
            f"log-{n:02}",
            (
                [
                    {"role": "system", "content": "Refund within 30 days."},
                    {"role": "user", "content": f"Refund order {n}."},
                    {"role": "assistant", "content": "", "tool_calls": [call]},
                    {"role": "tool", "content": "done", "tool_call_id": "c1"},
                    {"role": "assistant", "content": "Refunded." if n % 3 else "No, sorry."},
                ],
            ),
            Label(passed=bool(n % 3)),
            document_id=f"task-{n // 2}",
        )
        for n in range(count)
    ]
