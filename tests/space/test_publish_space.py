import json
import os
import sys
import tomllib
from pathlib import Path
from urllib.request import urlopen

from playwright.sync_api import expect

from rankjudge import make_release
from rankjudge.space.publish import SETTINGS, stage_leaderboard
from tests.release.sources import judged_run
from tests.support.browsing import serving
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
            expect(visitor.shown(".pager")).to_contain_text("of 24")
            expect(visitor.shown(".round.flawed")).to_be_visible()
            assert not visitor.page.locator(".labelling").count()
            visitor.page.close()  # before its server goes
            components = json.load(urlopen(f"{url}config"))["components"]
            assert not any(
                "save_label" in component["props"].get("server_fns", ()) for component in components
            )


def test_a_staged_space_carries_a_local_release_but_never_a_run(cli):
    folder = release("1.0.0")
    assert "not a release" in cli("publish", "space", "run-1.0.0", "--stage", "space").stderr
    assert cli("publish", "space", folder, "--stage", "space").returncode == 0
    assert "not empty" in cli("publish", "space", folder, "--stage", "space").stderr
    folder.rename("gone")
    with serving(command=APP, cwd="space") as url:
        assert b'"finds_flaws",1,' in urlopen(f"{url}download/leaderboard.csv").read()
