"""The manual's examples run and print what they show, and its links lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.chat_server import ChatServer
from tests.support.hub_server import USER, HubServer
from tests.support.manual import BLOCK, CHECKOUT, follow
from tests.support.planting import planter

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
# The others stand for the reader's own files, models or hardware.
NEEDS_MORE = re.compile(r"MODEL|OWNER|SOURCE|GRPOTrainer|local:|\b(probe|serve|publish)\b")


def examples(languages):
    for page in PAGES:
        for block in re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text(), re.M | re.S):
            yield page.name, block


def on_the_starter(example):
    return "starter" in example.lower() and not NEEDS_MORE.search(example)


PYTHON = [pytest.param(code, id=page) for page, code in examples("python") if on_the_starter(code)]
COMMANDS = {
    tuple(shlex.split(line, comments=True)[1:])
    for page, block in examples("sh|bash")
    if page != "board.md"
    for line in block.replace("\\\n", " ").splitlines()
    if line.startswith("rankjudge ") and on_the_starter(line.partition("#")[0])
}


@pytest.mark.parametrize("code", PYTHON)
def test_python_examples(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out or "print(" not in code


@pytest.mark.parametrize("arguments", sorted(COMMANDS), ids=" ".join)
def test_commands(cli, arguments):
    done = cli(*arguments)
    assert done.returncode == 0, done.stderr


def model(body):
    if body["model"] == "writer":
        return planter(body)
    return json.dumps(
        {"flawed": True, "flawed_round": 1, "failure_type": "evasion", "verdict": "A", "score": 3}
    )


@pytest.fixture
def stand_ins():
    """The reader's models, and fewer pairs than the reader would pay for."""
    with ChatServer(model, cost=0.0001) as server:
        yield {
            r"(generator:?|--model) openrouter:MODEL": rf"\1 {server.model('writer')}",
            r"open(?:ai|router):(MODEL|OTHER)": server.model(r"\1"),
            r"(/v1 --pairs|pairs:) \d+": r"\1 14",
            "OWNER": USER,
        }


def write_logs(name):
    def log(n):
        rounds = [("user", f"Ask {n}?"), ("assistant", f"Say {n}.")] * 3
        return {"messages": [{"role": r, "content": c} for r, c in rounds], "reward": n % 2}

    Path(name).write_text("\n".join(json.dumps(log(n)) for n in range(8)))


def test_the_readme(cli, stand_ins):
    write_logs("logs.jsonl")
    Path("gate.txt").write_text("PASS or FAIL? {{ conversation }}")
    assert follow("README.md", cli, stand_ins | {"logs.json": "logs.jsonl"}) == ["judge"] * 2


def test_building(cli, stand_ins):
    shutil.copytree(CHECKOUT / "dataset_builder" / "starter" / "documents", "handbook")
    write_logs("logs.jsonl")
    assert set(follow("docs/building.md", cli, stand_ins)) == {
        "build",
        "discover",
        "judge",
        "report",
    }


def test_the_board(cli, stand_ins, tmp_path):
    page = (CHECKOUT / "docs" / "board.md").read_text(encoding="utf-8")
    for pattern, stand_in in stand_ins.items():
        page = re.sub(pattern, stand_in, page)
    roster, recipe = (text for language, text in BLOCK.findall(page) if language == "yaml")
    Path("candidates.yaml").write_text(roster)
    Path("recipe.yaml").write_text(recipe)
    shutil.copytree(CHECKOUT / "dataset_builder" / "starter" / "documents", "handbook")
    done = cli("recipe", "recipe.yaml")
    assert done.returncode == 0, done.stderr

    # The starter's static site takes long to write, so the recipe's small release stands in.
    swaps = stand_ins | {"space board-1.0.0": "space releases/leases-1.0.0"}
    with HubServer(paid=False) as hub:
        ran = follow("docs/board.md", cli, swaps, env=hub.env(tmp_path / "hf"))
    assert {"rank", "compare", "bias", "audit", "release", "publish"} <= set(ran)


def test_the_reference_is_current():
    script = runpy.run_path(CHECKOUT / "docs" / "make_reference.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "make reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]+`", "", page.read_text(), flags=re.M | re.S)
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        file, _, anchor = target.partition("#")
        path = page.parent / file if file else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else ()
        slugs = {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}
        assert not anchor or anchor in slugs, target
