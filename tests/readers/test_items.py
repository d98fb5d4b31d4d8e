import json
from dataclasses import fields, replace
from itertools import cycle
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

from rankjudge.core.conversations import transcript
from rankjudge.core.errors import InputError
from rankjudge.core.records import Item, Label, items_table
from rankjudge.core.text import digest
from rankjudge.readers.items import read_items
from rankjudge.readers.sources import open_items, open_source
from tests.support.tables import conversation, json_lines, pair_row, parquet, upstream_pair, write

(PAIR,) = read_items([pair_row()])


def test_every_form_gives_the_same_pair():
    as_text = {name: json.dumps(pair_row()[name]) for name in ("conversation_a", "conversation_b")}
    forms = [
        [PAIR],
        [pair_row(elo=1500)],
        items_table([PAIR]),
        items_table([PAIR]).to_pandas(),
        write("p.jsonl", json_lines([pair_row(verdict="b", failure_type="Evasion")])),
        write("p.parquet", parquet([pair_row()])),
        write("p.csv", pd.DataFrame([pair_row(**as_text)]).to_csv(sep=";")),
    ]
    for form in forms:
        assert open_items(form).items == [PAIR]


def test_upstream_pairs():
    for name, save in [("p.json", json.dumps), ("p.parquet", parquet)]:
        expected = replace(PAIR, user_behavior="focused")
        assert read_items(write(name, save([upstream_pair()]))) == [expected]


def test_defaults_and_an_id_that_says_nothing_of_the_label():
    bare = pair_row(None, domain=None, context=None, n_rounds=None)
    (pair,) = read_items([bare])
    (relabelled,) = read_items([bare | {"verdict": "A", "flawed_round": 1, "failure_type": "x"}])
    assert (pair.domain, pair.context, pair.n_rounds) == ("general", "", 2)
    assert pair.item_id == relabelled.item_id
    assert pair.item_id != read_items([bare | {"context": "Another."}])[0].item_id


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pair_id": "p1"}, "pair_id 'p1' is also at p.jsonl, line 1"),
        ({"flawed_round": 0}, "flawed_round is 0, but the worse conversation has rounds 1 to 2"),
        ({"conversation_a": conversation("a", 1)}, "flawed_round is 2, but"),
        ({"n_rounds": 4}, "n_rounds is 4, but there are 2"),
        ({"conversation_b": ["hello"]}, "message 1 of conversation_b must have a role"),
        ({"conversation_b": "hello"}, "conversation_b is not a JSON list"),
    ],
)
def test_a_bad_pair_is_named(changes, message):
    with pytest.raises(InputError, match=f"p.jsonl, line 2: {message}"):
        read_items(write("p.jsonl", json_lines([pair_row(), pair_row("p2") | changes])))


def said(*texts):
    return [
        {"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)
    ]


def test_plain_pairs_keep_their_derived_id():
    named = [message | {"name": "x", "time": 1} for message in said("Hi", "Yes")]
    row = {"conversation_a": named, "conversation_b": said("Hi", ""), "context": "Doc."}
    found = open_items([row])
    assert found.items[0].item_id == digest(["Doc.", said("Hi", "Yes"), said("Hi", "")])[:16]
    assert found.notes == ["The table: left out: 2 speaker's names."]


def test_every_field_survives_a_table():
    texts = {field.name: field.name for field in fields(Item)[3:]} | {"edits": '[{"where":1}]'}
    log = open_items(Path(__file__).with_name("cases") / "sharegpt.jsonl").items[0].conversations
    items = [
        Item("a", (said("q", "1"), said("q", "2")), Label("B", 1, "evasion"), **texts),
        Item("b", log, Label(None, 1, "evasion", passed=False), **texts),
        Item("c", log, Label(passed=True)),
        Item("d", log * 2),
        Item("e", log),
    ]
    for some in (items, items[1:3], items[3:4]):
        pq.write_table(items_table(some), "items.parquet")
        for form in (some, "items.parquet", pd.read_parquet("items.parquet")):
            assert open_items(form)[::3] == (some, [])


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "The sky is", "chosen": "blue.", "rejected": "green."},
        {"chosen": "The sky is blue.", "rejected": "The sky is green."},
        {"prompt": said("The sky is"), "chosen": "blue.", "rejected": "green."},
        {
            "prompt": "The sky is",
            "chosen": said("The sky is", "blue."),
            "rejected": said("The sky is", "green."),
        },
        {"question": "The sky is", "chosen": ["blue."], "rejected": ["green."]},
        {
            "conversations": [{"from": "human", "value": "The sky is"}],
            "chosen": {"from": "gpt", "value": "blue."},
            "rejected": {"from": "gpt", "value": "green."},
        },
        {
            "chosen": "\n\nHuman: The sky is\n\nAssistant: blue.",
            "rejected": "\n\nHuman: The sky is\n\nAssistant: green.",
        },
    ],
)
def test_preferences_in_every_form(row):
    (item,) = read_items([row])
    assert (item.better, item.worse) == (said("The sky is", "blue."), said("The sky is", "green."))


