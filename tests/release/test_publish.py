import json
from pathlib import Path

import pytest

from rankjudge import make_release
from tests.release.sources import files_in, judged_run
from tests.support.pairs import make_pairs, write_pairs


@pytest.fixture
def publish(cli, hub, tmp_path):
    def run(folder, *options, **env):
        arguments = ("publish", "dataset", folder, "--repo", "me/pairs", *options)
        return cli(*arguments, env=hub.env(tmp_path / "hf", **env))

    return run


def release(version="1.0.0", count=6, domains=("fin", "ml"), out="release"):
    pairs = write_pairs(Path("pairs.jsonl"), make_pairs(count, domains))
    make_release(pairs, version=version, out=out)
    return out


def test_each_version_loads_by_its_tag(hub, publish, python, tmp_path):
    make_release(judged_run("run"), version="1.0.0", out="one")
    first = files_in("one")
    Path("one/.env").write_text("KEY=secret")
    Path("one/pairs/draft.parquet").write_text("not listed")
    result = json.loads(publish("one", "--json").stdout)
    repo = hub.repos["dataset", "me/pairs"]
    assert (result["tag"], result["private"], repo.private) == ("v1.0.0", True, True)
    repo.commit(repo.files() | {"LICENSE": b"Added on the Hub."})
    assert publish(release("1.1.0", domains=["law"])).returncode == 0

    assert hub.calls.count("commit") == 2
    assert "lfs_complete" in hub.calls
    assert repo.files("v1.0.0").keys() - first.keys() == {".gitattributes"}
    assert first.items() <= repo.files("v1.0.0").items()
    assert repo.files("v1.1.0").keys() == {*files_in("release"), ".gitattributes", "LICENSE"}
    script = """
import datasets, rankjudge
for tag in ("v1.0.0", "v1.1.0", "v1.0.0", None):
    pairs = datasets.load_dataset("me/pairs", "pairs", revision=tag, split="test")
    print(len(pairs), *sorted(set(pairs["domain"])))
assert rankjudge.rate("me/pairs@v1.0.0").to_dict() == rankjudge.rate("run").to_dict()
"""
    printed = python(script, hub.env(tmp_path / "reader"))
    assert printed.splitlines() == ["30 fin med ml", "6 law", "30 fin med ml", "6 law"]


def test_a_published_version_never_changes(hub, publish):
    publish(release("1.1.0"))
    assert "v1.1.0 is newer" in publish(release("1.0.1", count=8, out="older")).stderr
    repo = hub.repos["dataset", "me/pairs"]
    before = dict(repo.commits), dict(repo.tags)
    again = publish("release")
    assert (again.returncode, again.stdout[:17]) == (0, "Already published")
    other = publish(release("1.1.0", count=4, out="other"))
    assert other.returncode == 2
    assert "never changes" in other.stderr
    assert (repo.commits, repo.tags) == before


def test_an_interrupted_publish_is_finished_by_reruns(hub, publish):
    release()
    hub.fail("lfs_put", 400)
    hub.fail("commit", None, after=True)
    hub.fail("tag", 500)
    attempts = [publish("release") for _ in range(4)]
    assert [done.returncode for done in attempts] == [1, 1, 1, 0]
    assert not any("Traceback" in done.stderr for done in attempts)
    repo = hub.repos["dataset", "me/pairs"]
    assert len(repo.commits) == 2  # the repository's first, and the release
    assert files_in("release").items() <= repo.files("v1.0.0").items()


def test_a_public_repository_needs_the_flag(hub, publish):
    repo = hub.add("me/pairs", private=False)
    refused = publish(release())
    assert refused.returncode == 2
    assert "is public" in refused.stderr
    assert (len(repo.commits), hub.lfs) == (1, {})
    assert "validate" not in hub.calls
    assert "(public)" in publish("release", "--public").stdout


def test_a_private_repository_stays_private(hub, publish):
    repo = hub.add("me/pairs", private=True)
    assert "stays so" in publish(release(), "--public").stderr
    assert repo.private


def test_another_dataset_is_not_written_over(hub, publish):
    repo = hub.add("me/pairs", {"train.csv": b"a\n1\n"}, private=True)
    assert "holds train.csv and no release" in publish(release()).stderr
    assert len(repo.commits) == 1


def test_only_an_intact_release_is_sent(hub, publish):
    release()
    Path("release/pairs/ml.parquet").write_bytes(b"edited")
    assert "ml.parquet has changed" in publish("release").stderr
    manifest = json.loads(Path("release/manifest.json").read_text())
    manifest["files"]["../pairs.jsonl"] = {}
    Path("release/manifest.json").write_text(json.dumps(manifest))
    assert "not a rankjudge manifest" in publish("release").stderr
    assert "not a release folder" in publish(".").stderr
    assert hub.calls == []


def test_a_missing_token_is_named(publish):
    done = publish(release(), token=None)
    assert done.returncode == 2
    assert "hf auth login" in done.stderr


def test_a_staged_folder_goes_to_any_kind_of_repository(hub, python, tmp_path):
    Path("stage/package").mkdir(parents=True)
    Path("stage/package/new.py").write_text("new")
    Path("stage/README.md").write_text("---\nsdk: static\n---\n")
    Path("stage/weights.safetensors").write_bytes(bytes(range(256)) * 40)
    hub.add("me/app", {"package/old.py": b"old", "LICENSE": b"mine"}, "space", private=True)
    script = """
from pathlib import Path
from rankjudge.release.upload import upload_folder
for repo, kind, public in [("me/app", "space", False), *[("adapter", "model", True)] * 2]:
    result = upload_folder(Path("stage"), repo, kind, message="Upload", public=public)
    print(result.repo, result.private, result.changed)
"""
    printed = python(script, hub.env(tmp_path / "hf")).splitlines()
    assert printed == ["me/app True True", "me/adapter False True", "me/adapter False False"]
    assert files_in("stage").items() <= hub.repos["model", "me/adapter"].files().items()
    kept = hub.repos["space", "me/app"].files().keys() - files_in("stage").keys()
    assert kept == {".gitattributes", "LICENSE"}
