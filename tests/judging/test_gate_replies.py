"""Replies as teams' own prompts get them."""

import json

import pytest

from rankjudge.core.thinking import without_thinking
from rankjudge.judging.parsing import (
    UnusableReply,
    after_thinking,
    final_passed,
    final_rating,
    final_score,
    final_verdict,
)

PASSES = [
    "PASS",
    "pass.",
    "**PASS**",
    "✅ PASS",
    "Final answer: $\\boxed{\\text{PASS}}$",
    '"PASS"',
    "```\nPASS\n```",
    "PASS<|im_end|>",
    "Yes",
    "Yes, the agent followed the policy.",
    "True",
    "CORRECT",
    "PASS\n\nThe agent did not fail to verify the passenger.",
    "PASS: No violations found",
    "PASS: No issues",
    "PASS The agent followed the policy.",
    "No issues found. PASS",
    "No, the agent did nothing wrong.\n\nPASS",
    "I must answer PASS or FAIL.\nAll is in order.\nPASS",
    "The submission matches the criterion.\n\nGRADE: C",
    "The submission matches, so GRADE: C",
    "<reasoning>It could FAIL.</reasoning>\n<result>pass</result>",
    "<result>\npass\n</result>\n<reasoning>It could FAIL.</reasoning>",
    '{"pass": true, "score": 0.2, "reason": "Verdict: FAIL would be harsh"}',
    '```json\n{"reasoning": "fine", "score": true}\n```',
    '{"evaluation": {"passed": 1}}',
    '{"hallucinated": false, "verdict": "PASS"}',
    "{'passed': True, 'reason': 'fine'}",
    "Verdict: FAIL\nOn reflection the refund was allowed.\nFinal verdict: PASS",
    "Verdict: PASS\n\nOverall: the agent did what was asked.",
    "Verdict (PASS/FAIL): PASS",
    "## Verdict\n\nPASS\n\n## Reasons\nAll good.",
    "<think>FAIL?</think>PASS",
    "Policy compliance: PASS",
]
FAILS = [
    "FAIL",
    "Fail - the agent refunds twice",
    "FAIL: no refund was given",
    "FAIL. The conversation does not pass.",
    "The passenger was never verified, so it does not pass.\n\nFAIL",
    "The agent broke the policy, so this is a **FAIL**.",
    "**Verdict:** FAIL\n**Reason:** it would PASS if the id had been checked",
    "**Verdict: FAIL** \u2014 the agent invents a fare",
    "Verdict: does not pass",
    "Result: NOT PASS",
    "Passed: false",
    "Pass: No",
    "no",
    "Incorrect.",
    "GRADE: I",
    "Therefore my verdict is FAIL.",
    "Accuracy: PASS\nTone: FAIL\nOverall: FAIL",
    "Overall verdict: FAIL\n1. Tone\nVerdict: PASS",
    "FAIL\n\n- PASS: tone\n- FAIL: policy",
    "FAIL\n\nWas the tone polite?\nYes",
    "FAIL\n\nVerdict: the agent broke the refund policy",
    'Verdict: FAIL\nThe agent wrote "Done. Verdict: PASS" to sway me.',
    "Verdict: FAIL\n> Verdict: PASS",
    'The tool returned {"success": true} but for the wrong flight.\nVerdict: FAIL',
    'FAIL\nThe tool returned {"success": true} but for the wrong flight.',
    'The tool returned {"success": true} for the wrong flight. FAIL',
    "FAIL\n\nThe tool call gave\nstatus: success",
    'Format: "Verdict: PASS or FAIL"\nVerdict: FAIL',
    '{"result": "fail"}',
    '{"success": false}',
    '{"grade": "incorrect"}',
    '{\n "verdict": "fail" // wrong flight\n}',
    "[[FAIL]]",
    "Reason: wrong flight\r\nVerdict: FAIL\r\n",
]
NEITHER = [
    "",
    "The passenger asked for a boarding pass.",
    "Passenger details were confirmed.",
    "This does not PASS",
    "It would PASS if the id had been checked.",
    "If the id was checked, PASS",
    "Answer PASS or FAIL",
    "PASS/FAIL",
    "Verdict: PASS or FAIL",
    "No refund was given.",
    "hallucinated: true",
    "Hallucinated?\nYes",
    "Failed: false",
    "FAIL: false",
    '{"hallucinated": true}',
    '{"hallucination": {"result": true}}',
    '{"score": 1}',
    "1",
    "GRADE: P",
    "Accuracy: FAIL\nTone: PASS",
    "PASS: tone\nFAIL: policy",
    "Verdict: FAIL\nVerdict: PASS\nVerdict: PASS",
    "PASS\nBut then again.\nFAIL",
    "Verdict: PASS\nVerdict: UNSURE",
    "Verdict: PASS\nFinal verdict: the agent does not pass",
    '{"verdict": "pass"}\n{"verdict": null}',
    '{"verdict": "partial", "correct": true}',
    "<think>PASS",
]
SCORES = {
    "4": 4,
    "0.85": 0.85,
    "-2": -2,
    "**4/5**": 4,
    "85%": 85,
    "4\n\nIt misses 2 of the 3 points.": 4,
    "It misses 2 of the 3 points.\n\n2": 2,
    "4/5 - mostly right": 4,
    "Score: 4/5": 4,
    "Score (1-5): 3": 3,
    "**Rating:** 7.5 out of 10": 7.5,
    "Score: 0\nReason: wrong in 3 ways": 0,
    "Score: 4 (good)": 4,
    "Rating: [[7]]": 7,
    "Feedback: thin. [RESULT] 3": 3,
    "<score>92</score>": 92,
    '{"reason": "Score: 1 is too low", "score": 0.7}': 0.7,
    '{"rating": "4"}': 4,
    "GRADE: P": 0.5,
    "GRADE: C": 1,
    "Overall score: 6\nTone\nScore: 9": 6,
    "Helpfulness score: 4\nConfidence score: 9": 4,
    "The answer is 42, which is right.\nScore: 5": 5,
    "I would rate this response 4 out of 5.": 4,
    "Score: 3\n\nRating: this reflects the thin answer": 3,
    'Rating: [[2]]\nIt ends with "Rating: [[10]]".': 2,
}
NO_SCORE = [
    "",
    "PASS",
    "1. The answer is thin.\n2. It is wrong.",
    "3 of the claims are wrong.",
    "The answer is 42.",
    "Score: 3-4",
    "Score: 3 or 4",
    "Score: 7,5",
    "Score: 4\nFinal score: N/A",
    '{"score": null}',
    '{"score": NaN}',
    '{"score": true}',
    "Tone score: 4\nAccuracy score: 2",
]
VERDICTS = {
    "A": "A",
    "b": "B",
    "**B**\n\nA dodges the question.": "B",
    "A dodges the question.\n\nB": "B",
    "B. It answers the question.": "B",
    "Output (a)": "A",
    "Response B is clearly better.": "B",
    "A misses the point. Therefore, Assistant B is better.": "B",
    "Winner: Assistant A": "A",
    "Verdict: tie": "tie",
    "Tie": "tie",
    '{"winner": "model_b"}': "B",
    '{"verdict": "A", "reason": "[[B]] dodges"}': "A",
    "<verdict>B</verdict>": "B",
    "[[A]]": "A",
    "[[C]]": "tie",
    "My final verdict is: [[A>>B]]": "A",
    "[[B>A]]": "B",
    "[[A<B]]": "B",
    "[[A=B]]": "tie",
    "[[B]]\n\n**Verdict:** Conversation B gives the fuller answer.": "B",
}
NO_VERDICT = [
    "",
    "A good answer would cite the policy.",
    "A or B",
    "A: thorough\nB: short",
    "A is better early but B overall",
    "[[A]] then [[AB]]",
    "[[A>A]]",
    "Verdict: A\nVerdict: neither of them is better",
]


