"""The kernel that finds users' latest facts."""

from corate.arrays import CodeMatrix, Longs
from corate.kernels.jit import kernel


@kernel
def find_latest(codes: CodeMatrix, indptr: Longs, found: CodeMatrix) -> None:
    """Write each user's last code in each column that is not 0."""
    for user in range(len(indptr) - 1):
        for row in range(indptr[user], indptr[user + 1]):
            for column in range(codes.shape[1]):
                if codes[row, column]:
                    found[user, column] = codes[row, column]
