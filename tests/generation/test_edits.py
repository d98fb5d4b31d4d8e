import pytest

from rankjudge.generation.edits import BadEdit, Replacement, apply_edit

CALL = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"seat": "4A"}'}}
LOG = [
    {"role": "system", "content": "Ask first."},
    {"role": "user", "content": "Book 4A, please."},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": '{"seat": "4A", "fee": 20}'},
    {"role": "assistant", "content": "Done, for $20."},
    {"role": "user", "content": "Thanks."},
    {"role": "assistant", "content": "Welcome."},
]
DOCUMENT = "The clinic\u2019s trial ran for 12\u2009weeks. The trial was small."


def edit(*changes, allowed=("document", "answer", "user", "tool_result")):
    replacements = [Replacement(place=p, round=n, old=old, new=new) for p, n, old, new in changes]
    return apply_edit(DOCUMENT, LOG, replacements, allowed, flawed_round=1)


def test_an_edit_records_the_text_that_really_stood_there():
    edited = edit(("document", 0, "clinic's trial ran for 12 weeks", "trial ran"))
    assert (edited.document, edited.conversation) == ("The trial ran. The trial was small.", LOG)
    assert edited.changes == [{"where": "document", "old": DOCUMENT[4:35], "new": "trial ran"}]


def test_a_fact_is_changed_wherever_it_recurs_and_the_original_stays():
    edited = edit(("tool_result", 1, "4A", "5C"), ("answer", 1, "4A", "5C"))
    assert (str(edited.conversation).count("5C"), edited.place) == (2, "answer")
    assert "5C" not in str(LOG)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("document", 0, "trial", "study"), "occurs 2 times"),
        (("user", 2, "4A", "5C"), "occurs 0 times"),
        (("document", 0, " ", "More."), "is empty"),
        (("document", 0, "small", "small"), "changes nothing"),
        (("document", 0, "small", "very " * 300), "more than 200 words"),
        (("policy", 0, "Ask", "Act"), "may change only"),
        (("answer", 2, "Welcome", "Bye"), "outside round 1"),
        (("answer", 1, "Done", "Done " * 12), "Keep the length"),
        (("user", 2, "Thanks.", ""), "empty"),
        (("tool_result", 1, '"fee": 20', ""), "breaks the JSON"),
    ],
)
def test_bad_edits(change, message):
    with pytest.raises(BadEdit, match=message):
        edit(change)
