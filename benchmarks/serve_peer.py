"""A plain FastAPI route around implicit's ALS. It runs in the peers' Python; as a script, it fits the model."""

import os
import sys
from pathlib import Path

import numpy as np
from fastapi import FastAPI
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse


def fit(folder: Path) -> None:
    model = AlternatingLeastSquares(factors=64, iterations=1, random_state=1)  # more sweeps would serve no slower
    model.fit(sparse.load_npz(folder / "seen.npz"), show_progress=False)
    model.save(folder / "als.npz")


def application() -> FastAPI:
    folder, app = Path(os.environ["PEER_FOLDER"]), FastAPI()
    model, seen = AlternatingLeastSquares.load(folder / "als.npz"), sparse.load_npz(folder / "seen.npz")
    numbers = {user: number for number, user in enumerate((folder / "users.txt").read_text().splitlines())}
    items = np.array((folder / "items.txt").read_text().splitlines())

    @app.get("/def/recommend")
    def recommend(user: str, n: int = 10) -> list[dict[str, str | int | float]]:
        found, scores = model.recommend(numbers[user], seen[numbers[user]], N=n)
        rows = enumerate(zip(items[found].tolist(), scores.tolist(), strict=True), 1)
        return [{"user": user, "rank": rank, "item": item, "score": score} for rank, (item, score) in rows]

    @app.get("/async/recommend")
    async def recommend_on_the_loop(user: str, n: int = 10) -> list[dict[str, str | int | float]]:
        return recommend(user, n)

    return app


if __name__ == "__main__":
    fit(Path(sys.argv[1]))
