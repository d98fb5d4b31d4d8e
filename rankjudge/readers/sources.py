"""A SOURCE: `starter`, a file, a run or release folder, upstream's folder, or a Hub id."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError, explain
from rankjudge.core.records import Item
from rankjudge.readers.audit_labels import AUDIT_COLUMN, AUDIT_FILE, merge_labels, read_labels
from rankjudge.readers.files import read_text
from rankjudge.readers.hub import card_configs, data_files, hub_dataset
from rankjudge.readers.items import (
    PAIR_HEADERS,
    collect_items,
    holds_pairs,
    read_items,
    with_type_names,
)
from rankjudge.readers.match_columns import MATCH_HEADERS
from rankjudge.readers.matchset import MatchSet, collect_matches
from rankjudge.readers.runs import TABLES, RunFolder
from rankjudge.readers.table_files import TABLE_SUFFIXES, is_empty_parquet, local_path, table_suffix
from rankjudge.readers.tables import Table, read_table

if TYPE_CHECKING:
    from rankjudge.core.taxonomy import Taxonomy

RELEASE_FORMAT = 1
STARTER_FOLDER = Path(__file__).parents[1] / "starter"
_HEADERS = (*MATCH_HEADERS, *PAIR_HEADERS)


@dataclass(frozen=True)
class Source:
    """An opened SOURCE. Its tables are read when they are first asked for."""

    name: str  # short, and usable as a folder name
    given: str  # as the user wrote it, for messages
    files: dict[str, list[Path]]  # by table; a lone file is listed under each that it may be
    folder: Path | None = None
    is_run: bool = False
    record: dict[str, Any] = field(default_factory=dict)  # run.json or manifest.json

    def tables(self, name: str) -> list[Table]:
        """The files of `pairs`, `matches` or `verification`, with every column that they have."""
        if self.folder is None:
            pairs_only = holds_pairs(self._lone_table) and "judge" not in self._lone_table
            wanted = name in self.files and not (name == "matches" and pairs_only)
            return [self._lone_table] if wanted else []
        return [
            read_table(path, _HEADERS, name=str(self.given / path.relative_to(self.folder)))
            for path in self.files[name]
        ]

    @cached_property
    def pairs(self) -> list[Item]:
        return [item for item in self.items if item.is_pair]

    @cached_property
    def items(self) -> list[Item]:
        if not (tables := self.tables("pairs")):
            raise InputError(f"{self.given} has no pairs; `rankjudge build` makes them.")
        return with_type_names(collect_items(tables), self._recorded_taxonomy.type_names)

    @cached_property
    def matches(self) -> MatchSet | None:
        tables = self.tables("matches")
        if not any(map(len, tables)):
            return None
        return replace(collect_matches(tables, self.rating), labels=lambda: self.labels)

    @property
    def labels(self) -> dict[str, str]:
        """Audit labels by pair id, read afresh: a run's `audit.csv`, or the pairs' own column."""
        if self.folder is None:
            return read_labels(self._lone_table) if AUDIT_COLUMN in self._lone_table else {}
        if "content_hash" not in self.record and (self.folder / AUDIT_FILE).exists():
            return read_labels(self.folder / AUDIT_FILE)
        return merge_labels(
            read_labels(pq.ParquetFile(path).read(["pair_id", AUDIT_COLUMN]))
            for path in self.files["pairs"]
            if path.suffix == ".parquet" and AUDIT_COLUMN in pq.read_schema(path).names
        )

    @cached_property
    def verification(self) -> pa.Table | None:
        parts = [
            pa.table({header: table.arrow(header) for header in table.headers})
            for table in self.tables("verification")
        ]
        return pa.concat_tables(parts, promote_options="default") if parts else None

    @cached_property
    def taxonomy(self) -> "Taxonomy":
        """The recorded taxonomy or the default one, covering every failure type in the pairs."""
        used = [item.label.failure_type for item in self.items] if self.has_pairs else []
        return self._recorded_taxonomy.covering(used)

    @property
    def has_pairs(self) -> bool:
        return self._has("pairs") if self.folder else holds_pairs(self._lone_table)

    @property
    def has_matches(self) -> bool:
        return self._has("matches") if self.folder else any(map(len, self.tables("matches")))

    @property
    def rating(self) -> dict[str, Any]:
        return dict(self.record.get("rating") or {})

    def _has(self, name: str) -> bool:
        """A build that has verified nothing yet leaves an empty table."""
        return not all(map(is_empty_parquet, self.files[name]))

    @cached_property
    def _lone_table(self) -> Table:
        return read_table(self.files["pairs"][0], _HEADERS, name=self.given)

    @cached_property
    def _recorded_taxonomy(self) -> "Taxonomy":
        from pydantic import ValidationError

        from rankjudge.core.taxonomy import Taxonomy
        from rankjudge.readers.taxonomy_files import default_taxonomy

        try:
            return Taxonomy.model_validate(self.record.get("taxonomy") or default_taxonomy())
        except ValidationError as error:
            raise InputError(f"The taxonomy in {self.given}: {explain(error)}") from error


def open_source(source: str | PathLike[str] | Source) -> Source:
    """Find what `source` names. A local path wins over a Hub id; `./starter` is a local path."""
    if isinstance(source, Source):
        return source
    if not isinstance(source, str):
        source = Path(source)
    given, path = str(source), local_path(source)
    if given == "starter" and (isinstance(source, str) or not path.exists()):
        if not STARTER_FOLDER.is_dir():
            raise InputError(
                "This installation has no starter benchmark. "
                "Give a file, a run or release folder, or a Hub id."
            )
        return _open_folder(STARTER_FOLDER, given, given, writable=False)
    if not given.strip():
        raise InputError("The source is empty; give a file, a folder or a Hub id.")
    if path.is_dir():
        return _open_folder(path, path.resolve().name, given, writable=True)
    if path.exists():
        return Source(_folder_name(path.stem), given, {"pairs": [path], "matches": [path]})
    dataset = hub_dataset(source)
    if dataset.config:
        raise InputError(f"Give {dataset.repo} without a config; its tables are found by name.")
    card = dataset.download(["README.md", "manifest.json"])
    _manifest(card, given)
    patterns = [pattern for found in _table_patterns(card).values() for pattern in found]
    folder = dataset.download(["README.md", "manifest.json", *patterns])
    return _open_folder(folder, given.split("/", 1)[1], given, writable=False)


def is_source(given: object) -> bool:
    return isinstance(given, str | PathLike | Source)


def open_items(
    given: Any, taxonomy: str | Path | None = None
) -> tuple[list[Item], "Taxonomy", Source | None]:
    """The pairs of a SOURCE or a table in memory, a taxonomy that covers them, and the source."""
    from rankjudge.readers.taxonomy_files import chosen_taxonomy

    source = open_source(given) if is_source(given) else None
    pairs = source.items if source else read_items(given)
    types = chosen_taxonomy(taxonomy, source.taxonomy if source else None)
    pairs = with_type_names(pairs, types.type_names)
    return pairs, types.covering(pair.label.failure_type for pair in pairs), source


def _open_folder(folder: Path, name: str, given: str, *, writable: bool) -> Source:
    run, manifest = RunFolder(folder), _manifest(folder, given)
    if not manifest and run.record_path.exists():
        files = {t: [run.table_path(t)] if run.table_path(t).exists() else [] for t in TABLES}
        return Source(_folder_name(name), given, files, folder, writable, run.record())
    files = {}
    for table, patterns in _table_patterns(folder).items():
        found = [p for p in data_files(folder, patterns) if table_suffix(p) in TABLE_SUFFIXES]
        # Parquet beside another format is taken to be the same table twice.
        files[table] = [path for path in found if path.suffix == ".parquet"] or found
    if (verified := folder / "pairs_filtered.json").exists():  # upstream judges only these
        files["pairs"] = [verified]
    if not files["pairs"] and not files["matches"]:
        raise InputError(f"{given} holds no pairs or matches; it is not a run or a release.")
    return Source(_folder_name(name), given, files, folder, record=manifest)


def _table_patterns(folder: Path) -> dict[str, list[str]]:
    configs = card_configs(folder)
    return {
        name: configs.get(name) or [f"{name}/*.parquet", *(name + end for end in TABLE_SUFFIXES)]
        for name in TABLES
    }


def _manifest(folder: Path, given: str) -> dict[str, Any]:
    path = folder / "manifest.json"
    return readable_manifest(read_text(path), given) if path.exists() else {}


def readable_manifest(content: str | bytes, given: object) -> dict[str, Any]:
    """A release's manifest, unless its format is newer than ours."""
    try:
        manifest: dict[str, Any] = orjson.loads(content)
        newer = manifest["format"] > RELEASE_FORMAT
        dict(manifest.get("rating") or {})
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"manifest.json in {given} is not a rankjudge manifest.") from error
    if newer:
        raise InputError(
            f"{given} has release format {manifest['format']}, and this rankjudge reads up to "
            f"{RELEASE_FORMAT}. Upgrade rankjudge to open it."
        )
    return manifest


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "source"
