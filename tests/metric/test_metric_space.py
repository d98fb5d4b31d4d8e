import json
import os
import subprocess
import sys

from tests.support.hub_server import HubServer

LOAD = """
import evaluate
label = {"verdict": "A", "flawed_round": 2, "failure_type": "evasion"}
metric = evaluate.load("me/judge-metric")
print(metric.compute(predictions=[label, None], references=[label] * 2)["joint_accuracy"])
"""


def test_the_metric_is_published_on_a_free_account_and_loads_by_its_id(cli, tmp_path):
    with HubServer(paid=False) as hub:
        env = hub.env(tmp_path / "hf")
        published = cli("publish", "metric", "--repo", "me/judge-metric", "--json", env=env)
        assert json.loads(published.stdout)["private"]
        files = hub.repos["space", "me/judge-metric"].files("main")
        assert {*files} == {".gitattributes", "README.md", "index.html", "judge-metric.py"}
        assert b'evaluate.load("me/judge-metric")' in files["index.html"]
        loaded = subprocess.run(
            [sys.executable, "-c", LOAD], env=os.environ | env, capture_output=True, text=True
        )
        assert loaded.stdout == "0.5\n", loaded.stderr
        assert cli("publish", "metric", "--repo", "me/rankjudge", env=env).returncode == 2


def test_it_replaces_a_gradio_metric_and_keeps_the_owners_files(cli, tmp_path):
    earlier = dict.fromkeys(("app.py", "requirements.txt", "rankjudge/cli.py", "notes.md"), b"x")
    with HubServer(paid=False) as hub:
        space = hub.add("me/m", earlier, "space", private=True, sdk="gradio")
        assert not cli("publish", "metric", "--repo", "me/m", env=hub.env(tmp_path)).returncode
    assert {*space.files()} == {".gitattributes", "README.md", "index.html", "m.py", "notes.md"}
    assert b"sdk: static" in space.files()["README.md"]
