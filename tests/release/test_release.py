import json
import shutil
from dataclasses import replace
from html import escape
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from rankjudge import InputError, build, judge, make_release, rate
from rankjudge.analysis import open_study
from rankjudge.analysis.benchmark import verification_cascade
from rankjudge.core.records import Document, Label
from rankjudge.core.redaction import public_name
from rankjudge.readers.sources import open_source
from tests.release.sources import card, files_in, finds_flaws, finds_half, judged_run, rows
from tests.support.chat_server import ChatServer, error
from tests.support.pairs import make_pairs, write_pairs
from tests.support.scripted import builder, perfect_judge

DOCUMENTS = [Document(f"d{n}", "law", f"Clause {n} runs for {n} years. " * 20) for n in range(3)]


def release(*sources, out="release", version="1.0.0", **settings):
    return make_release(sources, version=version, out=out, **settings)


def pairs_file(name="pairs.jsonl", count=6, **options):
    return write_pairs(Path(name), make_pairs(count, **options))


def test_rank_reproduces_the_cards_leaderboard(cli):
    judged_run("run")
    made = cli("release", "run", "--version", "1.0.0", "--out", "release", "--trim", 0.2, "--json")
    ranked = json.loads(cli("rank", "release", "--json").stdout)
    assert json.loads(made.stdout)["judges"] == ranked["judges"]
    assert ranked == rate("run", trim=0.2).to_dict()
    for row in ranked["judges"]:
        line = f"| {row['rank']} | {row['judge']} | {row['elo']:.0f} ± {row['ci95']:.0f} |"
        assert line in card("release")

    released = {row["pair_id"]: row for row in rows("release", "pairs")}
    assert len(released) == 30
    assert {row["kept"] for row in released.values()} == {True, False}
    for pair in ranked["pairs"]:
        row = released[pair["pair_id"]]
        assert (row["kept"], row["left_out_as"]) == (pair["kept"], pair["reason"])
        assert row["elo"] == pytest.approx(pair["elo"], abs=0.01)


def test_the_same_input_gives_the_same_bytes(cli):
    judged_run("one", make_pairs(20), [finds_flaws])
    judged_run("two", make_pairs(30), [finds_half, "baseline:longer"])
    release("one", "two")
    shutil.move("one", "moved")
    done = cli("release", "two", "moved", "two", "--version", "v1.0.0", "--out", "again")
    assert "bag of words" in done.stdout
    assert files_in("again") == files_in("release")
    release("release", out="copy")
    assert files_in("copy") == files_in("release")


def test_a_release_without_matches_has_no_elo():
    result = release(pairs_file())
    assert list(result.manifest["configs"]) == [
        "pairs",
        "fin",
        "med",
        "ml",
        "singles",
        "preference",
    ]
    assert {(row["elo"], row["kept"]) for row in rows("release", "pairs")} == {(None, None)}
    assert "no record of how they were made" in card("release")
    assert sorted(open_source(result).pairs, key=lambda pair: pair.item_id) == make_pairs(6)


