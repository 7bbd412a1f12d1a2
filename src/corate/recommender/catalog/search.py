"""Finding items by what people type. It is plain Python and NumPy, since Polars' threads do not survive a fork."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corate.arrays import Ints
from corate.data.items import AVAILABLE, Items
from corate.imports import IMPORT_LOCK
from corate.kernels.rows import starts_of

Grades = NDArray[np.uint8]

_MOST_WORDS = 32
_MOST_CHARACTERS = 300  # of a cell or of what was typed
_TRAILING_ARTICLE = re.compile(r"^(.*?), (the|a|an|le|la|les|il|el|der|die|das)( *\(.*|:.*)?$", re.MULTILINE)
_YEAR = re.compile(r" *\(\d{4}\)$", re.MULTILINE)
_BRACKETS = re.compile(r" *\([^()\n]*\)")
_ARTICLE = re.compile(r"^(the|an?) ", re.MULTILINE)
_DROPPED = re.compile("[\u0300-\u036f'\u2019`]")  # accents and apostrophes
_PUNCTUATION = re.compile(r"[^\w\n ]|_")
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "&": " and "}
# How well a typed word matches, from worst to best. A word of an attribute is worth less than one of a title.
_TYPO, _INSIDE, _ATTRIBUTE_START, _ATTRIBUTE_WORD, _START, _WORD = range(1, 7)
_IN_ATTRIBUTE = np.array([0, _TYPO, _TYPO, 0, 0, _ATTRIBUTE_START, _ATTRIBUTE_WORD], np.uint8)


def _as_lines(texts: list[str | None]) -> str:
    """Join texts in lower case, so that one pass of a pattern serves them all."""
    return "\n".join(" ".join(text[:_MOST_CHARACTERS].split()) if text else "" for text in texts).casefold()


def _spoken(lines: str) -> str:
    """Spell titles as people say them: "matrix, the (1999)" becomes "the matrix (1999)"."""
    return _TRAILING_ARTICLE.sub(r"\2 \1\3", lines)


def _folded(lines: str) -> str:
    """Drop accents, and turn punctuation into spaces."""
    lines = _DROPPED.sub("", unicodedata.normalize("NFKD", lines).casefold())
    for letter, plain in _PLAIN_LETTERS.items():
        lines = lines.replace(letter, plain)
    return _PUNCTUATION.sub(" ", lines)


def _squashed(lines: str) -> str:
    return _folded(lines).replace(" ", "")


class _Exact:
    """Finds the lines that equal a text."""

    def __init__(self, lines: list[str | None] | list[str]) -> None:
        self.lines = lines
        self._last = dict(zip(lines, range(len(lines)), strict=True))

    @cached_property
    def _earlier(self) -> dict[str | None, list[int]]:
        earlier: dict[str | None, list[int]] = {}
        if len(self._last) < len(self.lines):
            for number, line in enumerate(self.lines):
                if self._last[line] != number:
                    earlier.setdefault(line, []).append(number)
        return earlier

    def find(self, text: str) -> list[int]:
        return [*self._earlier.get(text, ()), self._last[text]] if text and text in self._last else []


class Titles:
    """Finds a whole title, in ever looser spellings. Each spelling is indexed when it is first needed."""

    def __init__(self, titles: pl.Series) -> None:
        self._titles = titles
        self._indexes: dict[str, _Exact] = {}

    @cached_property
    def _written(self) -> _Exact:
        return _Exact(self._titles.to_list())

    @cached_property
    def spoken(self) -> str:
        return _spoken(_as_lines(self._titles.to_list()))

    @cached_property
    def words(self) -> "_Words":
        return _Words(self.spoken)

    def _spelling(self, name: str) -> str:
        if name == "whole":
            return self.spoken
        if name == "no year":
            return _YEAR.sub("", self.spoken)
        if name == "no brackets":
            return _BRACKETS.sub("", self.spoken)
        if name == "no article":
            return _ARTICLE.sub("", self._spelling("no brackets"))
        return _squashed(self._spelling(name.removeprefix("squashed ")))

    def _index(self, name: str) -> _Exact:
        if name not in self._indexes:
            self._indexes[name] = _Exact(self._spelling(name).split("\n"))
        return self._indexes[name]

    def matches(self, text: str, loosely: bool = True) -> Iterator[list[int]]:
        """Yield the items that have this title in each spelling, the strictest first."""
        yield self._written.find(text)
        if loosely:
            spoken = _spoken(_as_lines([text]))
            for name in ("whole", "no year", "no brackets", "no article"):
                yield self._index(name).find(spoken)
            # Without their punctuation, "Toy Story=3" and "1,2" would pass for other titles.
            is_wording = "=" not in text and any(map(str.isalpha, text))
            for name in ("whole", "no brackets", "no article") if is_wording else ():
                yield self._index(f"squashed {name}").find(_squashed(spoken))

    def nearest(self, text: str) -> list[int]:
        """Return the few items whose titles are spelled most like a text."""
        with IMPORT_LOCK:
            from rapidfuzz.fuzz import ratio
            from rapidfuzz.process import extract

        titles = self._index("no brackets").lines
        return [item for _, _, item in extract(_as_lines([text]), titles, scorer=ratio, score_cutoff=70, limit=3)]


class _Words:
    """An inverted index: for each distinct word of some lines, the lines that have it."""

    def __init__(self, lines: str) -> None:
        split = [line.split() for line in _folded(lines).split("\n")]
        self._number_of: dict[str, int] = {}
        words = np.array(
            [self._number_of.setdefault(w, len(self._number_of)) for line in split for w in line], np.int32
        )
        self._count, self._words = len(split), list(self._number_of)
        self._places = np.argsort(words, kind="stable")  # in the text, counted in words
        self._line_at = np.arange(len(split)).repeat(list(map(len, split)))
        self._indptr = starts_of(np.bincount(words, minlength=len(self._words)))
        self._joined = " ".join(self._words)
        self._starts = list(accumulate((len(word) + 1 for word in self._words), initial=0))

    def _having(self, words: list[int]) -> np.ndarray:
        return self._line_at[self._places_of(words)]

    def _places_of(self, words: list[int]) -> np.ndarray:
        numbers = np.array(words, np.intp)
        firsts, lengths = self._indptr[numbers], self._indptr[numbers + 1] - self._indptr[numbers]
        return self._places[np.arange(lengths.sum()) + np.repeat(firsts - starts_of(lengths)[:-1], lengths)]

    def _near(self, word: str) -> list[int]:
        """Return the words within one typo, or two for a long word. Numbers and short words have no typos."""
        with IMPORT_LOCK:
            from rapidfuzz.distance import OSA
            from rapidfuzz.process import extract

        if len(word) < 4 or word.isdecimal():
            return []
        most = 1 if len(word) < 9 else 2
        return [place for _, _, place in extract(word, self._words, scorer=OSA.distance, score_cutoff=most, limit=None)]

    def grades(self, word: str, typos: bool) -> Grades:
        """Grade how well each line matches a typed word."""
        inside: list[int] = []
        starting: list[int] = []
        for found in re.finditer(re.escape(word), self._joined):
            number = bisect_right(self._starts, found.start()) - 1
            (starting if self._starts[number] == found.start() else inside).append(number)
        grades = np.zeros(self._count, np.uint8)
        if typos:
            grades[self._having(self._near(word))] = _TYPO
        grades[self._having(inside)] = _INSIDE
        grades[self._having(starting)] = _START
        for cut in range(1, len(word)):  # "spiderman" is "spider man"
            if word[:cut] in self._number_of and word[cut:] in self._number_of:
                firsts, seconds = (self._places_of([self._number_of[half]]) for half in (word[:cut], word[cut:]))
                places = np.intersect1d(firsts + 1, seconds, assume_unique=True)
                lines = self._line_at[places]
                grades[lines[lines == self._line_at[places - 1]]] = _WORD
        if word in self._number_of:
            grades[self._having([self._number_of[word]])] = _WORD
        return grades


class Search:
    """Matches every typed word in an item's title or attributes, ignoring case, accents and punctuation."""

    def __init__(self, items: Items) -> None:
        self._items = items

    def inherit(self, old: "Search") -> None:
        """Share the index of the titles, if a change of the items has left them alone."""
        if self._items.titles is not None and self._items.titles is old._items.titles:
            self.titles = old.titles

    @cached_property
    def titles(self) -> Titles:
        """The titles, or else the ids."""
        items = self._items
        return Titles(items.ids.values.cast(pl.String) if items.titles is None else items.titles)

    @cached_property
    def _attribute_words(self) -> list[tuple[_Words, Ints]]:
        attributes = [self._items.attribute(name) for name in self._items.columns if name.casefold() != AVAILABLE]
        worded = [each for each in attributes if each.type in ("category", "tags", "text")]
        return [(_Words(_as_lines(list(each.cells))), each.codes) for each in worded]

    def _grades(self, words: list[str], typos: bool, in_attributes: bool) -> np.ndarray:
        """Return words × items."""
        grades = np.array([self.titles.words.grades(word, typos) for word in words])
        for index, codes in self._attribute_words if in_attributes else ():
            for own, word in zip(grades, words, strict=True):
                if (of_cells := index.grades(word, typos)).any():
                    np.maximum(own, _IN_ATTRIBUTE[of_cells].take(codes), out=own)
        return grades

    def find(self, text: str, user_counts: np.ndarray, in_attributes: bool = True) -> Ints:
        """Return the matches: exact titles, the exact id, and then by their worst and total grade, and by their users.

        A typo is allowed only where nothing matches without one.
        """
        exact = [
            item for found in self.titles.matches(text.strip()) for item in sorted(found, key=lambda i: -user_counts[i])
        ]
        if (by_id := self._items.find(text)) >= 0:
            exact.append(by_id)
        first = np.array(list(dict.fromkeys(exact)), np.int32)
        words = _folded(_spoken(_as_lines([text]))).split()[:_MOST_WORDS]
        if not words:
            return first
        grades = self._grades(words, False, in_attributes)
        if grades.min(axis=0).max() <= _INSIDE and not exact:
            grades = self._grades(words, True, in_attributes)
        worst = grades.min(axis=0)
        worst[first] = 0
        found = np.flatnonzero(worst)
        order = np.lexsort(
            (-user_counts[found], -grades[:, found].sum(axis=0, dtype=np.int32), -worst[found].astype(np.int32))
        )
        return np.concatenate([first, found[order]], dtype=np.int32)
