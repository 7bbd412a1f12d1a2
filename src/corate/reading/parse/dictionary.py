"""Number texts in the order that they first come. With a Polars Categorical, a file of text ids takes 70% longer."""

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.kernels import pool
from corate.kernels.logs.dictionary import enter, rehash

_AT_ONCE = 1 << 14


class Dictionary:
    """Tells texts apart by 96 bits of hash: among a billion, two agree with a chance below 1 in 10¹¹."""

    def __init__(self) -> None:
        # Two words a slot: one hash, then the upper half of another above the text's number + 1.
        self._slots = np.zeros(2, np.int64)
        self._size = 0
        self._texts = [pl.Series(dtype=pl.String)]

    def numbers(self, texts: pl.Series) -> Ints:
        first, second = (texts.hash(seed).to_numpy(writable=True).view(np.int64) for seed in (1, 2))
        numbers, is_new = np.empty(len(texts), np.int32), np.zeros(len(texts), bool)
        for start, stop in pool.blocks(len(texts), _AT_ONCE):
            if (needed := 3 * (self._size + stop - start)) > len(self._slots):
                fewer, self._slots = self._slots, np.zeros(1 << needed.bit_length(), np.int64)
                rehash(fewer, self._slots)
            self._size = enter(first, second, start, stop, self._slots, self._size, numbers, is_new)
        if is_new.any():  # joining makes a copy, where a part would keep the whole batch alive
            self._texts.append(texts.filter(is_new) + "")
        return numbers

    def texts(self) -> pl.Series:
        return pl.concat(self._texts, rechunk=True)
