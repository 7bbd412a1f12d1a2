"""Decide when to refit, and run each refit in a process of its own."""

import math
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from corate.errors import CorateError
from corate.kernels import pool
from corate.progress import log
from corate.service.log import service_log
from corate.service.state.building import refit, roll_back
from corate.service.state.lineage import Lineage
from corate.service.state.merge import merged_until
from corate.service.state.model_versions import ModelVersions
from corate.service.state.pruning import prune
from corate.service.state.source import Source, Stamp
from corate.service.state.store import Store, StoreError, StoreState
from corate.service.state.upkeep import Upkeep

# All in seconds.
_POLL = 0.2
_TIDY_EVERY = 60
_SHORTEST_PAUSE = 60
_DATABASE_PAUSE = 900
_FAULT_PAUSE = 10
_PRUNE_EVERY = 3600
_PRUNE_PAUSE = 0.11  # between batches; SQLite lets a waiting writer try every tenth of a second
_ERASURE_PAUSE = 10  # deletions that come together share a refit
# By default, refits take about a tenth of the time at most; and a third, while users are being deleted.
_REST, _REST_WHILE_ERASING = 10, 2


def die_with_parent() -> None:
    """End this process when the one that started it is killed."""
    if parent := multiprocessing.parent_process():

        def wait() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=wait, daemon=True).start()


def _refit(
    source: Source, store: Store, versions: ModelVersions, generation: int, threads: int, report: Connection
) -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # for systems on which it is not blocked
    if hasattr(os, "nice"):
        os.nice(5)  # requests come first
    pool.set_threads(threads)
    log.setLevel("ERROR")
    try:
        refit(source, store, versions, generation)
    except (CorateError, MemoryError) as error:
        report.send(str(error)[:1000] or "There was not enough memory.")


def _block_stop_signals() -> None:
    """Shield this thread's children, even while they start.

    Ctrl-C and systemd signal all of a server's processes. The server then ends the refit, which has not failed.
    """
    if hasattr(signal, "pthread_sigmask"):
        resource_tracker.ensure_running()  # starting it unblocks them
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})


