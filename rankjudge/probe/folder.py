"""The probe's output folder, and what in it is already finished."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from rankjudge.core.errors import InputError
from rankjudge.judging.adapters import ADAPTER_RECORD
from rankjudge.probe.plan import Arm
from rankjudge.readers.files import read_text, replacing, write_file

_IDENTITY, _LOCK = "probe.json", ".probe.lock"


@dataclass(frozen=True)
class ProbeFolder:
    path: Path

    @contextmanager
    def claimed(self, identity: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for the probe with this identity; another's adapters must not mix in."""
        record = self.path / _IDENTITY
        if self.path.is_file() or (not record.exists() and any(self.path.glob("[!.]*"))):
            raise InputError(
                f"{self.path} holds something other than a probe; choose another --out."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"Another probe is running in {self.path}.") from error
        with lock:
            if any(self.path.glob("*/*")):  # with no work in it, there is nothing to mix
                earlier = read_json(record)
                if changed := [name for name in identity if earlier.get(name) != identity[name]]:
                    raise InputError(
                        f"{self.path} holds a probe that differs in {', '.join(changed)}. "
                        "Choose another --out."
                    )
            write_json(record, identity)
            yield

    def adapter(self, arm: Arm) -> Path:
        return self.path / "adapters" / arm.name

    def checkpoints(self, arm: Arm) -> Path:
        return self.path / "checkpoints" / arm.name

    def replies(self, process: int) -> Path:
        return self.path / "replies" / str(process)

    def is_trained(self, arm: Arm) -> bool:
        return (self.adapter(arm) / ADAPTER_RECORD).exists()

    def is_finished(self, arm: Arm, evaluation_pairs: int) -> bool:
        if not self._matches(arm).exists() or (arm.pairs and not self.is_trained(arm)):
            return False
        return len(self.matches(arm)["correct"].drop_null()) == evaluation_pairs

    def matches(self, arm: Arm) -> pa.Table:
        return pq.ParquetFile(self._matches(arm)).read()

    def save_matches(self, arm: Arm, matches: pa.Table) -> None:
        with replacing(self._matches(arm)) as scratch:
            pq.write_table(matches, scratch, compression="zstd")

    def forget_matches(self, arm: Arm) -> None:
        self._matches(arm).unlink(missing_ok=True)

    def _matches(self, arm: Arm) -> Path:
        return self.path / "matches" / f"{arm.name}.parquet"


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(orjson.loads(read_text(path)))
    except (orjson.JSONDecodeError, TypeError) as error:
        raise InputError(f"{path} is damaged: it is not a JSON object.") from error


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_file(path, orjson.dumps(content, option=orjson.OPT_INDENT_2).decode())
