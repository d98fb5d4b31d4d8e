"""Joint correctness as a reward for reinforcement learning."""

from collections.abc import Mapping, Sequence
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.core.records import DIAGNOSIS, LABEL_COLUMNS
from rankjudge.judging.judges import Reading
from rankjudge.metric.matches import scored_replies
from rankjudge.metric.predictions import Said
from rankjudge.metric.references import REFERENCE_COLUMNS, checked_labels, label_types
from rankjudge.readers.taxonomy_files import default_taxonomy, fitted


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
    given = {name: list(columns[name]) for name in REFERENCE_COLUMNS if name in columns}
    labels = checked_labels(given, taxonomy)
    for name, column in LABEL_COLUMNS.items():
        if labels[column].null_count:
            raise InputError(f"joint_reward needs whole labels, but a {name} is empty.")
    taxonomy = fitted(taxonomy, label_types(labels))
    replies: list[Said] = [*map(_reply, completions)]
    matches = scored_replies("policy", replies, labels, taxonomy, Reading(answers="diagnosis"))
    return list(matches["correct"].to_pylist())


def _reply(completion: str | Sequence[Mapping[str, Any]]) -> str:
    if isinstance(completion, str):
        return completion
    said = [turn.get("content") for turn in completion if turn.get("role") != "tool"]
    return (said[-1] or "") if said else ""
