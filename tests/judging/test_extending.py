"""The manual's new protocol and new kind of judge work as printed."""

import re
import sys
from pathlib import Path
from types import ModuleType

import rankjudge
from rankjudge.judging.protocols import PROTOCOLS
from rankjudge.models.backends import BACKENDS
from tests.support.pairs import make_pairs
from tests.support.scripted import perfect_judge

MANUAL = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_one_class_and_one_registration_are_enough(monkeypatch):
    module = ModuleType("extension")
    monkeypatch.setitem(sys.modules, "extension", module)
    for table, name in ((PROTOCOLS, "reversed"), (BACKENDS, "shorter")):
        monkeypatch.setitem(table, name, None)  # so that the registration is undone
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.S)[1], vars(module))

    pairs = make_pairs(5)
    reversed_ = rankjudge.judge(pairs, perfect_judge, protocol="reversed")
    assert set(reversed_.matches["correct"].to_pylist()) == {1}
    assert set(reversed_.judgments["shown"].to_pylist()) == {"BA"}
    passed = rankjudge.judge(pairs, "shorter:9").matches["passed_a"].to_pylist()
    assert passed == [1, 1, 0, 0, 0]
