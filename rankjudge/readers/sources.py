"""A SOURCE: `starter`, a file, a run or release folder, upstream's folder, or a Hub id."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError, explain
from rankjudge.core.records import Item
from rankjudge.core.text import plain_name
from rankjudge.readers.audit_labels import (
    AUDIT_COLUMN,
    AUDIT_DETAILS,
    AUDIT_FILE,
    merge_labels,
    read_labels,
)
from rankjudge.readers.files import read_text
from rankjudge.readers.hub import card_configs, chosen_split, data_files, hub_dataset
from rankjudge.readers.item_columns import holds_items
from rankjudge.readers.items import ITEM_HEADERS, Collected, collect_items, with_type_names
from rankjudge.readers.match_columns import MATCH_HEADERS, REPLY_COLUMNS
from rankjudge.readers.matchset import MatchSet, collect_matches
from rankjudge.readers.runs import TABLES, RunFolder
from rankjudge.readers.table_files import (
    TABLE_SUFFIXES,
    is_empty_parquet,
    is_table,
    local_path,
)
from rankjudge.readers.tables import Table, read_table

if TYPE_CHECKING:
    from rankjudge.core.taxonomy import Taxonomy

RELEASE_FORMAT = 2  # 2 adds singles, tool calls and items with less than a full label
SINGLES_FILE = "singles/test.parquet"  # the other file of that config repeats the pairs' sides
STARTER_FOLDER = Path(__file__).parents[1] / "starter"
_HEADERS = (*MATCH_HEADERS, *ITEM_HEADERS)


@dataclass(frozen=True)
class Source:
    """An opened SOURCE. Its tables are read when they are first asked for."""

    name: str  # short, and usable as a folder name
    given: str  # as the user wrote it, for messages
    files: dict[str, list[Path]]  # by table; loose files are listed under each that they may be
    folder: Path | None = None  # None for loose files: one file, or a split of a Hub dataset
    is_run: bool = False
    record: dict[str, Any] = field(default_factory=dict)  # run.json or manifest.json
    columns: Mapping[str, str] = field(default_factory=dict)  # our names to theirs
    with_replies: bool = True  # which are most of the bytes of its matches

    def tables(self, name: str) -> list[Table]:
        """The files of `pairs`, `matches` or `verification`, with every column that they have."""
        if self.folder is None:
            first = self._loose[0]
            items_only = name == "matches" and "judge" not in first and holds_items(first)
            return self._loose if name in self.files and not items_only else []
        # Runs and releases have our names, and may be given beside a file that has others.
        columns = {} if self.record or name == "verification" else self.columns
        unread = () if self.with_replies or columns or name != "matches" else REPLY_COLUMNS
        return [
            read_table(
                path,
                _HEADERS,
                name=str(self.given / path.relative_to(self.folder)),
                columns=columns,
                strict=False,
                unread=unread,
            )
            for path in self.files[name]
        ]

    @cached_property
    def collected(self) -> Collected:
        """The items, with the reader's notes and each item's place."""
        if not (tables := self.tables("pairs")):
            raise InputError(f"{self.given} has no pairs; `rankjudge build` makes them.")
        found = collect_items(tables, stored=bool(self.record))
        return found._replace(
            items=with_type_names(found.items, self._recorded_taxonomy.type_names)
        )

    @property
    def staleness(self) -> tuple[str, ...]:
        return RunFolder(self.folder).staleness() if self.is_run and self.folder else ()

    @property
    def items(self) -> list[Item]:
        return self.collected.items

    @cached_property
    def pairs(self) -> list[Item]:
        return [item for item in self.items if item.is_pair]

    @cached_property
    def matches(self) -> MatchSet | None:
        tables = self.tables("matches")
        if not any(map(len, tables)):
            return None
        found = collect_matches(tables, self.rating).with_documents(self.documents)
        return replace(found, labels=lambda: self.labels, unranked=self.unranked)

    def documents(self) -> dict[str, str | None]:
        """Each item's `cluster`, where the source holds items beside its matches."""
        paths = self.files["pairs"] if self.folder else []
        if not self.columns and all(path.suffix == ".parquet" for path in paths):
            # Most tables name their documents, and two columns are far quicker to read.
            names = ["pair_id", "document_id"]
            rows = [row for path in paths for row in pq.ParquetFile(path).read(names).to_pylist()]
            ids = {row.get(name) for row in rows for name in names}
            if rows and all(isinstance(one, str) and one and one == plain_name(one) for one in ids):
                return {row["pair_id"]: row["document_id"] for row in rows}
        if not paths or not self.has_pairs:
            return {}
        return {item.item_id: item.cluster for item in self.items}

    @property
    def labels(self) -> dict[str, str]:
        """Audit labels by pair id, read afresh: a run's `audit.csv`, or the pairs' own column."""
        return merge_labels(map(read_labels, self.audit_sheets()))

    def audit_sheets(self) -> list[Any]:
        """The files or tables that hold its audit."""
        if self.folder is None:
            return [table for table in self._loose if AUDIT_COLUMN in table]
        if not self.is_release and (self.folder / AUDIT_FILE).exists():
            return [self.folder / AUDIT_FILE]
        return [
            pq.ParquetFile(path).read(["pair_id", AUDIT_COLUMN, *AUDIT_DETAILS])
            for path in self.files["pairs"]
            if path.suffix == ".parquet" and AUDIT_COLUMN in pq.read_schema(path).names
        ]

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
        from rankjudge.readers.taxonomy_files import fitted

        items = self.items if self.has_pairs else []
        return fitted(self._recorded_taxonomy, ((i.taxonomy, i.label.failure_type) for i in items))

    @property
    def is_release(self) -> bool:
        return "content_hash" in self.record

    @property
    def has_pairs(self) -> bool:
        return self._has("pairs") if self.folder else holds_items(self._loose[0])

    @property
    def has_matches(self) -> bool:
        return self._has("matches") if self.folder else any(map(len, self.tables("matches")))

    @property
    def rating(self) -> dict[str, Any]:
        return dict(self.record.get("rating") or {})

    @property
    def unranked(self) -> frozenset[str]:
        return frozenset(self.record.get("unranked", ()))

    def _has(self, name: str) -> bool:
        """A build that has verified nothing yet leaves an empty table."""
        return not all(map(is_empty_parquet, self.files[name]))

    @cached_property
    def _loose(self) -> list[Table]:
        paths = self.files["pairs"]
        names = [f"{self.given}, {path.name}" for path in paths] if paths[1:] else [self.given]
        return [
            read_table(path, _HEADERS, name=name, columns=self.columns, alone=len(paths) == 1)
            for path, name in zip(paths, names, strict=True)
        ]

    @cached_property
    def _recorded_taxonomy(self) -> "Taxonomy":
        from pydantic import ValidationError

        from rankjudge.core.taxonomy import Taxonomy
        from rankjudge.readers.taxonomy_files import default_taxonomy

        try:
            return Taxonomy.model_validate(self.record.get("taxonomy") or default_taxonomy())
        except ValidationError as error:
            raise InputError(f"The taxonomy in {self.given}: {explain(error)}") from error


