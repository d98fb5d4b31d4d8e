"""Errors that are the user's to mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Bad input. The message names the cause; the command line prints it and exits 2."""


def check_count(option: str, count: int | None) -> None:
    """None means that the option was not given."""
    if count is not None and count < 1:
        raise InputError(f"{option} must be at least 1.")


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs `extra`."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra ({error}). "
            f'Run pip install ".[{extra}]" in a checkout, or "FILE.whl[{extra}]" for the wheel.'
        ) from error


def explain(error: "ValidationError") -> str:
    """Pydantic's findings on one line, without the values, which may be long or secret."""
    findings = []
    for finding in error.errors()[:5]:
        place = ".".join(str(part) for part in finding["loc"])
        message = finding["msg"].removeprefix("Value error, ")
        findings.append(f"{place}: {message}" if place else message)
    return "; ".join(findings)