class Refitter(threading.Thread):
    """One for each server, however many workers it has."""

    def __init__(
        self,
        source: Source,
        stamp: Stamp,
        store: Store,
        versions: ModelVersions,
        every: float | None,
        keep: float = math.inf,
    ) -> None:
        """`stamp` is of the files as they were last read. `every` is None for the default pace, and may be infinite.

        Posted events are kept for `keep` seconds.
        """
        super().__init__(name="corate-refit", daemon=True)
        self._source, self._stamp, self._every = source, stamp, every
        self._store, self._versions = store, versions
        self._threads, self._stopping = pool.threads(), threading.Event()
        self._generation = self._tried = self._merged = -1
        self._can_learn = True  # a model without histories can only be replaced by another file
        self._upkeep = Upkeep(store)
        self._took = 0.0
        self._turn = self._read = time.monotonic()
        self._tidied = self._pruned = -math.inf
        self._keep = keep
        self._kept_models: list[int] = []
        self._erasure_noticed: float | None = None

    def stop(self) -> None:
        self._stopping.set()
        self.join(10)

    def run(self) -> None:
        while not self._stopping.wait(_POLL):
            try:
                self.attend(time.monotonic())
            except StoreError:  # requests and /health report it
                pass
            except Exception:  # if this thread ended, no refit or erasure would ever come
                service_log.exception("The check for refits failed, and will be tried again.")
                self._stopping.wait(_FAULT_PAUSE)

    def attend(self, now: float) -> None:
        """Do whatever is due."""
        state = self._upkeep.attend()
        self._note_newest()
        if now - self._tidied > _TIDY_EVERY:
            self._versions.tidy(state.refit, [self._generation, *self._kept_models])
            self._tidied = now
        is_asked = state.refit > max(self._tried, self._generation)
        if is_asked and self._store.refit_kind(state.refit) == "rollback":
            self._tried = state.refit
            service_log.info("Rolling back.")
            roll_back(self._store, self._versions, state.refit)
            return
        if is_asked or now - self._pruned >= min(self._keep / 10, _PRUNE_EVERY):
            self._prune()
            self._pruned = now
        if is_asked:
            self._tried, self._stamp = state.refit, self._source.stamp()
            self._run_refit(state.refit)
            self._turn = self._read = now + self._took
            self._tidied, self._erasure_noticed = -math.inf, None
        elif self._erasure_is_due(state, now) or self._turn_is_due(state, now):
            self._store.request_refit()

    def _prune(self) -> None:
        if self._keep > time.time():
            return
        oldest_model = min(self._versions.generations(), default=0)
        for _ in prune(self._store, int(time.time() - self._keep), oldest_model):
            self._upkeep.attend()
            if self._stopping.wait(_PRUNE_PAUSE):
                return

    def _note_newest(self) -> None:
        if (newest := self._versions.newest()) != self._generation:
            self._generation, self._tidied = newest, -math.inf
            with suppress(CorateError):  # the workers report it
                model = self._versions.load_newest()[1]
                self._merged, self._can_learn = merged_until(model, self._store), model.ratings.feedback.has_histories
                self._kept_models = [each.generation for each in Lineage.noted_in(model).kept]

    def _erasure_is_due(self, state: StoreState, now: float) -> bool:
        if state.erased <= self._merged or not self._can_learn:
            self._erasure_noticed = None
            return False
        if self._erasure_noticed is None:
            self._erasure_noticed = now
        rested = now - self._read >= _REST_WHILE_ERASING * self._took
        return rested and now - self._erasure_noticed >= _ERASURE_PAUSE

    def _turn_is_due(self, state: StoreState, now: float) -> bool:
        if now - self._turn < (self._every or max(_SHORTEST_PAUSE, _REST * self._took)):
            return False
        self._turn = now
        posted = self._can_learn and max(state.logged, state.items) > self._merged
        unseen = self._source.has_database and (self._every is not None or now - self._read >= _DATABASE_PAUSE)
        changed = self._source.repeatable and (unseen or self._source.stamp() != self._stamp)
        return posted or changed or state.refit > self._generation

    def _run_refit(self, generation: int) -> None:
        service_log.info("Refitting.")
        started, spawner = time.monotonic(), multiprocessing.get_context("spawn")
        heard, report = spawner.Pipe(duplex=False)
        with heard, report:
            arguments = (self._source, self._store, self._versions, generation, self._threads, report)
            try:
                _block_stop_signals()
                cause = self._wait(spawner.Process(target=_refit, args=arguments, daemon=True), heard)
            except OSError as error:
                cause = f"It could not start: {error.strerror}."
        self._took = time.monotonic() - started
        if (held := self._versions.held()) and held.generation == generation:
            service_log.warning("The refit was held back, and the old model goes on serving. %s", held.reason)
        elif self._versions.newest() < generation:
            if not self._stopping.is_set() and not self._is_overtaken():
                self._versions.record_failure(generation, cause)
                service_log.error("The refit failed, and the old model goes on serving. %s", cause)
        elif failure := self._versions.failure(generation):
            service_log.error("The refit used the old model's rows, to remove deleted users. %s", failure)
        else:
            service_log.info("Refitted in %.1f s: generation %d.", self._took, generation)

    def _is_overtaken(self) -> bool:
        """Whether a rollback waits for the running refit to end."""
        latest = self._store.state().refit
        return latest > self._tried and self._store.refit_kind(latest) == "rollback"

    def _wait(self, process: BaseProcess, heard: Connection) -> str:
        process.start()
        while process.is_alive() and not self._stopping.is_set():
            process.join(_POLL)
            with suppress(StoreError):  # the journal must not keep a deleted user for as long as a fit takes
                self._upkeep.attend()
                if self._is_overtaken():
                    break
        process.kill()
        process.join()
        return heard.recv() if heard.poll() else f"Its process ended with status {process.exitcode}."
