import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gcscale
from gcscale.cpu import job, pool
from gcscale.support import processors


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


def test_one_of_many_workers_keeps_to_its_share(monkeypatch):
    monkeypatch.delenv("GCSCALE_THREADS", raising=False)
    monkeypatch.setattr(pool, "available_processors", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert pool.thread_limit() == 4
    monkeypatch.setitem(sys.modules, "torch.utils.data", SimpleNamespace(get_worker_info=lambda: "a worker"))
    assert pool.thread_limit() == 1
    monkeypatch.setenv("GCSCALE_THREADS", "3")
    assert pool.thread_limit() == 3


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "800000 100000"}, 3),
        (
            "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_container_quotas(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    assert processors.read_quota(str(tmp_path)) == expected


def test_a_long_resize_gives_the_same_values_and_stops_for_a_signal(image, monkeypatch):
    expected = resize(image, (3000, 3001))
    monkeypatch.setattr(job, "_SLICE_CYCLES", 1000)  # so that this one counts as long
    monkeypatch.setattr(job, "_SLICE_SECONDS", 1e-6)
    image = np.broadcast_to(image, (4, *image.shape))
    out = resize(image, (3000, 3001))
    assert (out == expected).all()

    def interrupt(*_):
        if out[0, 0, 0, 0] == expected[0, 0, 0]:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    out[:, 0], out[:, -1] = ~expected[0], ~expected[-1]
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 5e-4, 5e-4)
            gcscale.resize(image, (3000, 3001), filter="lanczos", backend="cpu", out=out)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert (out[-1, -1] != expected[-1]).all()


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
