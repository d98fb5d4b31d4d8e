import json
from pathlib import Path

import pyarrow as pa
import pytest
from huggingface_hub import constants

from rankjudge.core.errors import InputError
from rankjudge.core.records import items_table
from rankjudge.readers import sources
from rankjudge.readers.items import read_items
from rankjudge.readers.matches import read_matches
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.sources import open_source
from rankjudge.readers.taxonomy_files import default_taxonomy
from tests.support.tables import json_lines, pair_row, parquet, upstream_match, upstream_pair, write

RATING = {"method": "paper", "trim": 0.1, "criterion": "joint"}
CARD = b"""---
configs:
- config_name: pairs
  data_files:
  - split: test
    path: data/pairs-*
- config_name: matches
  data_files: data/matches.parquet
- config_name: preference
  data_files: data/preference.parquet
---
"""


def release(pair_id="p1", version=1):
    return {
        "README.md": CARD,
        "manifest.json": json.dumps({"format": version, "rating": RATING}).encode(),
        "data/pairs-0.parquet": parquet([pair_row(pair_id, elo=1400.0)]),
        "data/matches.parquet": parquet([{"judge": "a", "pair_id": pair_id, "correct": 1}]),
        "data/preference.parquet": b"",
    }


def save(folder, files):
    for name, content in files.items():
        write(f"{folder}/{name}", content)
    return folder


def test_a_run():
    run = RunFolder(Path("runs/my run"))
    taxonomy = default_taxonomy().covering(["sycophancy"])
    run.update_record(taxonomy=taxonomy.model_dump(mode="json"))
    (pair,) = read_items([pair_row(failure_type="rambling")])
    run.replace_table("pairs", items_table([pair]))
    run.replace_table("verification", pa.table({"passed": [True]}))
    source = open_source("runs/my run")
    assert (source.name, source.folder, source.is_run) == ("my-run", run.path, True)
    assert (source.pairs, source.matches) == ([pair], None)
    assert source.verification == run.table("verification")
    assert source.taxonomy.type_names[-2:] == ("sycophancy", "rambling")
    with pytest.raises(InputError, match="has no matches"):
        read_matches(source)


def test_a_file_is_pairs_or_matches():
    pairs = open_source(write("mine.jsonl", json_lines([pair_row()])))
    assert (pairs.name, pairs.folder, pairs.matches, len(pairs.pairs)) == ("mine", None, None, 1)
    matches = open_source(write("m.csv", "judge,pair_id,correct\na,1,1\n"))
    assert (matches.matches.table.num_rows, matches.verification) == (1, None)
    assert matches.taxonomy == default_taxonomy()
    with pytest.raises(InputError, match="needs a column messages, or conversation_a"):
        _ = matches.pairs


def test_a_release_and_the_starter(monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "STARTER_FOLDER", tmp_path / "v1")
    for source in map(open_source, [save("v1", release()), "starter"]):
        assert (source.pairs[0].item_id, source.is_run) == ("p1", False)
        assert source.matches.rating == read_matches(source).rating == RATING


def test_a_folder_of_someone_elses_tables_is_not_a_run_to_write_in():
    write("theirs/matches.parquet", parquet([upstream_match("a")]))
    assert not open_source("theirs").is_run


def test_upstreams_folder_gives_its_verified_pairs():
    write("out/pairs.json", json.dumps([upstream_pair("p1"), upstream_pair("rejected")]))
    write("out/matches.json", json.dumps([upstream_match("a")]))
    assert len(open_source("out").pairs) == 2
    write("out/pairs_filtered.json", json.dumps([upstream_pair("p1")]))
    assert len(open_source("out").pairs) == 1
    assert open_source("out").matches.already_cut


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (release(version=99), "has release format 99"),
        ({"run.json": b'{"format": 99}'}, "has run format 99"),
        ({"manifest.json": b"[]"}, "not a rankjudge manifest"),
        ({"notes.txt": b""}, "holds no pairs or matches"),
        ({"README.md": CARD.replace(b"data/matches", b"../matches")}, "outside its folder"),
    ],
)
def test_bad_folders(files, message):
    with pytest.raises(InputError, match=message):
        open_source(save("folder", files))


def test_a_mistyped_path_is_no_such_file(hub):
    Path("runs").mkdir()
    for typed in ["m.csv", "data/m.csv", "runs/frist", "./a/b", "a/b/c", Path("a/b"), "startr"]:
        with pytest.raises(InputError, match=r"no such file or folder\.$"):
            open_source(typed)
    with pytest.raises(InputError, match="no such file or folder, and no dataset"):
        open_source("rnus/first")


def test_hub_revisions_have_their_own_rows_offline_too(hub, monkeypatch):
    hub.repos["lab/bench"] = {"v1.0.0": release("old"), "main": release("new")}
    assert open_source("lab/bench@v1.0.0").pairs[0].item_id == "old"
    assert open_source("lab/bench").pairs[0].item_id == "new"
    assert "data/preference.parquet" not in hub.fetched
    with pytest.raises(InputError, match="no revision v9"):
        open_source("lab/bench@v9")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    source = open_source("lab/bench@v1.0.0")
    assert (source.name, source.pairs[0].item_id) == ("bench-v1.0.0", "old")
    with pytest.raises(InputError, match="could not be fetched"):
        open_source("lab/other")


def test_upstream_on_the_hub_without_a_card(hub):
    files = {f"matches/train-{n}.parquet": parquet([upstream_match(n)]) for n in "ab"}
    hub.repos["lab/up"] = {"main": files | {"pairs/train-0.parquet": parquet([upstream_pair()])}}
    source = open_source("lab/up")
    assert (source.matches.judges.names, source.matches.already_cut) == (["a", "b"], True)
    assert source.pairs[0].label.verdict == "B"
