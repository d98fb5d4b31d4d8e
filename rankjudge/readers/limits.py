"""How large a user's file may be. It is measured before it is read, by what it unpacks to."""

import gzip
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rankjudge.core.errors import InputError


@dataclass
class Limit:
    most: int  # bytes
    what: str
    remedy: str

    def check(self, size: int, name: object) -> None:
        if size > self.most:
            most = f"{self.most / 1e9:.0f} GB" if self.most >= 1e9 else f"{self.most / 1e6:g} MB"
            raise InputError(f"{name} is over the limit of {most} {self.what}; {self.remedy}.")

    def check_file(self, path: Path, name: object) -> None:
        size, suffix = path.stat().st_size, path.suffix.lower()
        with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):  # its reader will say
            if suffix in (".xlsx", ".docx"):
                with zipfile.ZipFile(path) as packed:
                    size = sum(entry.file_size for entry in packed.infolist())
            elif suffix == ".gz" and size <= self.most < size * 1032:  # gzip's best ratio
                with path.open("rb") as file:  # the last bytes hold the size, but modulo 4 GB
                    file.seek(size - 4)
                    self.check(int.from_bytes(file.read(), "little"), f"{name} is cut short, or")
                with gzip.open(path) as unpacked:
                    size = unpacked.seek(self.most + 1)
        self.check(size, name)


TEXT = Limit(2_000_000_000, "of text", "split it, or save it as Parquet")
WORKBOOK = Limit(500_000_000, "for a workbook, unpacked", "save it as CSV")
DOCUMENT = Limit(200_000_000, "for one document", "split it")
DOCX = Limit(2_000_000_000, "for a DOCX file, unpacked", "save it as text")
SETTINGS = Limit(4_000_000, "for a prompt or YAML", "shorten it")
HUB = Limit(2_000_000_000, "for a Hub dataset", "get some of its files with `hf download`")
UPLOAD = Limit(500_000_000, "for an upload, unpacked", "score it with rankjudge on your machine")
