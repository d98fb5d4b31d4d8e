"""Staging and publishing the leaderboard as a Space: one that runs by itself, or a static one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from rankjudge import PROJECT_FILES
from rankjudge.core.errors import InputError
from rankjudge.readers.files import write_file
from rankjudge.readers.sources import open_source
from rankjudge.readers.table_files import local_path
from rankjudge.release.folder import read_release
from rankjudge.release.staging import stage_space
from rankjudge.release.upload import Published, upload_folder
from rankjudge.space.pages import Pages
from rankjudge.space.releases import Releases, is_on_hub
from rankjudge.space.static import write_site

TEMPLATE = PROJECT_FILES / "spaces" / "leaderboard"
STATIC_CARD = PROJECT_FILES / "spaces" / "static" / "README.md"
# Beside the copied releases, so that an upload which replaces this folder removes earlier ones.
SETTINGS = "releases/space.json"


def stage_leaderboard(
    sources: Sequence[str], folder: Path, title: str | None = None, static: bool = False
) -> list[str]:
    """Returns what the owner must know."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty; stage the Space in a new folder.")
    return (_stage_site if static else _stage_app)(sources, folder, title)


def _stage_site(sources: Sequence[str], folder: Path, title: str | None) -> list[str]:
    for given in sources:
        if given != "starter" and not is_on_hub(given):
            read_release(local_path(given))  # a run may hold what its owner would never release
    write_site(Pages(Releases(sources), title, static=True), folder)
    write_file(folder / "README.md", STATIC_CARD.read_bytes())
    copied = (given for given in sources if given != "starter")
    return [f"The Space holds the conversations and documents of {given}." for given in copied]


def _stage_app(sources: Sequence[str], folder: Path, title: str | None) -> list[str]:
    """Point at Hub releases and copy local ones."""
    names, notes = [], []
    files: dict[str, bytes] = {}
    for number, given in enumerate(sources, 1):
        if given == "starter" or is_on_hub(given):
            open_source(given)
            names.append(given)
        else:
            names.append(f"./releases/{number}")
            _, contents = read_release(local_path(given))
            files |= {f"{names[-1]}/{name}": content for name, content in contents.items()}
            notes.append(f"The Space holds a copy of {given}, with its documents.")
        if is_on_hub(given):
            notes.append(
                f"If {given} is private, add a token that may read it as the Space's HF_TOKEN "
                "secret; none is uploaded. Whoever can open the Space then sees the release."
            )
    stage_space(TEMPLATE, folder)
    files[SETTINGS] = orjson.dumps({"sources": names, "title": title}, option=orjson.OPT_INDENT_2)
    for name, content in files.items():
        write_file(folder / name, content)
    return notes


def publish_space(
    sources: Sequence[str],
    repo: str,
    *,
    title: str | None = None,
    public: bool = False,
    static: bool = False,
) -> Published:
    with TemporaryDirectory() as stage:
        notes = stage_leaderboard(sources, Path(stage), title, static)
        published = upload_folder(
            Path(stage), repo, "space", message="Publish the leaderboard", public=public
        )
    return replace(published, notes=(*published.notes, *notes))
