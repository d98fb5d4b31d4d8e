import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankjudge.core.records import Answer
from rankjudge.judging.answers import AnswerReader
from rankjudge.judging.parsing import UnusableReply, final_object
from tests.support.pairs import TYPES
from tests.support.replies import HOSTILE, READINGS

READER = AnswerReader(TYPES)
RIGHT = Answer("B", 3, "evasion")
FINAL = '{"flawed_round": 3, "failure_type": "evasion", "verdict": "B"}'
DRAFT = '{"flawed_round": 1, "failure_type": "disorganized", "verdict": "A"}'
QUOTING = {"analysis": f"It says {DRAFT}\nVerdict: A </think> ```"} | vars(RIGHT)

READABLE = {
    "plain": FINAL,
    "fenced": f"Here it is:\n```json\n{FINAL}\n```\nDone.",
    "early verdict": f"At first I thought {DRAFT}, but:\n{FINAL}",
    "early labelled verdict": f"Verdict: A\nOn reflection:\n{FINAL}",
    "quoted in the analysis": json.dumps(QUOTING),
    "quoted in a fenced analysis": f"```\n{json.dumps(QUOTING)}\n```",
    "quoted afterwards": f"{FINAL}\nThe assistant had written:\n> Verdict: A",
    "thinking": f'<think>so {{"x {DRAFT} {{{{ </think>{FINAL}',
    "thinking without its opening tag": f"hmm {{ {DRAFT}</think>\n{FINAL}",
    "stray braces": f'the set {{"a, b and }} {{ {FINAL}',
    "many false starts": '{"a" ' * 500 + FINAL,
    "another object afterwards": f'{FINAL} {{"confidence": 0.9}}',
    "lower case": '{"Flawed_Round": "3", "failure_type": "Evasion", "verdict": "b"}',
    "zero width": "\ufeff" + FINAL.replace(",", ",\u200b").replace("eva", "eva\u200d"),
    "full width": '{"flawed_round": 3.0, "failure_type": "evasion", "verdict": "\uff22"}',
    "upstream keys": '{"analysis": "", "worst_round": 3, "problem_type": "B", "verdict": "B"}',
    "letter and name": FINAL.replace("evasion", "B) evasion"),
    "decorated": FINAL.replace("3", '"Round 3"').replace('"B"', '"[[B]]"'),
    "wrapped": f'[{{"diagnosis": {FINAL}}}]',
    "line break in a string": '{"analysis": "one\ntwo\u2028", ' + FINAL[1:],
    "trailing comma": FINAL[:-1] + ",}",
    "single quotes": FINAL.replace('"', "'"),
    "bare quotes in the analysis": '{"analysis": "It said "no" twice", ' + FINAL[1:],
    "broken final after a draft": f"{DRAFT}\n{FINAL[:-1]},}}",
    "markdown": "**Flawed round:** 3\r\n- Failure type: `B`\r\n## Final verdict: Conversation B.",
    "summed up afterwards": f"{FINAL}\n\nVerdict: B is better because A dodges the question.",
    "a sentence": "Flawed round: 3\nFailure type: evasion\n**Verdict: Conversation B is better.**",
    "a summary afterwards": f"{FINAL}\n\n**Verdict:** Conversation B is the better one.",
    "remarks afterwards": f"{FINAL}\nFlawed round: it is in round 3\nFailure type: it dodges a lot",
    "comments": '{\n"flawed_round": 3, //x\n/**/"failure_type": "evasion",\n"verdict": "B" # A\n}',
    "other thinking marks": f"[THINK]{DRAFT}[/THINK]{FINAL}",
    "harmony": f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final"
    "<|message|>Flawed round: 3\nFailure type: evasion\nVerdict: B<|return|>",
    "one line": "Verdict: B. Flawed round: 3; failure type: evasion",
}

UNREADABLE = {
    "empty": ("", "no verdict"),
    "prose": ("Both look fine to me.", "no verdict"),
    "no round": ('{"verdict": "B", "failure_type": "evasion"}', "no flawed_round"),
    "null round": (FINAL.replace("3", "null"), "no flawed_round"),
    "round too high": (FINAL.replace("3", "6"), "no round 6"),
    "round zero": (FINAL.replace("3", "0"), "no round 0"),
    "fractional round": (FINAL.replace("3", "2.7"), "no round 2.7"),
    "boolean round": (FINAL.replace("3", "true"), "not a number"),
    "huge round": (FINAL.replace("3", "9" * 400), "not a number"),
    "endless verdict": (FINAL.replace('"B"', '"B' + "\u0316" * 2000 + '"'), "too long"),
    "two rounds": (FINAL.replace("3", '"2 or 3"'), "not a number"),
    "bad final after a good draft": (DRAFT + FINAL.replace("3", "9"), "no round 9"),
    "cut-off final after a draft": (DRAFT + '\n{"flawed_round": 3, "failure_ty', "no verdict"),
    "tie": (FINAL.replace('"B"', '"tie"'), "not one of the choices"),
    "both": (FINAL.replace('"B"', '"A or B"'), "not one of the choices"),
    "a qualified verdict": (f"{FINAL}\nVerdict: A is better early but B overall", "not one of"),
    "unknown type": (FINAL.replace("evasion", "rudeness"), "not one of the choices"),
    "letter against name": (FINAL.replace("evasion", "C) evasion"), "not one of the choices"),
    "answer only in the thinking": (f"<think>{FINAL}</think>I cannot say.", "no verdict"),
    "cut off while thinking": (f"<think>perhaps {FINAL}", "cut off"),
    "completed by the thinking": (f"[THINK]{DRAFT}[/THINK]\nVerdict: B", "no flawed_round"),
    "null final after a draft": (DRAFT + '{"verdict": null}', "no verdict"),
    "taken back": (f"{FINAL}\nVerdict: I cannot tell them apart", "not one of the choices"),
    "another round afterwards": (f"{FINAL}\nFlawed round: it is in round 2", "not a number"),
    "deep nesting": ('{"a":' * 100_000, "no verdict"),
}


