"""What the estimators share: array types, the Elo scale, a few operations and one BLAS thread."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

ELO_PER_LOGIT = 400 / math.log(10)
ELO_CENTRE = 1500.0


def sigmoid(logit: Floats) -> Floats:
    odds_against: Floats = np.exp(-np.maximum(logit, -700))
    return 1 / (1 + odds_against)


def row_sums(rows: Floats | Flags) -> Floats:
    """On short rows this takes a third of the time of `sum`."""
    return np.asarray(np.einsum("ij->i", rows.astype(np.float32) if rows.dtype == bool else rows))


def laplacian(links: Floats) -> Floats:
    """The information that symmetric links between judges give. Their diagonal has no effect."""
    information = -links
    np.fill_diagonal(information, 0)
    np.fill_diagonal(information, -information.sum(axis=1))
    return information


def distinct_rows(rows: NDArray[np.integer]) -> tuple[Indices, Indices]:
    """A number for each row that only its equals share, and where to find a row of each number."""
    whole = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    if whole.itemsize <= 8:  # numbers sort several times as quickly
        whole = whole.astype("V8").view(np.uint64)
    _, example, number = np.unique(whole, return_index=True, return_inverse=True)
    return number, example


def merge_ties(elo: Floats) -> Floats:
    """Make ratings equal that only rounding error tells apart."""
    order = np.argsort(elo)
    ascending = elo[order]
    starts = np.ones(len(elo), dtype=bool)
    starts[1:] = ~(ascending[1:] - ascending[:-1] <= 1e-6)  # NaN stays NaN
    merged = np.empty_like(elo)
    merged[order] = ascending[starts][np.cumsum(starts) - 1]
    return merged


_lock, _limit, _callers = Lock(), ExitStack(), 0


@contextmanager
def one_thread() -> Iterator[None]:
    """On matrices of our size threads gain little, and they stall when a core is busy.

    The limit holds for the whole process, so the last caller to leave is the one to lift it.
    """
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_blas().limit(limits=1))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