class Items(NamedTuple):
    items: list[Item]
    taxonomy: "Taxonomy"  # covers every failure type among them
    source: Source | None  # None for a table in memory
    notes: list[str]  # for the user: what was left out, or read under another name
    places: dict[str, str]  # the file and line of each item that has no id there


def open_source(
    source: str | PathLike[str] | Source, columns: Mapping[str, str] | None = None
) -> Source:
    """Find what `source` names. `columns` maps our column names to the source's own."""
    found = source if isinstance(source, Source) else _find(source)
    return replace(found, columns=dict(columns)) if columns else found


def _find(source: str | PathLike[str]) -> Source:
    """A local path wins over a Hub id; `./starter` is a local path."""
    if not isinstance(source, str):
        source = Path(source)
    given, path = str(source), local_path(source)
    if given == "starter" and (isinstance(source, str) or not path.exists()):
        return _open_folder(STARTER_FOLDER, given, given, writable=False)
    if not given.strip():
        raise InputError("The source is empty; give a file, a folder or a Hub id.")
    if path.is_dir():
        return _open_folder(path, path.resolve().name, given, writable=True)
    if path.exists():
        return Source(_folder_name(path.stem), given, {"pairs": [path], "matches": [path]})
    dataset = hub_dataset(source)
    name = given.split("/", 1)[1]
    if not dataset.config:
        card = dataset.download(["README.md", "manifest.json"])
        _manifest(card, given)
        patterns = [pattern for found in _table_patterns(card).values() for pattern in found]
        folder = dataset.download(["README.md", "manifest.json", *patterns])
        if data_files(folder, patterns):
            return _open_folder(folder, name, given, writable=False)
    files = chosen_split(dataset)
    return Source(_folder_name(name), given, {"pairs": files, "matches": files})


