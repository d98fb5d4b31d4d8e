import csv
import gzip
import io
import uuid

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankjudge.core.errors import InputError
from rankjudge.readers.tables import read_table
from tests.support.tables import json_lines, parquet, write

HEADERS = ("judge", "pair_id", "correct")
ROWS = [
    {"judge": "NA", "pair_id": "007", "correct": 1},
    {"judge": "é", "pair_id": "7", "correct": 0.5},
]
CLEAN = "judge,pair_id,correct\nNA,007,1\né,7,0.5\n"


def read(source):
    table = read_table(source, HEADERS)
    table.require(*HEADERS)
    judges, pairs = (table.names(name).to_pylist() for name in HEADERS[:2])
    rows = zip(judges, pairs, table.credits("correct").tolist(), strict=True)
    return [dict(zip(HEADERS, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CLEAN),
        ("t.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("t.csv", CLEAN.replace("\n", "\r").rstrip()),
        ("t.csv", "sep=;\njudge;pair_id;correct\nNA;007;TRUE\né;7;0,5\n"),
        ("t.tsv", "judge\tpair_id\tcorrect\nNA\t007\tyes\né\t7\t0,5\n"),
        ("t.csv", ' Judge , Pair ID,CORRECT\nNA , "007", 1\ne\u0301, 7, .5\n'),
        ("t.csv", "Results, judge by judge\n\n" + CLEAN.replace("\n", "\n\n,,\n \n")),
        ("t.csv", '"","judge","pair_id","correct",\n"1","NA","007",1,\n"2","é","7",5e-1,\n'),
        pytest.param("t.csv.gz", gzip.compress(CLEAN.encode()), id="gzip"),
        ("t.parquet", parquet(ROWS)),
        ("t.jsonl", json_lines(ROWS)),
        ("t.json", b"\xef\xbb\xbf" + json_lines(ROWS).replace(b"\n", b"\r\n\r\n")),
        ("t.json", pd.DataFrame(ROWS).to_json(orient="records", indent=2)),
        ("t.json", pd.DataFrame(ROWS).to_json()),
        ("t.json", '{"rows": ' + pd.DataFrame(ROWS).to_json(orient="records") + "}"),
        (
            "t.jsonl",
            '{"Judge":"NA","pair_id":"007","correct":true,"x":NaN}\n'
            '{"judge":"é","pair_id":7,"correct":"0.5"}',
        ),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(name, content):
    assert read(write(name, content)) == ROWS


def test_tables_in_memory():
    from datasets import Dataset

    frame = pd.DataFrame(ROWS)
    shuffled = Dataset.from_list(ROWS[::-1]).select([1, 0])
    frames = [frame, frame.astype(object), frame.astype("category"), frame.set_index("judge")]
    unrelated = frame.assign(extra=[object(), 1])
    for table in [*frames, unrelated, shuffled, frame.to_dict("list"), iter(ROWS)]:
        assert read(table) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "Title\n\n" + CLEAN + "\nx,8,maybe\n", "t.csv, line 7: correct 'maybe' is not"),
        ("t.csv", CLEAN + '"x\ny",8,1\nx,9,2\n', "line 6: correct '2' is not"),
        ("t.csv", CLEAN + "x,8,0,5\n", "line 4: 4 cells from 'x' on, but the header has 3"),
        ("t.csv", CLEAN + "x,8\n", "line 4: 2 cells"),
        ("t.csv", CLEAN + 'x,8,"1\ny,9,1\n', "line 4: a quote is not closed"),
        ("t.csv", "judge,pair_id,correct,Correct\na,1,1,0\n", "2 columns called correct"),
        (
            "t.csv",
            "judge,pair\na,1\n",
            "no column pair_id or correct. Its columns are: judge, pair",
        ),
        ("t.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("t.csv", " \n", "is empty"),
        ("t.csv", f"```csv\n{CLEAN}```", "line 5: 1 cell from '```' on"),
        ("t.jsonl", b"// Results\n" + json_lines(ROWS), "line 1: not valid JSON near '// Results"),
        ("t.json", '[\n{"judge": "a"},\n]', "not valid JSON near '.*},"),
        (
            "t.csv.gz",
            gzip.compress(CLEAN.encode(), mtime=0)[:-9],
            "t.csv.gz: Compressed file ended",
        ),
        ("t.zip", b"PK", "is an archive; unpack it"),
        ("t.xlsx", b"PK", "not a readable Excel workbook"),
        ("t.parquet", b"version https", "not a readable Parquet file"),
        ("t.jsonl", json_lines(ROWS) + b'\n{"judge": ', "line 4: not valid JSON"),
        ("t.jsonl", json_lines(ROWS) + b"[1]", "line 3: a row must have named fields"),
        ("t.jsonl", json_lines([*ROWS, {"judge": ["a"]}]), "line 3: judge is a list"),
        ("t.jsonl", json_lines(ROWS) + b'{"judge": "\\ud800"}', "line 3: judge holds half"),
        ("t.json", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_the_place_and_the_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(name, content))


def test_text_above_the_header_is_noted():
    assert "line 2" in read_table(write("t.csv", "Results\n" + CLEAN), HEADERS).notes[0]


def test_a_space_after_each_comma_is_no_part_of_a_text():
    assert read_table(write("t.csv", "id, text\n1, a\n"), ["text"]).values("text") == ["a"]
    assert read_table(write("t.csv", "id,text\n1, a\n"), ["text"]).values("text") == [" a"]


def test_a_formula_s_error_in_a_workbook_is_no_empty_cell():
    rows = [ROWS[0] | {"correct": "#N/A"}, ROWS[1] | {"correct": "#DIV/0!"}]
    pd.DataFrame(rows).to_excel("t.xlsx", index=False, engine="openpyxl")
    with pytest.raises(InputError, match="line 3: correct '#DIV/0!' is not"):
        read("t.xlsx")


def test_a_merged_cell_holds_for_each_of_its_rows():
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        pd.DataFrame(ROWS).to_excel(book, sheet_name="s", index=False)
        book.sheets["s"].merge_cells("A2:A3")
    assert [row["judge"] for row in read("t.xlsx")] == ["NA", "NA"]


def test_unicode_line_separators_are_text():
    rows = [{"text": "a\u2028b\u0085c\u2029d"}, {"text": "e"}]
    assert read_table(write("t.jsonl", json_lines(rows))).values("text") == [rows[0]["text"], "e"]


def test_numbers_follow_the_file_and_ambiguous_ones_are_refused():
    european = read_table(write("t.csv", "n;x\n1.234;1,234\nNA;\n"), ["n", "x"])
    assert european.integers("n").to_pylist() == [1234, None]
    assert european.decimals("x")[0] == 1.234
    english = read_table(write("t.csv", 'n,x\n"1,234","1,234"\n'), ["n", "x"])
    assert english.integers("n").to_pylist() == [1234]
    with pytest.raises(InputError, match="line 2: x '1,234' may have a decimal comma"):
        english.decimals("x")
    with pytest.raises(InputError, match=r"row 1: n 1\.5 is not a whole number"):
        read_table([{"n": 1.5}]).integers("n")


def test_ids_stored_as_numbers():
    table = read_table(pd.DataFrame({"id": [7.0, None, 1e15], "lossy": [1, 2, 1e17]}))
    assert table.names("id").to_pylist() == ["7", None, "1000000000000000"]
    with pytest.raises(InputError, match=r"row 3: lossy 1e\+17 has lost digits"):
        table.names("lossy")


def test_uuids_are_ids_and_a_series_is_no_table():
    frame = pd.DataFrame({"id": [uuid.UUID(int=7)]})
    assert read_table(frame).names("id").to_pylist() == [str(uuid.UUID(int=7))]
    with pytest.raises(InputError, match="a row must have named fields"):
        read_table(frame["id"])


@given(
    st.lists(st.text('ab ,;"\n\t\u2028é', max_size=6), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_wrote_comes_back(texts, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    table = read_table(write("t.csv", file.getvalue()), ["id", "text"])
    assert [text.strip() for text in table.values("text")] == [text.strip() for text in texts]


@given(st.text('judge,;"\n{}[]:1 \0', max_size=30), st.sampled_from(["t.csv", "t.json"]))
def test_noise_is_refused_without_a_traceback(noise, name):
    with pytest.raises(InputError):
        read(write(name, noise))
