"""One benchmark from documents and from agents' logs, whose pairs have different taxonomies."""

import csv
import json
import runpy
import shutil
from collections import Counter
from pathlib import Path

import datasets
import pytest
import yaml

import rankjudge
from rankjudge.metric.uploads import score_file
from rankjudge.probe.reward import joint_reward
from rankjudge.rating.intervals import wilson
from rankjudge.readers import sources
from rankjudge.readers.sources import open_source
from rankjudge.readers.taxonomy_files import chosen_taxonomy
from tests.generation.test_logs import log
from tests.release.sources import files_in, rows
from tests.support.batches import answer_requests, requests_in
from tests.support.planting import marks_in, planter
from tests.support.scripted import between, prompt_of

CHECKOUT = Path(__file__).parents[2]
STARTER = CHECKOUT / "dataset_builder/starter"
FIRST = CHECKOUT / "tests/fixtures/format-1"
FIGURES = {"model": f"python:{STARTER}/figures.py:figures", "answers": "pass_fail", "version": "1"}


def reads_marks(body):
    """A judge that is right wherever it is shown the mark, but for one type."""
    prompt = prompt_of(body)
    side, number, kind = next(iter(marks_in(prompt)), ("A", 1, "evasion"))
    if "Tool call" in prompt:  # a log is marked A wherever it stands
        side = "A" if marks_in(between(prompt, "conversation_a")) else "B"
    number = 1 + number % 2 if kind == "disorganized" else number
    return json.dumps({"flawed_round": number, "failure_type": kind, "verdict": "AB"[side == "A"]})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("several")
    (home / "docs").mkdir()
    for n in range(12):
        (home / f"docs/{n}.md").write_text(
            f"# Lease {n}\n\n" + f"Clause {n} runs for {n} years. " * 20
        )
    logs = [log(n, context=f"Policy {n // 2}.", task_id=None) for n in range(16)]
    for one in logs:
        del one["traj"][0], one["task_id"]
    (home / "logs.jsonl").write_text("".join(json.dumps(one) + "\n" for one in logs))
    shared = {"generator": "batch:writer", "progress": False, "max_repairs": 0}
    judges = ["batch:judge", {"model": "batch:judge", "context_chars": 5, "limit": 20}, FIGURES]
    recipe = {
        "build": [
            shared | {"docs": "docs", "pairs": 70, "out": "main"},
            shared | {"docs": "docs", "pairs": 2, "language": "German", "seed": 1, "out": "de"},
            shared | {"logs": "logs.jsonl", "domain": "agent", "take": "paired", "out": "agent"},
        ],
        "judge": {"judges": [*judges, "baseline:first"], "out": "panel", "progress": False},
        "release": {"version": "2.0.0", "out": "release", "language": "English"}
        | {"criterion": "joint", "trim": 0},
    }
    (home / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    while (result := rankjudge.run_recipe(home / "recipe.yaml")).stopped_at == "build":
        assert any(built.unfinished for built in result.builds), result.builds
        for built in result.builds:
            answer_requests(built.folder, planter)
    (home / "asked.json").write_text(json.dumps(requests_in(home / "panel")))
    answer_requests(home / "panel", reads_marks)
    assert rankjudge.run_recipe(home / "recipe.yaml").complete
    return home


def test_an_item_is_asked_as_in_its_own_build(made):
    alone = {}
    for part in ("main", "de", "agent/paired"):
        ids = [item.item_id for item in open_source(made / part).items]
        alone |= zip(ids, rankjudge.judge_messages(made / part), strict=True)
    pairs = datasets.load_dataset(str(made / "release"), "pairs", split="test", cache_dir="cache")
    assert dict(zip(pairs["pair_id"], rankjudge.judge_messages(pairs), strict=True)) == alone
    for row in pairs:
        system = alone[row["pair_id"]][0]["content"]
        assert ("broken_policy" in system) == (row["domain"] == "agent") != ("evasion" in system)
    asked = json.loads((made / "asked.json").read_text())
    sent = [row["body"]["messages"] for file in asked.values() for row in file]
    assert all(messages in sent for messages in alone.values())
    assert Counter(pairs["language"])["German"] == 2 < Counter(pairs["language"])["English"]
    assert {2, 123} <= set(pairs["document_words"])
    assert len({row["document_id"] for row in pairs if row["domain"] == "agent"}) == 8
    imposed = rankjudge.judge_messages(pairs, taxonomy="default")
    assert all("evasion" in messages[0]["content"] for messages in imposed)


def test_a_reply_is_read_against_its_items_types(made):
    source, agent = open_source(made / "release"), chosen_taxonomy("agent")
    pairs, replies = [pair.row() for pair in source.pairs], []
    for row in pairs:  # by letter, which means another type in each taxonomy
        names = (agent if row["domain"] == "agent" else chosen_taxonomy(None)).type_names
        letter = "ABCDEFG"[names.index(row["failure_type"])]
        answer = {name: row[name] for name in ("verdict", "flawed_round")}
        replies.append(json.dumps(answer | {"failure_type": letter}))
    for panel in (None, source):
        assert rankjudge.score(replies, pairs, panel=panel)["joint_accuracy"] == 1
    columns = {name: [row.get(name) for row in pairs] for name in (*answer, "failure_type")}
    assert min(joint_reward(replies, taxonomy=[r.get("taxonomy") for r in pairs], **columns)) == 1
    lines = [{"pair_id": r["pair_id"], "reply": s} for r, s in zip(pairs, replies, strict=True)]
    Path("upload.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert score_file(Path("upload.jsonl"), source)["joint_accuracy"] == 1
    foreign = ['{"flawed_round": 1, "failure_type": "evasion", "verdict": "A"}'] * len(pairs)
    by_domain = rankjudge.score(foreign, pairs)["by_domain"]
    assert {name for name, row in by_domain.items() if row["invalid_rate"]} == {"agent"}


def test_a_limited_judge_gets_whole_twins_and_a_short_document(made):
    name = "batch:judge (first 5 characters of the document)"
    own = [row for row in rows(made / "release", "matches") if row["judge"] == name]
    assert list(Counter(row["twin_id"] for row in own).values()) == [2] * 10
    asked = json.loads((made / "asked.json").read_text())
    shown = [between(prompt_of(r["body"]), "document") for f in asked if "5" in f for r in asked[f]]
    assert "\n# Lea\n" in shown


def test_a_pass_fail_judge_stands_beside_the_board(made):
    release = made / "release"
    ratings = rankjudge.rate(release)
    assert (ratings.criterion, ratings.judges[0].judge) == ("joint", "batch:judge")
    assert ratings["figures"].elo is None and ratings["figures"].balanced_accuracy is not None
    diagnosing = rankjudge.judge(release, "baseline:longer", out="mine")
    assert diagnosing.ratings.criterion == rankjudge.rate([release, "mine"]).criterion == "joint"
    bare = rankjudge.judge(release, lambda item: "A", out="mine")
    assert bare.ratings.criterion == rankjudge.rate([release, "mine"]).criterion == "verdict"


def test_the_card_counts_a_models_audit(made):
    runpy.run_path(str(STARTER / "audit.py"))["draw"](made / "panel", Path("audit.csv"))
    with Path("audit.csv").open(encoding="utf-8-sig") as file:
        sheet = list(csv.DictReader(file))
    disputed = [row for row in sheet if row["audit_sample"] == "disagreement"]
    assert (len(disputed), len(sheet)) == (10, 60)
    for row in sheet:
        row["label"] = "noise" if row in disputed[:4] else "clean"
    rankjudge.make_release(made / "release", version="2.0.1", out="audited", labels=sheet, trim=0)
    card, total = Path("audited/README.md").read_text(), len(open_source("audited").items)
    assert f"wrong labels is {4 / total:.1%}** (95% interval {4 / total:.1%} to" in card
    highest = float(card.partition("wrong labels is")[2].split(" to ")[1].partition("%")[0])
    assert highest >= round(100 * (4 + (total - 60) * wilson(0, 50)[1]) / total, 1)
    assert "with no human audit" in card
    assert "(model-labelled, by batch:claude)" in card
    assert "| type: disorganized | 10 | 0.0% |" in card and "near 100%" not in card
    assert "### Difficulty bands" in card and "| unnecessary_refusal (agent) |" in card
    assert f"checked the labels of {total} items" in card
    rankjudge.make_release("audited", version="2.0.1", out="again", trim=0)
    assert files_in("again") == files_in("audited")


@pytest.mark.parametrize("by_this_version", [False, True])
def test_a_run_on_the_first_starter_is_left_alone(made, monkeypatch, by_this_version):
    if by_this_version:
        monkeypatch.setattr(sources, "STARTER_FOLDER", FIRST / "release")
        rankjudge.judge("starter", lambda item: "A")
    else:
        shutil.copytree(FIRST / "run", "runs/starter")
    before, board = files_in("runs/starter"), rankjudge.rate("runs/starter").rows()
    monkeypatch.setattr(sources, "STARTER_FOLDER", made / "release")
    for _ in range(2):
        assert rankjudge.judge("starter", lambda item: "B").folder == Path("runs/starter-2")
    assert files_in("runs/starter") == before
    assert rankjudge.rate("runs/starter").rows() == board


def test_the_figure_check_reads_figures_as_they_are_written():
    figures = runpy.run_path(str(STARTER / "figures.py"))["figures"]

    def passes(answer):
        said = [{"role": "user", "content": "In 2019?"}, {"role": "assistant", "content": answer}]
        return figures("Sales were 1,250.50, up 12.0%.", said)["passed"]

    assert passes("1. 1.250,5 in 2019\n2. up 12%") and passes("They rose.")
    assert not passes("They rose 13%.")


def test_several_builds_need_folders_of_their_own():
    part = {"docs": "docs", "generator": "batch:writer", "pairs": 2, "out": "one"}
    for sections, cause in [
        ({"build": [part, part]}, "an `out` of its own"),
        ({"build": [part, part | {"out": "two"}], "judge": {}}, "several builds, it needs `out`"),
        ({"build": [part, part | {"pears": 2}]}, "build, part 2: pears"),
        ({"build": part | {"take": "paired"}}, "with `logs`"),
    ]:
        Path("recipe.yaml").write_text(yaml.safe_dump(sections))
        with pytest.raises(rankjudge.InputError, match=cause):
            rankjudge.run_recipe("recipe.yaml")
