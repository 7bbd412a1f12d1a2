"""The one error that users see, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class CorateError(Exception):
    """A mistake in the input or the request. The message names the cause."""


def unknown(what: str, given: object, valid: Iterable[str]) -> CorateError:
    """Build the error for a name that is not among `valid`, offering the nearest one."""
    names = list(valid)
    nearest = get_close_matches(str(given), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f" Choose from: {', '.join(names[:30])}." if names else ""
    return CorateError(f"Unknown {what} {given!r}.{hint}{choices}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise CorateError(f"This needs {module}. Add it with: pip install 'corate[{extra}]'") from error
