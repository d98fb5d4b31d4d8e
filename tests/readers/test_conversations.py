import json
from collections import UserDict
from contextlib import suppress
from pathlib import Path

import datasets
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankjudge.core.conversations import transcript
from rankjudge.core.errors import InputError
from rankjudge.core.records import items_table
from rankjudge.readers.conversations import ConversationReader
from rankjudge.readers.items import collect_items
from rankjudge.readers.sources import open_items
from rankjudge.readers.tables import read_table
from tests.support.tables import parquet, write

CASES = sorted((Path(__file__).parent / "cases").glob("*.jsonl"))
RULE, ASK, SAY = (
    "Never promise a delivery date.",
    "Where is parcel QX-4471?",
    "It is held at customs.",
)
NAME, ARGS, STATE = "track_parcel", {"code": "QX-4471"}, {"state": "held at customs"}
SHOWN = f"""System prompt: {RULE}
[Round 1]
User: {ASK}
Tool call 1 ({NAME}): {json.dumps(ARGS)}
Tool result 1 ({NAME}): {json.dumps(STATE)}
Assistant: {SAY}"""


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def langchain(kind, content, **more):
    path = ["langchain", "schema", "messages", kind]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": content, **more}}


def around(*middle):
    return {"messages": [said("system", RULE), said("user", ASK), *middle, said("assistant", SAY)]}


LOGS = {
    "legacy": around(
        said("assistant", None, function_call={"name": NAME, "arguments": json.dumps(ARGS)}),
        said("function", json.dumps(STATE), name=NAME),
    ),
    "trl": around(
        {"role": "assistant", "tool_calls": [{"function": {"name": NAME, "arguments": ARGS}}]},
        said("tool", json.dumps(STATE), name=NAME),
    ),
    "inspect": around(
        said("assistant", "", tool_calls=[{"id": "c", "function": NAME, "arguments": ARGS}]),
        said("tool", json.dumps(STATE), tool_call_id="c", function=NAME),
    ),
    "vercel": around(
        said(
            "assistant", [{"type": "tool-call", "toolCallId": "c", "toolName": NAME, "input": ARGS}]
        ),
        said(
            "tool", [{"type": "tool-result", "toolCallId": "c", "toolName": NAME, "result": STATE}]
        ),
    ),
    "bedrock": around(
        said("assistant", [{"toolUse": {"toolUseId": "c", "name": NAME, "input": ARGS}}]),
        said("user", [{"toolResult": {"toolUseId": "c", "content": [{"json": STATE}]}}]),
    ),
    "opentelemetry": around(
        {"role": "assistant", "parts": [{"type": "tool_call", "name": NAME, "arguments": ARGS}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "response": STATE}]},
    ),
    "responses": {
        "input": [
            said("developer", RULE),
            said("user", [{"type": "input_text", "text": ASK}], type="message"),
            {"type": "reasoning", "id": "rs_1", "summary": []},
            {
                "type": "function_call",
                "id": "f",
                "call_id": "c",
                "name": NAME,
                "arguments": json.dumps(ARGS),
            },
            {"type": "function_call_output", "call_id": "c", "output": json.dumps(STATE)},
        ],
        "output": [said("assistant", [{"type": "output_text", "text": SAY, "annotations": []}])],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": RULE}]},
        "contents": [
            {"role": "user", "parts": [{"text": ASK}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Hm.", "thought": True},
                    {"functionCall": {"name": NAME, "args": ARGS}},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": NAME, "response": STATE}}]},
            {"role": "model", "parts": [{"text": SAY}]},
        ],
    },
    "langchain": {
        "trace": [
            langchain("SystemMessage", RULE),
            {"type": "human", "data": {"content": ASK, "type": "human", "name": None}},
            langchain(
                "AIMessage",
                [{"type": "tool_use", "id": "c", "name": NAME, "input": ARGS}],
                tool_calls=[{"name": NAME, "args": ARGS, "id": "c", "type": "tool_call"}],
            ),
            {"type": "tool", "content": json.dumps(STATE), "tool_call_id": "c", "id": "m4"},
            {"type": "ai", "content": SAY, "tool_calls": [], "additional_kwargs": {}},
        ]
    },
    "request and response": {
        "request": {
            "system": [{"type": "text", "text": RULE, "cache_control": {"type": "ephemeral"}}],
            "messages": [
                said("user", ASK),
                said("assistant", [{"type": "tool_use", "id": "c", "name": NAME, "input": ARGS}]),
                said(
                    "user",
                    [
                        {
                            "type": "tool_result",
                            "tool_use_id": "c",
                            "content": [{"type": "text", "text": json.dumps(STATE)}],
                        }
                    ],
                ),
            ],
        },
        "response": {"choices": [{"message": said("assistant", SAY, reasoning_content="Hm.")}]},
    },
}


def shown(source):
    item = open_items(source).items[0]
    return transcript(item.better if item.is_pair else item.conversations[0])


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_the_case_files_show_one_conversation(case):
    assert len(CASES) == 7
    items = open_items(case).items
    assert shown(case) == SHOWN
    worse = items[0].worse if items[0].is_pair else items[1].conversations[0]
    assert transcript(worse) == SHOWN.replace(SAY, "It arrives on Tuesday.")
    assert [item.label.passed for item in items] in ([True, False], [None])


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_the_case_files_as_other_tools_save_them(case):
    rows = [json.loads(line) for line in case.read_text().splitlines()]
    frame = pd.DataFrame(rows)
    as_json = frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list) else cell)
    as_json.to_excel("logs.xlsx", index=False)
    dataset = datasets.Dataset.from_json(str(case), cache_dir="cache")
    dataset.to_parquet("logs.parquet")
    forms = [frame, write("a.csv", frame.to_csv()), write("b.csv", as_json.to_csv()), "logs.xlsx"]
    for form in [*forms, dataset, "logs.parquet", pd.read_parquet("logs.parquet")]:
        assert shown(form) == SHOWN


