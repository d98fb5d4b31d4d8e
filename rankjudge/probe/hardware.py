"""The device that a recipe needs, and the processes that `accelerate launch` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rankjudge.core.errors import InputError, needs_extra
from rankjudge.probe.recipe import Recipe

if TYPE_CHECKING:
    from accelerate import PartialState


def check_hardware(recipe: Recipe) -> None:
    """Refuse before anything is downloaded."""
    with needs_extra("train", "The probe"):
        import torch
    if recipe.device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"This recipe trains {recipe.model} on a CUDA GPU, and there is none here. "
            "Add --recipe cpu for a small probe on a laptop, or --dry-run to see the plan."
        )
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if recipe.batch_size % processes:
        raise InputError(
            f"A batch of {recipe.batch_size} cannot be shared among {processes} processes. "
            "Launch a number that divides it, or change batch_size in a recipe of your own."
        )


@contextmanager
def join_processes(recipe: Recipe) -> Iterator["PartialState"]:
    with needs_extra("train", "The probe"):
        from accelerate import PartialState

    processes = PartialState(cpu=recipe.device == "cpu")
    yield processes
    processes.wait_for_everyone()
