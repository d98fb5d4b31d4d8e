import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from rankjudge.rating import arrays
from rankjudge.rating.fit import fit
from rankjudge.rating.simulate import simulate


def counts():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_a_fit_runs_on_one_thread_and_leaves_the_users_setting(monkeypatch):
    arrays._blas.cache_clear()  # other tests may have loaded a second BLAS since
    inverse, during = np.linalg.inv, set()
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: during.update(counts()) or inverse(matrix))
    with threadpool_limits(2, "blas"):
        before = counts()
        fit(simulate([1600, 1400], 50))
        assert during == {1 for _ in before} and counts() == before


def test_callers_that_overlap_restore_the_setting():
    first, second = arrays.one_thread(), arrays.one_thread()
    with threadpool_limits(2, "blas"):
        before = counts()
        first.__enter__()
        second.__enter__()
        limited = counts()
        first.__exit__(None, None, None)
        assert counts() == limited
        second.__exit__(None, None, None)
        assert counts() == before
