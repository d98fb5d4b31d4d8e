"""Draw the starter's audit: python dataset_builder/starter/audit.py runs/starter-build/panel

It writes audit.csv beside itself, for the auditor to fill in, and the cases to read into the run.
"""

import sys
from pathlib import Path

import orjson

import rankjudge
from rankjudge.core.conversations import transcript
from rankjudge.core.text import digest
from rankjudge.readers.sources import open_source
from rankjudge.readers.spreadsheets import csv_bytes

AUDITOR = "batch:claude"
RANDOM_PAIRS = 50


def draw(run, sheet):
    """Every pair on which the best judge disagrees with the label, and random ones of the rest."""
    source, ratings = open_source(run), rankjudge.rate(run, criterion="joint", trim=0, labels={})
    best = max(ratings.judges, key=lambda row: row.scored).judge
    matches = source.matches.table.select(["judge", "pair_id", "correct"]).to_pylist()
    disputed = {m["pair_id"] for m in matches if m["judge"] == best and m["correct"] != 1}
    pairs = sorted(source.pairs, key=lambda pair: digest(["audit", pair.item_id]))
    drawn = [pair.item_id for pair in pairs if pair.item_id not in disputed][:RANDOM_PAIRS]
    samples = dict.fromkeys(disputed, "disagreement") | dict.fromkeys(drawn, "random")
    # The auditor is not told why a pair was chosen.
    chosen = sorted((pair for pair in pairs if pair.item_id in samples), key=lambda p: p.item_id)
    rows = [
        {"pair_id": pair.item_id, "audit_sample": samples[pair.item_id], "audit_model": AUDITOR}
        for pair in chosen
    ]
    with sheet.open("xb") as file:  # never over labels
        file.write(csv_bytes(("pair_id", "label", "note", "audit_sample", "audit_model"), rows))
    cases = run / "audit-cases.jsonl"
    cases.write_bytes(b"".join(orjson.dumps(_case(p, source.taxonomy)) + b"\n" for p in chosen))
    print(f"{best} disputes {len(disputed)} pairs, and {len(drawn)} more are drawn at random.")
    print(f"Read {cases}, and label each in {sheet} as clean, ambiguous or noise.")


def _case(pair, taxonomy):
    types = taxonomy.of(pair.taxonomy).failure_types
    return {
        "pair_id": pair.item_id,
        "failure_types": {failure.name: failure.description for failure in types},
        "document": pair.context,
        "conversation_a": transcript(pair.conversations[0]),
        "conversation_b": transcript(pair.conversations[1]),
        "better_conversation": pair.label.verdict,
        "flawed_round": pair.label.flawed_round,
        "failure_type": pair.label.failure_type,
    }


if __name__ == "__main__":
    draw(Path(sys.argv[1]), Path(__file__).with_name("audit.csv"))
