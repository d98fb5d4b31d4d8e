"""What format 1 saved always opens, whole, and a newer format is refused and left alone."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import rankjudge
from rankjudge.analysis import open_study
from rankjudge.analysis.report import write_report
from rankjudge.core.errors import InputError
from rankjudge.readers.sources import open_source
from rankjudge.release.folder import read_release
from tests.support.scripted import perfect_judge

ACCURACY = {"both orders": 1, "pointwise": 1, "007": 0.5, "baseline:first": 0}
LOAD = """
import datasets, json
names = datasets.get_dataset_config_names("release")
print(json.dumps({n: len(datasets.load_dataset("release", n, split="test")) for n in names}))
"""


@pytest.fixture(autouse=True)
def _copied(tmp_path):
    shutil.copytree(Path(__file__).with_name("fixtures") / "format-1", tmp_path, dirs_exist_ok=True)


def saved(folder, table):
    paths = [*Path(folder).glob(f"{table}.parquet"), *sorted(Path(folder, table).glob("*"))]
    return [row for path in paths for row in pq.ParquetFile(path).read().to_pylist()]


def assert_holds(rows, earlier):
    """Later formats may add columns, and may order rows otherwise."""
    cut = [{name: row[name] for name in earlier[0]} for row in rows]
    assert sorted(cut, key=repr) == sorted(earlier, key=repr)


def accuracies(board):
    return {row["judge"]: row["accuracy"] for row in board["judges"]}


@pytest.mark.parametrize("source", ["run", "release"])
def test_it_opens_whole(source, cli):
    assert accuracies(json.loads(cli("rank", source, "--json").stdout)) == ACCURACY
    assert sorted(open_source(source).labels.values()) == ["clean", "noise"]

    write_report(open_study([source]), Path("report.html"))
    assert all(judge in Path("report.html").read_text() for judge in ACCURACY)

    rankjudge.make_release(source, version="1.0.0", out="again")
    for table in ("pairs", "matches", "verification"):
        assert_holds(saved("again", table), saved(source, table))

    judged = rankjudge.judge(source, "baseline:longer", progress=False)
    assert judged.matches.num_rows == 12
    assert accuracies(judged.to_dict()).keys() == {*ACCURACY, "baseline:longer"}


def test_its_stored_replies_give_its_matches_without_a_call(cli):
    earlier = saved("run", "matches")
    Path("run/matches.parquet").unlink()
    done = cli("judge", "run", "--roster", "roster.yaml", "--json")
    calls = json.loads(done.stdout)["calls"]
    assert (done.returncode, calls["calls"], calls["deferred"], calls["reused"]) == (0, 0, 0, 60)
    assert_holds(saved("run", "matches"), earlier)


def test_its_release_matches_its_hashes_and_loads(tmp_path):
    assert read_release(Path("release"))[0]["version"] == "1.0.0"
    offline = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"}
    sizes = json.loads(subprocess.check_output([sys.executable, "-c", LOAD], env=offline))
    expected = {"pairs": 12, "fin": 6, "med": 6, "matches": 48}
    assert sizes == expected | {
        name: len(saved("release", name)) for name in ("verification", "preference")
    }


def contents():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("record", ["run/run.json", "release/manifest.json"])
def test_a_newer_run_or_release_is_refused(record):
    path, source = Path(record), Path(record).parent
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    before = contents()
    uses = [
        lambda: rankjudge.rate(source),
        lambda: rankjudge.judge(source),
        lambda: write_report(open_study([source]), Path("report.html")),
        lambda: rankjudge.make_release(source, version="2.0.0", out="again"),
    ]
    if source.name == "run":
        uses.append(lambda: rankjudge.judge("release", out=source))
        uses.append(lambda: rankjudge.build("README.md", generator="batch:m", pairs=1, out=source))
    else:
        uses.append(lambda: read_release(source))  # as publishing does
        uses.append(
            lambda: rankjudge.make_release("run", version="2.0.0", out=source, overwrite=True)
        )
    for use in uses:
        with pytest.raises(InputError, match=r"format 99, .* Upgrade rankjudge"):
            use()
    assert contents() == before


def test_a_newer_store_is_refused(cli):
    with closing(sqlite3.connect("run/replies.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    before = contents()
    done = cli("judge", "run", "--roster", "roster.yaml")
    assert done.returncode == 2 and "from a newer rankjudge; upgrade" in done.stderr
    assert contents() == before


def test_a_run_with_the_built_in_prompts_makes_no_call(monkeypatch):
    monkeypatch.chdir("built-in")
    earlier = saved("runs/pairs", "matches")
    function = {"function": perfect_judge, "version": "1"}
    result = rankjudge.judge("pairs.jsonl", [function], roster="roster.yaml")
    assert (result.complete, result.calls.calls, result.notes) == (True, 0, ())
    assert result.folder == Path("runs/pairs")
    assert_holds(saved("runs/pairs", "matches"), earlier)


def test_a_run_edited_in_its_own_table_releases_no_earlier_reply(monkeypatch):
    monkeypatch.chdir("built-in")
    rankjudge.make_release("runs/pairs", version="1.0.0", out="whole")
    assert len(saved("whole", "matches")) == len(saved("runs/pairs", "matches"))
    pairs = pq.read_table("runs/pairs/pairs.parquet").to_pandas()
    pairs.loc[0, "context"] = "[redacted]"
    pairs.to_parquet("runs/pairs/pairs.parquet")
    released = rankjudge.make_release("runs/pairs", version="1.0.0", out="redacted")
    assert not saved("redacted", "matches") and "Judge them again" in str(released.notes)


def test_a_run_of_format_2_opens_whole_and_makes_no_call(tmp_path):
    shutil.copytree(Path(__file__).with_name("fixtures") / "format-2", tmp_path / "2")
    earlier = {table: saved("2/run", table) for table in ("pairs", "matches", "judgments")}
    result = rankjudge.judge("2/run", roster="2/roster.yaml")
    assert (result.complete, result.calls.calls) == (True, 0)
    for table, rows in earlier.items():
        assert_holds(saved("2/run", table), rows)
