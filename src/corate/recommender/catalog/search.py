"""Finding items by what people type. It is plain Python and NumPy, since Polars' threads do not survive a fork."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from corate.arrays import Ints
from corate.data.items import Items
from corate.data.stock import is_about_stock
from corate.imports import IMPORT_LOCK
from corate.kernels.rows import starts_of
from corate.recommender.catalog.spellings import abbreviation, same_number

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
_INSIDE, _ATTRIBUTE_START, _ATTRIBUTE_WORD, _START, _WORD = range(1, 6)
_IN_ATTRIBUTE = np.array([0, _INSIDE, 0, 0, _ATTRIBUTE_START, _ATTRIBUTE_WORD], np.uint8)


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

    def __len__(self) -> int:
        return self._count

    def _having(self, words: list[int]) -> np.ndarray:
        return self._line_at[self._places_of(words)]

    def _places_of(self, words: list[int]) -> np.ndarray:
        numbers = np.array(words, np.intp)
        firsts, lengths = self._indptr[numbers], self._indptr[numbers + 1] - self._indptr[numbers]
        return self._places[np.arange(lengths.sum()) + np.repeat(firsts - starts_of(lengths)[:-1], lengths)]

    def _known(self, words: list[str]) -> list[int]:
        return [self._number_of[word] for word in words if word in self._number_of]

    def lines_with(self, word: str) -> np.ndarray:
        return self._having(self._known([word]))

    def near(self, word: str) -> list[str]:
        """Return a word's abbreviation, and the words within one typo, or two for a long word.

        Numbers and short words have neither.
        """
        with IMPORT_LOCK:
            from rapidfuzz.distance import OSA
            from rapidfuzz.process import extract

        if len(word) < 4 or word.isdecimal():
            return []
        most_typos = 1 if len(word) < 9 else 2
        found = extract(word, self._words, scorer=OSA.distance, score_cutoff=most_typos, limit=None)
        near = [other for other, _, _ in found if other != word]
        short = abbreviation(word)
        return [short, *near] if short and short in self._number_of else near

    def grades(self, word: str, is_first: bool) -> Grades:
        """Grade how well each line matches a typed word."""
        inside: list[int] = []
        starting: list[int] = []
        for found in re.finditer(re.escape(word), self._joined):
            number = bisect_right(self._starts, found.start()) - 1
            if self._starts[number] == found.start():
                starting.append(number)
            elif not (word.isdecimal() and self._words[number].isdecimal()):  # 1972 is no match for 2
                inside.append(number)
        grades = np.zeros(self._count, np.uint8)
        grades[self._having(inside)] = _INSIDE
        grades[self._having(starting)] = _START
        for cut in range(1, len(word)):  # "spiderman" is "spider man"
            if word[:cut] in self._number_of and word[cut:] in self._number_of:
                firsts, seconds = (self._places_of([self._number_of[half]]) for half in (word[:cut], word[cut:]))
                places = np.intersect1d(firsts + 1, seconds, assume_unique=True)
                lines = self._line_at[places]
                grades[lines[lines == self._line_at[places - 1]]] = _WORD
        grades[self._having(self._known([word, *same_number(word, is_first)]))] = _WORD
        return grades


class Matches(NamedTuple):
    items: Ints  # the best first
    searched_for: str | None = None  # the words that these match, if a typed word was changed


def _distinct(items: list[int]) -> Ints:
    return np.array(list(dict.fromkeys(items)), np.int32)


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
        attributes = [self._items.attribute(name) for name in self._items.columns if not is_about_stock(name)]
        worded = [each for each in attributes if each.type in ("category", "tags", "text")]
        return [(_Words(_as_lines(list(each.cells))), each.codes) for each in worded]

    def _grades(self, words: list[str], in_attributes: bool) -> Grades:
        """Return words × items."""
        grades = np.array([self.titles.words.grades(word, place == 0) for place, word in enumerate(words)])
        for index, codes in self._attribute_words if in_attributes else ():
            for place, word in enumerate(words):
                of_cells = index.grades(word, place == 0)
                if of_cells.any():
                    np.maximum(grades[place], _IN_ATTRIBUTE[of_cells].take(codes), out=grades[place])
        # Titles leave out what their category says, so "lean beef" is as well met by "Lean" in the category "Beef".
        has_title_word = (grades == _WORD).any(axis=0)
        grades[(grades == _ATTRIBUTE_WORD) & has_title_word] = _WORD
        return grades

    def _titled(self, text: str, popularity: np.ndarray) -> list[int]:
        """Return the items with this whole title, the strictest spelling first."""
        titled = []
        for found in self.titles.matches(text.strip()):
            titled += sorted(found, key=lambda item: -popularity[item])
        return titled

    def _replacements(self, word: str, in_attributes: bool) -> tuple[list[str], Ints]:
        """Return the words that may have been meant, and for each item the place of one that it has, or -1."""
        replacements: list[str] = []
        of_items = np.full(len(self._items), -1, np.int32)
        for index, codes in [(self.titles.words, None), *(self._attribute_words if in_attributes else ())]:
            of_lines = np.full(len(index), -1, np.int32)
            for other in reversed(index.near(word)):  # so the likeliest is written last
                of_lines[index.lines_with(other)] = len(replacements)
                replacements.append(other)
            of_items = np.where(of_items >= 0, of_items, of_lines if codes is None else of_lines.take(codes))
        return replacements, of_items

    def _corrected(self, words: list[str], grades: Grades, popularity: np.ndarray, in_attributes: bool) -> list[str]:
        """Change as few words as it takes to match an item, and of such items the most popular. Or change none."""
        replacements, places = zip(*(self._replacements(word, in_attributes) for word in words), strict=True)
        is_matched = grades > 0
        candidates = np.flatnonzero((is_matched | (np.array(places) >= 0)).all(axis=0))
        if not len(candidates):
            return words
        words_kept = is_matched[:, candidates].sum(axis=0)
        best = candidates[np.lexsort((-popularity[candidates], -words_kept))[0]]
        return [word if is_matched[at, best] else replacements[at][places[at][best]] for at, word in enumerate(words)]

    def find(self, text: str, popularity: np.ndarray, in_attributes: bool = True) -> Matches:
        """Return exact titles, the exact id, and then the other matches by worst grade, total grade and popularity.

        A word is changed only where nothing matches as typed.
        """
        exact = self._titled(text, popularity)
        if (by_id := self._items.find(text)) >= 0:
            exact.append(by_id)
        words = _folded(_spoken(_as_lines([text]))).split()[:_MOST_WORDS]
        if not words:
            return Matches(_distinct(exact))
        grades = self._grades(words, in_attributes)
        searched_for = None
        if not exact and not grades.all(axis=0).any():
            corrected = self._corrected(words, grades, popularity, in_attributes)
            if corrected != words:
                searched_for = " ".join(corrected)
                exact = self._titled(searched_for, popularity)
                grades = self._grades(corrected, in_attributes)
        worst = grades.min(axis=0).astype(np.int32)
        worst[exact] = 0
        others = np.flatnonzero(worst)
        total = grades[:, others].sum(axis=0, dtype=np.int32)
        order = np.lexsort((-popularity[others], -total, -worst[others]))
        return Matches(np.concatenate([_distinct(exact), others[order]], dtype=np.int32), searched_for)
