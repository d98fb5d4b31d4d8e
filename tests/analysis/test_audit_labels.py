import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankjudge import InputError, make_release, rate
from rankjudge.leaderboard import place
from rankjudge.readers.audit_labels import read_labels
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.sources import open_source
from rankjudge.readers.spreadsheets import csv_bytes, unguarded
from rankjudge.space.audit_sheet import read_notes, save_label
from tests.release.sources import card, judged_run, rows
from tests.support.panels import simulated_matches
from tests.support.tables import write

LABELS = {f"p{n:05}": ("noise", "ambiguous", "clean")[n % 3] for n in range(60)}
REJECTED = [pair_id for pair_id, label in LABELS.items() if label != "clean"]


@given(st.text("'=+-@ \t\r\n\",;a7é", max_size=6))
def test_no_cell_is_a_formula_and_guarding_is_undone(text):
    written = csv_bytes(["text", "number"], [{"text": text, "number": -1.5}]).decode("utf-8-sig")
    _, (cell, number) = csv.reader(io.StringIO(written, newline=""))
    assert not cell.lstrip().startswith(tuple("=+-@"))
    assert (unguarded(cell), number) == (text, "-1.5")


def test_a_sheet_as_a_spreadsheet_saves_it():
    write("a.csv", "\ufeffPair ID;Label;Note\r\n007; Noise ;x\r\np2;;\r\np3;CLEAN;\r\n;;\r\n")
    assert read_labels("a.csv") == {"007": "noise", "p3": "clean"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("pair_id,label\np1,bad\n", "line 2: label 'bad' is not one of"),
        ("pair_id,label\np1,clean\np1,noise\n", "line 3: pair 'p1' is labelled clean and noise"),
        ("pair_id,verdict\np1,A\n", "no column label"),
    ],
)
def test_a_bad_file_is_refused_and_never_written_over(content, cause):
    with pytest.raises(InputError, match=cause):
        save_label(write("a.csv", content), "p9", "clean")
    assert Path("a.csv").read_text() == content


def test_saving_keeps_every_label_and_note_under_concurrency():
    save_label("audit.csv", "-1", "clean", '=A1, "so"\nsecond line')
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda item: save_label("audit.csv", *item), LABELS.items()))
    save_label("audit.csv", "-1", None)
    assert read_labels("audit.csv") == LABELS
    assert read_notes("audit.csv") == {"-1": '=A1, "so"\nsecond line'}


def test_rejected_pairs_leave_before_the_cut():
    matches = simulated_matches()
    ratings = rate(matches, labels=LABELS)
    without = rate(matches.filter(~pc.field("pair_id").isin(REJECTED)))
    assert [row.elo for row in ratings.judges] == pytest.approx([row.elo for row in without.judges])
    assert ratings.curation == without.curation | {"pairs": 300, "noise": 20, "ambiguous": 20}
    reasons = {pair["pair_id"]: pair["reason"] for pair in ratings.pairs}
    assert [reasons[pair_id] for pair_id in REJECTED] == [LABELS[p] for p in REJECTED]


def test_labels_for_other_pairs_are_noted_or_refused():
    matches = simulated_matches()
    assert "'gone'" in rate(matches, labels=LABELS | {"gone": "noise"}).notes[0]
    with pytest.raises(InputError, match="another source"):
        rate(matches, labels={"gone": "noise"})


def test_a_runs_own_labels_reach_rank_and_placement(cli):
    matches, run = simulated_matches(), RunFolder(Path("run"))
    run.update_record()
    run.replace_table("matches", matches.filter(pc.field("judge") != "judge-03"))
    save_label("run/audit.csv", "p00007", "noise")
    assert open_source("run").labels == {"p00007": "noise"}
    assert rate("run").curation["noise"] == 1
    placed = place(matches.filter(pc.field("judge") == "judge-03"), "run")
    assert [pair["pair_id"] for pair in placed.pairs if pair["reason"] == "noise"] == ["p00007"]

    write("other.csv", "pair_id,label\np00001,ambiguous\n")
    curation = json.loads(cli("rank", "run", "--labels", "other.csv", "--json").stdout)["curation"]
    assert (curation["noise"], curation["ambiguous"]) == (0, 1)


def test_a_release_carries_its_runs_labels_and_reproduces_its_ratings(cli):
    judged_run("run")
    rated = sorted(pair["pair_id"] for pair in rate("run").pairs if pair["kept"])
    labels = dict(zip(rated, ("noise", "ambiguous", "clean"), strict=False))
    for pair_id, label in labels.items():
        save_label("run/audit.csv", pair_id, label, "private")
    make_release("run", version="1.0.0", out="release")
    assert open_source("release").labels == labels
    assert rate("release").to_dict() == rate("run").to_dict()
    released = {row["pair_id"]: row for row in rows("release", "pairs")}
    assert [released[pair_id]["left_out_as"] for pair_id in rated[:2]] == ["noise", "ambiguous"]
    assert not any(released[pair_id]["kept"] for pair_id in rated[:2])
    assert {row["pair_id"] for row in rows("release", "preference")} == released.keys() - rated[:2]
    assert "labelled 3 of them: 1 clean" in card("release")
    assert "no human audit" not in card("release")

    save_label("run/audit.csv", rated[0], "clean")
    with pytest.raises(InputError, match="audited as noise in one source and as clean"):
        make_release(["release", "run"], version="1.0.1", out="next")
    cli("release", "release", "--labels", "run/audit.csv", "--version", "1.0.1", "--out", "next")
    assert open_source("next").labels[rated[0]] == "clean"
