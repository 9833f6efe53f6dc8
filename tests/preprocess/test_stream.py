"""Streams and threads."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import Preprocess
from gcscale.preprocess.stream import Pending, in_order
from tests.preprocess.chains import FLOAT32, MEAN, STD, noise


@pytest.fixture
def pre(backend):
    return Preprocess((24, 24), fit="letterbox", mean=MEAN, std=STD, backend=backend)


def test_a_producer_may_reuse_its_buffers(pre, rng):
    frames, boxes = noise(rng, 20, 40, 61, 3), rng.uniform(0, 20, (20, 3, 4)) + np.array([0, 0, 20, 20])

    def through_one_buffer(items):
        buffer = np.empty_like(items[0])
        for buffer[...] in items:
            yield buffer

    whole = list(pre.stream(through_one_buffer(frames)))
    crops = list(pre.stream(through_one_buffer(frames), through_one_buffer(boxes)))

    assert_array_equal([tensor for tensor, _ in whole], [pre(frame)[0] for frame in frames])
    for (tensor, placements), frame, own in zip(crops, frames, boxes, strict=True):
        assert_array_equal(tensor, pre(frame, own)[0])
        assert placements == pre(frame, own)[1]


def test_an_endless_stream_is_read_only_a_window_ahead_and_closes(pre, rng):
    taken, frame = itertools.count(), noise(rng, 40, 61, 3)
    stream = pre.stream((frame for _ in taken), window=2)

    assert len(list(itertools.islice(stream, 10))) == 10
    stream.close()

    assert next(taken) <= 11
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gcscale-stream")]


@pytest.mark.parametrize("error", [gcscale.ArgumentError, OSError])
def test_an_error_comes_after_the_results_before_it(pre, rng, error):
    def frames():
        yield from noise(rng, 4, 40, 61, 3)
        if error is OSError:
            raise OSError("camera unplugged")
        yield np.zeros(5)

    stream = pre.stream(frames())

    assert len(list(itertools.islice(stream, 4))) == 4
    with pytest.raises(error):
        next(stream)


def test_jobs_overlap_and_come_back_in_order():
    third_started = threading.Event()

    def jobs():
        yield Pending(lambda: None, lambda: third_started.wait(30) and "first")
        yield Pending(lambda: None, lambda: "second")
        third_started.set()
        yield "third"
        yield Pending(lambda: None, lambda: 1 / 0)

    results = in_order(jobs(), 3)

    assert list(itertools.islice(results, 3)) == ["first", "second", "third"]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_threads_share_one_object(pre, rng):
    frame = noise(rng, 40, 61, 3)
    calls = [(frame[: 20 + index], None) for index in range(12)]
    calls += [(frame, rng.uniform(-5, 20, (9, 4)) + np.array([0, 0, 30, 30])) for _ in range(24)]

    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda call: pre(*call)[0], calls))

    alone = Preprocess((24, 24), fit="letterbox", mean=MEAN, std=STD, backend="reference")
    for result, call in zip(results, calls, strict=True):
        assert_allclose(result, alone(*call)[0], **FLOAT32)
