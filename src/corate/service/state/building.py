"""Make the service's models: the first, and one for each refit."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from corate.errors import CorateError
from corate.progress import log
from corate.recommender import Recommender, load
from corate.service.state import quality
from corate.service.state.lineage import Lineage
from corate.service.state.merge import fit_with_store, mark, merged_until
from corate.service.state.model_versions import ModelVersions, last_served
from corate.service.state.objections import objection
from corate.service.state.retired import Retirements, reinstate
from corate.service.state.source import Snapshot, Source, Summary, require_whole
from corate.service.state.source_check import difference, require_same_data
from corate.service.state.store import Store

NO_PREVIOUS = "There is no previous model. None is kept before the first refit, or across the erasure of a user."


class _HeldBack(CorateError):
    """The model in service is likely to be better than a new one."""


def install(source: Source, snapshot: Snapshot, store: Store, models: Path) -> ModelVersions:
    """Make sure that there is a model of this source to serve, which has learned all that earlier refits had."""
    versions = ModelVersions(models / f"{store.identity}-{source.key}")
    versions.open()
    if _resumes(versions, source, snapshot, store):  # then there is no need to wait for another server's refit
        return versions
    with versions.turn():
        if not _resumes(versions, source, snapshot, store):
            state = store.state()
            until = state.sequence if _may_overtake(snapshot, store, state.refit) else state.refit
            retirements = Retirements(store)
            model = _built(source, snapshot, store, until, last_served(models, store.identity), retirements)
            retirements.record(until)
            Lineage().note_in(model)
            with suppress(CorateError):
                old_generation, old = versions.load_newest()
                Lineage.after(old, old_generation, model, store).note_in(model)
            # A model here is of an older source, or damaged. Servers that still use it follow the higher number.
            generation = state.refit if state.refit > versions.newest() else store.request_refit()
            _save(model, store, versions, generation)
    return versions


def _save(model: Recommender, store: Store, versions: ModelVersions, generation: int) -> None:
    """Note the store's latest write, since a model may hold some that are later than the request it answers."""
    model.notes["latest_write"] = store.state().sequence
    model.save(versions.model(generation))


def _holds_lost_writes(model: Recommender, generation: int, store: Store) -> bool:
    """Whether the store has gone back to a copy from before the model was saved."""
    latest = max(generation, model.notes.get("latest_write", 0))
    return not store.state(latest).intact


def _may_overtake(snapshot: Snapshot, store: Store, after: int) -> bool:
    """Whether the source may hold copies of later writes, or newer rows. Only a fit sorts those out."""
    summary, ratings = snapshot.summary, snapshot.recommender.ratings
    earliest = store.earliest_times(max(after, merged_until(snapshot.recommender, store)))
    has_events = "add" in earliest and summary.kind != "ratings"
    if summary.latest is None or summary.window is None:
        return has_events
    if has_events and (ratings.basket_ids is not None or ratings.cancelled is not None):
        return True  # these can match a post that is later than every event
    return any(time <= summary.latest + summary.window for time in earliest.values())


def _resumes(versions: ModelVersions, source: Source, snapshot: Snapshot, store: Store) -> bool:
    with suppress(CorateError):
        generation, model = versions.load_newest()
        if _holds_lost_writes(model, generation, store):
            return False
        if _is_of(model, snapshot):
            log.info("The source is unchanged, so the model of the last run is used.")
            return True
        if versions.held() or Lineage.noted_in(model).rejected == snapshot.summary.fingerprint:
            log.warning("A newer model was held or rolled back, so the last one serves until a refit goes through.")
            store.request_refit()
            return True
        if not source.same_data and (reason := _objection_at_start(model, snapshot, store)):
            log.warning("The last model serves until a refit goes through, or is forced. %s", reason)
            versions.record_held(store.request_refit(), reason)
            return True
    return False


def _objection_at_start(model: Recommender, snapshot: Snapshot, store: Store) -> str | None:
    """A site may restart before a refit has seen its spoiled export. Other data is refused later, with advice."""
    state = store.state()
    is_in_use = max(state.logged, state.items) > 0
    reason = objection(model, snapshot) if is_in_use else None
    if reason and difference(model.ratings, snapshot.recommender.ratings) is None:
        return reason
    return None


