"""Running the model on several sequences at once, without padding.

Each sequence keeps its own keys, values and linear-attention state, and attends to them alone.
Only the layers without memory see the batch.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, DynamicCache
from transformers.cache_utils import LinearAttentionLayer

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
_ATTENTION = "rankjudge_unpadded"
# cuDNN is left out: it plans anew for every length, and each decoding step has another.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_FEWEST_FOR_MATMUL = 32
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
            _, heads, _, width = keys_values.shape
            grown = keys_values.new_empty(2, heads, end + _HEADROOM, width)
            if buffer is not None:
                grown[:, :, : self.length] = buffer[:, :, : self.length]
            buffer = self.keys_values[layer] = grown
        buffer[:, :, self.length : end] = keys_values
        return buffer[:, :, :end]

    def fork(self) -> "Memory":
        # The views have no room to spare, so the fork's first `append` copies them.
        views = {layer: past[:, :, : self.length] for layer, past in self.keys_values.items()}
        return Memory(self.length, views, copy.deepcopy(self.linear))

    @property
    def size(self) -> int:
        """In bytes."""
        states = [state for layer in self.linear.values() for state in _states(layer)]
        return sum(tensor.nbytes for tensor in [*self.keys_values.values(), *states])


class Batched:
    shares_prefixes = True

    def __init__(self, model: Any) -> None:
        self._model = model
        on_cpu = model.device.type == "cpu"
        self.width = 16 if on_cpu else 32  # sequences decoded together
        self.span = 256 if on_cpu else 4096  # prompt tokens read in one pass

    def read(self, memories: list[Memory], tokens: list[list[int]], predict: bool) -> Any:
        """Feed each sequence equally many tokens. With `predict`, return its next logits."""
        count = len(tokens[0])
        # Kernels round differently for different shapes, so a decoding step always has the same.
        rows = list(range(len(memories))) + [0] * (self.width - len(memories) if count == 1 else 0)
        device, config = self._model.device, self._model.config
        starts = torch.tensor([[memories[row].length] for row in rows])
        cache = _BatchCache(config, memories, rows, predict)
        try:
            logits = self._model(
                input_ids=torch.tensor([tokens[row] for row in rows], device=device),
                position_ids=(starts + torch.arange(count)).to(device),
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            ).logits[: len(memories), -1]
        except _AllStored:
            logits = None
        cache.hand_back(count)
        return logits


class OneByOne:
    """For any other architecture: the calls that `generate` would make."""

    shares_prefixes = False
    width = 1
    span = 1 << 30

    def __init__(self, model: Any) -> None:
        self._model = model

    def read(self, memories: list[Memory], tokens: list[list[int]], predict: bool) -> Any:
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
        with torch.inference_mode(), sdpa_kernel(_KERNELS):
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

    def __init__(self, config: Any, memories: list[Memory], rows: list[int], predict: bool) -> None:
        super().__init__(config=config)
        self._memories = memories
        self._last_layer = None if predict else len(self.layers) - 1
        for index in memories[0].linear:
            layers = [memories[row].linear[index] for row in rows]
            self.layers[index] = _with_states(
                layers[0], [torch.cat(parts) for parts in zip(*map(_states, layers), strict=True)]
            )

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        new = torch.stack([keys, values], dim=1)
        pasts = [memory.append(layer, new[row]) for row, memory in enumerate(self._memories)]
        if layer == self._last_layer:
            raise _AllStored
        return pasts, None  # both go straight to `_attend`

    def hand_back(self, count: int) -> None:
        for row, memory in enumerate(self._memories):
            memory.length += count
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


def _attend(
    module: Any,
    query: Tensor,
    pasts: list[Tensor],
    *_: Any,
    scaling: float,
    sliding_window: int | None = None,
    **__: Any,
) -> tuple[Tensor, None]:
    """Causal attention of each row's queries over that row's own keys and values."""
    _rows, heads, count, width = query.shape
    output = query.new_zeros(query.shape)
    for row, past in enumerate(pasts):
        if sliding_window:
            past = past[:, :, -(sliding_window + count - 1) :]
        if count >= _FEWEST_FOR_MATMUL and not sliding_window and _prefers_matmul(module, query):
            _attend_by_matmul(query[row], past, scaling, output[row])
            continue
        # Heads that share keys become more queries of one head, so no key is repeated.
        queries = query[row].reshape(1, past.shape[1], -1, width)
        mask = None
        if count > 1:
            group = heads // past.shape[1]
            mask = _mask(count, past.shape[2], group, sliding_window, query.dtype, query.device)
        attended = scaled_dot_product_attention(queries, past[:1], past[1:], mask, scale=scaling)
        output[row] = attended.reshape(heads, count, width)
    return output.transpose(1, 2), None


def _prefers_matmul(module: Any, query: Tensor) -> bool:
    """Without AMX, torch's fused CPU attention does not use the processor's bf16 instructions."""
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return False
    if module.k_proj.bias is not None:  # biased keys can give scores too large to hold in bf16
        return False
    processor = torch.cpu.get_capabilities()
    return bool(processor.get("avx512_bf16") and not processor.get("amx_bf16"))


def _attend_by_matmul(query: Tensor, past: Tensor, scaling: float, output: Tensor) -> None:
    """One key head at a time, so that its scores stay in the processor's cache."""
    _, key_heads, length, width = past.shape
    heads, count, _ = query.shape
    future = _mask(count, count, heads // key_heads, None, query.dtype, query.device)
    queries = (query * scaling).reshape(key_heads, -1, width)
    outputs = output.view(queries.shape)
    scores = query.new_empty(queries.shape[1], length)
    for head in range(key_heads):
        torch.mm(queries[head], past[0, head].T, out=scores)
        scores[:, -count:] += future
        torch.mm(torch.softmax(scores, -1, out=scores), past[1, head], out=outputs[head])


@lru_cache(maxsize=2)
def _mask(
    count: int,
    length: int,
    group: int,
    window: int | None,
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    positions = torch.arange(length, device=device)
    age = positions[-count:, None] - positions
    mask = torch.zeros(count, length, dtype=dtype, device=device)
    return mask.masked_fill_((age < 0) | (age >= (window or length)), -torch.inf).repeat(group, 1)


AttentionInterface.register(_ATTENTION, _attend)
