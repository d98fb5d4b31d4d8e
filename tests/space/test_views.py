import json
import re
import socket
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from rankjudge import InputError, judge, make_release, rate
from rankjudge.readers.audit_labels import read_labels, save_label
from rankjudge.space import entries
from rankjudge.space.releases import Releases
from rankjudge.space.views import PAGE_SIZE, Filters, Views
from tests.release.sources import files_in, judged_run
from tests.support.batches import answer_requests
from tests.support.pairs import make_pairs, write_pairs
from tests.support.panels import simulated_matches

REPLY = json.dumps({"verdict": "A", "flawed_round": 1, "failure_type": "evasion"})


def test_batches_are_those_of_the_judge_command():
    run = judged_run(Path("run"))
    release, before = Releases(["run"])[None], files_in(run)
    judge(run, "batch:m", out="cli", progress=False)
    (written,) = Path("cli/batch/requests").iterdir()
    assert entries.write_requests(release, " m ", Path("out")).read_bytes() == written.read_bytes()

    answer_requests(Path("cli"), lambda body: REPLY)
    expected = judge(run, "batch:m", out="cli", progress=False).ratings["batch:m"]
    (results,) = Path("cli/batch/results").iterdir()
    lines = results.read_text().splitlines(keepends=True)
    parts = [Path("one.jsonl"), Path("two.json")]
    parts[0].write_text("".join(lines[:9]) + "{cut")
    parts[1].write_text("".join(lines[9:]))
    placed = entries.place_upload(release, parts, "mine", "m")
    (row,) = (row for row in placed.board if row.judge == "mine")
    assert (row.elo, row.scored) == (pytest.approx(expected.elo), 30)
    assert placed.notes[0].startswith("one.jsonl, line 10 was skipped")
    with pytest.raises(InputError, match="No answer here is to a request for 'other'"):
        entries.place_upload(release, parts, "", "other")
    with pytest.raises(InputError, match="Enter the model's id"):
        entries.place_upload(release, parts, "", "")
    assert files_in(run) == before


def test_partial_and_crowded_uploads_say_so():
    shown = Views(Releases([str(judged_run(Path("run")))]))
    file = Path("mine.jsonl")
    rows = [{"pair_id": pair.item_id, "reply": REPLY} for pair in make_pairs(21)]
    file.write_text("\n".join(map(json.dumps, rows)))
    placed = entries.place_upload(shown.releases[None], [file], "", "")
    assert "rests on 21 scored pairs, which is not all" in shown.placement(placed)
    file.write_text("\n".join(json.dumps(row | {"judge": row["pair_id"]}) for row in rows))
    with pytest.raises(InputError, match="at most 20 judges"):
        entries.place_upload(shown.releases[None], [file], "", "")


def test_labelling_a_release_keeps_its_labels_and_leaves_it_unchanged():
    save_label(judged_run(Path("run")) / "audit.csv", "pair-0001", "noise")
    make_release("run", version="1.0.0", out="release")
    before = files_in("release")
    release = Releases(["release"], labelling=True)["v1.0.0"]
    release.save_label("pair-0002", "ambiguous", "")
    assert read_labels("release-audit.csv") == {"pair-0001": "noise", "pair-0002": "ambiguous"}
    assert release.view().board == rate("release", labels="release-audit.csv").judges
    assert files_in("release") == before
    with pytest.raises(InputError, match="no pair 'other'"):
        release.save_label("other", "noise", "")
    with pytest.raises(InputError, match="only where"):
        Releases(["run"])[None].save_label("pair-0002", "noise", "")


def test_the_explorer_filters_and_sends_one_page():
    pq.write_table(simulated_matches(8, 600, mislabelled=0.05), "matches.parquet")
    shown = Views(Releases(["matches.parquet"]))
    listed, first = shown.pair_list(Filters(), order="Most suspect")
    assert first.endswith("!")
    assert len(set(re.findall(r"p\d{5}", listed + shown.pair(Filters(), first)))) == PAGE_SIZE
    assert not re.search(r"p\d{5}", shown.leaderboard(Filters()))

    release = shown.releases[None]
    wanted = {"domain": "med", "failure_type": "evasion", "missed_by": "judge-03"}
    found = shown.explorer(release).find(release.view(), order="Hardest", **wanted)
    assert {row["pair_id"] for row in found} == {
        row["pair_id"]
        for row in pq.read_table("matches.parquet").to_pylist()
        if (row["domain"], row["label_type"], row["judge"]) == (*wanted.values(),)
        and not row["correct"]
    }
    assert found[0]["accuracy"] < found[-1]["accuracy"]


def test_each_reply_stays_with_its_match_across_files_and_duplicates():
    matches = simulated_matches(4, 30).to_pandas()
    matches["reply"] = "<" + matches.judge + " on " + matches.pair_id + ">"
    Path("source/matches").mkdir(parents=True)
    matches[50:][::-1].to_parquet("source/matches/0.parquet")
    matches[:70].drop(columns="reply_b").to_parquet("source/matches/1.parquet")
    shown = Views(Releases(["source"]))
    release = shown.releases[None]
    assert release.source.replies and release.view().board == rate("source").judges
    for pair_id in release.pair_ids:
        for match in shown.explorer(release).detail(release.view(), pair_id)["matches"]:
            assert match["reasoning"] == {"": f"<{match['judge']} on {pair_id}>"}


def test_a_kept_section_follows_the_audit_labels():
    pq.write_table(simulated_matches(8, 60), "matches.parquet")
    shown = Views(Releases(["matches.parquet"], labelling=True))
    release, before = shown.releases[None], shown.section(Filters(), "Stability")
    assert shown.section(Filters(), "Stability") is before
    for pair_id in release.pair_ids[:9]:
        release.save_label(pair_id, "noise", "")
    assert before != shown.section(Filters(), "Stability")


def test_a_search_does_not_move_the_average_that_colours_a_domain():
    pq.write_table(simulated_matches(), "matches.parquet")
    page = Views(Releases(["matches.parquet"])).leaderboard(Filters(), "judge-06, judge-07")
    heat_map = json.loads(re.findall("data-chart='(.*?)'", page)[1])["data"][0]
    assert [lead > 0 for row in heat_map["z"] for lead in row] == [True] * 6


def test_pairs_that_nobody_has_judged_can_be_read():
    shown = Views(Releases([str(write_pairs(Path("pairs.jsonl"), make_pairs(3)))]))
    _, first = shown.pair_list(Filters(), order="Hardest")
    assert "flaw: self_contradiction" in shown.pair(Filters(), first)
    with pytest.raises(InputError, match="No match is scored here yet"):
        shown.leaderboard(Filters())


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
