"""What one process does while another is halfway. Each test puts the other's step at the worst moment."""

import asyncio
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from service.running import PATIENCE, installed, put, source_of

import corate
from corate.recommender import pipeline_of
from corate.service.server import _Worker
from corate.service.state import model_versions, swaps
from corate.service.state.async_store import AsyncStore
from corate.service.state.live import Live
from corate.service.state.merge import fit_with_store
from corate.service.state.model_versions import ModelVersions
from corate.service.state.source import Source
from corate.service.state.store import Store, StoreError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="servers lock their folders only on POSIX systems")


@pytest.fixture
def just_before(monkeypatch):
    """Do something just before the next call of a function."""

    def arrange(owner, name, step):
        real = getattr(owner, name)

        def late(*arguments):
            monkeypatch.setattr(owner, name, real)
            step()
            return real(*arguments)

        monkeypatch.setattr(owner, name, late)

    return arrange


@pytest.fixture
def other_refits(store, versions):
    """Do what another server's refit does to the store and the models."""

    def refit():
        generation = store.request_refit()
        shutil.copy(versions.model(versions.newest()), versions.model(generation))
        versions.tidy(generation)

    return refit


@pytest.mark.parametrize(
    "moment", [(model_versions, "load"), (ModelVersions, "open"), (ModelVersions, "generations"), (Store, "state")]
)
def test_a_starting_server_keeps_the_model_that_another_has_just_made(
    films, store, versions, other_refits, just_before, monkeypatch, moment
):
    just_before(*moment, other_refits)
    monkeypatch.setattr("corate.service.state.building.fit_with_store", None)
    assert installed(source_of(films), store, versions.folder.parent).generations() == [store.state().refit]


def test_a_starting_worker_follows_a_model_that_is_tidied_away(store, versions, other_refits, just_before):
    just_before(model_versions, "load", other_refits)
    assert asyncio.run(Live(store, versions).model()).generation == store.state().refit > 0


@pytest.mark.parametrize("fault", ["damaged", "ahead of the store"])
def test_a_model_that_cannot_be_used_is_replaced(films, store, versions, fault):
    if fault == "damaged":
        os.truncate(versions.model(0), 1000)
    else:
        versions.model(0).rename(versions.model(7))
    assert installed(source_of(films), store, versions.folder.parent).load_newest()[0] == store.state().refit > 7


def test_a_model_is_made_once(films, store, versions, monkeypatch):
    versions.model(0).rename(kept := versions.folder / "kept")
    monkeypatch.setattr("corate.service.state.building.fit_with_store", None)
    with ThreadPoolExecutor(1) as pool:
        with versions.turn():
            starting = pool.submit(installed, source_of(films), store, versions.folder.parent)
            assert not wait([starting], timeout=0.2).done
            kept.rename(versions.model(0))
        assert starting.result() == versions


def test_a_restart_does_not_wait_for_another_servers_refit(films, store, versions):
    with ThreadPoolExecutor(1) as pool, versions.turn():
        assert pool.submit(installed, source_of(films), store, versions.folder.parent).result(PATIENCE) == versions


def test_a_folder_that_is_made_again_while_it_is_claimed_is_still_held(tmp_path, just_before):
    import fcntl

    own, other = (ModelVersions(tmp_path / f"{'a' * 16}-{source * 16}") for source in "01")
    just_before(fcntl, "flock", lambda: (shutil.rmtree(own.folder), own.folder.mkdir()))
    own.open()
    other.tidy(0)
    assert own.folder.is_dir()


def test_a_model_file_replaced_while_it_is_read_is_read_again(films, model_file, tmp_path, just_before):
    file = tmp_path / "films.corate"
    shutil.copy(model_file, file)
    just_before(corate.service.state.source, "_fingerprint", lambda: corate.fit(films.ratings, "popular").save(file))
    assert str(Source(lambda: corate.load(file), "", (file,), file).snapshot().recommender.model) == "popular"


def test_a_fit_notes_exactly_the_writes_that_it_holds(films, store, just_before):
    put(store, {("ann", "33"): 4})
    before = store.state().sequence
    just_before(Store, "changes", lambda: put(store, {("ann", "33"): 5}))
    fitted = fit_with_store(films.ratings, "popular", 0, store)
    assert (
        pipeline_of(fitted).people.history("ann").values.tolist() == [4] and fitted.notes["store"]["sequence"] == before
    )


def test_a_worker_that_was_held_up_swaps_before_it_answers(store, versions, other_refits, monkeypatch):
    live = Live(store, versions)
    monkeypatch.setattr(swaps, "_NOTICE", 0)
    other_refits()
    assert asyncio.run(live.model()).generation == store.state().refit > 0


def test_a_job_that_is_cancelled_just_as_its_write_ends_stops(store):
    """One that went on would keep the server from ever stopping."""
    async_store, may_end = AsyncStore(store), threading.Event()

    async def cancel_at_the_end():
        job = asyncio.create_task(async_store.write(may_end.wait))
        await asyncio.sleep(0)
        may_end.set()
        async_store._writer.shutdown()  # the write has ended, and the event loop has yet to hear of it
        job.cancel()
        await asyncio.wait([job])
        return job

    assert asyncio.run(cancel_at_the_end()).cancelled()


def test_a_worker_that_starts_late_does_not_swap_early(store, versions, other_refits):
    other_refits()
    _Worker(store, versions, None, False)._join_the_others()
    assert time.time() >= versions.model(versions.newest()).stat().st_ctime + swaps._NOTICE - 0.01


def test_visitors_do_not_wait_for_a_swap_that_waits_for_a_lost_store(store, versions, other_refits, monkeypatch):
    live, state, back, tries = Live(store, versions), store.state, threading.Event(), []
    for name in ("_NOTICE", "_LOOK_EVERY"):
        monkeypatch.setattr(swaps, name, 0)
    other_refits()

    def lost_then_silent(*seen):
        if seen:  # a request's own check, which SQLite answers at once
            raise StoreError("It is lost.")
        tries.append(None)
        if len(tries) == 1:
            raise StoreError("It is lost.")
        back.wait(PATIENCE)
        return state()

    async def ask():
        try:
            assert [(await live.model()).generation for _ in range(3)] == [0] * 3
        finally:
            back.set()
        async with asyncio.timeout(PATIENCE):
            while (await live.model()).generation == 0:
                await asyncio.sleep(0.01)

    monkeypatch.setattr(store, "state", lost_then_silent)
    asyncio.run(ask())
