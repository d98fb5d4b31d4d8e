import json
from dataclasses import replace

import pandas as pd
import pytest

from rankjudge.core.errors import InputError
from rankjudge.core.records import items_table
from rankjudge.readers.items import read_items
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
        assert read_items(form) == [PAIR]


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
        ({"verdict": "tie"}, "verdict 'tie' is not one of"),
        ({"failure_type": " "}, "failure_type is empty"),
        ({"conversation_b": conversation("b")[1:]}, "message 1 of conversation_b has role"),
        ({"conversation_b": conversation("b")[:3]}, "conversation_b ends with a user message"),
        ({"conversation_b": ["hello"]}, "message 1 of conversation_b needs text"),
        ({"conversation_b": "hello"}, "conversation_b is not a JSON list"),
    ],
)
def test_a_bad_pair_is_named(changes, message):
    with pytest.raises(InputError, match=f"p.jsonl, line 2: {message}"):
        read_items(write("p.jsonl", json_lines([pair_row(), pair_row("p2") | changes])))
