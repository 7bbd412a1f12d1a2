"""The earlier models that a rollback can bring back. Each model file notes its own."""

from typing import NamedTuple

from corate.recommender import Recommender
from corate.service.state.merge import merged_until
from corate.service.state.source import Summary
from corate.service.state.store import Store


class Kept(NamedTuple):
    generation: int
    fingerprint: str  # of its source
    merged: int  # it holds the store up to here


class Lineage(NamedTuple):
    kept: tuple[Kept, ...] = ()  # the latest first
    rejected: str | None = None  # the fingerprint of a source whose model was rolled back

    @staticmethod
    def noted_in(model: Recommender) -> "Lineage":
        note = model.notes.get("lineage", {})
        return Lineage(tuple(map(Kept._make, note.get("kept", ()))), note.get("rejected"))

    def note_in(self, model: Recommender) -> None:
        model.notes["lineage"] = {"kept": [list(each) for each in self.kept], "rejected": self.rejected}

    @staticmethod
    def after(old: Recommender, generation: int, new: Recommender, store: Store) -> "Lineage":
        """Keep the old model, and the last one of an earlier source, since refits may follow a bad export closely.

        A model that may hold an erased user is not kept.
        """
        before, fingerprint = Lineage.noted_in(old), Summary.noted_in(new).fingerprint
        kept = [Kept(generation, Summary.noted_in(old).fingerprint, merged_until(old, store))]
        has_same_source = kept[0].fingerprint == fingerprint
        if has_same_source:
            kept += [each for each in before.kept if each.fingerprint != fingerprint]
        erased = store.state().erased
        usable = [each for each in kept if each.merged >= erased]
        usable = [each for each in usable if store.state(max(each.generation, each.merged)).intact]
        return Lineage(tuple(usable), before.rejected if has_same_source else None)

    def rolled_back(self, fingerprint: str) -> "Lineage":
        """Return the lineage of the first kept model, once it has replaced a model of this `fingerprint`."""
        has_same_source = self.kept[0].fingerprint == fingerprint
        return Lineage(self.kept[1:], self.rejected if has_same_source else fingerprint)
