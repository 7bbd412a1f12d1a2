"""`corate compile`, and the processes that shorten a first run."""

import sys

from corate.progress import log

# Modules of kernels that a command needs late enough for another process to be done with them by then.
_FOR_LISTS = (
    "linear.factor",
    "lists.topn",
    "signals.features",
    "signals.candidates",
    "signals.history",
    "linear.factor_residuals",
    "lists.listing",
    "signals.links",
    "linear.lowrank",
    "signals.content",
    "signals.recency",
    "products",
)
_FOR_EVALUATION = (
    "neighbourhood.estimate",
    "lists.topn",
    "linear.factor",
    "products",
    "linear.factor_residuals",
    "linear.lowrank",
    "linear.gram",
    "linear.conjugate",
    *_FOR_LISTS,
)


def compile() -> None:
    """Compile every kernel now, as when building an image, so that no later command has to."""
    from corate.kernels import ahead, cache

    ahead.compile_all()
    log.info("The kernels are in %s. To share them with another user, set NUMBA_CACHE_DIR for both.", cache.folder())


def compile_beside() -> None:
    """Have the idle cores compile what this command will probably need later."""
    from corate.kernels import ahead

    if sys.argv[1] == "compile":
        ahead.compile_beside(ahead.modules()[::-1])
    else:
        names = _FOR_EVALUATION if sys.argv[1] == "evaluate" else _FOR_LISTS
        ahead.compile_beside(list(dict.fromkeys(names)))
