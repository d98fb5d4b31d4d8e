"""The sources that a Space shows, each opened once and shared by all visitors."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from rankjudge.analysis import Study
from rankjudge.analysis.audit import Audit, audit
from rankjudge.core.errors import InputError
from rankjudge.core.records import CREDIT_COLUMNS, Item, Label
from rankjudge.core.taxonomy import FailureType
from rankjudge.core.text import digest
from rankjudge.leaderboard.results import Results
from rankjudge.readers.audit_labels import AUDIT_FILE, read_details
from rankjudge.readers.files import write_file
from rankjudge.readers.hub import hub_dataset
from rankjudge.readers.sources import Source, open_items, open_source
from rankjudge.readers.spreadsheets import csv_bytes
from rankjudge.readers.table_files import local_path
from rankjudge.readers.tables import Table
from rankjudge.space.audit_sheet import read_notes, save_label
from rankjudge.space.labelling import Change, LabelledFile, file_stamp
from rankjudge.space.replies import Replies, holds_replies


@dataclass(frozen=True)
class _Served(Source):
    """Its audit labels are those in `sheet`, once there is one, and its replies stay on disk."""

    sheet: Path | None = None

    @cached_property
    def replies(self) -> Replies | None:
        paths = self.files["matches"]
        if not self.folder or not paths or not all(map(holds_replies, paths)):
            return None
        return Replies(paths, [str(self.given / path.relative_to(self.folder)) for path in paths])

    def tables(self, name: str) -> list[Table]:
        return self.replies.tables if name == "matches" and self.replies else super().tables(name)

    def audit_sheets(self) -> list[Any]:
        return [self.sheet] if self.sheet and self.sheet.exists() else super().audit_sheets()


class Release:
    """One SOURCE. It may lack conversations, labels or matches."""

    def __init__(
        self,
        source: Source,
        sheet: Path | None = None,
        labelling: bool = False,
        taxonomy: str | Path | None = None,
    ) -> None:
        if sheet is None and (labelling or source.is_run):
            sheet = _own_file(source, AUDIT_FILE)
        opened = source.name, source.given, source.files, source.folder, source.is_run
        self.source = _Served(*opened, source.record, source.columns, sheet=sheet)
        self.sheet, self.labelling, self.taxonomy = sheet, labelling, taxonomy
        self.labelled = LabelledFile(_own_file(source, "labelled.jsonl"))
        # A browser keeps unsent changes by address, where another source may be served next.
        self.token = digest(str(self.labelled.path.resolve()))[:16]
        self.items: dict[str, Item] = {}
        self.types: Sequence[FailureType] = ()
        matches = self.source.matches
        if self.source.has_pairs:
            found = open_items(self.source, taxonomy)
            self.items = {item.item_id: item for item in found.items}
            self.types = found.taxonomy.failure_types
        releases = (source.record,) * source.is_release
        self.study: Study | None = None
        if matches:
            self.study = Study(Results.of(matches), self.source.verification, releases=releases)
        self.pair_ids = sorted({*self.items, *(matches.pairs.names if matches else ())})
        if not self.pair_ids:
            raise InputError(f"{source.given} holds no pairs or matches.")
        self._known = frozenset(self.pair_ids)
        self._saving = Lock()
        self._read: tuple[object, dict[str, str]] = (None, {})
        self.labels()  # a faulty sheet should stop the start, not a visitor

    @property
    def title(self) -> str | None:
        return dict(self.source.record.get("about") or {}).get("title")

    @cached_property
    def only_singles(self) -> bool:
        if self.items or not self.study:
            return not any(item.is_pair for item in self.items.values())
        return self.study.results.only_singles

    @cached_property
    def domains(self) -> list[str]:
        if self.study:
            return list(self.study.results.domains)
        return sorted({item.domain for item in self.items.values()})

    @cached_property
    def judges(self) -> list[str]:
        """Best first, and then those that saw only unlabelled items."""
        if not (study := self.view()):
            return []
        return list(dict.fromkeys([*study.ranked, *(study.results.log or study.results).judges]))

    @cached_property
    def criteria(self) -> list[str]:
        """Where the labels are verdicts alone, "joint" would be a misnomer."""
        if not self.study:
            return []
        results = self.study.results
        known: list[str] = [
            name for name, column in CREDIT_COLUMNS.items() if results.knows(column)
        ]
        return known[-1:] if results.verdicts_alone else known

    def view(self, **filters: Any) -> Study | None:
        """The study under a `domain`, `criterion` and `method`, with today's audit labels."""
        if not self.study or not (self.criteria or self.study.results.log):
            return None
        judged = self.study.results.pair_ids
        labels = self.labels()
        labels = {name: labels[name] for name in judged if name in labels} if labels else {}
        return self.study.view(**{k: value for k, value in filters.items() if value}, labels=labels)

    @cached_property
    def audit(self) -> Audit | None:
        return audit(study) if self.criteria and (study := self.view()) else None

    @cached_property
    def queue(self) -> list[Item]:
        """The items to label, in an order that is random and the same after a restart."""
        if not self.labelling:
            return []
        begun = self.labelled.rows()
        bare = [i for name, i in self.items.items() if name in begun or i.label == Label()]
        return sorted(bare, key=lambda item: digest(["labelling", item.item_id]))

    def labels(self) -> dict[str, str]:
        if self._read[0] != (stamp := file_stamp(self.sheet)):
            self._read = stamp, self.source.labels
        return self._read[1]

    def note(self, pair_id: str) -> str:
        saved = self.labelling and self.sheet and self.sheet.exists() and read_notes(self.sheet)
        return saved.get(pair_id, "") if saved else ""

    def __contains__(self, pair_id: str) -> bool:
        return pair_id in self._known

    def check_pair(self, pair_id: str) -> None:
        if pair_id not in self:
            raise InputError(f"{self.source.name} has no item {pair_id!r}.")

    def save_audit(self, change: Change) -> None:
        """Change an item's audit `label` or its `note`."""
        assert self.sheet
        with self._saving:
            labels = self.labels()
            # The sheet takes the place of the source's own labels, so it starts with them.
            if not self.sheet.exists() and labels:
                columns = {"label": labels, "note": {}} | read_details(self.source.audit_sheets())
                rows = [{"pair_id": n} | {k: c.get(n) for k, c in columns.items()} for n in labels]
                write_file(self.sheet, csv_bytes(("pair_id", *columns), rows))
            if change.field == "note":
                note = change.note(self.note(change.pair))
                save_label(self.sheet, change.pair, labels.get(change.pair), note)
            else:
                save_label(self.sheet, change.pair, change.value or None)


