"""Judges' replies, which are most of a large source and are read a pair at a time."""

import mmap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankjudge.core.errors import InputError
from rankjudge.readers.match_columns import REPLY_COLUMNS


class Replies:
    """Takes the replies out of Parquet files of matches, and keeps them on disk.

    In `tables`, a match's `reply` is its row number, which stays with it whatever the reader drops.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        files = [pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) for path in paths]
        self.tables: dict[Path, pa.Table] = {}
        for path, file in zip(paths, files, strict=True):
            try:
                table = file.read(
                    [name for name in file.schema_arrow.names if name not in REPLY_COLUMNS]
                )
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"{path} is not a readable Parquet file: {error}") from error
            numbers = pa.array(np.arange(len(table)) + sum(map(len, self.tables.values())))
            self.tables[path] = table.append_column("reply", numbers.cast(pa.string()))
        # Arrow does this without the interpreter, so the rest of the start need not wait.
        worker = ThreadPoolExecutor(1)
        self._texts = worker.submit(lambda: pa.concat_tables(map(_mapped, files)))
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


def _mapped(file: pq.ParquetFile) -> pa.Table:
    """Parquet cannot give one row without unpacking its neighbours; Arrow's own format can."""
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
