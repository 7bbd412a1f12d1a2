"""Facts about a request, as people write them."""

from collections.abc import Mapping
from typing import Any

from corate.data.ids import id_text
from corate.errors import CorateError
from corate.recommender.request.checks import as_list
from corate.wording import shown

Context = tuple[tuple[str, str], ...]  # each fact's column and value, by column


def _pair(text: Any) -> tuple[str, str]:
    if not isinstance(text, str) or "=" not in text:
        raise CorateError(f"context takes a column and its value, such as device=phone, not {shown(text)}.")
    name, _, value = text.partition("=")
    return name, value


def read_context(given: Any) -> Context:
    """Read {"device": "phone"}, "device=phone" or a list of those texts. A blank value says nothing."""
    pairs = given.items() if isinstance(given, Mapping) else map(_pair, as_list(given))
    facts = {str(name).strip(): id_text(value) for name, value in pairs if value is not None}
    return tuple(sorted((name, value) for name, value in facts.items() if value))