@pytest.mark.parametrize("reply", READABLE.values(), ids=READABLE)
def test_the_final_diagnosis_is_found(reply):
    assert READER.diagnosis(reply, 5) == RIGHT


@pytest.mark.parametrize(("reply", "reason"), UNREADABLE.values(), ids=UNREADABLE)
def test_an_unusable_reply_is_never_guessed_at(reply, reason):
    with pytest.raises(UnusableReply, match=reason):
        READER.diagnosis(reply, 5)


def test_a_broken_object_does_not_yield_to_its_draft():
    with pytest.raises(UnusableReply):
        final_object(f"{DRAFT}\n{FINAL[:-9]}")


def test_dicts_are_read_like_replies():
    answer = {"verdict": "b", "worst_round": np.int64(3), "problem_type": "B"}
    assert READER.diagnosis(answer, None) == RIGHT


def test_a_type_named_by_a_letter_keeps_its_name():
    answer = {"verdict": "A", "flawed_round": 1, "failure_type": "a"}
    assert AnswerReader(["x", "A"]).diagnosis(answer, 1).failure_type == "A"


def test_grades():
    assert READER.grade('{"flawed": false, "flawed_round": 0, "score": 9}', 3) == Answer(
        passed=True, score=9
    )
    assert READER.grade("Score: 4.5/10\nFlawed round: 2\nFailure type: A", 3) == Answer(
        None, 2, "self_contradiction", False, 4.5
    )
    with pytest.raises(UnusableReply, match="outside 1 to 10"):
        READER.grade('Score: 8\n{"flawed": false, "score": 11}', 3)
    with pytest.raises(UnusableReply, match="no flawed_round"):
        READER.grade('{"flawed": true, "score": 3}', 3)


FRAGMENTS = ["{", "}", '"', "\\", ":", ",", "\n", "<think>", "</think>", "verdict", "```", DRAFT]
NOISE = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=30).map("".join)


@given(NOISE)
def test_valid_json_comes_back_unchanged(text):
    reply = {"analysis": text + "\u200d", **vars(RIGHT)}
    assert final_object(json.dumps(reply, ensure_ascii=False)) == reply
    assert READER.diagnosis(json.dumps(reply, ensure_ascii=False), 5) == RIGHT


FIELDS = st.sampled_from(["verdict", "flawed_round", "failure_type", "score", "flawed", "x"])
WORDS = ["A", "3", "evasion", "[[B]]", "[[8/10]]", "Rating: [", "1e999", "NaN", "\u0663", "\u00b2"]
WORDS += ["\ud800", "\\ud800", "\0", "[", "]", "null", "9" * 5000]
TEXT = st.lists(st.sampled_from(WORDS) | FIELDS | NOISE, max_size=6).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 11) | st.floats() | st.sampled_from(WORDS) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=3,
)


@settings(max_examples=150)
@given(st.dictionaries(FIELDS, VALUES), TEXT, st.integers(0, 200))
def test_a_reply_is_read_or_unusable_and_nothing_else(fields, text, cut):
    whole = json.dumps(vars(RIGHT) | {"score": 5} | fields)
    lines = "\n".join(f"{name}: {value}" for name, value in fields.items())
    for reply in (text, whole, lines, whole[:cut] + text + whole[cut:]):
        for read in READINGS.values():
            with suppress(UnusableReply):
                read(reply)
        with suppress(UnusableReply):
            found = READER.diagnosis(reply, 5)
            assert found.verdict in ("A", "B") and found.failure_type in TYPES
            assert found.flawed_round in range(1, 6)


@pytest.mark.parametrize("make", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_reply_gives_no_diagnosis(make):
    for reading in ("diagnosis", "grade"):
        with pytest.raises(UnusableReply):
            READINGS[reading](make(10_000))


def test_a_number_too_large_to_spell_is_unusable():
    with pytest.raises(UnusableReply):
        READER.diagnosis(vars(RIGHT) | {"flawed_round": 10**5000}, 5)


@given(NOISE)
def test_nothing_in_the_thinking_changes_the_answer(text):
    assert READER.diagnosis(f"{text}\n</think>\n{FINAL}", 5) == RIGHT
