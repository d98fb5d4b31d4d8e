"""Which documents of a folder get the pairs, and folders that an earlier version began."""

import json
from collections import Counter
from pathlib import Path

import pytest

import rankjudge
from rankjudge.core.text import digest
from tests.support.batches import answer_requests, requests_in
from tests.support.chat_server import ChatServer
from tests.support.planting import planter
from tests.support.scripted import builder
from tests.support.tables import json_lines, write


def write_project():
    write("docs/README.md", "Read this first. " * 60)
    write("docs/node_modules/pad/README.md", "Pads a string. " * 60)
    write("docs/guides/long.md", "A long guide goes on. " * 400)
    for n in range(30):
        write(f"docs/guides/{n}.md", f"Guide {n} says so. " * 80)


@pytest.mark.parametrize(("planting", "reply"), [("mirrored", planter), ("paper", builder)])
def test_a_lone_readme_gets_its_share_and_dependencies_none(cli, planting, reply):
    write_project()
    write("docs/env/pyvenv.cfg", "")
    write("docs/env/lib/LICENSE.txt", "Permission is granted. " * 60)
    for path in Path("docs").rglob("*.md"):
        path.write_text(f"{path} {path.read_text()}")  # a spot that an edit can name
    with ChatServer(reply) as server:
        options = ("--generator", server.model(), "--pairs", 70, "--planting", planting)
        done = cli("build", "docs", *options, "--out", "run", "--json")
    result = json.loads(done.stdout)
    shares = Counter({row["group"]: row["candidates"] for row in result["cascade"]["domain"]})
    assert shares["general"] <= 3 and shares["general"] + shares["guides"] == 70
    assert "folder of dependencies: docs/env; docs/node_modules" in result["notes"][0]


def test_a_folder_about_vendors_is_read():
    write("docs/vendor/terms.md", "We pay in 30 days. " * 20)
    assert rankjudge.build("docs", generator="batch:m", pairs=2, out="run").unfinished == 2
    write("docs/go.mod", "")
    with pytest.raises(rankjudge.InputError, match="No documents were found"):
        rankjudge.build("docs", generator="batch:m", pairs=2, out="run")


def test_every_unreadable_file_is_named_at_once(cli):
    write("docs/fine.md", "Fine. " * 60)
    bad = [write("docs/a.txt", b"\xff\x00\x81" * 99), write("docs/sub/b.jsonl", "{"), "c.md"]
    done = cli("build", "docs", "c.md", "--generator", "batch:m", "--pairs", 2, "--out", "run")
    assert done.returncode == 2 and all(str(name) in done.stderr for name in bad)


def request_keys(step, reply):
    """A hash of every request that the batches ask for."""
    keys = []
    while not step().complete:
        keys += [row["custom_id"] for rows in requests_in(Path("run")).values() for row in rows]
        answer_requests(Path("run"), reply)
    return len(keys), digest(sorted(keys))[:16]


@pytest.mark.parametrize("left", ["run.json", "replies.sqlite"])
def test_a_folder_of_the_first_release_goes_on_with_the_requests_that_it_began(left):
    write_project()
    record = '{"format": 1, "build": {"pairs": 9}}'
    write(f"run/{left}", record if left == "run.json" else b"")  # killed before it kept a record
    keys = request_keys(
        lambda: rankjudge.build("docs", generator="batch:m", pairs=9, out="run"), builder
    )
    assert keys == (54, "4212010c5be90365")


def test_discover_asks_what_the_first_release_asked():
    said = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Go away."}]
    write("logs.jsonl", json_lines([{"messages": said}]))
    lapse = {"round": 1, "quote": "", "what_went_wrong": "Curt.", "proposed_name": "curt"}
    merger = {"new_types": [], "covered": [], "single_turn": [1]}
    reply = json.dumps({"failures": [lapse | {"failure_type": "new"}]} | merger)
    keys = request_keys(
        lambda: rankjudge.discover("logs.jsonl", model="batch:m", out="run"), lambda _: reply
    )
    assert keys == (2, "75140580d3d4e72e")
