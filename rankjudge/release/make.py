"""`make_release`: runs in, a folder that `load_dataset` opens out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from rankjudge.core.errors import InputError, explain
from rankjudge.core.text import counted, digest
from rankjudge.leaderboard import Ratings, rate
from rankjudge.leaderboard.build import DEFAULT_TRIM, check_trim
from rankjudge.readers.sources import RELEASE_FORMAT, Source, open_source
from rankjudge.readers.table_files import local_path
from rankjudge.release.card import About, render_card
from rankjudge.release.configs import parquet_bytes, release_configs
from rankjudge.release.contents import gather
from rankjudge.release.folder import CARD, MANIFEST, checked_version, fingerprint, write_release
from rankjudge.release.shortcuts import Shortcuts, find_shortcuts

SourceLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Release:
    """It stands for its folder wherever a SOURCE is taken."""

    folder: Path
    manifest: dict[str, Any]
    ratings: Ratings | None  # None when no match is scored
    shortcuts: Shortcuts
    written: bool  # False when the folder already held exactly this
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `release --json` prints."""
        return {
            "out": str(self.folder),
            **{key: self.manifest[key] for key in ("version", "content_hash", "configs", "rating")},
            "written": self.written,
            "judges": self.ratings.rows() if self.ratings else [],
            "shortcuts": self.shortcuts.to_dict(),
            "notes": list(self.notes),
        }

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        version, pairs = self.manifest["version"], self.manifest["configs"]["pairs"]["rows"]
        already = "" if self.written else "already "
        return f"Version {version}, with {counted(pairs, 'pair')}, is {already}in {self.folder}."


def make_release(
    sources: SourceLike | Sequence[SourceLike],
    *,
    version: str,
    out: str | Path,
    title: str | None = None,
    description: str | None = None,
    license: str | None = None,
    provenance: str | Sequence[str] = (),
    limits: str | Sequence[str] = (),
    trim: float | None = None,
    labels: Any = None,
    overwrite: bool = False,
) -> Release:
    """Merge runs, pairs and matches files, or earlier releases into one release.

    The same sources, in any order, give the same bytes. `title` to `limits` are plain text for the
    card; `provenance` says where the documents come from and under which licences. `labels`
    replaces the sources' own audit labels.
    """
    version, folder = checked_version(version), local_path(out)
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    opened = [open_source(source) for source in given]
    texts = {"title": title, "description": description, "license": license}
    about = _about(opened, texts, {"provenance": provenance, "limits": limits})
    if trim is not None:
        check_trim(trim)
    contents = gather(opened, labels)
    matches = contents.matches
    scored = matches and matches.table["correct"].null_count < matches.table.num_rows
    judged = set(matches.pairs.names if matches else ())
    audit = {pair_id: label for pair_id, label in contents.labels.items() if pair_id in judged}
    ratings = rate(matches, trim=trim, labels=audit) if scored else None
    trim = ratings.trim if ratings else DEFAULT_TRIM if trim is None else float(trim)
    shortcuts = find_shortcuts(contents.pairs)
    configs = release_configs(contents, ratings)
    tables = {path: table for config in configs for path, table in config.tables.items()}
    files = {path: parquet_bytes(table) for path, table in sorted(tables.items())}
    hashes = {path: fingerprint(content) for path, content in files.items()}
    content_hash = digest(hashes)
    card = render_card(about, version, content_hash, configs, contents, ratings, shortcuts)
    files[CARD] = card.encode()
    manifest = {
        "format": RELEASE_FORMAT,
        "version": version,
        "content_hash": content_hash,
        "files": hashes | {CARD: fingerprint(files[CARD])},
        "configs": {
            c.name: {"rows": c.rows} | ({"domain": c.domain} if c.domain else {}) for c in configs
        },
        "about": about.model_dump(mode="json"),
        "builds": contents.builds,
        "judges": contents.judges,
        "rating": {"method": "calibrated", "trim": trim, "criterion": "joint"},
        "shortcuts": shortcuts.to_dict(),
        "taxonomy": contents.taxonomy.model_dump(mode="json"),
    }
    files[MANIFEST] = orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    written = write_release(folder, files, overwrite)
    renamed = [
        f"The domain {config.domain!r} is the config {config.name}."
        for config in configs
        if config.domain not in (None, config.name)
    ]
    return Release(folder, manifest, ratings, shortcuts, written, (*contents.notes, *renamed))


def _about(
    sources: Sequence[Source], texts: dict[str, str | None], lists: dict[str, str | Sequence[str]]
) -> About:
    """Earlier releases pass on their provenance and limits, and the texts on which they agree."""
    earlier = sorted((s.record["about"] for s in sources if "about" in s.record), key=digest)
    fields: dict[str, Any] = {}
    for name, text in texts.items():
        inherited = {about[name] for about in earlier}
        if text or len(inherited) == 1:
            fields[name] = text or inherited.pop()
    for name, given in lists.items():
        entries = [entry for about in earlier for entry in about[name]]
        fields[name] = list(
            dict.fromkeys(entries + ([given] if isinstance(given, str) else [*given]))
        )
    try:
        return About(**fields)
    except ValidationError as error:
        raise InputError(f"The card's text: {explain(error)}") from error
