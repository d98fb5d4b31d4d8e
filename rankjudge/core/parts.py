"""The fixed split of any source into a part to tune a judge on and a part to test it on."""

import hashlib
from typing import Literal, get_args

from rankjudge.core.errors import InputError

Part = Literal["tune", "holdout"]


def part_of(document: str | None, item_id: str) -> Part:
    """Half of all documents fall in each part, whatever else the source holds.

    `document` is the item's cluster, so twins stay together. The hash must never change: prompts
    have been tuned on one part.
    """
    first_byte = hashlib.sha256(f"part:{document or item_id}".encode()).digest()[0]
    return "tune" if first_byte < 128 else "holdout"


def check_part(part: object) -> None:
    """None stands for the whole source."""
    if part is not None and part not in get_args(Part):
        raise InputError(f"part must be tune or holdout, not {part!r}.")