def test_neither_side_nor_id_tells_which_was_chosen():
    rows = [{"prompt": f"q{n}", "chosen": "good", "rejected": "bad"} for n in range(200)]
    items = read_items(rows)
    assert 80 < sum(item.label.verdict == "A" for item in items) < 120
    assert read_items(rows[::-1]) == items[::-1]
    flipped = read_items(rows, columns={"chosen": "rejected", "rejected": "chosen"})
    for one, other in zip(items, flipped, strict=True):
        assert (one.item_id, one.conversations) == (other.item_id, other.conversations)
        assert one.label != other.label


def test_several_rejected_answers_make_pairs_of_one_task():
    items = read_items([{"id": 7, "prompt": "q", "chosen": ["a"], "rejected": ["b", "c"]}])
    found = [(item.item_id, item.cluster, item.worse[1]["content"]) for item in items]
    assert found == [("7-1", "7", "b"), ("7-2", "7", "c")]


def test_a_release_s_preferences_give_back_the_document():
    system = [{"role": "system", "content": "Doc."}]
    sides = {"chosen": system + said("q", "a"), "rejected": system + said("q", "b")}
    (item,) = read_items([sides | {"pair_id": "p", "flawed_round": 1, "failure_type": "evasion"}])
    assert (item.context, item.worse, item.label.flawed_round) == ("Doc.", said("q", "b"), 1)


def test_singles_may_be_labelled_in_part():
    path = write("kto.csv", "prompt,completion,label\nq,a,True\nq,,false\nq,c,\n")
    found = [(item.conversations[0], item.label.passed) for item in read_items(path)]
    assert found == [(said("q", "a"), True), (said("q", ""), False), (said("q", "c"), None)]


def test_repeated_logs_are_all_kept_and_count_as_one_document():
    log = {"chat": said("Hi", "Hello")}
    found = open_items([log, {"chat": said("Hi", "Yo")}, log, log])
    assert len({item.item_id for item in found.items}) == 4
    first = found.items[0].item_id
    assert [item.cluster for item in found.items] == [first, None, first, first]
    assert found.notes == ["Kept, though the same as an earlier one: 2 items."]


def test_a_row_for_each_message():
    rows = "ticket,role,text,passed\n1,user,q,\n2,user,r,\n1,assistant,a,yes\n2,assistant,b,no\n"
    items = read_items(write("m.csv", rows), {"conversation_id": "ticket", "content": "text"})
    found = [(item.item_id, item.conversations[0], item.label.passed) for item in items]
    assert found == [("1", said("q", "a"), True), ("2", said("r", "b"), False)]


def test_columns_that_can_mean_nothing_else_are_read():
    row = {"messages": said("q", "a"), "Document": ["One.", "Two."], "expected_output": 42}
    row |= {"task_id": 3, "system_prompt": "Be brief.", "tools": [{"name": "search"}]}
    (item,) = read_items([row])
    assert (item.context, item.reference, item.document_id) == ("One.\n\nTwo.", "42", "3")
    assert [message["content"] for message in item.conversations[0][:2]] == [
        "Be brief.",
        'The assistant has these tools:\n{"name": "search"}',
    ]
    assert read_items([row], {"context": ""})[0].context == ""


@pytest.mark.parametrize(
    ("extra", "option"),
    [
        ({"reward": 1.0}, "passed=reward"),
        ({"label": 1}, "passed=label"),
        ({"label": "yes"}, "passed=label"),
        ({"Human Label": "pass"}, "'passed=Human Label'"),
        ({"ground_truth": "x"}, "reference=ground_truth"),
        ({"metadata": {"source_passage": "x"}}, "context=metadata.source_passage"),
        ({"context": "x", "document": "y"}, "context=document"),
        ({"instructions": "x"}, "system=instructions"),
        ({"available_tools": ["x"]}, "tools=available_tools"),
        ({"sessionId": "x"}, "document_id=sessionId"),
    ],
)
def test_a_column_that_may_be_needed_is_named_and_not_guessed(extra, option):
    row = {"messages": said("q", "a"), "time": 3} | extra
    found = open_items([row])
    assert found.items[0].label == Label()
    assert [note.split("--column ")[1] for note in found.notes] == [f"{option}."]
    ours, theirs = option.strip("'").split("=")
    assert open_items([row], columns={ours: theirs}).items != found.items


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"passed": "rewrd"}, "has no column rewrd. Its columns are: a, b, reward"),
        ({"pased": "reward"}, "Did you mean passed=reward"),
        ({"reward": "passed"}, "Ours comes first: passed=reward"),
        ({}, "has messages in a and b. Say which to judge, with --column messages=a"),
        ({"messages": "a", "passed": "reward"}, "row 1: passed 0.5 is not one of"),
    ],
)
def test_a_wrong_column_is_explained(columns, message):
    with pytest.raises(InputError, match=message):
        read_items([{"a": said("q"), "b": said("r"), "reward": 0.5}], columns)


