"""Collaborative filtering: from a ratings file to explained recommendations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from corate import forks as forks  # its hooks must be in place before any fork
from corate.errors import CorateError

if TYPE_CHECKING:
    from corate.data.ratings import Ratings as Ratings
    from corate.evaluation.evaluate import evaluate as evaluate
    from corate.evaluation.study import study as study
    from corate.fitting import fit as fit
    from corate.kernels.pool import set_threads as set_threads
    from corate.models.als import ALS as ALS
    from corate.models.auto.model import Auto as Auto
    from corate.models.baseline import Baseline as Baseline
    from corate.models.ease import EASE as EASE
    from corate.models.factor.model import Factor as Factor
    from corate.models.neighbours.knn import KNN as KNN
    from corate.models.neighbours.knn import Textbook as Textbook
    from corate.models.neighbours.svd import SVD as SVD
    from corate.models.popular import Popular as Popular
    from corate.models.repeat import Repeat as Repeat
    from corate.models.trending import Trending as Trending
    from corate.reading.reader import read as read
    from corate.recommender import Recommender as Recommender
    from corate.recommender import load as load

__version__ = "0.3.0"

# Names load on first use, so that `corate --help` imports no heavy library.
_HOMES = {
    "ALS": "corate.models.als",
    "Auto": "corate.models.auto.model",
    "Baseline": "corate.models.baseline",
    "EASE": "corate.models.ease",
    "Factor": "corate.models.factor.model",
    "KNN": "corate.models.neighbours.knn",
    "Popular": "corate.models.popular",
    "Ratings": "corate.data.ratings",
    "Recommender": "corate.recommender",
    "Repeat": "corate.models.repeat",
    "SVD": "corate.models.neighbours.svd",
    "Textbook": "corate.models.neighbours.knn",
    "Trending": "corate.models.trending",
    "evaluate": "corate.evaluation",
    "fit": "corate.fitting",
    "load": "corate.recommender",
    "read": "corate.reading.reader",
    "set_threads": "corate.kernels.pool",
    "study": "corate.evaluation",
}
__all__ = ["CorateError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "spark":
        return import_module("corate.spark")
    if name not in _HOMES:
        raise AttributeError(f"module 'corate' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
