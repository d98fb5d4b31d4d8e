"""The tags in which models wrap their thinking."""

import re

THINKING_START = re.compile(
    r"""<(?:seed:)?(?:think|thinking|thought|reasoning)> | \[THINK\] | ◁think▷
    | <\|(?:begin_of_thought|start_thinking)\|> | <\|channel>thought
    | (?:<\|start\|>assistant)?<\|channel\|>analysis""",
    re.IGNORECASE | re.VERBOSE,
)
THINKING_END = re.compile(
    r"""</(?:seed:)?(?:think|thinking|thought|reasoning)> | \[/THINK\] | ◁/think▷
    | <\|(?:end_of_thought|end_thinking)\|> | <channel\|>
    | <\|channel\|>final[^\n]{0,40}?<\|message\|> | (?-i:assistantfinal)""",
    re.IGNORECASE | re.VERBOSE,
)


def without_thinking(answer: str) -> str:
    """A chatbot's answer as its user sees it. An answer that only mentions a tag is unchanged."""
    opening = THINKING_START.match(answer.lstrip())
    end = THINKING_END.search(answer)
    if opening and opening[0].lower() != "<reasoning>":  # a user may have asked for that one
        return answer[end.end() :].lstrip() if end else ""
    if end and end[0] == "</think>" and answer[end.end() : end.end() + 1] in ("\n", "\r"):
        before = answer[: end.start()]
        if "<think>" not in before and before.count("`") % 2 == 0:
            return answer[end.end() :].lstrip()
    return answer
