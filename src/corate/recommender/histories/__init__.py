"""What people have done: stored at the fit, or given with a question."""

from corate.recommender.histories.history import History
from corate.recommender.histories.values import checked_value

__all__ = ["History", "checked_value"]
