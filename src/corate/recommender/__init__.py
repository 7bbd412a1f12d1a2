"""Wraps any model. The only owner of ids, exclusions, ties, fallbacks and clipping."""

from corate.recommender.audience import History
from corate.recommender.core import Recommender, load

__all__ = ["History", "Recommender", "load"]
