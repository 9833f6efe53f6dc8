import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gcscale
from gcscale.cpu import pool


def resize(image, size=(301, 203)):
    return gcscale.resize(image, size, filter="lanczos", backend="cpu")


@pytest.fixture
def image(rng):
    return rng.integers(0, 256, (900, 700, 3), np.uint8)


@pytest.mark.parametrize("size", [(301, 203), (1200, 1000)])
def test_results_do_not_depend_on_the_thread_count(image, size, monkeypatch):
    monkeypatch.setenv("GCSCALE_THREADS", "1")
    expected = resize(image, size)
    monkeypatch.setenv("GCSCALE_THREADS", "5")
    for _ in range(20):
        np.testing.assert_array_equal(resize(image, size), expected)


def test_many_callers_at_once(image):
    images = [np.roll(image, shift, 0) for shift in range(6)]
    expected = [resize(each) for each in images]
    with ThreadPoolExecutor(6) as executor:
        for index, actual in enumerate(executor.map(resize, images * 20)):
            np.testing.assert_array_equal(actual, expected[index % 6])


def test_thread_limit_follows_affinity_unless_set(monkeypatch):
    monkeypatch.delenv("GCSCALE_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert pool.thread_limit() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setenv("GCSCALE_THREADS", "3")
    assert pool.thread_limit() == 3
    monkeypatch.setenv("GCSCALE_THREADS", "many")
    with pytest.raises(gcscale.GCScaleError, match="GCSCALE_THREADS is 'many'"):
        pool.thread_limit()


def test_idle_workers_go_to_sleep(image, monkeypatch):
    monkeypatch.setenv("GCSCALE_THREADS", "3")
    resize(image)

    def running():
        states = [
            path.read_text().rpartition(")")[2].split()[0] for path in Path("/proc/self/task").glob("*/stat")
        ]
        return states.count("R")

    for _ in range(1000):
        if running() == 1:  # this thread
            return
        time.sleep(0.01)
    pytest.fail("a worker is still spinning")


def test_other_threads_run_during_a_call(image):
    out, ready, seen = np.zeros((2000, 2000, 3), np.uint8), threading.Event(), []
    image[...] = 1
    gcscale.resize(image, (2000, 2000), out=out, backend="cpu")

    def watch():
        """Python code can only see a half-written result if the kernel has let go of the GIL."""
        while not seen and not ready.is_set():
            if (column := out[::50, 0, 0].tolist()) and len(set(column)) > 1:
                seen.append(column)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for turn in range(2000):
            source = np.full_like(image, turn % 2)
            gcscale.resize(source, (2000, 2000), out=out, backend="cpu")
            if seen:
                break
    finally:
        ready.set()
        watcher.join()
        sys.setswitchinterval(interval)
    assert seen


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_child_forked_in_mid_call_has_its_own_workers(image, monkeypatch):
    monkeypatch.setenv("GCSCALE_THREADS", "2")
    expected, done = resize(image), threading.Event()

    def keep_busy():
        while not done.is_set():
            resize(image)

    with ThreadPoolExecutor(1) as executor:
        executor.submit(keep_busy)
        children = []
        for _ in range(4):
            if not (child := os.fork()):
                try:
                    right = np.array_equal(resize(image), expected)
                    os._exit(0 if right and len(os.listdir("/proc/self/task")) > 1 else 1)
                finally:
                    os._exit(2)
            children.append(child)
        done.set()
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
