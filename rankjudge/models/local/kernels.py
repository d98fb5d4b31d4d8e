"""Attention and matrix products, each in the way that is fastest on the processor at hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

_FEWEST_FOR_MATMUL = 32  # tokens
_TILE = 384  # rows of attention scores at a time, so that they stay in the processor's cache
_SMALLEST_FOR_ONEDNN = 1 << 23  # multiplications, below which its call costs more than it saves


def prefers_onednn(like: Any) -> bool:
    """torch multiplies fp32 with MKL, which leaves a fifth of an AMD processor's speed unused."""
    if like.device.type != "cpu" or like.dtype != torch.float32:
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
    key_heads, length = past.shape[1:3]
    if prefers_onednn(query) or (not window and _prefers_bf16_matmul(module, query)):
        return _attend_by_matmul(query * scaling, past, window)
    # Heads that share keys become more queries of one head, so no key is repeated.
    queries, mask = query.reshape(1, key_heads, -1, width), None
    if count > 1:
        mask = _mask(count, length, heads // key_heads, window, query.dtype, query.device)
    attended = scaled_dot_product_attention(queries, past[:1], past[1:], mask, scale=scaling)
    return attended.reshape(query.shape)


def _prefers_bf16_matmul(module: Any, query: Tensor) -> bool:
    """Without AMX, torch's fused CPU attention does not use the processor's bf16 instructions."""
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return False
    # Biased keys can give scores too large to hold in bf16.
    if query.shape[1] < _FEWEST_FOR_MATMUL or module.k_proj.bias is not None:
        return False
    processor = torch.cpu.get_capabilities()
    return bool(processor.get("avx512_bf16") and not processor.get("amx_bf16"))


def _attend_by_matmul(query: Tensor, past: Tensor, window: int | None) -> Tensor:
    heads, count, width = query.shape
    keys, values = past
    key_heads, length, _ = keys.shape
    group = heads // key_heads

    def weights(scores: Tensor, tokens: int) -> Tensor:
        if tokens > 1 or window:
            masked = scores.shape[-1] if window else tokens
            scores[..., -masked:] += _mask(tokens, masked, group, window, query.dtype, query.device)
        return torch.softmax(scores, -1, out=scores)

    if count < _FEWEST_FOR_MATMUL:
        scores = query.reshape(key_heads, -1, width) @ keys.mT
        return (weights(scores, count) @ values).view(query.shape)
    output, step = query.new_empty(query.shape), max(1, _TILE // group)
    for head in range(key_heads):
        own, own_keys = slice(head * group, (head + 1) * group), keys[head].contiguous()
        for start in range(0, count, step):
            tile, end = query[own, start : start + step], length - count + start + step
            scores = weights(_product(tile.reshape(-1, width), own_keys[:end]), tile.shape[1])
            attended = _product(scores, values[head, :end].T)
            output[own, start : start + step] = attended.view(tile.shape)
    return output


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