@pytest.mark.parametrize("name", LOGS)
def test_other_shapes_show_the_same(name):
    assert shown(write("log.jsonl", json.dumps(LOGS[name]))) == SHOWN


def test_parquet_adds_no_arguments_and_json_loses_none():
    def calling(**arguments):
        call = {"function": {"name": "f", "arguments": arguments}}
        return {"messages": [said("user", "Go"), said("assistant", None, tool_calls=[call])]}

    rows = [calling(city="Zürich"), calling(days=2)]
    assert shown(write("l.parquet", parquet(rows))).endswith('(f): {"city": "Zürich"}')
    assert shown([calling(city=None)]).endswith('(f): {"city": null}')


def test_what_cannot_be_shown_is_marked_and_counted():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    screenshot = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    log = [
        said(
            "user",
            [
                {"type": "text", "text": "Look"},
                image,
                {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}},
            ],
        ),
        said(
            "assistant",
            [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "id": "c", "name": "see", "input": {}},
            ],
        ),
        said(
            "user",
            [
                {
                    "type": "tool_result",
                    "tool_use_id": "c",
                    "is_error": True,
                    "content": [screenshot],
                },
                {"type": "text", "text": "Well?"},
            ],
        ),
        said("assistant", "<think>Hm.</think>\nA cat \ud83d", refusal=None),
    ]
    found = open_items([{"messages": log}])
    assert transcript(found.items[0].conversations[0]).splitlines() == [
        "[Round 1]",
        "User: Look",
        "[image not shown]",
        "[audio not shown]",
        "Tool call 1 (see): {}",
        "Tool result 1 (see): [error] [image not shown]",
        "[Round 2]",
        "User: Well?",
        "Assistant: A cat ?",
    ]
    assert "The table: marked in the text but not shown: 2 images, 1 audio." in found.notes
    assert "The table: left out: 2 thinking blocks." in found.notes


@pytest.mark.parametrize(
    "result",
    [[{"type": "text", "id": 7}], [{"type": "file", "path": "a"}], {"text": "a", "n": 1}, [], 0],
)
def test_a_tool_s_records_are_not_taken_for_parts(result):
    assert shown([{"messages": [said("tool", result)]}]) == f"Tool result: {json.dumps(result)}"


