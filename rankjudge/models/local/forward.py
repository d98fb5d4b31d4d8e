"""Running the model on several sequences at once, without padding.

Each sequence keeps its own keys, values and linear-attention state, and attends to them alone.
Only the layers without memory see the batch.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, DynamicCache
from transformers.cache_utils import LinearAttentionLayer

from rankjudge.models.local import kernels

# Architectures whose attention is exactly `_attend`. Each is tested against `generate`.
BATCHED_TYPES = (
    "gemma3_text",
    "granite",
    "llama",
    "mistral",
    "olmo2",
    "qwen2",
    "qwen3",
    "qwen3_5_text",
    "qwen3_moe",
    "smollm3",
)
# Unless the reader is flexible, prompts share whole blocks only. A prompt is then read in the same
# pieces, and so rounded in the same way, whether or not another has left a prefix for it.
BLOCK = 256
_ATTENTION = "rankjudge_unpadded"
# cuDNN is left out: it plans anew for every length, and each decoding step has another.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_HEADROOM = 512  # tokens by which a key-value buffer grows, so that a step copies nothing


@dataclass
class Memory:
    """What the model has kept of the `length` tokens that it has read."""

    length: int = 0
    keys_values: dict[int, Tensor] = field(default_factory=dict)  # by layer
    linear: dict[int, Any] = field(default_factory=dict)  # by layer
    native: Any = None  # the model's own cache, for `OneByOne`

    def append(self, layer: int, keys_values: Tensor) -> Tensor:
        """Store [2, heads, tokens, width] after what is there, and return it all."""
        end = self.length + keys_values.shape[2]
        buffer = self.keys_values.get(layer)
        if buffer is None or buffer.shape[2] < end:
            grown = kernels.new_keys_values(keys_values, end + _HEADROOM)
            if buffer is not None:
                grown[:, :, : self.length] = buffer[:, :, : self.length]
            buffer = self.keys_values[layer] = grown
        buffer[:, :, self.length : end] = keys_values
        return buffer[:, :, :end]

    def fork(self, length: int) -> "Memory":
        """As it was after `length` tokens. Linear attention cannot go back."""
        # The views have no room to spare, so the fork's first `append` copies them.
        views = {layer: past[:, :, :length] for layer, past in self.keys_values.items()}
        return Memory(length, views, copy.deepcopy(self.linear))

    @property
    def size(self) -> int:
        """In bytes."""
        states = [state for layer in self.linear.values() for state in _states(layer)]
        return sum(tensor.nbytes for tensor in [*self.keys_values.values(), *states])


class Batched:
    """Kernels round differently for different shapes, so a sequence's passes keep theirs whatever
    is beside it. In fp32 that rounding is too small to matter, and a CPU pays for each padded row.
    There the reader is `flexible`: a pass takes any number of tokens from each sequence, and a
    memory can go back to any token."""

    shares_prefixes = True

    def __init__(self, model: Any) -> None:
        self._model = model
        on_cpu = model.device.type == "cpu"
        recurrent = "linear_attention" in (getattr(model.config, "layer_types", None) or ())
        self.flexible = on_cpu and model.dtype == torch.float32 and not recurrent
        self.width = 16 if on_cpu else 32  # sequences decoded together
        self.span = BLOCK if on_cpu else 4096  # prompt tokens read in one pass
        if self.flexible and kernels.prefers_onednn(model):
            self.span = 768

    def read(self, memories: list[Memory], tokens: list[list[int]], predict: list[int]) -> Any:
        """Feed each sequence its tokens, and return the logits after the last `predict` of each.

        Unless it is flexible, each has equally many tokens and at most one prediction.
        """
        counts = list(map(len, tokens))
        rows = list(range(len(memories)))
        if not self.flexible and counts[0] == 1:
            rows += [0] * (self.width - len(rows))
        ids = [token for row in rows for token in tokens[row]]
        places = [memories[row].length + step for row in rows for step in range(counts[row])]
        inputs = torch.tensor([ids, places], device=self._model.device)
        inputs = inputs.view(2, 1 if self.flexible else len(rows), -1)
        ends = zip(accumulate(counts), predict, strict=True)
        kept = [place for end, last in ends for place in range(end - last, end)]
        cache = _BatchCache(self._model.config, memories, counts, rows, bool(kept))
        try:
            logits = self._model(
                input_ids=inputs[0],
                position_ids=inputs[1],
                cache=cache,
                use_cache=True,
                logits_to_keep=torch.tensor(kept) if self.flexible else 1,
            ).logits.flatten(0, 1)[: len(kept)]
        except _AllStored:
            logits = None
        cache.hand_back()
        return logits


class OneByOne:
    """For any other architecture: the calls that `generate` would make."""

    shares_prefixes = flexible = False
    width = 1
    span = 1 << 30

    def __init__(self, model: Any) -> None:
        self._model = model

    def read(self, memories: list[Memory], tokens: list[list[int]], predict: list[int]) -> Any:
        (memory,), (unread,) = memories, tokens
        for piece in [[token] for token in unread] if memory.length else [unread]:
            output = self._model(
                input_ids=torch.tensor([piece], device=self._model.device),
                cache=memory.native,
                use_cache=True,
                logits_to_keep=1,
            )
            memory.native = output.cache
        memory.length += len(unread)
        return output.logits[:, -1]


@contextmanager
def reading(model: Any, reader: Batched | OneByOne) -> Iterator[None]:
    """Set the model up for `reader`. One that was being trained can be trained on afterwards."""
    training, batched = model.training, isinstance(reader, Batched)
    if batched:
        model.set_attn_implementation(_ATTENTION)
    try:
        with torch.inference_mode(), sdpa_kernel(_KERNELS), kernels.fast_linear_layers(model):
            model.eval()
            yield
    finally:
        model.train(training)
        if batched:
            model.set_attn_implementation("sdpa")


def reader_for(model: Any) -> Batched | OneByOne:
    rope = str(getattr(model.config, "rope_parameters", ""))
    depends_on_length = "dynamic" in rope or "longrope" in rope
    batched = model.config.model_type in BATCHED_TYPES and not depends_on_length
    return Batched(model) if batched else OneByOne(model)


class _AllStored(Exception):
    """Ends a pass at the last layer's keys and values, since the rest only makes logits."""


