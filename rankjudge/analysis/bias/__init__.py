"""Probing one judge for position bias, verbosity bias and self-enhancement."""

from rankjudge.analysis.bias.run import BiasResult, measure_bias

__all__ = ["BiasResult", "measure_bias"]
