"""The run folder: its files, its format version, and how its tables are replaced."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError
from rankjudge.core.records import Item, items_schema, matches_table, rows_table
from rankjudge.readers.files import read_text, remove_leftovers, replacing, write_file
from rankjudge.readers.label_sheets import SHEET

RUN_FORMAT = 2
TABLES = ("pairs", "verification", "matches")
_ROWS_HELD = 250  # of items, whose texts can be long
_ROW_GROUP = 20_000


@dataclass(frozen=True)
class RunFolder:
    """`run.json` and Parquet tables: `TABLES`, the `judgments` and the items' `sources`.

    Format 1 lacks those last two, and the matches' later columns, which read as empty.
    """

    path: Path

    @property
    def record_path(self) -> Path:
        return self.path / "run.json"

    def table_path(self, name: str) -> Path:
        return self.path / f"{name}.parquet"

    def record(self) -> dict[str, Any]:
        """The sections of `run.json` (`taxonomy`, `build`, `judges`); none for a new folder."""
        if not self.record_path.exists():
            return {}
        try:
            record: dict[str, Any] = orjson.loads(read_text(self.record_path))
            newer = record["format"] > RUN_FORMAT
        except (orjson.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{self.record_path} is not a rankjudge run record.") from error
        if newer:
            raise InputError(
                f"{self.path} has run format {record['format']}, and this rankjudge reads up to "
                f"{RUN_FORMAT}. Upgrade rankjudge to open it."
            )
        return record

    def check_writable(self) -> None:
        """Refuse a folder in which writing would replace files that no run made."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --out takes a folder.")
        if self.record():
            return
        for path in [*map(self.table_path, TABLES), self.path / "manifest.json"]:
            if path.exists():
                raise InputError(
                    f"{self.path} already holds {path.name} and is not a run folder; "
                    "choose another --out."
                )

    def update_record(self, **sections: Any) -> None:
        record = self.record() | {"format": RUN_FORMAT} | sections
        write_file(self.record_path, orjson.dumps(record, option=orjson.OPT_INDENT_2))

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table | None:
        path = self.table_path(name)
        if not path.exists():
            return None
        table = pq.ParquetFile(path).read(columns)
        if name == "matches" and columns is None:
            return matches_table(dict(zip(table.column_names, table, strict=True)))
        return table

    def is_rewritten(self, name: str) -> bool:
        """Whether another program has saved the table, as its encoding shows."""
        about = pq.read_metadata(self.table_path(name))
        ours = about.created_by.startswith("parquet-cpp") and len(about.metadata or ()) == 1
        return not ours or about.row_group(0).column(0).compression != "ZSTD"

    def places(self) -> dict[str, str]:
        """The file and line of each item that came without an id, as of its last judging."""
        table = self.table("sources")
        return (
            {r["pair_id"]: r["place"] for r in table.to_pylist() if r.get("place")} if table else {}
        )

    def origin_path(self, origin: str) -> Path | None:
        """The file or folder that an origin in `sources` names, if it names one."""
        kind, _, place = origin.partition(":")
        return Path(os.path.normpath(self.path.resolve() / place)) if kind == "path" else None

    def staleness(self) -> tuple[str, ...]:
        """A note on each judged file, or sheet of its labels, that has been saved since."""
        if not (sources := self.table("sources", ["source"])):
            return ()
        judged_at, notes = self.table_path("sources").stat().st_mtime, []
        for origin in sorted(sources["source"].unique().to_pylist()):
            if not (judged := self.origin_path(origin)):
                continue
            if judged.is_relative_to(Path.cwd()):
                judged = judged.relative_to(Path.cwd())
            columns = self.record().get("columns", {}).get(origin, {}).values()
            sheets = [Path(found["file"]) for found in map(SHEET.fullmatch, columns) if found]
            notes += [
                f"{file} has been saved since {self.path} read it. To take in any change: "
                f"rankjudge {shlex.join(['judge', str(judged), '--out', str(self.path)])} "
                "--judge JUDGE"
                for file in (judged, *sheets)
                if file.is_file() and file.stat().st_mtime > judged_at
            ]
        return tuple(notes)

    def batches(self, name: str, rows: int = _ROWS_HELD) -> Iterator[pa.Table]:
        """The table, if there is one, a few rows at a time."""
        if (path := self.table_path(name)).exists():
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield from map(pa.table, file.iter_batches(rows, use_threads=False))

    def holds(self, name: str, table: pa.Table) -> bool:
        """Whether the table is just what is stored, which is quicker to see than to write it."""
        start = 0
        for rows in self.batches(name, 2000):
            if rows != table.slice(start, len(rows)):
                return False
            start += len(rows)
        return 0 < start == len(table)

    def replace_table(self, name: str, table: pa.Table) -> None:
        with replacing(self.table_path(name)) as scratch:
            pq.write_table(table, scratch, _ROW_GROUP, compression="zstd")

    def replace_items(self, items: Sequence[Item]) -> None:
        """The table `pairs`, without a second copy of all their text."""
        schema = items_schema(items)
        with (
            replacing(self.table_path("pairs")) as scratch,
            pq.ParquetWriter(scratch, schema, compression="zstd") as file,
        ):
            for start in range(0, len(items), _ROWS_HELD):
                rows = map(Item.row, items[start : start + _ROWS_HELD])
                file.write_table(rows_table(rows, schema))

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Keep other processes from changing the tables between a read and a write."""
        from filelock import FileLock

        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".tables.lock"):
            for path in [
                self.record_path,
                *map(self.table_path, (*TABLES, "judgments", "sources")),
            ]:
                remove_leftovers(path)
            yield
