"""What the starter's card and the manual promise about it."""

import json
from collections import Counter
from pathlib import Path

import datasets
import pytest

import rankjudge
from rankjudge.readers.documents import read_documents
from rankjudge.readers.logs import read_logs
from rankjudge.readers.sources import open_source
from rankjudge.release.recipe import read_recipe
from rankjudge.release.shortcuts import find_shortcuts

CHECKOUT = Path(__file__).parents[1]
STARTER = open_source("starter")


@pytest.fixture(scope="module")
def shortcuts():
    return find_shortcuts(STARTER.pairs)


def test_it_is_balanced_in_types_length_and_position(shortcuts):
    cells = Counter((p.domain, p.label.failure_type) for p in STARTER.pairs if not p.taxonomy)
    assert len(cells) == 21
    assert min(cells.values()) >= 6
    assert 0.4 <= shortcuts.length.accuracy <= 0.6
    assert 0.4 <= shortcuts.position.accuracy <= 0.6
    assert not shortcuts.stock_phrases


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
