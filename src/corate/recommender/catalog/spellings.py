"""Other ways in which a title may write a typed word."""

import re

_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_ENGLISH = (
    "one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
)
_NUMERALS = list(zip(map(str, range(1, 21)), _ROMAN.split(), _ENGLISH.split(), strict=True))
_NUMERALS_OF = {word: numerals for numerals in _NUMERALS for word in numerals}
_SHORTEST_ABBREVIATION = 3


def same_number(word: str, is_first: bool) -> list[str]:
    """Return the other spellings of a number up to 20: "2", "ii" and "two".

    "I", "V" and "X" are numbers only after another word, as in "rocky v" but not in "x men".
    """

    def is_number(spelling: str) -> bool:
        return not (is_first and spelling in ("i", "v", "x"))

    if not is_number(word):
        return []
    return [other for other in _NUMERALS_OF.get(word, ()) if other != word and is_number(other)]


def abbreviation(word: str) -> str | None:
    """Drop the inner vowels, as a till does: "ground" becomes "grnd"."""
    short = word[0] + re.sub("[aeiou]", "", word[1:])
    return short if _SHORTEST_ABBREVIATION <= len(short) < len(word) else None
