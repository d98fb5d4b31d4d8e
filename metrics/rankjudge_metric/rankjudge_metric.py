"""The script that `evaluate.load` runs. It needs the rankjudge package."""

from rankjudge.metric import module


# Reached through its module: `evaluate` takes the first metric class that this script names.
class RankJudge(module.DiagnosisMetric):
    """Joint accuracy and Bradley-Terry Elo for LLM judges."""