class Releases:
    """The menu of releases. The first is the default; a Hub version opens when it is chosen."""

    def __init__(
        self,
        sources: Sequence[str],
        labels: Path | None = None,
        labelling: bool = False,
        columns: Mapping[str, str] | None = None,
        taxonomy: str | Path | None = None,
    ) -> None:
        self._columns, self._taxonomy = columns, taxonomy
        self._menu: dict[str, str | Source] = {}
        for given in sources:
            for name, source in _versions(given).items():
                unique = name if name not in self._menu else f"{name} ({len(self._menu) + 1})"
                self._menu[unique] = source
        self.names, self.labelling = list(self._menu), labelling
        self._sheet = labels and local_path(labels)
        may_be_new = labelling and str(labels).lower().endswith(".csv")
        if self._sheet and not may_be_new and not self._sheet.exists():
            raise InputError(f"{labels}: no such file.")
        self._opened: dict[str, Release] = {}
        self._locks = {name: Lock() for name in self.names}

    def __getitem__(self, name: str | None) -> Release:
        name = name or self.names[0]
        if name not in self._menu:
            raise InputError(f"There is no release {name!r} here.")
        with self._locks[name]:
            if name not in self._opened:
                source = open_source(self._menu[name], self._columns)
                self._opened[name] = Release(source, self._sheet, self.labelling, self._taxonomy)
            return self._opened[name]


def _own_file(source: Source, name: str) -> Path:
    """In a run. Beside another local source, since two may well share a name and ids."""
    if source.is_run and source.folder:
        return source.folder / name
    local = source.given != "starter" and not is_on_hub(source.given)
    return (
        local_path(source.given).resolve().parent if local else Path()
    ) / f"{source.name}-{name}"


def is_on_hub(given: str) -> bool:
    return given != "starter" and not local_path(given).exists() and bool(hub_dataset(given))


def _versions(given: str) -> dict[str, str | Source]:
    """A Hub id without a revision stands for all its versions, newest first."""
    if is_on_hub(given) and "@" not in given:
        from huggingface_hub import HfApi

        with suppress(Exception):  # opening it reports failures, and works offline from the cache
            tags = [tag.name for tag in HfApi().list_repo_refs(given, repo_type="dataset").tags]
            if versions := [tag for tag in tags if re.fullmatch(r"v\d+\.\d+\.\d+", tag)]:
                versions.sort(key=lambda tag: [*map(int, tag[1:].split("."))], reverse=True)
                return {tag: f"{given}@{tag}" for tag in versions}
    source = open_source(given)
    return {f"v{source.record['version']}" if source.is_release else source.name: source}
