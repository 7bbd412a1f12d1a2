"""Wraps any model. The only owner of ids, modes, filters, rules, ties, fallbacks and clipping.

`Recommender` is the public face. Behind it, every list takes one way through the `Pipeline`:
a `Request`, the model's scores, the rules, and a `RankedList`.
"""

from corate.recommender.core import Recommender, load, of_parts, pipeline_of
from corate.recommender.histories import History
from corate.recommender.pipeline import Pipeline
from corate.recommender.ranking.ranked import RankedList
from corate.recommender.request.query import Query
from corate.recommender.request.request import Request

__all__ = ["History", "Pipeline", "Query", "RankedList", "Recommender", "Request", "load", "of_parts", "pipeline_of"]