class _BatchCache(DynamicCache):
    """Several memories, presented to the model as one cache for one pass."""

    def __init__(
        self, config: Any, memories: list[Memory], counts: list[int], rows: list[int], predict: bool
    ) -> None:
        super().__init__(config=config)
        self._memories, self._counts = memories, counts
        self._last_layer = None if predict else len(self.layers) - 1
        for index in memories[0].linear:
            layers = [memories[row].linear[index] for row in rows]
            self.layers[index] = _with_states(
                layers[0], [torch.cat(parts) for parts in zip(*map(_states, layers), strict=True)]
            )

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        new = _by_sequence(torch.stack([keys, values], dim=1), self._counts)
        pasts = [memory.append(layer, own) for memory, own in zip(self._memories, new, strict=True)]
        if layer == self._last_layer:
            raise _AllStored
        return pasts, self._counts  # both go straight to `_attend`

    def hand_back(self) -> None:
        for row, memory in enumerate(self._memories):
            memory.length += self._counts[row]
            for index, layer in enumerate(self.layers):
                if isinstance(layer, LinearAttentionLayer):
                    own = [state[row : row + 1].clone() for state in _states(layer)]
                    memory.linear[index] = _with_states(layer, own)


def _states(layer: Any) -> tuple[Tensor, Tensor]:
    return layer.conv_states[0], layer.recurrent_states[0]


def _with_states(layer: Any, states: list[Tensor]) -> Any:
    layer = copy.copy(layer)
    layer.conv_states, layer.recurrent_states = {0: states[0]}, {0: states[1]}
    layer.cumulative_length_linear = layer.cumulative_length_linear.clone()
    return layer


def _by_sequence(batch: Tensor, counts: list[int]) -> Sequence[Tensor]:
    """Sequences have a row each, which padding may follow, or stand end to end in one."""
    return (
        torch.split(batch[0], counts, dim=-2) if len(batch) == 1 else batch[: len(counts)].unbind()
    )


def _attend(
    module: Any,
    query: Tensor,
    pasts: list[Tensor],
    counts: list[int],
    *_: Any,
    scaling: float,
    sliding_window: int | None = None,
    **__: Any,
) -> tuple[Tensor, None]:
    """Each sequence's queries attend to its own keys and values."""
    output = torch.zeros_like(query)
    parts = zip(_by_sequence(query, counts), pasts, _by_sequence(output, counts), strict=True)
    for queries, past, attended in parts:
        attended.copy_(kernels.attend(module, queries, past, scaling, sliding_window))
    return output.transpose(1, 2), None


AttentionInterface.register(_ATTENTION, _attend)
