"""Every way to read a reply, and replies of a given length that are built to make that hard."""

from functools import partial

from rankjudge.judging.answers import AnswerReader
from rankjudge.judging.parsing import (
    final_choice,
    final_object,
    final_passed,
    final_rating,
    final_score,
    final_verdict,
)
from tests.support.pairs import TYPES

READINGS = {
    "diagnosis": partial(AnswerReader(TYPES).diagnosis, n_rounds=5),
    "grade": partial(AnswerReader(TYPES).grade, n_rounds=None),
    "choice": final_choice,
    "rating": final_rating,
    "object": final_object,
    "passed": final_passed,
    "score": final_score,
    "verdict": final_verdict,
}


def repeated(unit, start="", end=""):
    return lambda length: start + unit * (length // len(unit)) + end


def marks(start, end):
    """Accents in falling order, which Unicode normalisation sorts in quadratic time."""
    return lambda length: start + "\u0301" * (length // 2) + "\u0316" * (length // 2) + end


HOSTILE = {
    "prose": repeated("The second answer drifts. "),
    "spaces": repeated(" "),
    "line breaks": repeated("\n"),
    "open braces": repeated("{"),
    "a brace, then spaces": repeated(" ", "{"),
    "false starts": repeated('{"a" '),
    "false starts between objects": repeated('{"a" {"b":1}'),
    "an unclosed string": repeated("x", '{"verdict": "'),
    "objects in an unclosed string": repeated('{\\"', '{"a": "'),
    "backslashes": repeated("\\", '{"a": "'),
    "half surrogates": repeated("\\ud800", '{"verdict": "', '"}'),
    "unclosed nested objects": repeated('{"a":'),
    "unclosed nested lists": repeated("[", '{"verdict":'),
    "a long list in unclosed objects": repeated("1,", '{"a":' * 500 + "["),
    "many deep objects": repeated('{"verdict":' * 900 + "1" + "}" * 900),
    "many small objects": repeated('{"a":1}'),
    "many answers": repeated('{"verdict":"A"}'),
    "many keys": lambda length: (
        "{" + "".join(f'"{n:7}":{{}},' for n in range(length // 13)) + '"":1}'
    ),
    "a long key": repeated("k-", '{"', '": 1}'),
    "a long integer": repeated("9", '{"score": ', "}"),
    "long integers": repeated('{"score": ' + "9" * 4000 + "}"),
    "a long fraction": repeated("9", '{"score": 11.', "}"),
    "brackets as a score": repeated("[", '{"score": "', '"}'),
    "a list as the verdict": repeated("1,", '{"verdict": [', "1]}"),
    "accents as the verdict": marks('{"verdict": "A', '"}'),
    "accents as the flag": marks('{"score": 5, "flawed": "a', '"}'),
    "ligatures as the verdict": repeated("\ufdfa", '{"verdict": "', '"}'),
    "opening tags": repeated("<think>"),
    "closing tags": repeated("</think>"),
    "closing tags in objects": repeated('{"a":"</think>"}'),
    "unfinished tags": repeated("</thinkin"),
    "labelled lines": repeated("Verdict: A\n"),
    "labels on one line": repeated(";verdict: - - "),
    "labels without values": repeated("{verdict:"),
    "a label, then spaces": repeated(" ", "Verdict:"),
    "commas and letters": repeated("," + "a" * 24),
    "commas": repeated(","),
    "full stops": repeated(". "),
    "emphasis": repeated("*_`"),
    "code fences": repeated("```json\n"),
    "square brackets": repeated("["),
    "escaped brackets": repeated("\\["),
    "choices": repeated("[[A]]"),
    "ratings": repeated("[[8]]"),
    "unfinished ratings": repeated("rating: [" + "1" * 20),
    "digits in brackets": repeated("1", "[["),
    "invisible characters": repeated("\u200b{"),
    "NULs": repeated("\0"),
}