def test_load_dataset_opens_every_config_offline(python, tmp_path):
    domains = [
        "pairs",
        "singles",
        "default",
        "Matches",
        "a/b",
        "a b",
        "../up",
        "法律",
        "Médecine",
        "ml",
        "ML",
    ]
    domains += ["no", "2024", "x*[y]"]
    judged_run("run", make_pairs(2 * len(domains), domains))
    configs = release("run").manifest["configs"]
    loaded = python(
        """
import datasets, json
names = datasets.get_dataset_config_names("release")
data = {name: datasets.load_dataset("release", name, split="test") for name in names}
assert data["pairs"].features["conversation_a"].feature["role"].dtype == "string"
assert datasets.load_dataset("release")["test"].to_list() == data["pairs"].to_list()
print(json.dumps({name: list(rows["domain"]) for name, rows in data.items()}))
""",
        {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"},
    )
    loaded = json.loads(loaded)
    assert {n: len(found) for n, found in loaded.items()} == {
        n: c["rows"] for n, c in configs.items()
    }
    by_domain = {config["domain"]: name for name, config in configs.items() if "domain" in config}
    assert all(loaded[by_domain[domain]] == [domain] * 2 for domain in domains)
    assert len({name.lower() for name in configs}) == len(domains) + 4


def test_folders_of_one_name_never_return_each_others_rows(python, tmp_path):
    release(pairs_file(count=3), out="a/release")
    release(pairs_file(count=6), out="b/release")
    pairs_file(count=9)
    script = """
import datasets, rankjudge
count = lambda folder: [len(datasets.load_dataset(folder, c)["test"]) for c in ("pairs", "ml")]
print(count("a/release"), count("b/release"))
rankjudge.make_release("pairs.jsonl", version="1.0.0", out="a/release", overwrite=True)
print(count("a/release"))
"""
    printed = python(script, {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"})
    assert printed == "[3, 1] [6, 2]\n[9, 3]\n"


def test_preference_rows_choose_the_better_conversation():
    release(pairs_file())
    for row, pair in zip(rows("release", "preference"), make_pairs(6), strict=True):
        assert row["chosen"][0] == row["rejected"][0] == {"role": "system", "content": pair.context}
        assert "FLAW" not in str(row["chosen"])
        assert "FLAW" in row["rejected"][2 * pair.label.flawed_round]["content"]


def test_no_path_host_or_secret_reaches_a_release(tmp_path):
    def overflows(body):
        if "Clause 1" not in str(body):
            return perfect_judge(body)
        return error(400, "Too long for gpu-7.corp in /srv/models", code="context_length_exceeded")

    with (
        ChatServer(builder) as writer,
        ChatServer(perfect_judge) as one,
        ChatServer(overflows) as two,
    ):
        generator = writer.model("/srv/models/writer") + "?key=hunter2"
        built = build(
            DOCUMENTS,
            generator=generator,
            pairs=7,
            out="run",
            planting="paper",
            seed=5,
            progress=False,
        )
        judges = [one.model(), two.model(), {"model": one.model("writer"), "name": "twin"}]
        judge(built, judges, progress=False)
    manifest = release(built).manifest

    tables = [rows("release", name) for name in ("pairs", "matches", "verification", "preference")]
    everything = str([tables, manifest, Path("release/README.md").read_text()])
    for private in ("127.0.0.1", "hunter2", "/srv", "gpu-7", str(tmp_path)):
        assert private not in everything
    assert list(manifest["judges"]) == ["server:m", "server:m #2", "twin"]
    assert manifest["judges"]["twin"]["prompt_hash"] == tables[1][0]["prompt_hash"]
    (settings,) = manifest["builds"]
    assert (settings["seed"], settings["generators"]) == (5, ["server:writer"])
    assert "A generator also judges, and may favour its own writing: twin\n" in card("release")
    assert "| all | 7 | 7 | 7 | 7 | 0 |" in card("release")


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("server:org/m@https://me:pw@host:8/v1?key=k (pointwise)", "server:org/m (pointwise)"),
        ("server:/data/m.gguf@http://[::1]/v1", "server:m.gguf"),
        ("local:/home/me/my models (old)/probe/ (no document)", "local:probe (no document)"),
        (r"local:C:\Users\me\probe", "local:probe"),
        ("reward:runs/secret-client/rm", "reward:rm"),
        (r"jury:c:\me\rm+gpt+c:\users\me\probe", "jury:rm+gpt+probe"),
        ("batch:~/weights/m", "batch:m"),
        ("/home/me/judge.py", "judge.py"),
        ("mine at http://host/v1", "mine at [URL]"),
        ("tuned from /home/me/base", "tuned from base"),
        ("local:HuggingFaceTB/SmolLM2-135M-Instruct", None),
        ("openrouter:openai/gpt-oss-20b:free (no document, both orders)", None),
        ("GPT-4 / few-shot, w/ rules", None),
        ("ml/paper.md", None),
    ],
)
def test_public_names(name, public):
    assert public_name(name) == (public or name)


def test_two_builds_with_one_seed_keep_their_own_candidates():
    with ChatServer(builder) as server:
        for name in ("one", "two"):
            documents = [replace(d, text=d.text + name) for d in DOCUMENTS]
            build(
                documents,
                generator=server.model(),
                pairs=4,
                out=name,
                planting="paper",
                progress=False,
            )
    release("one", "two", "one")
    assert "| all | 8 | 8 | 8 | 8 | 0 |" in card("release")
    assert "model-generated and model-verified, with no human audit" in card("release")
    assert "generator also judges" not in card("release")

    for name in ("one", "two"):
        judge(name, ["baseline:first"], progress=False)
    release("one", "two", out="both")
    for sources in (["one", "two"], ["one", "both", "two"]):
        (row,) = verification_cascade(open_study(sources), "domain").to_pylist()
        assert row["candidates"] == row["grounding"] == 8


def test_users_text_stays_text_in_the_card():
    text = "<img src=x> ![a](b) *c* _d_ | `e` $$7 &amp; {{ 1 }} ~~f~~ \\ #"
    judged_run("run", make_pairs(6, [text]), [{"function": finds_flaws, "name": text}, finds_half])
    release(
        "run",
        title=f"{text}\n---\nconfigs: []",
        description=f"# {text}\n\n1. {text}\n\n    - {text}\n===",
        license=text,
        provenance=text,
        limits=[f"> {text}"],
    )
    page = MarkdownIt("js-default", {"html": True}).render(card("release"))
    assert page.count(escape(text)) == 11
    assert page.count("<h1>") == 1
    assert not any(tag in page for tag in ("<img", "<em>", "<ol>", "<blockquote>", "<s>", "<hr"))
    front = yaml.safe_load(Path("release/README.md").read_text().split("\n---\n")[0])
    assert (front["license"], front["configs"][0]["config_name"]) == ("other", "pairs")


def test_a_later_version_keeps_the_provenance():
    release(pairs_file(), title="Leases", license="CC-BY-4.0", provenance="Our leases, CC0")
    judge("release", finds_flaws, out="more", progress=False)
    result = release("release", "more", out="next", version="1.1.0", limits="English only")
    assert result.manifest["about"] == {
        "title": "Leases",
        "description": "",
        "license": "CC-BY-4.0",
        "provenance": ["Our leases, CC0"],
        "limits": ["English only"],
    }
    assert result.ratings["finds_flaws"].accuracy == 1


def test_a_bare_matches_file_takes_its_domains_from_the_pairs():
    Path("m.csv").write_text("judge,pair_id,correct\na,pair-0000,1\nb,pair-0000,0\na,gone,1\n")
    result = release(pairs_file(), "m.csv")
    assert [row["domain"] for row in rows("release", "matches")] == ["fin", "fin"]
    assert "1 matches are left out" in result.notes[0]
    assert sum(row["kept"] for row in rows("release", "pairs")) == 1


def test_sources_that_disagree_are_refused():
    judged_run("run", make_pairs(4))
    relabelled = write_pairs(
        Path("new.jsonl"), [replace(make_pairs(1)[0], label=Label("A", 2, "self_contradiction"))]
    )
    with pytest.raises(InputError, match=r"'pair-0000' differs between run and new\.jsonl"):
        release("run", relabelled)
    with pytest.raises(InputError, match="judged against another flawed_round"):
        release(relabelled, "run/matches.parquet")
    with pytest.raises(InputError, match="needs pairs"):
        release("run/matches.parquet")
    with pytest.raises(InputError, match="three numbers"):
        release("run", version="1.0")
    assert not Path("release").exists()


def test_other_content_in_the_folder_is_never_destroyed():
    judged_run("run")
    Path("notes").mkdir()
    Path("notes/README.md").write_text("Mine.")
    for folder in ("run", "notes"):
        before = files_in(folder)
        with pytest.raises(InputError, match="no part of a release"):
            release("run", out=folder, overwrite=True)
        assert files_in(folder) == before

    assert release("run").written
    Path("release/LICENSE").write_text("Mine.")
    before = files_in("release")
    assert not release("run").written
    with pytest.raises(InputError, match="--overwrite"):
        release(pairs_file(domains=["law"]))
    assert files_in("release") == before
    manifest = release("pairs.jsonl", overwrite=True).manifest
    assert set(files_in("release")) == {*manifest["files"], "manifest.json", "LICENSE"}


def test_an_interrupted_release_is_finished_by_a_rerun():
    release(pairs_file())
    whole = files_in("release")
    for name in ("manifest.json", "README.md", "pairs/ml.parquet"):
        Path("release", name).unlink()
    release("pairs.jsonl")
    assert files_in("release") == whole
