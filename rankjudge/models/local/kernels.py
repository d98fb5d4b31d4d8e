"""Attention and matrix products, each in the way that is fastest on the processor at hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

_MANY = 32  # tokens of one sequence in a pass
_TILE = 128  # tokens whose attention is worked out together
_SMALLEST_FOR_ONEDNN = 1 << 23  # multiplications, below which its call costs more than it saves


def prefers_onednn(like: Any) -> bool:
    """torch multiplies fp32 with MKL, which leaves a fifth of an AMD processor's speed unused."""
    if like.dtype != torch.float32 or like.device.type != "cpu":
        return False
    return _is_amd() and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


@lru_cache
def _is_amd() -> bool:
    return bool(torch.cpu.get_capabilities().get("sse4a"))


@contextmanager
def fast_linear_layers(model: Any) -> Iterator[None]:
    layers = [
        layer
        for layer in model.modules()
        if type(layer) is torch.nn.Linear
        and "forward" not in vars(layer)
        and prefers_onednn(layer.weight)
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(_product, weight=layer.weight, bias=layer.bias)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear`, as a convolution where that is faster: only so does oneDNN use its best kernels."""
    width = inputs.shape[-1]
    count = inputs.numel() // width
    if count < 4 or count * weight.numel() < _SMALLEST_FOR_ONEDNN or not prefers_onednn(inputs):
        return linear(inputs, weight, bias)
    rows = inputs.reshape(count, width)
    # The filters are rearranged at each call, so a few rows take that part from the weight.
    swap = 3 * count < width and count < len(weight)
    outputs = _convolve(weight, rows).T.contiguous() if swap else _convolve(rows, weight)
    return (outputs if bias is None else outputs.add_(bias)).view(*inputs.shape[:-1], -1)


def _convolve(pixels: Tensor, filters: Tensor) -> Tensor:
    """`pixels @ filters.T`. With channels last, an image is laid out as a matrix is."""
    image = pixels.contiguous().view(1, len(pixels), 1, -1).permute(0, 3, 1, 2)
    kernel = filters.contiguous().view(len(filters), 1, 1, -1).permute(0, 3, 1, 2)
    return torch.mkldnn_convolution(image, kernel, None, (0, 0), (1, 1), (1, 1), 1)[0, :, :, 0].T


def new_keys_values(like: Tensor, length: int) -> Tensor:
    """Room for `length` tokens, as [2, heads, tokens, width]."""
    _, heads, _, width = like.shape
    if prefers_onednn(like):  # a few queries then read them twice as fast
        return like.new_empty(2, heads, width, length).mT
    return like.new_empty(2, heads, length, width)


def attend(module: Any, query: Tensor, past: Tensor, scaling: float, window: int | None) -> Tensor:
    """Causal attention of [heads, tokens, width] queries, for the last tokens of `past`."""
    heads, count, width = query.shape
    if window:
        past = past[:, :, -(window + count - 1) :]
    if count == 1 and not prefers_onednn(query):  # most calls, for which a GPU waits on Python
        return _attend_fused(query, past, None, scaling)
    _, key_heads, length, _ = past.shape

    # Heads that share keys become more queries of one head, so no key is repeated.
    def mask(tokens: int, keys: int) -> Tensor:
        return _mask(tokens, keys, heads // key_heads, window, query.dtype, query.device)

    if _prefers_matmul(module, query, window):
        queries = (query * scaling).reshape(key_heads, -1, width)
        future = mask(count, length if window else count) if count > 1 else None
        # Many queries go one key head at a time, so that its scores stay in the processor's cache.
        together = key_heads if count < _MANY else 1
        parts = zip(*(part.split(together) for part in (queries, *past)), strict=True)
        attended = [_attend_by_matmul(q, k, v, future) for q, k, v in parts]
        return torch.cat(attended).view(query.shape)
    if not prefers_onednn(query):
        return _attend_fused(query, past, mask(count, length), scaling)
    past, end, outputs = past.contiguous(), length - count, []
    for tile in torch.split(query, _TILE, dim=1):  # each skips the keys that come after it
        end += tile.shape[1]
        future = mask(tile.shape[1], length)[:, -end:]
        outputs.append(_attend_fused(tile, past[:, :, :end], future, scaling))
    return torch.cat(outputs, dim=1)


def _attend_fused(query: Tensor, past: Tensor, mask: Tensor | None, scaling: float) -> Tensor:
    shape, (keys, values) = query.shape, past.chunk(2)
    queries = query.reshape(1, keys.shape[1], -1, shape[2])
    return scaled_dot_product_attention(queries, keys, values, mask, scale=scaling).reshape(shape)


def _prefers_matmul(module: Any, query: Tensor, window: int | None) -> bool:
    if query.shape[1] < _MANY:
        return prefers_onednn(query)
    if window or query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return False
    if module.k_proj.bias is not None:  # biased keys can give scores too large to hold in bf16
        return False
    # Without AMX, torch's fused CPU attention does not use the processor's bf16 instructions.
    processor = torch.cpu.get_capabilities()
    return bool(processor.get("avx512_bf16") and not processor.get("amx_bf16"))


def _attend_by_matmul(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    scores = queries @ keys.mT
    if mask is not None:
        scores[..., -mask.shape[1] :] += mask
    return torch.softmax(scores, -1, out=scores) @ values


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
