"""`publish_dataset`: one commit and one tag for each version, which then never changes."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError
from rankjudge.core.text import counted
from rankjudge.readers.items import read_items
from rankjudge.readers.sources import SINGLES_FILE, STARTER_FOLDER
from rankjudge.readers.table_files import local_path
from rankjudge.release.folder import CARD, MANIFEST, parse_manifest, read_release
from rankjudge.release.upload import Published, Repository, hub_repository

_OF_A_NEW_REPOSITORY = {".gitattributes", CARD}


def publish_dataset(
    release: str | os.PathLike[str], repo: str, *, public: bool = False
) -> Published:
    """Upload the files that a release's manifest lists, and tag them `vX.Y.Z`."""
    folder = STARTER_FOLDER if release == "starter" else local_path(os.fspath(release))
    manifest, files = read_release(folder)
    tag = f"v{manifest['version']}"
    with hub_repository(repo, "dataset", public) as target:
        tags = target.tags()
        if tag in tags:
            commit = target.resolve(tag)
            if target.read(MANIFEST, commit) != files[MANIFEST]:
                raise InputError(
                    f"{target.name} already has {tag} with other content, and a published version "
                    "never changes. Make the release with a new --version."
                )
            return replace(target.published(commit), tag=tag, changed=False)
        # After an interruption between these two, the commit is found to be there already.
        earlier = _earlier_release(target)
        notes = _still_in_history(target, earlier, files)
        commit = target.commit(files, earlier, f"Release {tag}")
        target.tag(tag, commit)
        published = replace(target.published(commit), tag=tag, changed=True)
    if (newest := max([tag, *tags], key=_number)) != tag:
        notes.append(f"{newest} is newer, but loading without a revision now gives {tag}.")
    return replace(published, notes=(*published.notes, *notes))


def _earlier_release(target: Repository) -> list[str]:
    """The files of the release at the head. Files that people added beside it are left alone."""
    if manifest := target.read(MANIFEST, target.head):
        return list(parse_manifest(manifest, target.name)["files"])
    if foreign := set(target.files) - _OF_A_NEW_REPOSITORY:
        raise InputError(
            f"{target.name} holds {min(foreign)} and no release; choose another --repo."
        )
    return []


def _still_in_history(target: Repository, earlier: list[str], files: dict[str, bytes]) -> list[str]:
    """A note if the release at the head has text that this one has withdrawn or redacted."""
    gone = _texts(earlier, lambda name: target.read(name, target.head))
    if gone:
        gone -= _texts(list(files), files.get)
    if not gone:
        return []
    return [
        f"This version drops or changes {counted(len(gone), 'item')}, such as {min(gone)[0]!r}. "
        "The earlier text stays in the repository's tags and history. To take it down, delete the "
        f"repository at {target.url}/settings and publish again."
    ]


def _texts(names: list[str], read: Callable[[str], bytes | None]) -> set[tuple[str, str]]:
    """Each item's id, with a hash of its document and messages."""
    found = set()
    for name in names:
        if (name.startswith("pairs/") or name == SINGLES_FILE) and (content := read(name)):
            for batch in pq.ParquetFile(pa.BufferReader(content)).iter_batches(250):
                items = read_items(pa.table(batch))
                found |= {(item.item_id, item.content_hash) for item in items}
    return found


def _number(tag: str) -> list[int]:
    found = re.fullmatch(r"v(\d+)\.(\d+)\.(\d+)", tag)
    return [int(part) for part in found.groups()] if found else []
