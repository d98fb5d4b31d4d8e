import json
import os
import sys
import tomllib
from pathlib import Path
from urllib.request import urlopen

import httpx
from playwright.sync_api import expect

from rankjudge import make_release, rate
from rankjudge.space.outcomes import OUTCOMES
from rankjudge.space.publish import SETTINGS, stage_leaderboard
from tests.release.sources import judged_run
from tests.space.sources import gate_run
from tests.support.browsing import files_served, served, serving
from tests.support.hub_server import TOKEN, HubServer
from tests.support.pairs import make_pairs

CHECKOUT = Path(__file__).parents[2]
APP = (sys.executable, "app.py")


def release(version, pairs=30):
    run = judged_run(Path(f"run-{version}"), make_pairs(pairs))
    return make_release(run, version=version, out=version).folder


def test_the_requirements_are_the_checkouts():
    stage_leaderboard(["starter"], Path("space"))
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["space"]
    assert Path("space/requirements.txt").read_text().splitlines() == sorted(needed)


def test_a_free_account_is_pointed_to_the_static_space(cli, tmp_path):
    with HubServer(paid=False) as hub:
        refused = cli("publish", "space", "--repo", "me/board", env=hub.env(tmp_path / "hf"))
    assert (refused.returncode, hub.repos) == (2, {})
    assert "--static" in refused.stderr


def test_a_published_space_offers_the_hubs_versions_and_no_labelling(cli, visit, tmp_path):
    with HubServer() as hub:
        env = hub.env(tmp_path / "hf")
        for folder in (release("1.10.0", 30), release("1.9.0", 24)):
            assert not cli("publish", "dataset", folder, "--repo", "me/pairs", env=env).returncode
        cli("publish", "space", "1.9.0", "--repo", "me/board", env=env)
        assert "releases/1/manifest.json" in hub.repos["space", "me/board"].files()
        done = cli("publish", "space", "me/pairs", "--repo", "me/board", "--json", env=env)
        assert json.loads(done.stdout)["private"]
        assert "HF_TOKEN secret" in done.stderr
        files = hub.repos["space", "me/board"].files()
        assert [name for name in files if name.startswith("releases/")] == [SETTINGS]
        assert not any(TOKEN.encode() in content for content in files.values())
        for name, content in files.items():
            Path("space", name).parent.mkdir(parents=True, exist_ok=True)
            Path("space", name).write_bytes(content)

        with serving(command=APP, cwd="space", env=os.environ | env) as url:
            visitor = visit(url)
            expect(visitor.shown(".brand")).to_contain_text("v1.10.0")
            visitor.choose("Release", "v1.9.0")
            visitor.open("Pairs")
            expect(visitor.shown(".pager span")).to_contain_text("of 24")
            expect(visitor.shown(".round.flawed")).to_be_visible()
            assert not visitor.page.locator(".labelling").count()
            assert httpx.post(f"{url}save", json={}, trust_env=False).status_code in (404, 405)


def test_a_staged_space_carries_a_local_release_but_never_a_run(cli):
    folder = release("1.0.0")
    assert "not a release" in cli("publish", "space", "run-1.0.0", "--stage", "space").stderr
    assert cli("publish", "space", folder, "--stage", "space").returncode == 0
    assert "not empty" in cli("publish", "space", folder, "--stage", "space").stderr
    folder.rename("gone")
    with serving(command=APP, cwd="space") as url:
        assert b"finds_flaws leads" in urlopen(f"{url}page").read()


def test_a_static_space_publishes_on_a_free_account_and_needs_no_server(cli, visit, tmp_path):
    pairs = release("1.0.0")
    gate = make_release(gate_run(Path("run")), version="2.0.0", out="gate").folder
    with HubServer(paid=False) as hub:
        arguments = "publish", "space", "--static", "--repo", "me/board"
        assert "not a release" in cli(*arguments, "run", env=hub.env(tmp_path / "hf")).stderr
        done = cli(*arguments, pairs, gate, env=hub.env(tmp_path / "hf"))
    assert done.returncode == 0 and "holds the conversations and documents" in done.stderr
    files = hub.repos["space", "me/board"].files()
    assert b"sdk: static" in files["README.md"] and not [n for n in files if n.endswith(".py")]
    assert not any(str(tmp_path).encode() in content for content in files.values())
    for name, content in files.items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_bytes(content)

    with files_served("site") as url, served(pairs, gate) as live:
        visitor = visit(url, "index.html")
        visitor.choose("Domain", "med")
        visitor.choose("Criterion", "Verdict")
        board = rate(pairs, criterion="verdict").domains["med"]
        expect(visitor.shown(".board td > b")).to_have_text([f"{row.elo:.0f}" for row in board])
        assert '"v1.0.0","med","verdict"' in visitor.download("Download CSV")
        for tab in ("Cost & bias", "Benchmark", "Judges"):
            visitor.open(tab)
            visitor.charts_drawn()
        visitor.choose("Judge", "finds_half")
        visitor.page.get_by_role("link", name="only finds_flaws").click()
        visitor.settled().press("j")
        opened = visitor.settled().shown("[aria-current] b").text_content()
        visitor.page.reload()
        expect(visitor.shown("#pair h3")).to_have_text(opened)
        expect(visitor.shown(".round.flawed")).to_be_visible()
        assert not visitor.page.locator(".labelling, #tab-score").count()

        # The browser's filters find what the server's do.
        judges = "release=v2.0.0&judge=misses_odd_orders&other=hears_sorry"
        queries = [f"{judges}&outcome={key}" for key in OUTCOMES if key != "only"]
        queries += [f"{judges}&outcome=differs&show=unlabelled", "type=evasion", "position=late"]
        queries += ["outcome=only&judge=finds_half&other=finds_a_third&domain=fin", "search=R-001"]
        other = visit(live)
        for query in queries:
            visitor.page.goto(f"{url}?tab=pairs&{query}")
            other.page.goto(f"{live}?tab=pairs&{query}")
            lists = [
                one.settled().shown(".entries b").all_text_contents() for one in (visitor, other)
            ]
            assert lists[0] == lists[1] != [], query