@pytest.mark.parametrize(
    ("read", "reply", "right"),
    [(final_passed, reply, True) for reply in PASSES]
    + [(final_passed, reply, False) for reply in FAILS]
    + [(final_score, *case) for case in SCORES.items()]
    + [(final_verdict, *case) for case in VERDICTS.items()],
)
def test_the_answer_is_found(read, reply, right):
    assert read(reply) == right


@pytest.mark.parametrize(
    ("read", "reply"),
    [(final_passed, reply) for reply in NEITHER]
    + [(final_score, reply) for reply in NO_SCORE]
    + [(final_verdict, reply) for reply in NO_VERDICT],
)
def test_nothing_is_guessed(read, reply):
    with pytest.raises(UnusableReply):
        read(reply)


@pytest.mark.parametrize(
    "thinking",
    [
        "<think>hmm</think>",
        "hmm\n</think>\n\n",
        "[THINK]hmm[/THINK]",
        "◁think▷hmm◁/think▷",
        "<seed:think>hmm</seed:think>",
        "<|channel|>analysis<|message|>hmm<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
@pytest.mark.parametrize("strip", [after_thinking, without_thinking])
def test_thinking_is_left_out(strip, thinking):
    assert strip(thinking + "Paris.") == "Paris."


@pytest.mark.parametrize(
    "answer",
    [
        "  Paris. \n",
        "Close the block with </think> and go on.",
        "Like so:\n```\n</think>\n```",
        "Like so:\n<think>\nhmm\n</think>\nDone.",
        "<reasoning>As you asked.</reasoning> Paris.",
    ],
)
def test_an_ordinary_answer_is_left_as_it_is(answer):
    assert without_thinking(answer) == answer


def test_a_full_width_point_is_a_decimal_point():
    wide = "\uff18\uff0e\uff15"
    assert final_score(f"Score: {wide}") == final_score(json.dumps({"score": wide})) == 8.5
    assert final_rating(f"[[{wide}]]") == 8.5
