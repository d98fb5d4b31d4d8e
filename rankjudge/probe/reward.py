"""Joint correctness as a reward for reinforcement learning."""

from collections.abc import Mapping, Sequence
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.records import DIAGNOSIS
from rankjudge.judging.answers import AnswerReader
from rankjudge.metric.inputs import LABELS
from rankjudge.metric.matches import checked_labels, scored_replies
from rankjudge.readers.taxonomy_files import default_taxonomy


def joint_reward(
    completions: Sequence[str | Sequence[Mapping[str, Any]]], **columns: Any
) -> list[float]:
    """1 for each completion whose verdict, round and failure type are all right, and else 0.

    Pass it to TRL's `GRPOTrainer` as `reward_funcs`. The dataset needs the columns `verdict`,
    `flawed_round` and `failure_type`, which the trainer hands over by name.
    """
    for name in DIAGNOSIS:
        if name not in columns or len(columns[name]) != len(completions):
            raise InputError(
                f"joint_reward needs one {name} for each completion. Keep that column in the "
                "dataset, and leave remove_unused_columns off."
            )
    if not completions:
        return []
    taxonomy = default_taxonomy()
    given = {name: list(columns.get(name, [None] * len(completions))) for name in LABELS}
    labels = checked_labels(given, taxonomy)
    reader = AnswerReader(taxonomy.covering(labels["failure_type"].to_pylist()).type_names)
    matches = scored_replies("policy", list(map(_reply, completions)), labels, reader, None)
    return list(matches["correct"].to_pylist())


def _reply(completion: str | Sequence[Mapping[str, Any]]) -> str:
    if isinstance(completion, str):
        return completion
    said = [turn.get("content") for turn in completion if turn.get("role") != "tool"]
    return (said[-1] or "") if said else ""
