"""Releases of singles, tool calls, twins and items with less than a full label."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import datasets
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from rankjudge import InputError, build, judge, make_release, rate
from rankjudge.core.records import Document, Label
from rankjudge.readers.sources import open_source
from tests.generation.test_logs import log
from tests.release.sources import agent_logs, card, files_in, judged_run, rows, twins
from tests.support.chat_server import ChatServer
from tests.support.pairs import make_pairs, write_pairs
from tests.support.planting import planter
from tests.support.scripted import builder
from tests.support.tables import json_lines, write

PREFERENCES = [
    replace(pair, label=Label(pair.label.verdict), generator=None) for pair in make_pairs(6)
]
KINDS = {
    "logs": agent_logs(9),
    "twins": twins(make_pairs(4)),
    "preferences": PREFERENCES,
    "unlabelled": [replace(item, label=Label()) for item in [*agent_logs(3), *PREFERENCES]],
    "mixed": [*agent_logs(4), *make_pairs(4)],
}


def release(items, out="release", **settings):
    source = write_pairs(Path("items.jsonl"), items)
    return make_release(source, version="1.0.0", out=out, **settings)


def everything(folder):
    tables = [pq.read_table(path).to_pylist() for path in Path(folder).rglob("*.parquet")]
    return str(tables) + card(folder) + Path(folder, "manifest.json").read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_any_items_come_back_whole(kind):
    made = release(KINDS[kind])
    assert sorted(open_source(made).items, key=lambda item: item.item_id) == KINDS[kind]
    for name, config in made.manifest["configs"].items():
        loaded = datasets.load_dataset("release", name, split="test", cache_dir="cache")
        assert len(loaded) == config["rows"]
    make_release("release", version="1.0.0", out="again")
    assert files_in("again") == files_in("release")


def test_singles_are_the_default_config_and_keep_their_calls():
    assert "9 singles" in repr(release(KINDS["logs"]))
    loaded = datasets.load_dataset("release", split="test", cache_dir="cache")
    assert loaded[0]["messages"][2]["tool_calls"][0]["function"]["name"] == "refund"
    assert list(loaded["passed"]) == [item.label.passed for item in KINDS["logs"]]


@pytest.mark.parametrize("answers", [(True, False), (0.9, 0.2)])
def test_the_card_of_judged_singles_gives_error_rates(answers):
    def gate(log):
        return answers["sorry" in log["transcript"] and log["pair_id"] != "log-00"]

    judge(agent_logs(24), gate, out="run", progress=False)
    make_release("run", version="1.0.0", out="release")
    assert "| gate | 12.5% | 0.0% | 93.8% |" in card("release")
    assert rate("release").to_dict() == rate("run").to_dict()


def test_unlabelled_logs_are_released_with_their_judgments():
    judge(KINDS["unlabelled"][:3], {"name": "g", "function": lambda log: True}, out="run")
    made = make_release("run", version="1.0.0", out="release")
    assert [row["passed"] for row in rows("release", "matches")] == [1, 1, 1]
    assert made.ratings is None


def test_a_mirrored_build_says_how_it_was_made():
    documents = [
        Document(f"d{n}", "law", f"Clause {n} runs for years, and then it ends.") for n in range(3)
    ]
    with ChatServer(planter) as server:
        build(documents, generator=server.model(), pairs=14, out="run", progress=False)
    made = make_release("run", version="1.0.0", out="release")
    for claim in ("model-generated and model-verified", "documents were altered", "- soundness:"):
        assert claim in card("release")
    assert made.shortcuts.by_type["fabricated_answer"].length.accuracy == 0.5


def test_only_the_sides_of_planted_pairs_are_singles():
    planted = make_pairs(8)[6:]
    release([*PREFERENCES, *planted])
    sides = rows("release", "singles")
    assert [row["side_of"] for row in sides] == [pair.item_id for pair in planted for _ in "AB"]
    for row in sides:
        assert row["passed"] == ("FLAW" not in str(row["messages"])) == (not row["failure_type"])
    assert len(rows("release", "preference")) == 8


@pytest.mark.parametrize("kind", ["logs", "preferences", "unlabelled"])
def test_the_card_claims_nothing_of_data_that_was_not_built_here(kind):
    release(KINDS[kind])
    page = Path("release/README.md").read_text().lower()
    for claim in ("generated", "verified", "synthetic", "planted", "altered", "from a model"):
        assert claim not in page


def test_twins_are_declared_and_leave_together():
    release(KINDS["twins"], labels={"pair-0001A": "noise"})
    assert "**The documents were altered.** In 8 items" in card("release")
    first = rows("release", "pairs")[0]
    assert (first["twin_id"], first["language"]) == ("twin-pair-0000", "English")
    assert (first["edited"], json.loads(first["edits"])[0]["new"]) == ("document", "A")
    for config, size in (("preference", 2), ("singles", 4)):
        held = [row["twin_id"] for row in rows("release", config)]
        assert {held.count(twin) for twin in held} == {size}
        assert "twin-pair-0001" not in held
    assert "twin is missing for 1" in release(KINDS["twins"][1:], out="lone").notes[0]


def test_columns_of_other_names(cli):
    logs = [{"chat": log.conversations[0], "reward": log.label.passed} for log in agent_logs(3)]
    Path("logs.json").write_text(json.dumps(logs))
    cli("release", "logs.json", "--column", "passed=reward", "--version", "1.0.0", "--out", "out")
    assert sorted(row["passed"] for row in rows("out", "singles")) == [False, True, True]


def test_a_documents_path_reaches_no_table():
    pairs = [replace(pair, document_id="/home/me/secret/lease.md") for pair in make_pairs(4)]
    make_release(judged_run("run", pairs), version="1.0.0", out="release")
    assert "secret" not in everything("release")


def test_a_withdrawn_pair_takes_its_matches_and_checks_with_it():
    documents = [Document(f"d{n}", "law", f"Clause {n} runs for years. " * 20) for n in range(3)]
    with ChatServer(builder) as server:
        build(
            documents,
            generator=server.model(),
            pairs=9,
            out="run",
            planting="paper",
            progress=False,
        )
    judge("run", [{"name": "quotes", "function": lambda pair: pair["context"]}], progress=False)
    make_release("run", version="1.0.0", out="release")
    pairs = pq.read_table("run/pairs.parquet")
    kept = pairs.filter(pc.field("document_id") != "d1").slice(1)
    withdrawn = set(pairs["pair_id"].to_pylist()) - set(kept["pair_id"].to_pylist())
    assert all(text in everything("release") for text in (*withdrawn, "Clause 1"))
    pq.write_table(kept, "run/pairs.parquet")
    make_release("run", version="1.0.1", out="release", overwrite=True)
    assert not any(text in everything("release") for text in (*withdrawn, "Clause 1", "'d1'"))


def test_replies_about_text_that_was_redacted_are_left_out():
    pairs = [
        replace(pair, context=f"Ms Private's lease {n}.") for n, pair in enumerate(make_pairs(3))
    ]
    judged_run("run", pairs, [{"name": "quotes", "function": lambda pair: pair["context"]}])
    write_pairs(Path("now.jsonl"), [replace(pairs[0], context="A lease."), *pairs[1:]])
    made = make_release(["now.jsonl", "run/matches.parquet"], version="1.0.0", out="release")
    assert "lease 0" not in everything("release")
    assert (len(rows("release", "matches")), made.notes[0][:11]) == (2, "1 matches a")


def test_no_table_of_an_earlier_release_stays_in_the_folder():
    release(make_pairs(3, ["secret"]), out="interrupted")
    release(make_pairs(3, ["law"]))
    whole = files_in("release")
    shutil.copy("interrupted/pairs/secret.parquet", "release/pairs")
    release(make_pairs(3, ["law"]), overwrite=True)
    assert files_in("release") == whole
    for name in ("manifest.json", "README.md", "singles/sides.parquet", "preference/test.parquet"):
        Path("interrupted", name).unlink()
    with pytest.raises(InputError, match=r"holds pairs/secret\.parquet"):
        release(make_pairs(3, ["law"]), out="interrupted")


def test_publishing_withdraws_from_the_head_and_names_what_history_keeps(cli, hub, tmp_path):
    pairs = make_pairs(6)
    release(pairs)
    write_pairs(Path("fewer.jsonl"), [pair for pair in pairs if pair.domain != "med"])
    make_release("fewer.jsonl", version="1.1.0", out="fewer")
    said = [
        cli("publish", "dataset", folder, "--repo", "me/pairs", env=hub.env(tmp_path / "hf")).stderr
        for folder in ("release", "fewer")
    ]
    assert hub.repos["dataset", "me/pairs"].files().keys() == {*files_in("fewer"), ".gitattributes"}
    assert "history" not in said[0]
    assert "drops or changes 2 items, such as 'pair-0001'" in said[1]


@pytest.mark.parametrize("planting", ["paper", "mirrored", "logs"])
@pytest.mark.parametrize("hashed", [True, False], ids=["format 2", "format 1"])
def test_a_built_item_redacted_in_place_takes_all_that_quotes_it(planting, hashed):
    documents = [Document(f"d{n}", "law", f"Clause {n} runs for years. " * 20) for n in range(3)]
    source = {"docs": documents, "pairs": 12, "planting": planting}
    if planting == "logs":
        logs = [log(n, context=f"Clause {n}.") for n in range(3)]
        source = {"logs": write("logs.jsonl", json_lines(logs))}
    with ChatServer(builder if planting == "paper" else planter) as server:
        build(**source, generator=server.model(), out="run", progress=False)
    judge("run", {"name": "quotes", "function": lambda context: context}, keep_going=True)
    if not hashed:
        old = pq.read_table("run/matches.parquet").drop_columns("item_hash")
        pq.write_table(old, "run/matches.parquet")
    checks = pq.read_table("run/verification.parquet")
    quoting = checks.drop_columns("reason").append_column("reason", checks["document_id"])
    pq.write_table(quoting, "run/verification.parquet")
    assert "Edited since" not in str(make_release("run", version="1.0.0", out="whole").notes)
    assert len(rows("whole", "verification")) == len(checks)

    items = pq.read_table("run/pairs.parquet")
    first = items.slice(0, 1).to_pylist()[0]
    secret = first["context"][:8]
    redacted = pc.replace_substring(items["context"], secret, "A clause")
    pq.write_table(
        items.drop_columns("context").append_column("context", redacted), "run/pairs.parquet"
    )
    make_release("run", version="1.0.1", out="release")
    assert secret in everything("whole") and secret not in everything("release")
    left = {row["reason"] for row in rows("release", "verification")}
    assert left == set(checks["document_id"].to_pylist()) - {first["document_id"]}


def test_a_run_that_lags_behind_its_source_is_not_released():
    def save(*answers):
        write("logs.jsonl", json_lines([{"ask": "Who?", "say": one} for one in answers]))

    columns = {"prompt": "ask", "completion": "say"}
    save("Ms Private.", "Nobody.")
    judge("logs.jsonl", out="run", columns=columns)
    save("Ms Private.", "Nobody.", "A new log withdraws nothing.")
    make_release("run", version="1.0.0", out="whole")
    save()
    with pytest.raises(InputError, match="holds 2 items that"):
        make_release("run", version="1.0.1", out="release")
    save("[redacted]", "Nobody.")
    with pytest.raises(InputError, match=r"holds 1 item that .*logs\.jsonl no longer does"):
        make_release("run", version="1.0.1", out="release")
    judge("logs.jsonl", out="run", columns=columns)
    make_release("run", version="1.0.1", out="release")
    assert "Ms Private" not in everything("release")
