"""The sources that a Space shows, each opened once and shared by all visitors."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from rankjudge.analysis import Study, Unavailable
from rankjudge.analysis.audit import Audit, audit
from rankjudge.core.errors import InputError
from rankjudge.core.records import CREDIT_COLUMNS, Item
from rankjudge.leaderboard.results import Results
from rankjudge.readers.audit_labels import AUDIT_FILE, read_labels, read_notes, save_label
from rankjudge.readers.files import write_file
from rankjudge.readers.hub import hub_dataset
from rankjudge.readers.sources import Source, open_source
from rankjudge.readers.spreadsheets import csv_bytes
from rankjudge.readers.table_files import local_path
from rankjudge.readers.tables import Table, read_table
from rankjudge.space.replies import Replies, holds_replies


@dataclass(frozen=True)
class _Served(Source):
    """Its audit labels are those in `sheet`, once there is one, and its replies stay on disk."""

    sheet: Path | None = None

    @cached_property
    def replies(self) -> Replies | None:
        paths = self.files["matches"]
        return Replies(paths) if self.folder and paths and all(map(holds_replies, paths)) else None

    def tables(self, name: str) -> list[Table]:
        if name != "matches" or not self.folder or not self.replies:
            return super().tables(name)
        return [
            read_table(table, name=str(self.given / path.relative_to(self.folder)))
            for path, table in self.replies.tables.items()
        ]

    @property
    def labels(self) -> dict[str, str]:
        return read_labels(self.sheet) if self.sheet and self.sheet.exists() else super().labels


class Release:
    """One SOURCE. It may lack conversations or matches."""

    def __init__(self, source: Source, sheet: Path | None = None, labelling: bool = False) -> None:
        if sheet is None and source.is_run and source.folder:
            sheet = source.folder / AUDIT_FILE
        elif sheet is None and labelling:
            # Beside a local source, since two of them may well share a name and pair ids.
            local = source.given != "starter" and not is_on_hub(source.given)
            near = local_path(source.given).resolve().parent if local else Path()
            sheet = near / f"{source.name}-{AUDIT_FILE}"
        opened = source.name, source.given, source.files, source.folder, source.is_run
        self.source = _Served(*opened, source.record, source.columns, sheet)
        self.sheet, self.labelling = sheet, labelling
        matches = self.source.matches
        self.pairs: dict[str, Item] = {}
        if self.source.has_pairs:
            self.pairs = {pair.item_id: pair for pair in self.source.pairs}
        self.study = matches and Study(Results.of(matches), self.source.verification)
        self.pair_ids = sorted({*self.pairs, *(matches.pairs.names if matches else ())})
        if not self.pair_ids:
            raise InputError(f"{source.given} holds no pairs or matches.")
        self._known = frozenset(self.pair_ids)
        self._saving = Lock()
        self._read: tuple[object, dict[str, str]] = (None, {})
        self.label_readings = 0
        self.labels()  # a faulty sheet should stop the start, not a visitor

    @property
    def about(self) -> dict[str, Any]:
        """The texts of a release's card."""
        return dict(self.source.record.get("about") or {})

    @cached_property
    def domains(self) -> list[str]:
        if self.study:
            return list(self.study.results.domains)
        return sorted({pair.domain for pair in self.pairs.values()})

    @property
    def judges(self) -> list[str]:
        return list(self.view().ranked) if self.criteria else []

    @cached_property
    def criteria(self) -> list[str]:
        """Strictest first. Where the labels are verdicts alone, "joint" would be a misnomer."""
        if not self.study:
            return []
        results = self.study.results
        credit = results.table["correct"], results.table["correct_verdict"]
        known: list[str] = [
            name for name, column in CREDIT_COLUMNS.items() if results.knows(column)
        ]
        return known[-1:] if not results.knows("label_round") and credit[0] == credit[1] else known

    def view(self, **filters: Any) -> Study:
        """The study under a `domain`, `criterion` and `method`, with today's audit labels."""
        if not self.study or not self.criteria:
            raise Unavailable("No match is scored here yet; `rankjudge judge` makes matches.")
        judged = self.study.results.pair_ids
        labels = self.labels()
        labels = {name: labels[name] for name in judged if name in labels} if labels else {}
        chosen = {name: value for name, value in filters.items() if value}
        return self.study.view(**{"criterion": self.criteria[0]} | chosen, labels=labels)

    @cached_property
    def audit(self) -> Audit | None:
        return audit(self.view()) if self.criteria else None

    def labels(self) -> dict[str, str]:
        """Read again when the sheet has changed, which a spreadsheet may also do."""
        found = self.sheet.stat() if self.sheet and self.sheet.exists() else None
        stamp = (found.st_mtime_ns, found.st_size, found.st_ino) if found else ()
        if self._read[0] != stamp:
            self._read = stamp, self.source.labels
            self.label_readings += 1
        return self._read[1]

    def note(self, pair_id: str) -> str:
        saved = self.labelling and self.sheet and self.sheet.exists() and read_notes(self.sheet)
        return saved.get(pair_id, "") if saved else ""

    def check_pair(self, pair_id: str) -> None:
        if pair_id not in self._known:
            raise InputError(f"This release has no pair {pair_id!r}.")

    def save_label(self, pair_id: str, label: str | None, note: str) -> None:
        if not self.labelling or not self.sheet:
            raise InputError("Labels are saved only where the app is served on loopback.")
        self.check_pair(pair_id)
        with self._saving:
            # The sheet takes the place of the source's own labels, so it starts with them.
            if not self.sheet.exists() and (own := self.labels()):
                rows = [{"pair_id": name, "label": given} for name, given in own.items()]
                write_file(self.sheet, csv_bytes(("pair_id", "label", "note"), rows))
            save_label(self.sheet, pair_id, label, note)


class Releases:
    """The menu of releases. The first is the default; a Hub version opens when it is chosen."""

    def __init__(
        self,
        sources: Sequence[str],
        labels: Path | None = None,
        labelling: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self._columns = columns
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
                self._opened[name] = Release(source, self._sheet, self.labelling)
            return self._opened[name]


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
    return {f"v{source.record['version']}" if "files" in source.record else source.name: source}
