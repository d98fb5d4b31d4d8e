"""Find out which LLM judge to trust."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rankjudge.analysis.bias import measure_bias as measure_bias
    from rankjudge.core.errors import InputError as InputError
    from rankjudge.generation.discovery.run import discover as discover
    from rankjudge.generation.run import build as build
    from rankjudge.judging.judges import Judge as Judge
    from rankjudge.judging.jury_search import best_jury as best_jury
    from rankjudge.judging.run import judge as judge
    from rankjudge.leaderboard import rate as rate
    from rankjudge.leaderboard.gate import compare as compare
    from rankjudge.metric.prompts import judge_messages as judge_messages
    from rankjudge.metric.scoring import score as score
    from rankjudge.models.spec import Model as Model
    from rankjudge.probe.reward import joint_reward as joint_reward
    from rankjudge.release.make import make_release as make_release
    from rankjudge.release.publish import publish_dataset as publish_dataset
    from rankjudge.release.recipe import run_recipe as run_recipe

STARTER = str(Path(__file__).with_name("starter"))

# The folder that holds metrics/, spaces/ and training/: a wheel's copy, or the checkout.
_IN_WHEEL = Path(__file__).with_name("project")
PROJECT_FILES = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[1]

METRIC = str(PROJECT_FILES / "metrics" / "rankjudge_metric")

# Loaded on first use, so that no command pays for another's imports.
_EXPORTS = {
    "InputError": "rankjudge.core.errors",
    "Judge": "rankjudge.judging.judges",
    "Model": "rankjudge.models.spec",
    "best_jury": "rankjudge.judging.jury_search",
    "build": "rankjudge.generation.run",
    "compare": "rankjudge.leaderboard.gate",
    "discover": "rankjudge.generation.discovery.run",
    "judge": "rankjudge.judging.run",
    "make_release": "rankjudge.release.make",
    "measure_bias": "rankjudge.analysis.bias",
    "publish_dataset": "rankjudge.release.publish",
    "judge_messages": "rankjudge.metric.prompts",
    "joint_reward": "rankjudge.probe.reward",
    "rate": "rankjudge.leaderboard",
    "run_recipe": "rankjudge.release.recipe",
    "score": "rankjudge.metric.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'rankjudge' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