def check_columns(sources: Sequence[Source]) -> None:
    """A run's tables have our names, so another `--column` for runs alone would do nothing."""
    if not all(source.is_run for source in sources):
        return
    used = [one.items() for run in sources for one in run.record.get("columns", {}).values()]
    for ours, theirs in sources[0].columns.items():
        if not any((ours, theirs) in one for one in used):
            run = sources[0].given
            raise InputError(
                f"--column does not apply to the run {run}. Give it with the file that was judged: "
                f"rankjudge judge FILE --column {ours}={theirs} --out {run}. Every judge's stored "
                "answers are then scored against the new labels."
            )


def is_source(given: object) -> bool:
    return isinstance(given, str | PathLike | Source)


def open_items(
    given: Any, taxonomy: str | Path | None = None, columns: Mapping[str, str] | None = None
) -> Items:
    """The items of a SOURCE or of a table in memory."""
    from rankjudge.readers.taxonomy_files import chosen_taxonomy, fitted

    recorded: Taxonomy | None = None
    source: Source | None = None
    if isinstance(given, Items):
        items, recorded, source, notes, places = given
        found = Collected(items, notes, places, places)
    elif is_source(given):
        check_columns([source := open_source(given, columns)])
        found, recorded = source.collected, source.taxonomy
    else:
        found = collect_items([read_table(given, ITEM_HEADERS, columns=columns)])
    types = chosen_taxonomy(taxonomy, recorded)
    items = with_type_names(found.items, types.type_names)
    types = fitted(types, ((i.taxonomy, i.label.failure_type) for i in items), bool(taxonomy))
    return Items(items, types, source, found.notes, found.unnamed)


def _open_folder(folder: Path, name: str, given: str, *, writable: bool) -> Source:
    run, manifest = RunFolder(folder), _manifest(folder, given)
    if not manifest and run.record_path.exists():
        files = {t: [run.table_path(t)] if run.table_path(t).exists() else [] for t in TABLES}
        return Source(_folder_name(name), given, files, folder, writable, run.record())
    files = {}
    for table, patterns in _table_patterns(folder).items():
        found = [p for p in data_files(folder, patterns) if is_table(p)]
        # Parquet beside another format is taken to be the same table twice.
        files[table] = [path for path in found if path.suffix == ".parquet"] or found
    if (verified := folder / "pairs_filtered.json").exists():  # upstream judges only these
        files["pairs"] = [verified]
    if not files["pairs"] and not files["matches"]:
        raise InputError(f"{given} holds no pairs or matches; it is not a run or a release.")
    return Source(_folder_name(name), given, files, folder, record=manifest)


def _table_patterns(folder: Path) -> dict[str, list[str]]:
    configs = card_configs(folder)
    patterns = {
        name: configs.get(name) or [f"{name}/*.parquet", *(name + end for end in TABLE_SUFFIXES)]
        for name in TABLES
    }
    return patterns | {"pairs": [*patterns["pairs"], SINGLES_FILE]}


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
