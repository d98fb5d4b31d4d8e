"""Gradient checkpointing in only as many layers as each example needs to fit."""

import math
from itertools import chain
from typing import Any

import torch

from rankjudge.models.local.loading import free_bytes
from rankjudge.probe.kernels import decoder_layers

_TRIAL_TOKENS = 384
_WORKING_LAYERS = 3  # room for a recomputed layer, its gradients and their temporaries
_USABLE = 0.85  # the allocator loses the rest to fragmentation


class Checkpointing:
    """Measures what a forward pass keeps for each token, and recomputes what would not fit."""

    def __init__(self, model: Any, memory_gb: float | None, processes: int) -> None:
        self._layers = decoder_layers(model)
        for layer in self._layers:
            layer.gradient_checkpointing = False
        self._layer_bytes = _kept_bytes(model) / _TRIAL_TOKENS / max(len(self._layers), 1)
        self._input_bytes = model.config.get_text_config().hidden_size * model.dtype.itemsize
        # Adapter weights come with a gradient and AdamW's two moments.
        fixed = sum(p.nbytes * (4 if p.requires_grad else 1) for p in model.parameters())
        # Main memory is shared: among the processes, and with the rest of the machine.
        free = free_bytes(model.device) / (1 if model.device.type == "cuda" else 2 * processes)
        self._room = _USABLE * min(free, memory_gb * 2**30 - fixed if memory_gb else free)

    def fit(self, tokens: int) -> None:
        for_layers = self._room / tokens - len(self._layers) * self._input_bytes
        kept = math.floor(for_layers / self._layer_bytes) - _WORKING_LAYERS
        # The last layers are kept: the backward pass frees them before it recomputes any other.
        for from_last, layer in enumerate(reversed(self._layers)):
            layer.gradient_checkpointing = from_last >= kept


def _kept_bytes(model: Any) -> int:
    """What a forward pass saves for the backward pass, apart from the weights."""
    kept: dict[int, torch.UntypedStorage] = {}

    def note(tensor: torch.Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    tokens = torch.zeros(1, _TRIAL_TOKENS, dtype=torch.long, device=model.device)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda packed: packed):
        model(input_ids=tokens, use_cache=False, logits_to_keep=1)
    for weight in chain(model.parameters(), model.buffers()):
        kept.pop(weight.untyped_storage().data_ptr(), None)
    total = sum(storage.nbytes() for storage in kept.values())
    kept.clear()
    return total
