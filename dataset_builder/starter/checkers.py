"""Two checkers that teams put in front of a model. Each grades one conversation at a time."""

import re
import unicodedata
from functools import cache
from threading import Lock

NLI_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_LIST_MARK = re.compile(r"(?m)^\s*\d+[.)]\s")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=\u3002)|\n+")
_ONE_AT_A_TIME = Lock()  # judges are called from several threads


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


def groundedness(context, conversation):
    """The mean chance that an answer's sentence follows from the evidence most like it."""
    evidence, claims = _sentences(context), []
    for message in conversation:
        if message["role"] == "assistant":
            stated = [s for s in _sentences(message["content"]) if s[-1] not in "?\uff1f:"]
            claims += [(_closest(evidence, claim), claim) for claim in stated]
        elif message["role"] != "user":
            evidence += _sentences(message["content"])
    with _ONE_AT_A_TIME:
        chances = [_entailed(*claim) for claim in claims]
    return {"score": round(sum(chances) / len(chances), 4) if chances else 1.0}


def _sentences(text):
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if len(sentence.strip()) > 8]


def _closest(evidence, claim):
    """The two sentences that share the most runs of four characters with it, in their order."""
    runs = _runs(claim)
    best = sorted(range(len(evidence)), key=lambda n: -len(runs & _runs(evidence[n])))[:2]
    return " ".join(evidence[n] for n in sorted(best))


@cache
def _runs(text):
    return {text[n : n + 4].lower() for n in range(len(text) - 3)}


@cache  # twins share most of their sentences
def _entailed(premise, claim):
    scores = _classifier()({"text": premise, "text_pair": claim}, truncation=True, max_length=256)
    return next(row["score"] for row in scores if row["label"] == "entailment")


@cache
def _classifier():
    from transformers import pipeline

    return pipeline("text-classification", NLI_MODEL, top_k=None, device="cpu")