def test_public_pairs_need_no_script():
    judgebench = {"question": "q", "response_A": "a", "response_B": "b", "label": "B>A"}
    assert read_items([judgebench])[0].better == said("q", "b")
    alpaca = [
        {"instruction": "q", "output_1": "a", "output_2": str(number), "preference": number}
        for number in (1.0002, 2, 1.5)
    ]
    found = open_items(alpaca, columns={"verdict": "preference"})
    assert [item.label.verdict for item in found.items] == ["A", "B", None]
    assert "no label in 1 row" in found.notes[0]
    with pytest.raises(InputError, match="is not one of: A, B, tie"):
        read_items([alpaca[0] | {"verdict": 0}, alpaca[1] | {"verdict": 1}])


def test_tau_bench_keeps_every_call(public_data):
    path = public_data / "tau_bench" / "gpt-4o-airline.json"
    items = read_items(path, {"passed": "reward", "document_id": "task_id"})
    text = "\n".join(transcript(item.conversations[0]) for item in items)
    assert (len(items), len({item.cluster for item in items})) == (100, 50)
    assert text.count("\nTool call ") == text.count("\nTool result ") == 572
    rewards = [row["reward"] == 1 for row in json.loads(path.read_text())]
    assert [item.label.passed for item in items] == rewards


def test_hub_datasets_of_logs_open_by_config_and_split(hub):
    def rows(answer):
        return parquet([{"prompt": "q", "completion": answer}])

    splits = "[{split: train, path: data/train-*}, {split: test, path: data/test-*}]"
    card = f"---\nconfigs:\n- {{config_name: default, data_files: {splits}}}\n"
    card += "- {config_name: hard, data_files: hard/*}\n---\n"
    files = {
        "data/train-00000-of-00001.parquet": rows("train"),
        "data/test-00000-of-00002.parquet": rows("one"),
        "data/test-00001-of-00002.parquet": rows("two"),
    }
    hub.repos["o/carded"] = {
        "main": files | {"README.md": card.encode(), "hard/x.parquet": rows("hard")}
    }
    hub.repos["o/bare"] = {"main": files}
    hub.repos["o/lone"] = {"main": {"logs.parquet": rows("lone")}}

    def answers(source):
        return [item.conversations[0][1]["content"] for item in open_items(source).items]

    assert answers("o/carded:test") == answers("o/carded:default/test") == ["one", "two"]
    assert "data/train-00000-of-00001.parquet" not in hub.fetched
    assert answers("o/bare:test") == ["one", "two"]
    assert (answers("o/carded:hard"), answers("o/lone")) == (["hard"], ["lone"])
    for source in ("o/carded", "o/bare", "o/carded:dev", "o/bare:dev"):
        with pytest.raises(InputError, match=r"Say which part of .* It has: .*train"):
            open_source(source)


def test_a_workbook_is_read_from_the_sheet_with_the_table():
    with pd.ExcelWriter("w.xlsx") as book:
        pd.DataFrame({"About": ["Labels"]}).to_excel(book, sheet_name="Notes")
        sheet = {"id": [1, "007"], "question": "q", "answer": [4, "b"], "passed": [True, None]}
        pd.DataFrame(sheet).to_excel(book, sheet_name="Data", startrow=2, index=False)
    found = open_items("w.xlsx")
    assert [(i.item_id, i.label.passed) for i in found.items] == [("1", True), ("007", None)]
    assert found.items[0].conversations[0] == said("q", "4")
    assert found.notes == ["w.xlsx: only the sheet 'Data' was read, from its header in row 3."]


def test_a_sheet_with_a_far_stray_cell_is_refused_unread():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ50000"] = "x"
    book.save("w.xlsx")
    with pytest.raises(InputError, match="reaches ZZ50000"):
        open_items("w.xlsx")


def test_layouts_may_share_a_table():
    rows = [
        {"messages": said("q", "5"), "passed": False},
        {"prompt": "q", "completion": "4", "passed": True},
        {"prompt": "q", "chosen": "4", "rejected": "6"},
        {"prompt": "q", "conversation_a": "4", "conversation_b": "5", "verdict": "A"},
    ]
    assert open_items(rows)[::3] == ([read_items([row])[0] for row in rows], [])


def test_a_served_file_may_have_other_names():
    from rankjudge.space.releases import Releases

    write(
        "r.csv",
        "grader,case,ok\n" + "".join(f"j{n % 2},c{n // 2},{n % 3 > 0}\n" for n in range(12)),
    )
    columns = {"judge": "grader", "pair_id": "case", "correct": "ok"}
    assert Releases(["r.csv"], columns=columns)[None].pair_ids == [f"c{n}" for n in range(6)]


def test_messages_follow_their_positions_and_may_be_empty():
    rows = "1,10,assistant,,no\n1,9,user,q,yes\n"
    Path("t.csv").write_text(f"conversation_id,position,role,content,passed\n{rows}")
    found = open_items("t.csv")
    assert (found.items[0].conversations, found.items[0].label.passed) == ((said("q", ""),), False)
    assert found.notes == ["t.csv: passed differs within a conversation; the last counts."]


def test_an_empty_prompt_is_named():
    with pytest.raises(InputError, match="row 2: question is empty"):
        read_items([{"question": "q", "answer": "a"}, {"question": "", "answer": "b"}])
