"""Judges' replies, which are most of a large source and are read a pair at a time."""

import mmap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError
from rankjudge.readers.match_columns import REPLY_COLUMNS
from rankjudge.readers.table_files import read_columns
from rankjudge.readers.tables import Table


class Replies:
    """Takes the replies out of Parquet files of matches, and keeps them on disk.

    In `tables`, a match's `reply` is its row number, which stays with it whatever the reader drops.
    """

    def __init__(self, paths: Sequence[Path], names: Sequence[str]) -> None:
        self.tables: list[Table] = []
        for path, name in zip(paths, names, strict=True):
            found = read_columns(path, name, (), REPLY_COLUMNS)
            numbers = np.arange(pq.read_metadata(path).num_rows) + sum(map(len, self.tables))
            cells = [*found.cells, ("reply", pa.array(numbers).cast(pa.string()))]
            self.tables.append(Table(name, replace(found, cells=cells)))
        # Arrow does this without the interpreter, so the rest of the start need not wait.
        worker = ThreadPoolExecutor(1)
        self._texts = worker.submit(lambda: pa.concat_tables(map(_mapped, paths)))
        worker.shutdown(wait=False)

    def of(self, match: dict[str, Any]) -> dict[str, Any]:
        try:
            (texts,) = self._texts.result().slice(int(match["reply"]), 1).to_pylist()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"The judges' replies could not be unpacked: {error}") from error
        return dict(texts)


def holds_replies(path: Path) -> bool:
    try:
        return "reply" in pq.read_schema(path).names
    except (pa.ArrowException, OSError):  # another format, or a fault that the reader will name
        return False


def _mapped(path: Path) -> pa.Table:
    """Parquet cannot give one row without unpacking its neighbours; Arrow's own format can."""
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    held = [name for name in REPLY_COLUMNS if name in file.schema_arrow.names]
    schema = pa.schema((name, pa.string()) for name in REPLY_COLUMNS)
    with TemporaryFile() as scratch:
        with pa.ipc.new_stream(scratch, schema) as writer:
            for batch in file.iter_batches(8192, columns=held, use_threads=False):
                columns = [batch[n] if n in held else pa.nulls(len(batch)) for n in REPLY_COLUMNS]
                writer.write(pa.record_batch(columns, REPLY_COLUMNS).cast(schema))
        scratch.flush()
        view = mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(view)).read_all()