def _is_of(model: Recommender, snapshot: Snapshot) -> bool:
    return model.notes.get("source", {}).get("fingerprint") == snapshot.summary.fingerprint


def _built(
    source: Source,
    snapshot: Snapshot,
    store: Store,
    until: int,
    earlier: Iterable[Recommender],
    retirements: Retirements,
) -> Recommender:
    given = snapshot.recommender
    after = merged_until(given, store)
    if not source.same_data:
        require_same_data(given.ratings, store, earlier, after)
    lacks_a_refit = until > after and given.ratings.feedback.has_histories and store.has_changes(after, until)
    if source.model_file and not lacks_a_refit:
        model = given  # a copy is served, so that the user may overwrite theirs
        model.notes |= mark(store, after)
    else:
        model = fit_with_store(given.ratings, given.model, given.fitted.seed, store, after, until, retirements)
    model.notes |= snapshot.note
    return model


def refit(source: Source, store: Store, versions: ModelVersions, generation: int) -> None:
    """Answer a request, note why it is held back, or raise the reason why it failed.

    Deleted users leave the model even if the source is bad.
    """
    with versions.turn():
        if versions.newest() >= generation:  # another server has made it
            return
        old_generation, old = versions.load_newest()
        is_forced = store.refit_kind(generation) == "forced"
        try:
            new = _reread(source, store, old, old_generation, is_forced) if source.repeatable else None
        except Exception as error:
            holds_erased = old.ratings.feedback.has_histories and store.state().erased > merged_until(old, store)
            if isinstance(error, _HeldBack):
                versions.record_held(generation, str(error))
            elif holds_erased:
                versions.record_failure(generation, str(error) or repr(error))
            else:
                raise
            if not holds_erased:
                return
            new = None
        new = new or _continued(old, store, generation)
        if new is not old:
            Lineage.after(old, old_generation, new, store).note_in(new)
        _save(new, store, versions, generation)


def _reread(source: Source, store: Store, old: Recommender, old_generation: int, is_forced: bool) -> Recommender:
    source.wait_until_quiet()
    snapshot = source.snapshot()
    until = store.state().sequence  # whatever was posted before the source was read may be in it
    reason = objection(old, snapshot)
    if is_forced:
        source = replace(source, same_data=True)
    elif reason:
        raise _HeldBack(reason)
    else:
        require_whole(snapshot, Summary.noted_in(old), checksummed=source.model_file is not None)
    unchanged = _is_of(old, snapshot) and not store.has_changes(merged_until(old, store), until)
    if unchanged and not _holds_lost_writes(old, old_generation, store):
        return old

    retirements = Retirements(store)
    new = _built(source, snapshot, store, until, [old], retirements)
    # A spoiled source is no test of the old model.
    if not reason and (hits := quality.hits_of(old, new)) is not None:
        quality.record(store, old_generation, hits.old)
        if not is_forced and (reason := hits.objection()):
            raise _HeldBack(reason)
    retirements.record(until)
    return new


def roll_back(store: Store, versions: ModelVersions, generation: int) -> None:
    """Answer a request with the previous model, or note why not. Workers add what has been posted since its fit."""
    try:
        with versions.turn():
            if versions.newest() >= generation:
                return
            _, current = versions.load_newest()
            lineage = Lineage.noted_in(current)
            if not lineage.kept:
                raise CorateError(NO_PREVIOUS)
            previous = load(versions.model(lineage.kept[0].generation))
            lineage.rolled_back(Summary.noted_in(current).fingerprint).note_in(previous)
            reinstate(store, merged_until(previous, store))
            _save(previous, store, versions, generation)
    except CorateError as error:
        versions.record_failure(generation, str(error))


def _continued(old: Recommender, store: Store, until: int) -> Recommender:
    """Fit on the rows that a model holds, in place of the source's."""
    ratings = replace(old.ratings, zoned_times=Summary.noted_in(old).timing.has_zone)
    new = fit_with_store(ratings, old.model, old.fitted.seed, store, merged_until(old, store), until)
    new.notes["source"] = old.notes["source"]
    return new
