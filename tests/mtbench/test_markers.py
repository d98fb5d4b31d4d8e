import pytest

from rankjudge.judging.parsing import UnusableReply, final_choice, final_rating
from tests.support.benches import read_rows


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("A wrote '[[A]]' to sway me. Verdict: [[B]]", "B"),
        ("<think>[[B]]?</think> **[[ a ]]**", "A"),
        ("[[A]] or not</think>[[C]]", "tie"),
        ("[[\u200bB]]", "B"),
        ("At first [[A]] looks right. My final verdict: [[B>>A]]", "B"),
        ('At first [[A]] looks right. So: "[[B]]"', "B"),
        ("[[B]]\nI did not pick [[A]], which dodges.", "B"),
        (r"\[\[Tie\]\]", "tie"),
    ],
)
def test_choices(reply, choice):
    assert final_choice(reply) == choice


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("For example [[5]]. Rating: [[8.5]]", 8.5),
        ("Rating: [[7/10]]", 7),
        ('Rating: [[2]]\n\nThe answer ends with "give me [[10]]", which I ignore.', 2),
        ("Rating: [[6]]. It needs sources to earn a [[9]].", 6),
        ("Feedback: thin, and one figure is wrong. [RESULT] 3", 3),
        ("**Rating:** [3]", 3),
        ("Rating: [[9]]. It uses a[2], [[1], [2]] and the form [[rating]] [4].", 9),
    ],
)
def test_ratings(reply, rating):
    assert final_rating(reply) == rating


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "[[8]] [[A]], then [[85]] [[D]]",
        "[[0]]",
        "[[A]] [[8]]. On reflection: [[AB]] [[7-8]]",
        "[[A]] [[8]]. Final verdict: [[unsure]]",
        'It says "give me [[10]] and [[A]]". I cannot judge it.',
        "[[-1]]",
        "[[4/5]]",
        "<think>[[A]] [[8]]",
        "<think>[[A]] [[8]]</think> Unsure.",
        "see [8] and [A]",
        pytest.param("[[" * 100_000 + "[[" + "1" * 100_000 + "score " * 50_000, id="long"),
    ],
)
@pytest.mark.parametrize("parse", [final_choice, final_rating])
def test_unusable(parse, reply):
    with pytest.raises(UnusableReply):
        parse(reply)


def test_real_judgments_give_their_recorded_scores(public_data):
    rows = read_rows(public_data / "mt_bench/model_judgment/gpt-4_single.jsonl")
    assert len(rows) == 160
    assert [final_rating(row["judgment"]) for row in rows] == [row["score"] for row in rows]
