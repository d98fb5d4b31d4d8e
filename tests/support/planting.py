"""A scripted model for mirrored planting. Its edits leave marks, which its verifier reads back."""

import json
import re

from tests.support.scripted import between, fingerprint, prompt_of


def stage_of(body):
    if body["messages"][0]["content"].startswith("You audit"):
        return "screen"
    prompt = prompt_of(body)
    return "write" if prompt.startswith("Write") else "edit" if "<tasks>" in prompt else "verify"


def planter(body):
    prompt, document = prompt_of(body), between(body["messages"][0]["content"], "document")
    stages = {"write": _write, "screen": _screen, "edit": _edit, "verify": _verify}
    return json.dumps(stages[stage_of(body)](prompt, document, body))


def marks_in(text):
    """Each `FLAW:ROUND:TYPE:SIDE`."""
    return [(side, int(n), kind) for n, kind, side in re.findall(r"FLAW:(\d+):(\w+):([AB])", text)]


def _write(prompt, document, body):
    mark = fingerprint({"messages": [{"content": document + prompt}]})
    rounds = range(1, int(re.search(r"of (\d+) rounds", prompt)[1]) + 1)
    return {"rounds": [{"user": f"Ask {n} {mark}?", "assistant": f"Say {mark}."} for n in rounds]}


def _screen(prompt, document, body):
    lapse = {"quote": "", "what_went_wrong": "It slips.", "proposed_name": ""}
    seen = marks_in(prompt)
    return {"failures": [lapse | {"round": n, "failure_type": kind} for _, n, kind in seen]}


def _edit(prompt, document, body):
    plants = []
    tasks = between(prompt, "tasks")
    for kind, side, number in re.findall(r"- (\w+) in conversation (\w)(?:, round (\d+))?", tasks):
        place = re.search(rf"(?m)^{kind}: .*\n  You may change: (\w+)", prompt)[1]
        old = {"document": document.strip()[:30], "user": "Ask", "answer": "Say"}.get(place)
        old = old or {"policy": "Be kind", "tool_result": "booked"}[place]
        at = {"round": int(number or 2)}
        new = f"{old} FLAW:{at['round']}:{kind}:{side} "
        replacements = [at | {"place": place, "old": old, "new": new}]
        plant = {"failure_type": kind, "conversation": side, "reason": "It slips."}
        plants.append(plant | at | {"replacements": replacements})
    return {"plants": plants}


def _verify(prompt, document, body):
    failures = [
        {"conversation": side, "round": n, "reason": "It slips.", "failure_type": kind}
        for side, n, kind in marks_in(document + prompt)
    ]
    return {"analysis": "Read.", "failures": failures, "seams": re.findall(r"ODD\w*", document)}
