import gzip
import os
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

from rankjudge.core.errors import InputError
from rankjudge.judging.prompt import Prompt
from rankjudge.judging.roster import read_roster
from rankjudge.readers import limits
from rankjudge.readers.documents import read_documents
from rankjudge.readers.items import read_items
from rankjudge.readers.logs import read_logs
from rankjudge.space.entries import place_upload
from tests.support.tables import json_lines, write

ROWS = [{"prompt": "q", "completion": "a" * 1000}] * 200


def upload(name):
    return place_upload(None, [Path(name)], "", "")


@pytest.mark.parametrize(
    ("read", "name", "size", "message"),
    [
        (read_items, "t.csv", 2_000_000_001, "2 GB of text; split it, or save it as Parquet"),
        (read_logs, "t.jsonl.gz", 2_000_000_001, "2 GB of text"),
        (read_documents, "t.pdf", 200_000_001, "200 MB for one document; split it"),
        (read_roster, "t.yaml", 4_000_001, "4 MB for a prompt or YAML"),
        (Prompt, "t.txt", 4_000_001, "4 MB for a prompt or YAML"),
    ],
)
def test_a_file_past_its_limit_is_refused_unread(read, name, size, message):
    write(name, b"\xff")  # reading would stumble on this
    os.truncate(name, size)
    with pytest.raises(InputError, match=f"{name} is over the limit of {message}"):
        read(Path(name))


@pytest.mark.parametrize(
    ("read", "name", "limit"),
    [
        (read_items, "t.jsonl.gz", limits.TEXT),
        (read_items, "t.xlsx", limits.WORKBOOK),
        (read_documents, "t.docx", limits.DOCX),
        (upload, "t.jsonl.gz", limits.UPLOAD),
        (upload, "t.parquet", limits.UPLOAD),
    ],
)
def test_a_packed_file_counts_as_what_it_unpacks_to(read, name, limit, monkeypatch):
    write("t.jsonl.gz", gzip.compress(json_lines(ROWS[:1])) * 200)  # as `cat` joins them
    pd.DataFrame(ROWS).to_parquet("t.parquet")
    pd.DataFrame(ROWS).to_excel("t.xlsx")
    Path("t.docx").write_bytes(Path("t.xlsx").read_bytes())
    monkeypatch.setattr(limit, "most", 20_000)
    assert Path(name).stat().st_size < limit.most
    with pytest.raises(InputError, match=f"over the limit of 0.02 MB {limit.what}"):
        read(name)


def test_a_gzipped_file_that_states_its_size_is_refused_at_once(monkeypatch):
    packed = gzip.compress(json_lines(ROWS))
    write("t.jsonl.gz", packed[:10] + bytes(100) + packed[-8:])  # unpacking this would fail
    monkeypatch.setattr(limits.TEXT, "most", 20_000)
    with pytest.raises(InputError, match="is over the limit"):
        read_items("t.jsonl.gz")


def test_parquet_may_be_as_large_as_memory(monkeypatch):
    pd.DataFrame(ROWS).to_parquet("t.parquet")
    monkeypatch.setattr(limits.TEXT, "most", 100)
    assert len(read_items("t.parquet")) == 200
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000))
    with pytest.raises(InputError, match="of memory, unpacked; save fewer rows"):
        read_items("t.parquet")
