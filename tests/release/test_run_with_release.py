"""A run beside its own release, in which its private names are redacted."""

from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from rankjudge import build, judge, make_release, rate
from rankjudge.analysis import open_study
from rankjudge.core.records import Document, items_table
from rankjudge.readers.runs import RunFolder
from tests.release.sources import files_in, finds_a_third, finds_flaws, finds_half, judged_run
from tests.support.chat_server import ChatServer
from tests.support.pairs import make_pairs, write_pairs
from tests.support.scripted import builder

PAIRS = [
    replace(pair, generator="server:writer@http://gpu-7/v1", document_id=f"/home/{n % 4}/a.md")
    for n, pair in enumerate(make_pairs(30))
]
JUDGES = {
    "server:m@http://gpu-1/v1": finds_half,
    "server:m@http://gpu-2/v1": finds_flaws,
    "server:m@http://gpu-3/v1": finds_flaws,
    "local:/home/me/probe": finds_a_third,
}
RELEASED = ["local:probe", "server:m", "server:m #2", "server:m #3"]


def run_of(out, judges=JUDGES, pairs=PAIRS):
    return judged_run(out, pairs, [{"name": n, "function": f} for n, f in judges.items()])


def release(*sources, out="release"):
    return make_release(sources, version="1.0.0", out=out)


@pytest.mark.parametrize("released", ["release", "release/matches/test.parquet"])
def test_each_judge_counts_once(released):
    release(run_of("run"))
    for sources in (["run", released], [released, "run"]):
        both = rate(sources)
        assert both.rows() == rate("release").rows()
        assert sum("counts as one judge" in note for note in both.notes) == len(JUDGES)
        assert "gpu-" not in str(both.to_dict())
    assert open_study(["run", released]).results.judges == RELEASED


def test_releasing_both_gives_the_same_release():
    release(run_of("run"))
    release("run", "release", out="both")
    release("release", "run", out="reversed")
    assert files_in("both") == files_in("reversed") == files_in("release")


def test_a_run_that_has_grown_keeps_its_released_names():
    first = dict([*JUDGES.items()][1:2])
    release(run_of("run", first, PAIRS[1:12]))
    run_of("run")
    result = release("run", "release", out="next")
    assert [result.ratings[name].scored for name in RELEASED] == [
        result.ratings.rows()[0]["scored"]
    ] * 4
    assert result.ratings["server:m"].accuracy == 1
    assert len({pair["document_id"] for pair in pq.read_table("next/pairs").to_pylist()}) == 4
    assert open_study(["run", "release"]).of_pair("generator")[0] == ["server:writer"]


@pytest.mark.parametrize("pairs", [PAIRS[:20], PAIRS[20:]], ids=["other results", "other pairs"])
def test_another_server_of_the_same_model_stays_apart(pairs):
    release(run_of("one", {"server:m@http://gpu-1/v1": finds_flaws}, PAIRS[:20]))
    run_of("two", {"server:m@http://gpu-2/v1": finds_half}, pairs)
    assert len(rate(["two", "release"]).rows()) == 2


def test_a_judge_of_a_release_keeps_its_own_name_on_the_board():
    release(run_of("run"))
    name = "local:/home/me/probe"
    result = judge("release", {"name": name, "function": finds_a_third}, out="new", progress=False)
    assert result.ratings[name].elo == result.ratings["local:probe"].elo


def test_candidates_count_once_beside_a_release_of_several_builds():
    with ChatServer(builder) as server:
        for name in ("one", "two"):
            documents = [Document(f"/home/{name}/a.md", "law", f"The {name} clause. " * 40)]
            build(
                documents,
                generator=server.model(),
                pairs=3,
                out=name,
                planting="paper",
                progress=False,
            )
    release("one", "two")
    release("two", "release", out="both")
    assert files_in("both") == files_in("release")


def test_a_build_that_has_no_pairs_yet_adds_none():
    unfinished = RunFolder(Path("run"))
    unfinished.update_record()
    unfinished.replace_table("pairs", items_table([]))
    result = release("run", write_pairs(Path("pairs.jsonl"), PAIRS))
    assert result.manifest["configs"]["pairs"]["rows"] == 30
