"""Judges that use no model. They guess the round and the type, always alike for one pair."""

from collections.abc import Callable, Mapping
from typing import Any

from rankjudge.core.conversations import answer_length
from rankjudge.core.errors import InputError
from rankjudge.core.text import digest

View = Mapping[str, Any]


def _longer(view: View, coin: int) -> int:
    first, second = answer_length(view["conversation_a"]), answer_length(view["conversation_b"])
    return coin if first == second else int(second > first)


_SIDE_RULES: dict[str, Callable[[View, int], int]] = {
    "random": lambda view, coin: coin,
    "first": lambda view, coin: 0,
    "longer": _longer,
}
BASELINES = tuple(f"baseline:{name}" for name in _SIDE_RULES)


def baseline_verdict(name: str, view: View) -> str:
    """`view` needs only `pair_id` and the two conversations."""
    return "AB"[_side_rule(name)(view, _chance(name, view) % 2)]


def baseline(name: str) -> Callable[[View], dict[str, Any]]:
    _side_rule(name)

    def diagnose(view: View) -> dict[str, Any]:
        chance, round_index = divmod(_chance(name, view) // 2, view["n_rounds"])
        types = view["failure_types"]
        return {
            "flawed_round": round_index + 1,
            "failure_type": types[chance % len(types)].name,
            "verdict": baseline_verdict(name, view),
        }

    return diagnose


def _side_rule(name: str) -> Callable[[View, int], int]:
    if name not in _SIDE_RULES:
        raise InputError(f"There is no baseline:{name}. Choose from {', '.join(BASELINES)}.")
    return _SIDE_RULES[name]


def _chance(name: str, view: View) -> int:
    return int(digest([name, view["pair_id"]]), 16)
