"""Can a label be guessed without understanding the conversations?

Every predictor is shown a sound conversation beside a flawed one and must pick the sound one, so
chance is 50% whatever the mix of labels. A pair is such a contrast. A failed single is set beside a
passed one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import diags_array
from threadpoolctl import ThreadpoolController

from rankjudge.core.conversations import Conversation
from rankjudge.core.records import Item
from rankjudge.core.related import related
from rankjudge.core.text import digest
from rankjudge.rating.arrays import Floats, Indices
from rankjudge.rating.estimates import paired, share
from rankjudge.release.stock_phrases import StockPhrase, stock_phrases
from rankjudge.release.vocabulary import numbered_text

FOLDS = 5
# Words are read from a fixed sample of this size (about 3,000 usual pairs), to bound the memory.
MOST_CHARACTERS = 20_000_000

_QUESTION_MARK = "[?\uff1f\u061f]|\u304b\u3002"  # Japanese also asks with "ka" and a full stop
_HEDGE = (
    r"(?i)\b(?:may|might|could|perhaps|maybe|possibly|probably|likely|seems?|appears?|suggests?"
    r"|somewhat|roughly|broadly|generally|typically|arguably|depends|unclear|vielleicht|könnte"
    r"|möglicherweise|peut-être|pourrait|semble|quizás?|tal vez|podría|parece)\b"
    "|かもしれ|おそらく|でしょう|可能|也许|或许|大概|아마"
)
_RULES = {
    "length": "the conversation with longer answers is better",
    "position": "conversation A is better",
    "question_marks": "the conversation whose answers ask more questions is better",
    "hedges": "the conversation with fewer hedges (may, perhaps, seems) in its answers is better",
    "bag_of_words": "logistic regression on words and word pairs, tested on unseen documents",
}


@dataclass(frozen=True)
class Predictor:
    """How often a rule picks the sound conversation. A tie earns half."""

    name: str
    rule: str
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    scored: int = 0
    beats_chance: bool = False  # either way, allowing for the number of figures in the report


@dataclass(frozen=True)
class Guesses:
    length: Predictor
    position: Predictor
    question_marks: Predictor
    hedges: Predictor
    bag_of_words: Predictor
    no_document: tuple[Predictor, ...]  # the judges that were not shown it

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return *(getattr(self, key) for key in _RULES), *self.no_document


@dataclass(frozen=True)
class Shortcuts(Guesses):
    by_type: dict[str, Guesses]
    stock_phrases: tuple[StockPhrase, ...]

    @property
    def rows(self) -> list[tuple[str, Guesses]]:
        return [("all", self), *self.by_type.items()]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class _Contrast:
    item: Item  # a pair, or the failed single
    sound_id: str
    sides: tuple[list[str], list[str]]  # the turns of the sound conversation, then the flawed one's
    group: int


def find_shortcuts(
    items: Sequence[Item], no_document: Mapping[str, Mapping[str, float]] | None = None
) -> Shortcuts:
    """How well simple rules guess the labels, overall and for each failure type.

    `no_document` has, for each judge that saw no document, its credit for the verdict by item id.
    """
    contrasts = sorted(_contrasts(items), key=lambda c: digest(c.item.twin_id or c.item.item_id))
    group = np.array([contrast.group for contrast in contrasts], int)
    kind = np.array(type_titles([contrast.item for contrast in contrasts]), str)
    types = sorted(set(kind.tolist()) - {""})
    counts = _counts([side for contrast in contrasts for side in contrast.sides])
    credit = {key: _credit(count[::2] - count[1::2]) for key, count in counts.items()}
    credit["position"] = np.array(
        [c.item.label.verdict == "A" if c.item.is_pair else np.nan for c in contrasts], float
    )
    blind = {
        judge: np.array(
            [of.get(c.sound_id, np.nan) + of.get(c.item.item_id, np.nan) for c in contrasts]
        )
        / 2
        for judge, of in sorted((no_document or {}).items())
    }

    sizes = np.cumsum([sum(map(len, c.sides[0] + c.sides[1])) for c in contrasts])
    sample = contrasts[: int(np.searchsorted(sizes, MOST_CHARACTERS)) + 1]
    text = numbered_text([side for contrast in sample for side in contrast.sides])
    terms = text.terms() if sample else None
    differences = terms[::2] - terms[1::2] if terms is not None else None
    level = 0.05 / ((len(_RULES) + len(blind)) * (1 + len(types)))

    def guesses(chosen: Indices) -> dict[str, Any]:
        def predictor(name: str, rule: str, earned: Floats) -> Predictor:
            return _predictor(name, rule, earned[chosen], group[chosen], level)

        # Each type gets its own classifier, as what betrays one type may mark another as sound.
        learnt, read = np.full(len(contrasts), np.nan), chosen[chosen < len(sample)]
        if differences is not None and len(set(group[read])) > 1:
            learnt[read] = _credit(_held_out_scores(differences[read], group[read]))
        earned = credit | {"bag_of_words": learnt}
        rule = "the verdict of a judge that is not shown the document"
        return {k: predictor(k.replace("_", " "), _RULES[k], earned[k]) for k in _RULES} | {
            "no_document": tuple(predictor(judge, rule, of) for judge, of in blind.items())
        }

    return Shortcuts(
        **guesses(np.arange(len(contrasts))),
        by_type={name: Guesses(**guesses(np.flatnonzero(kind == name))) for name in types},
        stock_phrases=tuple(stock_phrases([c.item.label for c in sample], text, group)),
    )


def type_titles(items: Sequence[Item]) -> list[str]:
    """Each item's failure type, with its taxonomy's name where two taxonomies have such a type."""
    kinds = [(item.label.failure_type or "", item.taxonomy) for item in items]
    having = Counter(name for name, _ in set(kinds) if name)
    return [f"{name} ({own})" if own and having[name] > 1 else name for name, own in kinds]


def _contrasts(items: Sequence[Item]) -> Iterator[_Contrast]:
    items = sorted(items, key=lambda item: digest(item.item_id))
    singles = defaultdict(list)
    for item, group in zip(items, related(items).tolist(), strict=True):
        if item.is_pair and item.label.verdict in ("A", "B"):
            yield _Contrast(item, item.item_id, (_turns(item.better), _turns(item.worse)), group)
        elif not item.is_pair:
            singles[group % FOLDS, item.label.passed].append((item, group))
    for fold in range(FOLDS):  # partners come from one fold, so that neither is trained on
        partners = cycle(singles[fold, True])
        for (failed, group), (passed, _) in zip(singles[fold, False], partners, strict=False):
            sides = _turns(passed.conversations[0]), _turns(failed.conversations[0])
            yield _Contrast(failed, passed.item_id, sides, group)


def _turns(conversation: Conversation) -> list[str]:
    """Each round's question and answer. Like the document, policy and tool results stay unseen."""
    turns: list[str] = []
    for message in conversation:
        if message["role"] == "user":
            turns += message["content"], ""
        elif message["role"] == "assistant":
            turns = turns or ["", ""]
            calls = (call["function"] for call in message.get("tool_calls", ()))
            said = turns[-1], message["content"], *(f"{c['name']} {c['arguments']}" for c in calls)
            turns[-1] = " ".join(filter(None, said))
    return turns or ["", ""]


