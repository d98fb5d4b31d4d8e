"""`make_release`: runs in, a folder that `load_dataset` opens out."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from rankjudge.core.errors import InputError, explain
from rankjudge.core.records import CREDIT_COLUMNS, Criterion
from rankjudge.core.text import counted, digest
from rankjudge.leaderboard import Ratings, rate
from rankjudge.leaderboard.build import DEFAULT_TRIM, check_trim
from rankjudge.readers.sources import RELEASE_FORMAT, Source, open_source
from rankjudge.readers.table_files import local_path
from rankjudge.release.card import About, render_card
from rankjudge.release.configs import write_configs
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
        version = self.manifest["version"]
        held = " and ".join(counted(n, kind) for kind, n in self.manifest["items"].items() if n)
        already = "" if self.written else "already "
        return f"Version {version}, with {held}, is {already}in {self.folder}."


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
    language: str | None = None,
    trim: float | None = None,
    criterion: Criterion | None = None,
    labels: Any = None,
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Release:
    """Merge runs, files of items and matches, or earlier releases into one release.

    The same sources, in any order, give the same bytes. `title` to `limits` are plain text for the
    card; `provenance` says where the documents come from and under which licences. `labels`
    replaces the sources' own audit labels, and `columns` maps our names to those in their files.
    `language` is that of the items that state none. Judges that do not answer `criterion` stand
    beside the board, wherever the release is ranked.
    """
    version, folder = checked_version(version), local_path(out)
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    opened = [open_source(source, columns) for source in given]
    texts = {"title": title, "description": description, "license": license}
    about = _about(opened, texts, {"provenance": provenance, "limits": limits})
    if trim is not None:
        check_trim(trim)
    contents = gather(opened, labels, language)
    del opened  # their tables are as large as the items
    pa.default_memory_pool().release_unused()
    matches = contents.matches
    scored = matches and any(
        pc.count(matches.table[name]).as_py() for name in (*CREDIT_COLUMNS.values(), "score")
    )
    judged = set(matches.pairs.names if matches else ())
    audit = {pair_id: label for pair_id, label in contents.labels.items() if pair_id in judged}
    ratings = rate(matches, trim=trim, criterion=criterion, labels=audit) if scored else None
    trim = ratings.trim if ratings else DEFAULT_TRIM if trim is None else float(trim)
    criterion = ratings.criterion if ratings else "joint"
    pairs = sum(item.is_pair for item in contents.items)
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as worker:
        stage = Path(scratch)
        writing = worker.submit(write_configs, contents, ratings, stage)  # beside the classifier
        shortcuts, configs = find_shortcuts(contents.items, contents.no_document), writing.result()
        paths = sorted({path for config in configs for path in config.files})
        hashes = {path: fingerprint((stage / path).read_bytes()) for path in paths}
        content_hash = digest(hashes)
        card = render_card(about, version, content_hash, configs, contents, ratings, shortcuts)
        (stage / CARD).write_bytes(card.encode())
        manifest = {
            "format": RELEASE_FORMAT,
            "version": version,
            "content_hash": content_hash,
            "files": hashes | {CARD: fingerprint(card.encode())},
            "items": {"pair": pairs, "single": len(contents.items) - pairs},
            "configs": {
                c.name: {"rows": c.rows} | ({"domain": c.domain} if c.domain else {})
                for c in configs
            },
            "about": about.model_dump(mode="json"),
            "builds": contents.builds,
            "judges": contents.judges,
            "rating": {"method": "calibrated", "trim": trim, "criterion": criterion},
            "shortcuts": shortcuts.to_dict(),
            "taxonomy": contents.taxonomy.model_dump(mode="json"),
        }
        if ratings and (unranked := [row.judge for row in ratings.judges if not row.scored]):
            manifest["unranked"] = sorted(unranked)
        layout = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        (stage / MANIFEST).write_bytes(orjson.dumps(manifest, option=layout))
        files = {path: stage / path for path in (*paths, CARD, MANIFEST)}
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
