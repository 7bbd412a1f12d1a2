"""What is learned for one question."""

from dataclasses import dataclass
from typing import Literal

from corate.arrays import Floats
from corate.kernels.signals.candidates import MIXED_PARTS
from corate.models.auto.ranker.network import Network
from corate.models.content.priors import MatchWeights
from corate.models.state import State, require, require_shape

# "past" is the next step as of an earlier moment. The others are asked in the present.
Question = Literal["for-you", "next", "cart", "past"]
Split = Literal["time", "last steps", "goals"]


@dataclass(frozen=True, eq=False)
class Ranker(State):
    """An item's score is about its chance: the network's, or for an item with no events, weight × match²."""

    features: tuple[str, ...]
    mix: Floats  # of the parts of the first score
    network: Network
    new_items: MatchWeights
    split: Split  # that it learned from

    def check(self, n_items: int) -> None:
        require_shape(self.mix, (MIXED_PARTS,), "mix")
        require(len(self.network.inner) == len(self.features), "the network")
