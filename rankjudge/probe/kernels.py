"""Compiled decoder layers, in place only while an adapter trains."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, silu, softplus
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.models.qwen3_5.modeling_qwen3_5 import (
    Qwen3_5GatedDeltaNet,
    torch_chunk_gated_delta_rule,
)


def decoder_layers(model: Any) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]


def compile_layers(model: Any, undo: ExitStack) -> None:
    """Block by block, so that all layers of a kind share one compilation."""

    def replace(module: Any, forward: Callable[..., Any]) -> None:
        module.forward = forward
        undo.callback(delattr, module, "forward")

    compiled = partial(torch.compile, dynamic=True)
    for layer in decoder_layers(model):
        for block in layer.children():
            if type(block) is Qwen3_5GatedDeltaNet:
                replace(block, partial(_delta_net, block, compiled(_project), compiled(_read_out)))
            else:
                replace(block, compiled(block.forward))


def _delta_net(block: Any, project: Any, read_out: Any, hidden_states: Tensor, **_: Any) -> Any:
    """Qwen3.5's linear attention, compiled on both sides of flash-linear-attention's kernel."""
    query, key, value, decay, beta, gate = project(block, hidden_states)
    read, _state = torch_chunk_gated_delta_rule(
        query, key, value, g=decay, beta=beta, use_qk_l2norm_in_kernel=True
    )
    return read_out(block, read, gate)


def _project(block: Any, inputs: Tensor) -> tuple[Tensor, ...]:
    # The short convolution as a sum of shifts, which fuses and needs no transposed copy.
    length, reach, taps = inputs.shape[1], block.conv_kernel_size, block.conv1d.weight[:, 0]
    padded = pad(block.in_proj_qkv(inputs), (0, 0, reach - 1, 0))
    shifts = [padded[:, at : at + length].float() * taps[:, at] for at in range(reach)]
    mixed = silu(sum(shifts[1:], shifts[0])).to(padded.dtype)
    query, key, value = torch.tensor_split(mixed, [block.key_dim, 2 * block.key_dim], -1)
    return (
        query.reshape(1, length, block.num_k_heads, -1).contiguous(),
        key.reshape(1, length, block.num_k_heads, -1).contiguous(),
        value.reshape(1, length, block.num_v_heads, -1).contiguous(),
        -block.A_log.float().exp() * softplus(block.in_proj_a(inputs).float() + block.dt_bias),
        block.in_proj_b(inputs).sigmoid(),
        block.in_proj_z(inputs),
    )


def _read_out(block: Any, read: Tensor, gate: Tensor) -> Any:
    return block.out_proj(block.norm(read, gate.view(read.shape)).flatten(2))
