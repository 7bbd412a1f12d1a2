"""Which model is best on some data: splits, metrics, sweeps, the overlap-weighting study and reports."""

from corate.evaluation.choice import choose
from corate.evaluation.contest import evaluate
from corate.evaluation.overlap import study

__all__ = ["choose", "evaluate", "study"]
