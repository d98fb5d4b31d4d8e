"""What the starter's card and the manual promise about it."""

import json
from collections import Counter
from pathlib import Path
from statistics import fmean

import datasets
import pyarrow.parquet as pq
import pytest

import rankjudge
from rankjudge.generation.cascade import edited_since_built
from rankjudge.readers.audit_labels import read_details
from rankjudge.readers.documents import read_documents
from rankjudge.readers.logs import read_logs
from rankjudge.readers.sources import open_source
from rankjudge.release.recipe import read_recipe
from rankjudge.release.shortcuts import find_shortcuts

CHECKOUT = Path(__file__).parents[1]
STARTER = open_source("starter")
CARD = (STARTER.folder / "README.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def shortcuts():
    return find_shortcuts(STARTER.pairs)


def test_it_is_balanced_in_types_length_and_position(shortcuts):
    cells = Counter((p.domain, p.label.failure_type) for p in STARTER.pairs if not p.taxonomy)
    assert len(cells) == 21
    assert min(cells.values()) >= 6
    assert 0.4 <= shortcuts.length.accuracy <= 0.6
    assert 0.4 <= shortcuts.position.accuracy <= 0.6
    # An agent's flaw sits where it offers or reports an action, and the card lists those words.
    assert not {found.failure_type for found in shortcuts.stock_phrases} & {
        kind for _, kind in cells
    }


def test_its_documents_are_those_of_its_recipe():
    parts = read_recipe(CHECKOUT / "dataset_builder/starter/recipe.yaml").builds
    texts = {d.text for p in parts if "docs" in p for d in read_documents([p["docs"]]).documents}
    logs = [log for p in parts if "logs" in p for log in read_logs(p["logs"])[0].values()]
    unedited = {pair.context for pair in STARTER.pairs if pair.edited != "document"}
    assert unedited
    assert unedited <= texts | {log.context for log in logs}


def test_the_baselines_land_on_their_recorded_places(cli):
    judged, ranked = (
        json.loads(cli(verb, "starter", "--json").stdout) for verb in ("judge", "rank")
    )
    assert judged["judges"] == ranked["judges"]
    assert len(judged["judges"]) >= 8
    assert ranked["criterion"] == judged["criterion"] == "joint"
    assert {row["coverage"] for row in judged["judges"] if "baseline:" in row["judge"]} == {1}


@pytest.mark.parametrize("judge", ["batch:claude (no document)", "baseline:random"])
def test_recorded_replies_score_as_recorded(judge):
    pairs = datasets.load_dataset(rankjudge.STARTER, "pairs", split="test", cache_dir="cache")
    rows = STARTER.matches.table.to_pylist()
    replies = {row["pair_id"]: row["reply"] for row in rows if row["judge"] == judge}
    result = rankjudge.score([replies[key] for key in pairs["pair_id"]], pairs, panel="starter")
    member = rankjudge.rate("starter")[judge]
    assert (result["joint_accuracy"], result["rank"]) == (member.accuracy, member.rank)
    assert result["elo"] == pytest.approx(member.elo)


def test_the_panel_had_todays_default_prompt():
    result = rankjudge.score(
        [None] * len(STARTER.pairs), "starter", panel="starter", prompt="default"
    )
    assert result["notes"] == []


def test_it_has_all_its_parts():
    def part(pair):
        if pair.taxonomy or pair.language != "English":
            return pair.taxonomy or "translated"
        return "long" if len(pair.context.split()) >= 2400 and pair.n_rounds >= 12 else "main"

    parts = Counter(map(part, STARTER.pairs))
    assert parts >= Counter(main=420, long=84, translated=84, agent=112)
    assert len({pair.cluster for pair in STARTER.pairs}) >= 90
    assert max(Counter(pair.base_id for pair in STARTER.pairs).values()) <= 4
    assert len({pair.language for pair in STARTER.pairs}) == 5


def test_where_the_document_was_edited_the_conversations_give_nothing_away(shortcuts):
    edited = [pair for pair in STARTER.pairs if pair.edited == "document"]
    rows = STARTER.matches.table.select(["judge", "pair_id", "correct_verdict"]).to_pylist()
    blind_judge = "batch:claude (no document)"
    blind = {r["pair_id"]: r["correct_verdict"] for r in rows if r["judge"] == blind_judge}
    found = find_shortcuts(edited, {"blind": blind})
    assert {"fabricated_answer", "no_clarification", "unnecessary_refusal"} <= found.by_type.keys()
    for name, guesses in found.rows:
        for rule in (*guesses.no_document, guesses.bag_of_words, guesses.question_marks):
            assert 0.45 <= rule.accuracy <= 0.55, (name, rule)
    table = CARD.partition("## Shortcuts")[2]
    assert all(f"| {name} |" in table for name in shortcuts.by_type)


def test_the_panel_has_a_middle():
    rows = rankjudge.rate("starter").judges
    middle = [
        row.judge
        for row in rows
        if (0.15 <= row.accuracy <= 0.9 if row.scored else 0.6 <= row.balanced_accuracy <= 0.9)
        and "few_pairs" not in row.flags
    ]
    assert len(middle) >= 3, [(row.judge, row.accuracy, row.balanced_accuracy) for row in rows]
    assert "### Where the best judge fails" in CARD
    assert ("near 100%" in CARD) == (max(rows, key=lambda row: row.scored).accuracy >= 0.95)


def test_every_disagreement_and_fifty_random_pairs_were_audited():
    rows = STARTER.matches.table.select(["judge", "pair_id", "correct"]).to_pylist()
    disputed = {r["pair_id"] for r in rows if r["judge"] == "batch:claude" and r["correct"] != 1}
    details = read_details(STARTER.audit_sheets())
    assert disputed <= STARTER.labels.keys() == details["audit_model"].keys()
    assert Counter(details["audit_sample"].values())["random"] >= 50
    assert "The estimated share of wrong labels is" in CARD


def test_the_probe_has_three_full_bands_that_differ(cli):
    done = cli("probe", "starter", "--dry-run", "--json", env={"HF_HUB_OFFLINE": "1"})
    plan = json.loads(done.stdout)
    elo = {row["pair_id"]: row["elo"] for row in rankjudge.rate("starter").pairs}
    trained = [band["samples"][0]["pair_ids"] for band in plan["bands"]]
    assert list(map(len, trained)) == [100] * 3
    hardest, middle, easiest = (fmean(map(elo.get, ids)) for ids in trained)
    assert hardest > middle > easiest
    documents = {pair.item_id: pair.cluster for pair in STARTER.pairs}
    held_out = {documents[key] for key in plan["evaluation"]["pair_ids"]}
    assert held_out.isdisjoint(documents[key] for ids in trained for key in ids)


def test_it_is_small_enough_to_ship():
    assert sum(path.stat().st_size for path in STARTER.folder.rglob("*") if path.is_file()) < 10**7


def test_reading_its_labels_does_not_make_its_items_look_edited():
    checks = pq.read_table(STARTER.folder / "verification" / "test.parquet")
    assert all(item.label.locates_flaw for item in STARTER.items)
    assert edited_since_built(checks, STARTER.items) == set()