def test_logs_need_not_take_turns():
    log = [
        said("assistant", "Hi"),
        said("user", "a"),
        said("Human", "b"),
        said("assistant", None, refusal="No"),
    ]
    assert (
        shown([{"messages": log}])
        == "Assistant: Hi\n[Round 1]\nUser: a\n[Round 2]\nUser: b\nAssistant: No"
    )


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([said("planner", "x")], "message 1 of messages has role 'planner'"),
        ([said("user", "x"), {"content": "y"}], "message 2 of messages has no role"),
        ('[{"role": "user", "content": "cut sho', "messages is not a JSON list"),
        ([{"role": "user", "body": "x"}], "message 1 of messages has no content, only role, body"),
        ([], "messages is empty"),
    ],
)
def test_a_bad_conversation_is_named(cell, message):
    with pytest.raises(InputError, match=f"row 2: {message}"):
        open_items([{"messages": [said("user", "x")]}, {"messages": cell}])


@pytest.mark.parametrize(
    "answer",
    [{"type": "refund", "order_id": 3}, {"thought": "a", "text": "b"}, {"profile": {"a_b": 1}}],
)
def test_a_structured_answer_is_shown_whole(answer):
    assert shown([{"messages": [said("assistant", answer)]}]) == f"Assistant: {json.dumps(answer)}"


def test_hosted_tools_are_shown_without_their_pictures():
    picture = {"type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA"}
    log = [
        said("user", "Go"),
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "computer_call", "call_id": "c", "action": {"type": "click"}},
        {"type": "computer_call_output", "call_id": "c", "output": picture},
        {"type": "mcp_call", "id": "m", "name": "roll", "arguments": "{}", "output": "4"},
        {"type": "image_generation_call", "id": "i", "result": "AAAA"},
    ]
    assert shown([{"messages": log}]).splitlines()[2:] == [
        'Tool call 1 (web_search_call): {"query": "q"}',
        'Tool call 2 (computer_call): {"type": "click"}',
        "Tool result 2 (computer_call): [screenshot not shown]",
        "Tool call 3 (roll): {}",
        "Tool result 3 (roll): 4",
        "Tool call 4 (image_generation_call): {}",
        "Tool result 4 (image_generation_call): [image not shown]",
    ]


_KEYS = "role content type text value parts from tool_calls function name arguments id data source"
_KEYS += " input output messages kwargs choices message functionCall tool_result system tools"
_WORDS = "user assistant tool function_call text tool_use tool_result image thinking human"
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([*_WORDS.split(), "", "[]"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["user", "assistant", "tool", "function_call"]), _JSON, _JSON)
def test_any_log_is_refused_clearly_or_survives_a_table(role, content, other):
    rows = [{"messages": [said(role, content)]}, {"messages": other}]
    for row in [*rows, {"prompt": content, "chosen": other, "rejected": content}]:
        with suppress(InputError):
            items = open_items([row]).items
            again = collect_items([read_table(items_table(items))], stored=True).items
            assert [list(map(transcript, i.conversations)) for i in again] == [
                list(map(transcript, i.conversations)) for i in items
            ]


@pytest.mark.parametrize("part", [{"text": None}, {}])
def test_a_part_that_holds_nothing_shows_nothing(part):
    said = ConversationReader().read(("log", [{"role": "user", "parts": [part]}], None))
    assert said == [{"role": "user", "content": ""}]


def test_an_unknown_speaker_is_not_taken_for_the_assistant():
    with pytest.raises(InputError, match="message 1 of log has role 'visitor'"):
        ConversationReader().read(("log", [{"type": "visitor", "data": {"content": "Hi."}}], None))


CELLS = st.sampled_from(["a", "b", "", None, 7, "\ud83d", "<think>a</think>b", '{"a": 1}'])
CALLS = st.fixed_dictionaries(
    {
        "id": CELLS | st.just("a"),
        "type": st.just("function"),
        "function": st.fixed_dictionaries({"name": CELLS | st.just("f"), "arguments": CELLS}),
    }
)


@settings(max_examples=400)
@given(
    st.fixed_dictionaries(
        {"role": st.sampled_from(["system", "user", "assistant", "tool"]), "content": CELLS},
        optional={"tool_calls": st.lists(CALLS, max_size=2), "tool_call_id": CELLS, "name": CELLS},
    )
)
def test_the_quick_way_gives_the_same_message_in_the_same_order(message):
    quick, slow = (
        ConversationReader().read(("log", [entry], None)) for entry in (message, UserDict(message))
    )
    assert json.dumps(quick) == json.dumps(slow)
