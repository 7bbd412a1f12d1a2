"""A prepared data set, as every side reads it. Ids are row and column numbers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import sparse

Part = Literal["all", "train", "test"]
Values = Literal["ratings", "ones", "likes"]

# The lowest rating that counts as liked, where it is not 4. Every purchase counts.
_LIKE = {"movietweetings-100k": 8.0, "grocery": 1.0}
_MOST_JUDGED = 20_000


@dataclass(frozen=True)
class Data:
    folder: Path

    @property
    def like(self) -> float:
        return _LIKE.get(self.folder.name, 4.0)

    @property
    def csv(self) -> Path:
        return self.folder / "ratings.csv"

    def matrix(self, part: Part = "all", values: Values = "ratings") -> sparse.csr_matrix:
        """Return users × items in single precision, with sorted 32-bit indices."""
        matrix = sparse.load_npz(self.folder / f"{part}.npz")
        if values != "ratings":
            matrix.data[:] = matrix.data >= self.like if values == "likes" else 1
            matrix.eliminate_zeros()
        return matrix

    def columns(self, part: Part) -> dict[str, np.ndarray]:
        entries = self.matrix(part).tocoo()
        return {"user": entries.row, "item": entries.col, "rating": entries.data}

    def judged_users(self) -> np.ndarray:
        """Return the users with a history and a liked test item: all in a real set, a sample of a large one."""
        users = np.flatnonzero((self.matrix("train").getnnz(1) > 0) & (self.matrix("test", "likes").getnnz(1) > 0))
        return users if len(users) <= _MOST_JUDGED else users[:: len(users) // 5_000]

    def some_users(self, count: int) -> list[int]:
        return np.random.default_rng(1).choice(self.matrix().shape[0], count).tolist()
