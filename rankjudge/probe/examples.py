"""A pair as the tokens that an adapter is trained on."""

import json
from dataclasses import dataclass
from typing import Any

from rankjudge.core.records import Item
from rankjudge.judging.wording import JudgePrompts

IGNORED = -100  # the label of a token that carries no loss


def target(pair: Item) -> str:
    """The diagnosis exactly as a schema-constrained `local:` judge would spell it."""
    fields = ("flawed_round", "failure_type", "verdict")
    return json.dumps({name: getattr(pair.label, name) for name in fields}, ensure_ascii=False)


@dataclass(frozen=True)
class Encoder:
    """Uses the judge's own prompt and encoding, so training and evaluation cannot drift apart."""

    questions: JudgePrompts
    tokenizer: Any

    def example(self, pair: Item) -> dict[str, list[int]]:
        from rankjudge.models.local.encoding import encode_chat

        request = self.questions.first_request(pair)
        prompt = encode_chat(self.tokenizer, request.messages, thinking=False)
        answer = self.tokenizer.encode(target(pair), add_special_tokens=False)
        answer.append(self.tokenizer.eos_token_id)
        return {"input_ids": prompt + answer, "labels": [IGNORED] * len(prompt) + answer}

    def length(self, pair: Item) -> int:
        return len(self.example(pair)["input_ids"])
