"""Score my judge."""

import csv
import io
import json
from pathlib import Path
from statistics import fmean

import pytest
from playwright.sync_api import expect

from rankjudge import InputError, judge, rate
from rankjudge.metric.uploads import MOST_MEGABYTES
from rankjudge.space import entries
from rankjudge.space.releases import Releases
from tests.release.sources import files_in, judged_run, twins
from tests.space.sources import gate_run, label_of
from tests.support.batches import answer_requests
from tests.support.browsing import served
from tests.support.chat_server import completion
from tests.support.pairs import make_pairs, write_pairs

PAIRS = make_pairs(30)
REPLY = json.dumps({"verdict": "A", "flawed_round": 1, "failure_type": "evasion"})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploads")
    with served(judged_run(folder / "run"), gate_run(folder / "gate")) as url:
        yield folder, url


@pytest.fixture
def visitor(visit, site):
    return visit(site[1], "?tab=score")


def write_csv(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def test_unusable_rows_are_named_and_a_mended_file_replaces_them(visitor, visit, site):
    template = list(csv.DictReader(io.StringIO(visitor.download("Download template"))))
    assert list(template[0]) == ["pair_id", "verdict", "flawed_round", "failure_type"]
    rows = [row | label_of(pair) for row, pair in zip(template, PAIRS, strict=True)]
    faulty = [rows[0], template[1], rows[2] | {"flawed_round": 99}, *rows[3:]]
    visitor.upload(write_csv("mine.csv", faulty))
    expect(visitor.shown("#unusable li")).to_contain_text(
        ["mine.csv, line 3: it is blank", "mine.csv, line 4: "]
    )
    expect(visitor.shown("#unusable li").last).to_contain_text("99")
    expect(visitor.shown('.own [data-heading="Accuracy"]')).to_have_text("93.3%")

    visitor.upload(write_csv("mine.csv", rows))
    expect(visitor.shown('.own [data-heading="Accuracy"]')).to_have_text("100.0%")
    expect(visitor.shown("#unusable")).to_have_count(0)
    expect(visit(site[1]).shown(".board tbody tr")).to_have_count(4)


def test_the_panel_keeps_its_mean_elo(visitor, site):
    # Between the panel's tiers, which moves them apart.
    rows = [{"pair_id": pair.item_id} | label_of(pair) for pair in PAIRS]
    visitor.upload(write_csv("mine.csv", [rows[0] | {"verdict": "B"}, *rows[1:]]))
    expect(visitor.shown("#placement")).to_contain_text("the panel keeps its mean Elo")
    shown = visitor.shown(".board tr:not(.own) td > b").all_text_contents()
    before = fmean(row.elo for row in rate(site[0] / "run").judges)
    assert fmean(map(float, shown)) == pytest.approx(before, abs=0.5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.pdf", b"%PDF", "notes.pdf is not a table"),
        ("cut.parquet", b"PAR1", "cut.parquet"),
        ("cut.jsonl", b"{cut", "cut.jsonl"),
        ("sheet.xlsx", b"PK", "sheet.xlsx"),
        ("empty.csv", b"", "empty.csv"),
        ("other.csv", b"a,b\n1,2\n", "pair_id"),
        ("ids.csv", b"pair_id,reply\n<img src=x>,A\n", "no item '<img src=x>'"),
        ("results.jsonl", b'{"custom_id": "x", "response": {}}', "Enter the model's id"),
        ("requests.jsonl", b'{"custom_id": "x", "url": "/v1"}', "requests, not their results"),
    ],
)
def test_a_wrong_file_gets_one_message_with_no_path(visitor, name, content, message):
    Path(name).write_bytes(content)
    visitor.upload(name)
    expect(alert := visitor.page.get_by_role("alert")).to_contain_text(message)
    assert "/tmp" not in alert.text_content()
    expect(visitor.shown("#result > *")).to_have_count(1)


def test_a_large_file_is_refused(visitor):
    with Path("large.csv").open("wb") as large:
        large.truncate((MOST_MEGABYTES << 20) + 1)
    visitor.upload("large.csv")
    expect(visitor.page.get_by_role("alert")).to_contain_text(f"at most {MOST_MEGABYTES} MB")


def test_batch_results_are_placed_under_their_model(visitor):
    rows = [json.loads(line) for line in visitor.download("Download questions").splitlines()]
    truth = {str(row["messages"]): label_of(pair) for row, pair in zip(rows, PAIRS, strict=True)}
    (model := visitor.page.get_by_label("Model id")).fill("my-model")
    requests = [json.loads(line) for line in visitor.download("Download requests").splitlines()]
    with Path("results.jsonl").open("w") as results:
        for number, request in enumerate(requests[:25]):
            reply = json.dumps(truth[str(request["body"]["messages"])]) if number else "No idea."
            line = {"custom_id": request["custom_id"], "response": {"body": completion(reply).body}}
            print(json.dumps(line), file=results)
    model.fill("another")
    visitor.upload("results.jsonl")
    expect(visitor.page.get_by_role("alert")).to_have_text(
        "No answer here is to a request for 'another'. Upload the batch's result files, with the "
        "model id that the requests were made for."
    )
    model.fill("my-model")
    model.press("Enter")
    expect(visitor.shown("#placement h3")).to_contain_text("my-model ranks")
    expect(visitor.shown("#placement .finding")).to_contain_text("rests on 25 scored items")
    expect(visitor.shown("#unusable li")).to_have_count(1)
    assert "/tmp" not in visitor.page.inner_text("#result")


def test_a_gate_is_placed_on_singles(visit, site):
    visitor = visit(site[1], "?release=gate&tab=score")
    rows = list(csv.DictReader(io.StringIO(visitor.download("Download template"))))
    rows = [row | {"passed": n % 3 > 0 or n == 0} for n, row in enumerate(rows)]
    visitor.upload(write_csv("mine.csv", rows))
    expect(visitor.shown("#placement h3")).to_contain_text("ranks 2 of 3, at 96.4%")
    expect(visitor.shown('.own [data-heading="Misses"]')).to_have_text("7.1%")


def test_the_questions_give_no_label_away(site):
    planted = write_pairs(Path("twins.jsonl"), twins(PAIRS[:1]))
    for source in (planted, site[0] / "gate"):
        for line in entries.item_lines(Releases([str(source)])[None]):
            told = {
                "verdict",
                "passed",
                "flawed_round",
                "failure_type",
                "edits",
                "edited",
                "twin_id",
            }
            assert told.isdisjoint(json.loads(line))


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


def test_a_crowded_upload_is_refused(site):
    rows = [{"pair_id": pair.item_id, "judge": pair.item_id, "reply": REPLY} for pair in PAIRS]
    release = Releases([str(site[0] / "run")])[None]
    with pytest.raises(InputError, match="at most 20 judges"):
        entries.place_upload(release, [Path(write_csv("mine.csv", rows))], "", "")
