"""A release on disk: the files that its manifest lists, and writing them without loss."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.readers.files import write_file
from rankjudge.readers.sources import readable_manifest
from rankjudge.release.configs import TABLES

MANIFEST = "manifest.json"
CARD = "README.md"
_INSIDE = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


def checked_version(version: object) -> str:
    number = str(version).strip().removeprefix("v")
    if not re.fullmatch(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}", number):
        raise InputError(f"A version is three numbers, such as 1.0.0, not {version!r}.")
    return number


def fingerprint(content: bytes) -> dict[str, Any]:
    return {"sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}


def parse_manifest(content: bytes, where: object) -> dict[str, Any]:
    manifest = readable_manifest(content, where)
    try:
        checked_version(manifest["version"])
        if manifest["files"][CARD] and all(map(_INSIDE.fullmatch, manifest["files"])):
            return manifest
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{MANIFEST} in {where} is not a rankjudge manifest.")


def read_release(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest, and the release's files once each has matched its hash."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a release folder; `rankjudge release` makes one.")
    files = {MANIFEST: (folder / MANIFEST).read_bytes()}
    manifest = parse_manifest(files[MANIFEST], folder)
    for name, expected in manifest["files"].items():
        content = _content(folder / name)
        if content is None or fingerprint(content) != expected:
            raise InputError(
                f"{folder / name} {'is missing' if content is None else 'has changed'} since the "
                "release was made. Make it again with `rankjudge release`, whose options set the "
                "card's text."
            )
        files[name] = content
    return manifest, files


def write_release(folder: Path, files: Mapping[str, Path], overwrite: bool) -> bool:
    """Copy the staged `files`, unless they are there. Returns whether anything was written.

    The manifest goes last, so a rerun mends an interruption.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out takes a folder.")
    changed = [name for name, path in files.items() if _content(folder / name) != _content(path)]
    # An interrupted release leaves tables that no manifest lists, perhaps with withdrawn items.
    tables = {f"{name}/{p.name}" for name in TABLES for p in (folder / name).glob("*.parquet")}
    if not changed and tables <= files.keys():
        return False
    earlier: set[str] = set()
    if recorded := _content(folder / MANIFEST):
        manifest = parse_manifest(recorded, folder)
        earlier = {MANIFEST, *manifest["files"], *tables}
        if not overwrite:
            raise InputError(
                f"{folder} holds version {manifest['version']} with other content. "
                "Choose another --out, or replace it with --overwrite (in a recipe, "
                "`overwrite: true`)."
            )
    in_the_way = {name for name in changed if (folder / name).exists()} | (tables - files.keys())
    foreign = list(in_the_way - earlier)
    if not recorded and folder.exists():
        ours = {*TABLES, *files}
        foreign += [p.name for p in folder.iterdir() if p.name not in ours and p.name[0] != "."]
    if foreign:
        raise InputError(
            f"{folder} holds {min(foreign)}, which is no part of a release; choose another --out."
        )
    for name in earlier - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name in sorted(changed, key=lambda name: (name == MANIFEST, name == CARD)):
        write_file(folder / name, files[name].read_bytes())
    return True


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
