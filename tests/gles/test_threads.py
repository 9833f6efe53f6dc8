import itertools
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcscale
from gcscale.gles.launch import GLPipeline
from tests.gles.limited import watching
from tests.gles.support import assert_works, double, doubled, on_another_thread, picture, run_script


@pytest.fixture
def busy(device, monkeypatch):
    """The device seems busy, as a GPU often is, so calls on tensors wait in the queue."""
    monkeypatch.setattr(device.queue, "busy_until", math.inf)


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_many_threads_at_once(frequent_switches):
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(assert_works, range(200))
        for seed in range(200, 250):  # the main thread has a context of its own
            assert_works(seed)
        list(results)


def test_a_program_that_another_thread_deletes_does_not_unbind_this_ones():
    run_script("""
        from gcscale.gles.device import get_device

        src, device = gcscale.to_device(picture()), get_device()
        with device as context:
            other = context.compute_shader("#version 310 es\\nlayout(local_size_x = 1) in; void main() {}")
            other.run(1, 1, 1)
        dst = double(src)
        dst.numpy()

        device.drop(other)
        on_another_thread(gcscale.synchronize)

        for _ in range(3):
            assert np.array_equal(double(src, out=dst).numpy(), doubled(picture()))
    """)


def test_tensors_pass_between_threads(busy, frequent_switches):
    arrays = [picture(seed) for seed in range(60)]
    with ThreadPoolExecutor(2) as uploading, ThreadPoolExecutor(2) as downloading:
        results = map(double, uploading.map(gcscale.to_device, arrays))
        for array, result in zip(arrays, downloading.map(np.asarray, results), strict=True):
            assert np.array_equal(result, doubled(array))


def test_queued_work_is_seen_by_a_thread_while_the_main_one_waits(device, busy):
    src = gcscale.to_device(picture())
    dst = double(src)
    src.write(picture(1))
    double(src, out=dst)
    assert device.queue.calls
    assert np.array_equal(on_another_thread(dst.numpy), doubled(picture(1)))


def test_queued_work_outlives_its_source(device, busy):
    src = gcscale.to_device(picture())
    dst = double(src)
    src.write(picture(1))
    double(src, out=dst)
    assert device.queue.calls
    src.close()
    gcscale.to_device(picture(2))  # takes the closed tensor's memory
    assert np.array_equal(dst.numpy(), doubled(picture(1)))
    with pytest.raises(ValueError, match="closed"):
        double(src)


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ("ab ac de", "ddd|"),
        ("ab bc", "d|d|"),  # reads what was written
        ("ab ca", "d|d|"),  # writes what was read
        ("ab cb", "d|d|"),
        ("ab ab", "d|d|"),
        ("ab cd be ac", "dd|dd|"),
    ],
)
def test_only_calls_that_depend_on_each_other_are_kept_apart(device, busy, moves, expected):
    arrays = {name: picture(seed) for seed, name in enumerate("abcde")}
    tensors, commands = {name: gcscale.to_device(array) for name, array in arrays.items()}, []

    def copy(src, dst):
        gcscale.resize(tensors[src], scale=1, filter="nearest", out=tensors[dst])
        arrays[dst] = arrays[src]

    copy("d", "e")  # plans, and is queued
    device.synchronize()
    device.queue.busy_until = math.inf  # waiting, as a program's trial does too, has reset it
    with (
        watching(type(device.context), memory_barrier=lambda *_: commands.append("|")),
        watching(GLPipeline, dispatch=lambda *_, **__: commands.append("d")),
    ):
        for move in moves.split():
            copy(*move)
        device.synchronize()

    assert "".join(commands) == expected
    assert all(np.array_equal(tensors[name].numpy(), array) for name, array in arrays.items())


@pytest.mark.mesa
def test_a_long_dispatch_lets_other_threads_run(device):
    src = gcscale.to_device(picture(size=(1500, 1500)))
    gcscale.resize(src, (1400, 1400), filter="lanczos")
    started, ticks, seen = threading.Event(), [], []

    def tick():
        started.wait()
        ticks.append(1)

    def note_barrier(*_):
        seen.append(len(ticks))

    thread, before = threading.Thread(target=tick), sys.getswitchinterval()
    sys.setswitchinterval(100)  # so the other thread runs only if the GIL is given up
    try:
        thread.start()
        with (
            watching(GLPipeline, dispatch=lambda *_, **__: started.set()),
            watching(type(device.context), memory_barrier=note_barrier),
        ):
            gcscale.resize(src, (1400, 1400), filter="lanczos")
    finally:
        sys.setswitchinterval(before)
        started.set()
        thread.join()
    assert seen[-1] == 1


def interrupted_everywhere(call):
    """Run `call` again and again, with Ctrl-C at each place in turn where Python handles signals."""
    for place in itertools.count():
        places = itertools.count()

        def interrupt(frame, event, argument, places=places, place=place):
            if event in ("call", "c_return") and next(places) == place:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            call()
            sys.setprofile(None)
        except KeyboardInterrupt as error:
            yield error  # an interactive session keeps it too, with every frame
        if next(places) <= place:
            return


# Python reports and drops an interrupt that lands in a finaliser.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("place", [np.asarray, gcscale.to_device], ids=["host", "device"])
@pytest.mark.parametrize("stays_current", [True, False])
def test_ctrl_c_anywhere_leaves_the_device_usable(new_devices, monkeypatch, place, stays_current):
    monkeypatch.setenv("DISPLAY", "" if stays_current else ":99")
    assert_works()
    device, array, count = gcscale.gles.device.get_device(), picture(), 0
    memory = device.memory
    for _ in interrupted_everywhere(lambda: np.asarray(double(place(array)))):
        count += 1
        assert device._lock.is_free()
        assert memory.idle_bytes == sum(buffer.size_bytes for buffer in memory._by_age)
        assert len(memory._by_age) == sum(map(len, memory._idle.values()))
        assert np.array_equal(on_another_thread(lambda: double(array)), doubled(array))
    assert count > 100
    assert_works()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_does_not_lose_the_work_of_calls_that_have_returned(device, monkeypatch):
    src, arrays = gcscale.to_device(picture()), map(picture, itertools.count())
    dst = double(src)

    def queue_a_resize():
        src.write(array := next(arrays))
        monkeypatch.setattr(device.queue, "busy_until", math.inf)
        double(src, out=dst)
        return doubled(array)

    expected = queue_a_resize()
    for _ in interrupted_everywhere(device.synchronize):
        assert np.array_equal(dst.numpy(), expected)
        expected = queue_a_resize()
