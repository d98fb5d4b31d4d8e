"""Ways to a quicker command. They affect the whole process, so the Python interface has none."""

import gc
import sys


def collect_less_often() -> None:
    """Imports make many objects and no garbage, which by default Python keeps looking for."""
    gc.set_threshold(50_000)


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def spare_pandas() -> None:
    """Arrow imports pandas, a quarter of a short command's time, to ask if a list is a Series.

    Having once failed to find it, Arrow stops asking, and imports it only when told to use it.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, hiding := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(hiding)
