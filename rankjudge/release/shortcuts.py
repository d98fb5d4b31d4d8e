"""Can a pair's label be guessed without understanding it?"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rankjudge.core.conversations import answer_length
from rankjudge.core.records import Item
from rankjudge.core.text import digest
from rankjudge.rating.arrays import Floats
from rankjudge.rating.intervals import wilson
from rankjudge.release.bag_of_words import held_out_scores
from rankjudge.release.stock_phrases import StockPhrase, stock_phrases
from rankjudge.release.vocabulary import numbered_text

FOLDS = 5


@dataclass(frozen=True)
class Predictor:
    """How often a rule gets the verdict right. Chance is 0.5, and a tie earns half."""

    name: str
    rule: str
    accuracy: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Shortcuts:
    length: Predictor
    position: Predictor
    bag_of_words: Predictor
    stock_phrases: tuple[StockPhrase, ...]

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.length, self.position, self.bag_of_words

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def find_shortcuts(pairs: Sequence[Item]) -> Shortcuts:
    """How well length, position and words predict the verdict, and which phrases betray a type."""
    pairs = sorted(pairs, key=lambda pair: pair.item_id)
    a_is_better = np.array([1.0 if pair.label.verdict == "A" else -1.0 for pair in pairs])
    about = [digest(pair.document_id or pair.context or pair.item_id) for pair in pairs]
    documents, document = np.unique(about, return_inverse=True)
    text = numbered_text(pairs)

    def predictor(name: str, rule: str, preference_for_a: Floats | None) -> Predictor:
        if preference_for_a is None or not pairs:
            return Predictor(name, rule, None, None)
        right = float((np.sign(preference_for_a) * a_is_better + 1).sum() / 2)
        low, high = wilson(right, len(pairs))
        return Predictor(name, rule, round(right / len(pairs), 4), (round(low, 4), round(high, 4)))

    longer = [
        answer_length(pair.conversations[0]) - answer_length(pair.conversations[1])
        for pair in pairs
    ]
    return Shortcuts(
        predictor("length", "the conversation with longer answers is better", np.array(longer)),
        predictor("position", "conversation A is better", np.ones(len(pairs))),
        predictor(
            "bag of words",
            "a linear model of words and word pairs, tested on documents it has not seen",
            held_out_scores(text, document % FOLDS, a_is_better) if len(documents) > 1 else None,
        ),
        tuple(stock_phrases(pairs, text, document)) if pairs else (),
    )
