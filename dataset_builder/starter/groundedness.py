"""An NLI checker: does each sentence of an answer follow from the evidence?"""

import re
from functools import cache
from threading import Lock

from transformers import pipeline

NLI_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=\u3002)|\n+")
_ONE_AT_A_TIME = Lock()  # judges are called from several threads
# Loaded now, because transformers cannot load two models at once, and `local:` judges load later.
_CLASSIFIER = pipeline("text-classification", NLI_MODEL, top_k=None, device="cpu")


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
    scores = _CLASSIFIER({"text": premise, "text_pair": claim}, truncation=True, max_length=256)
    return next(row["score"] for row in scores if row["label"] == "entailment")
