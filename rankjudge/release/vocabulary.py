"""The words of all conversations as one array of numbers, read once for every shortcut."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankjudge.core.records import Item
from rankjudge.generation.phrases import words


@dataclass(frozen=True)
class Text:
    """Pair `n` has the conversations `2n` and `2n + 1`. Answers are the odd messages."""

    vocabulary: list[str]
    said: NDArray[np.int32]  # places in the vocabulary; a 0 ends each message
    message: NDArray[np.int32]  # of each word
    conversation: NDArray[np.int32]  # of each message


def numbered_text(pairs: Sequence[Item]) -> Text:
    sides = [side for pair in pairs for side in pair.conversations]
    # The added space gives each message an empty last piece, which becomes its 0.
    messages = pa.array((m["content"] + " " for side in sides for m in side), pa.large_string())
    pieces = pc.ascii_split_whitespace(messages)
    # No word spans a space, so each distinct piece is split into words only once.
    distinct = pieces.flatten().dictionary_encode()
    numbers: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    spelled = [
        [numbers[word] for word in words(piece)] if piece else [0]
        for piece in distinct.dictionary.to_pylist()
    ]
    said = pa.array(spelled, pa.large_list(pa.int32())).take(distinct.indices)
    lengths = np.diff(said.offsets.take(pieces.offsets))
    return Text(
        list(numbers), said.flatten().to_numpy(), _owners(lengths), _owners([*map(len, sides)])
    )


def _owners(lengths: Any) -> NDArray[np.int32]:
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
