import json
import re
import socket
from pathlib import Path

import pyarrow.parquet as pq

from rankjudge import make_release, rate
from rankjudge.readers.audit_labels import read_details, read_labels
from rankjudge.space.address import Address
from rankjudge.space.labelling import Change
from rankjudge.space.pages import PAGE_SIZE, Pages
from rankjudge.space.releases import Releases
from tests.release.sources import files_in, judged_run
from tests.support.pairs import make_pairs, write_pairs
from tests.support.panels import simulated_matches


def test_labelling_a_release_keeps_its_labels_and_leaves_it_unchanged():
    audited = "pair_id,label,audit_model\npair-0001,noise,m\npair-0002,clean,m\n"
    (judged_run(Path("run")) / "audit.csv").write_text(audited)
    make_release("run", version="1.0.0", out="release")
    before = files_in("release")
    release = Releases(["release"], labelling=True)["v1.0.0"]
    release.save_audit(Change("pair-0002", "label", "ambiguous"))
    assert read_labels("release-audit.csv") == {"pair-0001": "noise", "pair-0002": "ambiguous"}
    assert read_details([Path("release-audit.csv")])["audit_model"] == {"pair-0001": "m"}
    assert release.view().board == rate("release", labels="release-audit.csv").judges
    assert files_in("release") == before


def test_the_explorer_filters_and_sends_one_page():
    pq.write_table(simulated_matches(8, 600, mislabelled=0.05), "matches.parquet")
    pages = Pages(Releases(["matches.parquet"]))
    listed = re.findall(r"p\d{5}(?:!|%21)?", pages.page(Address(tab="pairs")))
    assert listed[0].endswith("!")
    assert len({name[:6] for name in listed}) == PAGE_SIZE + 1  # and where the next page begins
    assert not re.search(r"p\d{5}", pages.page(Address()))

    at = Address(domain="med", type="evasion", outcome="wrong", judge="judge-03", order="hardest")
    visit = pages.visit(at)
    found = pages.explorer(visit.release).find(visit.study, visit.at)
    assert {row["pair_id"] for row in found} == {
        row["pair_id"]
        for row in pq.read_table("matches.parquet").to_pylist()
        if (row["domain"], row["label_type"], row["judge"]) == (at.domain, at.type, at.judge)
        and not row["correct"]
    }
    assert found[0]["accuracy"] < found[-1]["accuracy"]


def test_each_reply_stays_with_its_match_across_files_and_duplicates():
    matches = simulated_matches(4, 30).to_pandas()
    matches["reply"] = "<" + matches.judge + " on " + matches.pair_id + ">"
    Path("source/matches").mkdir(parents=True)
    matches[50:][::-1].to_parquet("source/matches/0.parquet")
    matches[:70].drop(columns="reply_b").to_parquet("source/matches/1.parquet")
    pages = Pages(Releases(["source"]))
    release = pages.releases[None]
    study, explorer = release.view(), pages.explorer(release)
    assert release.source.replies and study.board == rate("source").judges
    for pair_id, row in explorer.rows(study).items():
        for match in explorer.detail(study, row)["matches"]:
            assert match["reasoning"] == {"": f"<{match['judge']} on {pair_id}>"}


def test_a_kept_section_follows_the_audit_labels():
    pq.write_table(simulated_matches(8, 60), "matches.parquet")
    pages, at = Pages(Releases(["matches.parquet"], labelling=True)), Address(tab="benchmark")
    release, before = pages.releases[None], pages.later(at)
    assert pages.later(at) is before
    for pair_id in release.pair_ids[:9]:
        release.save_audit(Change(pair_id, "label", "noise"))
    assert before != pages.later(at)


def test_a_search_does_not_move_the_average_that_colours_a_domain():
    pq.write_table(simulated_matches(), "matches.parquet")
    page = Pages(Releases(["matches.parquet"])).page(Address(search="judge-06, judge-07"))
    heat_map = json.loads(re.findall("data-chart='(.*?)'", page)[1])["data"][0]
    assert [lead > 0 for row in heat_map["z"] for lead in row] == [True] * 6


def test_pairs_that_nobody_has_judged_can_be_read():
    pages = Pages(Releases([str(write_pairs(Path("pairs.jsonl"), make_pairs(3)))]))
    assert "flaw: self_contradiction" in pages.page(Address())


def test_serve_explains_a_missing_source_and_a_busy_port(cli):
    missing = cli("serve", "nowhere.csv")
    assert (missing.returncode, missing.stderr) == (
        2,
        "Error: nowhere.csv: no such file or folder.\n",
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        pairs = write_pairs(Path("pairs.jsonl"), make_pairs(3))
        busy = cli("serve", pairs, "--port", taken.getsockname()[1])
    assert busy.returncode == 2
    assert "choose another --port" in busy.stderr
