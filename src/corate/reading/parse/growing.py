"""An array that is appended to."""

import numpy as np

from corate.kernels import pool

_COPIED_BY_A_THREAD = 1 << 18  # rows at a time


class Growing:
    """Room that is never written costs no memory, so it is set aside for the expected size.

    Writing to fresh memory is slow, so parts wait until there are enough for every thread. They must not change.
    """

    def __init__(self, dtype: type, expected: int) -> None:
        self._room: np.ndarray = np.empty(min(expected + expected // 8, 1 << 24) + 1024, dtype)
        self._expected = expected
        self._waiting: list[np.ndarray] = []
        self._ends = [0]  # of what is written, and of each part that waits

    @property
    def dtype(self) -> np.dtype:
        return self._room.dtype

    def add(self, part: np.ndarray) -> None:
        self._waiting.append(part)
        self._ends.append(self._ends[-1] + len(part))
        if self._ends[-1] - self._ends[0] >= _COPIED_BY_A_THREAD * pool.threads():
            self._write()

    def _write(self) -> None:
        ends, parts = self._ends, self._waiting
        if ends[-1] > len(self._room):
            self._move(
                max(ends[-1] + ends[-1] // 2, min(self._expected + self._expected // 8, 16 * ends[-1])), self.dtype
            )

        def copy(start: int, stop: int) -> None:
            for part, first, last in zip(parts, ends, ends[1:], strict=False):
                if (low := max(first, ends[0] + start)) < (high := min(last, ends[0] + stop)):
                    self._room[low:high] = part[low - first : high - first]

        if parts:
            pool.run(copy, pool.blocks(ends[-1] - ends[0], _COPIED_BY_A_THREAD))
        self._waiting, self._ends = [], ends[-1:]

    def widen(self) -> None:
        self._move(len(self._room), np.dtype(np.int64))

    def _move(self, size: int, dtype: np.dtype) -> None:
        written, self._room = self._room[: self._ends[0]], np.empty(size, dtype)
        self._room[: len(written)] = written

    @property
    def held(self) -> np.ndarray:
        self._write()
        return self._room[: self._ends[0]]
