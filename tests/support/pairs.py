"""Made-up pairs for tests."""

import json

from rankjudge.core.records import Item, Label
from rankjudge.readers.taxonomy_files import default_taxonomy

TYPES = default_taxonomy().type_names


def conversation(topic, n_rounds, flaw=None):
    """`flaw` is a round and a type, which the text then spells out for scripted judges."""
    messages = []
    for number in range(1, n_rounds + 1):
        mark = f" FLAW:{number}:{flaw[1]}" if flaw and flaw[0] == number else ""
        messages.append({"role": "user", "content": f"Question {number} on {topic}?"})
        messages.append({"role": "assistant", "content": f"Answer {number} on {topic}.{mark}"})
    return messages


def make_pairs(count, domains=("fin", "med", "ml")):
    pairs = []
    for index in range(count):
        n_rounds = 3 + index % 5
        flaw = (1 + index // 2 % n_rounds, TYPES[index % len(TYPES)])
        sides = [conversation(f"x{index}", n_rounds), conversation(f"y{index}", n_rounds, flaw)]
        verdict = "AB"[index % 2]
        first, second = sides if verdict == "A" else sides[::-1]
        pairs.append(
            Item(
                item_id=f"pair-{index:04}",
                conversations=(first, second),
                label=Label(verdict, *flaw),
                context=f"Document {index // 3}.",
                domain=domains[index % len(domains)],
                document_id=f"document-{index // 3}",
            )
        )
    return pairs


def write_pairs(path, pairs):
    path.write_text("".join(json.dumps(pair.row()) + "\n" for pair in pairs))
    return path