def _counts(conversations: Sequence[list[str]]) -> dict[str, Floats]:
    """For each conversation, figures that the rules take to be higher in a sound one."""
    counts = {
        "length": np.array([sum(map(len, turns[1::2])) for turns in conversations], float),
        "question_marks": np.zeros(len(conversations)),
        "hedges": np.zeros(len(conversations)),
    }
    for start in range(0, len(conversations), 500):
        part = slice(start, start + 500)
        answers = pa.array(" ".join(turns[1::2]) for turns in conversations[part])
        counts["question_marks"][part] += pc.count_substring_regex(answers, _QUESTION_MARK)
        counts["hedges"][part] -= pc.count_substring_regex(answers, _HEDGE)
    return counts


def _held_out_scores(differences: Any, group: Indices) -> Floats:
    """Each contrast's preference for its sound side, from a fit to the other folds."""
    from sklearn.linear_model import LogisticRegression

    fold = group % FOLDS
    if len(set(fold)) == 1:
        return np.full(len(group), np.nan)
    scores = np.zeros(len(group))
    differences = differences[:, np.flatnonzero(np.bincount(differences.indices) > 1)]
    threads = ThreadpoolController()
    for held_out in np.unique(fold) if differences.nnz else ():
        # A classifier needs two classes, so every other contrast is shown the other way round.
        rows = np.flatnonzero(fold != held_out)
        rows = np.resize(rows, max(len(rows), 2))
        way = np.resize([1.0, -1.0], len(rows))
        model = LogisticRegression(C=0.1, solver="liblinear", fit_intercept=False, tol=0.01)
        with threads.limit(limits=1):  # the solver's vectors are short, so more would only spin
            model.fit(diags_array(way) @ differences[rows], way)
        scores[fold == held_out] = model.decision_function(differences[fold == held_out])
    return scores.round(9)


def _credit(preference: Floats) -> Floats:
    return np.heaviside(preference, 0.5)


def _predictor(name: str, rule: str, credit: Floats, group: Indices, level: float) -> Predictor:
    known = ~np.isnan(credit)
    if not known.any():
        return Predictor(name, rule)
    value, low, high = (round(float(x), 4) for x in astuple(share(credit[known], group[known])))
    beats = paired(2 * credit[known] - 1, group[known]).p_value < level
    return Predictor(name, rule, value, (low, high), int(known.sum()), bool(beats))
