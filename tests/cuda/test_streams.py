"""Work goes on the caller's stream, waits for nothing, and can be captured in a graph."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcscale
from gcscale.cuda.device import gpu_streams
from gcscale.runtime import bind

pytestmark = pytest.mark.cuda

SLEEP_CYCLES = 2_000_000_000  # about a second
BOXES = [(0, 0, 50, 40), (10, 5, 300, 200), (100, 100, 104, 230)]
crops = gcscale.Preprocess((24, 24), rescale=1, layout="NHWC")
centres = gcscale.Preprocess((24, 24), fit="center_crop", rescale=1, layout="NHWC")
# One launch; two with scratch between them; items; and items whose tables a launch writes.
# A flat frame gives its own value.
CALLS = {
    "plain": lambda frame: gcscale.resize(frame, (31, 45)),
    "two passes": lambda frame: gcscale.resize(frame, (2, 2), filter="lanczos"),
    "boxes": lambda frame: crops(frame, BOXES)[0].round(),
    "written tables": lambda frame: centres(frame, BOXES)[0].round(),
}


def flat(torch, value):
    return torch.full((1200, 1500, 3), value, dtype=torch.uint8, device="cuda")


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("side_stream", [False, True])
def test_a_call_follows_the_streams_work_without_waiting_for_it(torch, call, side_stream):
    frame, stream = flat(torch, 1), torch.cuda.Stream() if side_stream else torch.cuda.current_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            CALLS[call](frame)
        torch.cuda._sleep(SLEEP_CYCLES)
        frame.fill_(77)
        result = CALLS[call](frame)
        assert not stream.query()
        frame.fill_(3)
        assert (result == 77).all()


@pytest.mark.parametrize("read", ["copied", "computed", "donated"])
@pytest.mark.parametrize("call", ["plain", "boxes"])
def test_a_call_follows_jaxs_work_without_waiting_for_it(call, read):
    import jax
    import jax.numpy as jnp

    @jax.jit
    def slow_frame(value):
        square = jnp.ones((8192, 8192))
        square = jax.lax.fori_loop(0, 100, lambda _, each: each @ square / 8192, square, unroll=True)
        return jnp.full((4000, 4000, 3), value * square[0, 0], jnp.uint8)

    run = CALLS["plain"] if call == "plain" else lambda frame: crops(frame, BOXES)[0]
    wipe = jax.jit(lambda each: each * 0, donate_argnums=0)
    read = {"copied": lambda each: each, "computed": jnp.max, "donated": jax.jit(jnp.abs, donate_argnums=0)}[
        read
    ]
    for value in (1, 2, 3, 77):
        frame = slow_frame(value)
        result = run(frame)
        waited = frame.is_ready() or result.is_ready()
        wipe(frame)
        assert (np.asarray(read(result)).round() == value).all()
    assert frame.is_deleted() and not waited


def test_threads_with_their_own_streams_or_the_same(torch):
    def work(value):
        with torch.cuda.stream(torch.cuda.Stream() if value % 2 else None):
            frame = flat(torch, value)
            return all(
                [
                    (result == value).all()
                    for result in [call(frame) for call in CALLS.values() for _ in range(20)]
                ]
            )

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(24)))


def test_a_thread_that_has_never_used_cuda(torch):
    frame, out = flat(torch, 5), flat(torch, 0)[:31, :45]
    for _ in range(3):
        gcscale.resize(frame, (31, 45), out=out)
    frame.fill_(6)

    ThreadPoolExecutor(1).submit(gcscale.resize, frame, (31, 45), out=out).result()

    assert (out == 6).all()


def turn_the_caches_over(torch):
    bind.clear()
    gc.collect()
    for stream in (torch.cuda.current_stream(), torch.cuda.graphs.graph.default_capture_stream):
        with torch.cuda.stream(stream):
            for size in range(20, 30):
                gcscale.resize(flat(torch, size), (size, 40), filter="nearest")
    torch.cuda.synchronize()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("warmed_there", [False, True])
def test_a_captured_call_replays_after_the_caches_turn_over(torch, call, warmed_there):
    frame, graph, stream = flat(torch, 1), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream if warmed_there else None):
        for _ in range(3 if warmed_there else 1):
            CALLS[call](frame)
    with torch.cuda.graph(graph, stream=stream):
        results = [CALLS[call](frame), CALLS["two passes"](frame + 1)]

    for value in (40, 90):
        turn_the_caches_over(torch)
        frame.fill_(value)
        graph.replay()
        assert (results[0] == value).all() and (results[1] == value + 1).all()


def test_a_graphs_memory_goes_with_it(torch):
    frame = flat(torch, 1)
    for _ in range(20):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            CALLS["boxes"](frame)
        graph.replay()
        torch.cuda.synchronize()
        del graph

    assert len(gpu_streams(0)._graphs) < 5


def test_ever_new_sizes_leave_bounded_memory(torch):
    frame, memory = flat(torch, 1), gpu_streams(0).device(0).memory
    for size in range(8, 1208):
        gcscale.resize(frame[:40, :40], (size, 7), filter="nearest")

    assert memory.live_buffers < 600  # 256 calls are kept, and as many idle buffers
