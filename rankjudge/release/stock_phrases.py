"""Phrases that give a failure type away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array, csr_array

from rankjudge.core.records import Label
from rankjudge.rating.arrays import Indices
from rankjudge.release.vocabulary import Text

# A stock phrase is in this share of one type's flawed rounds, on this many documents,
FREQUENT, FEWEST_DOCUMENTS = 0.25, 3
RARE = 0.02  # and in at most this share of all other assistant rounds.
_LONGEST_PHRASE, _PHRASES_PER_TYPE = 4, 5


@dataclass(frozen=True)
class StockPhrase:
    failure_type: str
    phrase: str
    flawed_rounds: int  # of this type, that hold the phrase
    of_flawed_rounds: int
    other_rounds: int
    of_other_rounds: int


def stock_phrases(labels: Sequence[Label], text: Text, document: Indices) -> Iterator[StockPhrase]:
    """The most telling ones of each type.

    Label `n` is about the text's conversation `2n + 1`, and `document[n]` numbers its document.
    """
    holders = dict(_telling(labels, text))
    ranked = sorted(
        (p for p, found in holders.items() if len(set(document[found])) >= FEWEST_DOCUMENTS),
        key=lambda p: (
            p.failure_type,
            -p.flawed_rounds,
            p.other_rounds,
            -len(p.phrase),
            p.phrase,
        ),
    )
    for _, of_type in groupby(ranked, lambda stock: stock.failure_type):
        shown: dict[str, list[int]] = {}
        for stock in of_type:
            # Pieces of one stock sentence are one finding.
            phrase = f" {stock.phrase} "
            repeats = holders[stock] in shown.values() or any(
                phrase in other or other in phrase for other in shown
            )
            if not repeats and len(shown) < _PHRASES_PER_TYPE:
                shown[phrase] = holders[stock]
                yield stock


def _telling(labels: Sequence[Label], text: Text) -> Iterator[tuple[StockPhrase, list[int]]]:
    """Phrases that are frequent in one type's flaws and rare elsewhere, each with those labels."""
    located = np.flatnonzero([bool(label.flawed_round and label.failure_type) for label in labels])
    if not len(located):
        return
    names, kind = np.unique(
        [str(labels[n].failure_type) for n in located.tolist()], return_inverse=True
    )
    of_kind = csr_array((np.ones(len(kind), int), (kind, np.arange(len(kind)))))
    sizes, turns, words = np.bincount(kind), len(text.conversation), len(text.vocabulary)
    others = turns // 2 - sizes
    rounds_in = np.array([labels[n].flawed_round for n in located.tolist()])
    flawed = np.searchsorted(text.conversation, 2 * located + 1) + 2 * rounds_in - 1

    # Phrases grow a word at a time, and only from those that are frequent in some type.
    ends = np.flatnonzero((text.turn % 2 == 1) & (text.said > 0))
    phrase, spelled = np.zeros(len(ends), np.int32), {0: ""}
    for _ in range(_LONGEST_PHRASE):
        longer = pa.array(phrase * np.int64(words) + text.said[ends]).dictionary_encode()
        phrase = longer.indices.to_numpy()
        start, last = np.divmod(longer.dictionary.to_numpy(), words)
        entries = np.ones(len(ends), bool), (text.turn[ends], phrase)
        holds = coo_array(entries, shape=(turns, len(last))).tocsc()
        in_flaws, anywhere = holds[flawed], np.diff(holds.indptr)
        counts = (of_kind @ in_flaws).tocoo()
        often = counts.data >= np.maximum(FREQUENT * sizes[counts.row], FEWEST_DOCUMENTS)
        types, frequent = counts.row[often].tolist(), counts.col[often].tolist()
        spelled = {n: f"{spelled[start[n]]} {text.vocabulary[last[n]]}".lstrip() for n in frequent}
        for k, n, rounds in zip(types, frequent, counts.data[often].tolist(), strict=True):
            if (elsewhere := int(anywhere[n]) - rounds) <= RARE * others[k]:
                figures = rounds, int(sizes[k]), elsewhere, int(others[k])
                found = in_flaws.indices[in_flaws.indptr[n] : in_flaws.indptr[n + 1]]
                yield (
                    StockPhrase(str(names[k]), spelled[n], *figures),
                    sorted(located[found[kind[found] == k]]),
                )
        grows = np.isin(phrase, frequent) & (text.said[ends + 1] > 0)
        ends, phrase = ends[grows] + 1, phrase[grows]
