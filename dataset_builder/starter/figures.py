"""A rule that checks an answer's figures against the evidence."""

import re
import unicodedata

_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_LIST_MARK = re.compile(r"(?m)^\s*\d+[.)]\s")


def figures(context, conversation):
    """Fail if an answer or a call has a figure that no document, user or tool result gave."""
    known = _figures(context)
    for message in conversation:
        if message["role"] != "assistant":
            known |= _figures(message["content"])
            continue
        calls = [call["function"]["arguments"] for call in message.get("tool_calls", ())]
        if unknown := _figures("\n".join([message["content"], *calls])) - known:
            return {"passed": False, "reason": f"Not in the evidence: {', '.join(sorted(unknown))}"}
    return {"passed": True}


def _figures(text):
    """Whatever their separators and trailing zeros, so that 1,250.50 is 1.250,5."""
    found = _FIGURE.findall(_LIST_MARK.sub("", unicodedata.normalize("NFKC", text)))
    trimmed = (re.sub(r"[.,]0{1,2}$|(?<=[.,]\d)0$", "", figure) for figure in found)
    return {re.sub("[.,]", "", figure).lstrip("0") or "0" for figure in trimmed}
