import gzip
import shutil
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from rankjudge.core.errors import InputError
from rankjudge.core.records import Document
from rankjudge.readers import limits
from rankjudge.readers.documents import read_documents
from tests.support.tables import json_lines, parquet, write

PAPER = {
    "id": "x1",
    "title": "On Widgets",
    "venue": "WID 2031",
    "abstract": "Widgets work.",
    "qa_pairs": [{"question": "Really?", "answer": "Yes."}]
    + [{"question": f"Why {n}?", "answer": f"Because {n}."} for n in range(12)],
}
ABSTRACT = {"pubid": 5, "question": "Q?", "context": {"contexts": ["C1", "C2"]}, "long_answer": "L"}
FILING = {"cik": "007", "company": "Acme", "date": "2031-02-03 00:00", "sic": "1"} | dict.fromkeys(
    ("item_1", "item_1A", "item_7"), "Sales rose. " * 1000
)


def summary(*docs, **options):
    return [(d.domain, d.document_id, d.text) for d in read_documents(docs, **options).documents]


def test_a_folder_gives_the_same_documents_wherever_it_is(tmp_path):
    write("docs/top.md", "\ufeff# Top\r\n")
    write("docs/law/deep/a.txt", "A statute.")
    write("docs/rows.csv", "ID;Domain;Text\n007;med;One, two.\n8;;Three.\n")
    shutil.copytree("docs", "moved")
    assert summary("docs") == summary(tmp_path / "moved")
    assert summary("docs") == [
        ("general", "rows.csv#8", "Three."),
        ("general", "top.md", "# Top"),
        ("law", "law/deep/a.txt", "A statute."),
        ("med", "rows.csv#007", "One, two."),
    ]
    assert {domain for domain, _, _ in summary("docs", domain="mine")} == {"mine"}


def test_several_folders_are_domains_and_share_no_id():
    write("law/a.txt", "A statute.")
    write("med/a.txt", "A trial.")
    found = summary("law", "med")
    assert found == summary("med", "law", "law")
    assert [domain for domain, _, _ in found] == ["law", "med"]
    assert found[0][1] != found[1][1]


def test_what_is_private_or_ours_is_never_read():
    write("docs/a.txt", "Public.")
    for name in [".secret.txt", ".git/b.txt", "~$c.docx", "run/run.json", "run/d.txt", "e.png"]:
        write(f"docs/{name}", "Private.")
    write("docs/keys.json", '{"api_key": "private"}')
    Path("docs/link.txt").symlink_to(Path(write("outside.txt", "Private.")).resolve())
    read = read_documents(["docs"])
    assert [document.text for document in read.documents] == ["Public."]
    for name in [".secret.txt", ".git", "run", "e.png", "keys.json", "link.txt"]:
        assert str(Path("docs", name)) in " ".join(read.notes)
    with pytest.raises(InputError, match="is a run or release folder"):
        read_documents(["docs/run"])


def test_duplicates_and_empty_rows_are_noted():
    rows = [{"body": "Same."}, {"body": None}, {"body": "Same. "}]
    read = read_documents([write("d.jsonl", json_lines(rows))])
    assert [document.document_id for document in read.documents] == ["d.jsonl#1"]
    assert "lack of text: d.jsonl, line 2" in read.notes[0]
    assert "duplicates: d.jsonl, line 3" in read.notes[1]


def test_long_documents_are_split_openly():
    text = " ".join(f"Fact {n} holds." for n in range(100))
    for doc in [write("long.txt", text), Document("long.txt", "general", text)]:
        read = read_documents([doc], passage_words=110)
        assert [(d.document_id, d.passage) for d in read.documents] == [
            ("long.txt", n) for n in (1, 2, 3)
        ]
        assert " ".join(document.text for document in read.documents) == text
        assert "at most 110 words: long.txt (3)" in read.notes[-1]


def test_the_text_column():
    write("d.parquet", parquet([{"title": "T", "article": "An article."}]))
    assert summary("d.parquet", column="Article")[0][2] == "An article."
    for options in [{}, {"column": "artikel"}]:
        with pytest.raises(InputError, match="Its columns are: title, article"):
            read_documents(["d.parquet"], **options)


