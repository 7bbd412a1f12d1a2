"""Runs that nest, overlap and fail."""

import signal
import threading
import time
from concurrent.futures import wait

import numpy as np
import pytest

from corate.kernels import pool
from corate.models.adam import Adam
from corate.models.auto.ranker.network import Lists
from corate.models.auto.ranker.training import Reservoir
from corate.models.state import Lazy

PATIENCE = 20


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    monkeypatch.setattr(pool, "_threads", 3)
    yield
    assert not pool._busy


def numbers(count, work=lambda number: number):
    return pool.run(lambda number, _: work(number), pool.blocks(count, 1))


class Stalled:
    """Steps of work that each last until their run is given up, so no test depends on which thread is quicker."""

    STEPS = 50

    def __init__(self):
        self.begun = threading.Event()
        self._deadline = time.monotonic() + PATIENCE
        self._steps = []

    def step(self, *_):
        self.begun.set()
        while not (given_up := any(stop.is_set() for stop in pool._worker.stops)):
            if time.monotonic() > self._deadline:
                break
            time.sleep(0.001)
        self._steps.append(given_up)

    def run(self):
        numbers(self.STEPS, self.step)

    def wait_until_begun(self):
        assert self.begun.wait(PATIENCE)

    def assert_stopped(self):
        """Each thread ended the step that it was in, and began no other."""
        assert all(self._steps)
        assert 1 <= len(self._steps) <= pool.threads() + 1  # one more may work on a core that was lent


def test_nested_runs_keep_their_order():
    assert numbers(7, lambda outer: numbers(5, lambda inner: 5 * outer + inner)) == np.arange(35).reshape(7, 5).tolist()


def test_nested_runs_use_no_more_threads_than_there_are_cores():
    at_work, most = set(), []

    def work(_):
        at_work.add(threading.get_ident())
        most.append(len(at_work))
        time.sleep(0.001)
        at_work.remove(threading.get_ident())

    numbers(3, lambda _: numbers(30, work))
    assert max(most) <= 4  # a helper that was lent a core ends its block first


def test_a_thread_that_waits_for_a_lazy_value_lends_its_core():
    helped = threading.Event()

    def learn():
        own = threading.get_ident()

        def work(_):
            if threading.get_ident() != own:
                helped.set()
            helped.wait(0.01)

        return numbers(100 * PATIENCE, work)

    value = Lazy(learn)
    pool.each(value.get, value.get, value.get)
    assert helped.is_set()


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_a_failure_is_raised_and_stops_the_other_jobs(failing):
    started = threading.Barrier(3, timeout=PATIENCE)
    work = Stalled()

    def job(number):
        started.wait()
        if number == failing:
            work.wait_until_begun()
            raise ValueError("the cause")
        work.run()

    with pytest.raises(ValueError, match="the cause"):
        numbers(3, job)
    work.assert_stopped()


def test_a_failure_that_a_job_catches_does_not_stop_the_others():
    def job(number):
        try:
            return numbers(4, lambda _: 1 // number)
        except ZeroDivisionError:
            return "caught"

    assert numbers(3, job) == ["caught", [1] * 4, [0] * 4]


def test_a_stream_that_is_left_takes_few_more_jobs():
    taken = []
    stream = pool.stream(taken.append, zip(range(1000)))
    next(stream)
    stream.close()
    assert len(taken) < 10


def test_a_reservoir_keeps_the_same_pieces_in_any_order():
    pieces = [Lists(np.arange(lists + 1), *np.zeros((4, lists))) for lists in range(1, 31)]

    def kept(order):
        reservoir = Reservoir(100)
        for number in order:
            reservoir.add([pieces[number]], np.random.default_rng(number))
        return [piece.height for piece in reservoir.pieces()]

    assert 70 < sum(kept(range(30))) <= 100
    assert all(kept(np.random.default_rng(seed).permutation(30)) == kept(range(30)) for seed in range(20))


def here_and_beside(own, other):
    """Run two jobs at once, with `own` on this thread."""
    caller, started = threading.get_ident(), threading.Barrier(2, timeout=PATIENCE)

    def job():
        started.wait()
        (own if threading.get_ident() == caller else other)()

    pool.each(job, job)


def interrupt():
    raise KeyboardInterrupt


def test_ctrl_c_does_not_wait_for_a_value_that_another_job_is_learning():
    work = Stalled()
    learning = threading.Event()
    needs_value = threading.Event()

    def learn():
        learning.set()
        assert needs_value.wait(PATIENCE)  # until then, the other job needs the free core
        work.run()

    def wait_for_value():
        needs_value.set()
        value.get()

    def interrupt_the_wait():
        work.wait_until_begun()
        interrupt()

    def job():
        assert learning.wait(PATIENCE)
        here_and_beside(interrupt_the_wait, wait_for_value)

    value = Lazy(learn)
    with pytest.raises(KeyboardInterrupt):
        here_and_beside(job, value.get)
    work.assert_stopped()


def test_ctrl_c_stops_a_stream_in_another_job():
    work = Stalled()

    def interrupt_the_stream():
        work.wait_until_begun()
        interrupt()

    with pytest.raises(KeyboardInterrupt):
        here_and_beside(interrupt_the_stream, lambda: list(pool.stream(work.step, [()] * work.STEPS)))
    work.assert_stopped()


def test_training_ends_when_another_job_fails():
    work = Stalled()

    def train():
        adam = Adam([np.zeros(1)], 0.1, work.STEPS)
        for _ in range(work.STEPS):
            adam.step([np.ones(1)])
            work.step()

    def fail():
        work.wait_until_begun()
        raise ValueError("the cause")

    with pytest.raises(ValueError, match="the cause"):
        here_and_beside(train, fail)
    work.assert_stopped()


def test_ctrl_c_reaches_a_caller_that_is_only_waiting(monkeypatch):
    work = Stalled()
    caller_waits = threading.Event()

    def noting_wait(*arguments):
        caller_waits.set()
        return wait(*arguments)

    def interrupt_from_beside():
        assert caller_waits.wait(PATIENCE)
        signal.raise_signal(signal.SIGINT)  # on this thread, so the caller's wait is not broken off
        work.step()

    monkeypatch.setattr(pool, "wait", noting_wait)
    with pytest.raises(KeyboardInterrupt):
        here_and_beside(lambda: None, interrupt_from_beside)
    work.assert_stopped()
