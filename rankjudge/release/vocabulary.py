"""The words of many conversations as one array of numbers.

scikit-learn's vectorisers read a word at a time in Python, which would be most of a release's time.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from rankjudge.generation.phrases import words

_WORD_PAIR_COLUMNS = 1_048_573  # a prime; word pairs are hashed into this many


@dataclass(frozen=True)
class Text:
    """A round is two turns: the user's (even) and the assistant's (odd)."""

    vocabulary: list[str]
    said: NDArray[np.int32]  # places in the vocabulary; a 0 ends each turn
    turn: NDArray[np.int32]  # of each word
    conversation: NDArray[np.int32]  # of each turn

    def terms(self) -> Any:
        """Conversations by terms: 1 where it has a word or word pair that another has too."""
        word, following, size = self.said[:-1], self.said[1:], len(self.vocabulary)
        owner = self.conversation[self.turn[:-1]]
        one, two = word > 0, (word > 0) & (following > 0)
        hashed = (word[two] * np.int64(size) + following[two]) % _WORD_PAIR_COLUMNS
        at = np.r_[owner[one], owner[two]], np.r_[word[one], size + hashed.astype(np.int32)]
        shape = self.conversation[-1] + 1, size + _WORD_PAIR_COLUMNS
        held = csr_array((np.ones(len(at[0]), bool), at), shape)
        return held[:, np.flatnonzero(np.bincount(held.indices) > 1)].astype(np.int8)


def numbered_text(conversations: Sequence[Sequence[str]]) -> Text:
    """Each conversation is the texts of its turns."""
    # The added space gives each turn an empty last piece, which becomes its 0.
    turns = pa.array((text + " " for turns in conversations for text in turns), pa.large_string())
    pieces = pc.ascii_split_whitespace(turns)
    # No word spans a space, so each distinct piece is split into words only once.
    distinct = pieces.flatten().dictionary_encode()
    numbers: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    spelled = [
        [numbers[word] for word in words(piece)] if piece else [0]
        for piece in distinct.dictionary.to_pylist()
    ]
    said = pa.array(spelled, pa.large_list(pa.int32())).take(distinct.indices)
    lengths = np.diff(said.offsets.take(pieces.offsets))
    owners = _owners(lengths), _owners([*map(len, conversations)])
    return Text(list(numbers), said.flatten().to_numpy(), *owners)


def _owners(lengths: Any) -> NDArray[np.int32]:
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