def test_html_docx_and_pdf():
    write("docs/a.html", "<h1>Café</h1><script>hidden()</script><p>Open daily.</p>")
    with zipfile.ZipFile("docs/b.docx", "w") as docx:
        docx.writestr(
            "word/document.xml",
            '<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
            "<w:body><w:p><w:r><w:t>From Word.</w:t></w:r></w:p></w:body></w:document>",
        )
    write(
        "docs/c.pdf",
        "%PDF-1.4\n1 0 obj\n<</Type/Catalog/Pages 2 0 R>>\nendobj\n"
        "2 0 obj\n<</Type/Pages/Kids[3 0 R]/Count 1>>\nendobj\n"
        "3 0 obj\n<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Resources"
        "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>\nendobj\n"
        "4 0 obj\n<</Length 41>>\nstream\nBT /F 12 Tf 20 100 Td (From a PDF.) Tj ET\nendstream\n"
        "endobj\ntrailer\n<</Root 1 0 R>>\n%%EOF\n",
    )
    texts = [text for _, _, text in summary("docs")]
    assert texts == ["# Café\n\nOpen daily.", "From Word.", "From a PDF."]
    with pytest.raises(InputError, match=r"broken\.pdf cannot be read as PDF"):
        read_documents([write("broken.pdf", "not a PDF")])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "markitdown", None)
    with pytest.raises(InputError, match="'documents' extra"):
        read_documents([write("a.pdf", "")])


@pytest.mark.parametrize(
    ("doc", "message"),
    [
        ("nodes.txt", "no such file"),
        ("a.png", "not a known kind"),
        ("wide.txt", "not UTF-8"),
        ("empty.txt", "No documents were found"),
        ("", "empty name"),
        ("The text itself. " * 99, "Cannot read The text"),
        ({"text": "x"}, "Documents are paths"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_documents(doc, message):
    write("a.png", "x")
    write("wide.txt", "Saved as UTF-16 without a mark.".encode("utf-16-le"))
    write("empty.txt", "\n")
    with pytest.raises(InputError, match=message):
        read_documents([doc])


def test_samples_of_the_papers_corpora(public_data):
    read = read_documents([public_data / "documents"], passage_words=100)
    assert Counter(d.domain for d in read.documents) == {"ml": 40, "med": 200, "fin": 10}
    assert read_documents(read.documents, passage_words=100).documents == read.documents


def test_the_papers_corpora_by_name(hub):
    hub.repos["qiaojin/PubMedQA"] = {
        "main": {"pqa_labeled/train.parquet": parquet([ABSTRACT]), "other/train.parquet": b""}
    }
    thin = FILING | {"cik": "8", "item_1": "Little.", "item_1A": None, "item_7": ""}
    hub.repos["jlohding/sp500-edgar-10k"] = {"main": {"data/1.parquet": parquet([FILING, thin])}}
    with pytest.raises(InputError, match="ml corpus could not be fetched"):
        read_documents(["ml"])
    hub.raw |= {"dev.json": json_lines([PAPER]), "test.json": json_lines([PAPER])}
    fin, med, ml = summary("ml", "med", "fin")
    assert [fin[:2], med[:2], ml[:2]] == [("fin", "007_2031-02-03"), ("med", "5"), ("ml", "x1")]
    assert fin[2].count("Sales rose.") == 250 + 250 + 500
    assert med[2] == "Title: Q?\n\n## Abstract\n\nC1\n\nC2\n\n## Conclusion\n\nL"
    assert ml[2].count("Because") == 10 and "Really?" not in ml[2]
    hub.raw.clear()
    assert summary("ml") == [ml]


def test_a_hub_dataset(hub, monkeypatch):
    card = (
        b"---\nconfigs:\n- {config_name: en, data_dir: en}\n- {config_name: de, data_dir: de}\n---"
    )
    files = {
        "README.md": card,
        "en/a.parquet": parquet([{"page": "Hello."}]),
        "de/a.jsonl.gz": gzip.compress(json_lines([{"page": "Hallo."}])),
    }
    hub.repos["lab/wiki"] = {"main": files}
    assert summary("lab/wiki", column="page") == [("general", "lab/wiki/en/a.parquet#1", "Hello.")]
    assert "de/a.jsonl.gz" not in hub.fetched
    with pytest.raises(InputError, match="no config fr"):
        read_documents(["lab/wiki:fr"])
    assert summary("lab/wiki:de@main", column="page")[0][2] == "Hallo."
    monkeypatch.setattr(limits.HUB, "most", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_documents(["lab/wiki"], column="page")
