"""What the starter's card and the manual promise about it."""

import json
from collections import Counter
from pathlib import Path

import datasets
import pytest

import rankjudge
from rankjudge.readers.documents import read_documents
from rankjudge.readers.sources import open_source
from rankjudge.release.shortcuts import find_shortcuts

CHECKOUT = Path(__file__).parents[1]
STARTER = open_source("starter")


def test_it_is_balanced_in_types_length_and_position():
    cells = Counter((pair.domain, pair.label.failure_type) for pair in STARTER.pairs)
    assert len(cells) == 21
    assert min(cells.values()) >= 6
    shortcuts = find_shortcuts(STARTER.pairs)
    assert 0.4 <= shortcuts.length.accuracy <= 0.6
    assert 0.4 <= shortcuts.position.accuracy <= 0.6
    assert not shortcuts.stock_phrases


def test_its_documents_are_those_of_its_recipe():
    documents = read_documents([CHECKOUT / "dataset_builder/starter/documents"]).documents
    assert {pair.context for pair in STARTER.pairs} == {document.text for document in documents}
    assert len(documents) >= 42
    assert all(400 <= len(document.text.split()) <= 800 for document in documents)


def test_the_baselines_land_on_their_recorded_places(cli):
    judged, ranked = (
        json.loads(cli(verb, "starter", "--json").stdout) for verb in ("judge", "rank")
    )
    assert judged["judges"] == ranked["judges"]
    assert len(judged["judges"]) >= 8
    assert {row["coverage"] for row in judged["judges"]} == {1}


@pytest.mark.parametrize("judge", ["batch:claude (no document)", "SmolLM2-360M-Instruct"])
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
