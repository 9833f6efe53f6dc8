"""Choosing a device, its errors, and its memory."""

import gc
import itertools
import math
import operator
import weakref
from unittest import mock

import moderngl
import numpy as np
import pytest

import gcscale
from gcscale import DataType, GCTensor, TensorInfo
from gcscale.core import rule
from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.gles import functions
from gcscale.gles.device import get_device
from gcscale.gles.egl import CONTEXT_LOST, EGL, ES_3_1, Display
from gcscale.gles.launch import GLLaunch
from gcscale.gpu import transfer
from gcscale.runtime import bind
from tests.gles.support import (
    assert_works,
    count_objects,
    double,
    doubled,
    on_another_thread,
    picture,
    resident_bytes,
    run_script,
)


def reporting(device, *codes):
    """The driver reports these errors, one at each query."""
    errors = itertools.chain(codes, iter(device.gl.get_error, None))
    return mock.patch.object(device.gl, "get_error", errors.__next__)


def test_the_device_is_es_and_hardware_comes_first(device):
    listed = gcscale.devices()
    assert device.info in listed and listed[0].version.startswith("OpenGL ES 3.")
    assert [each.software for each in listed] == sorted(each.software for each in listed)


@pytest.mark.parametrize("by", ["position", "label", "renderer"])
def test_gcscale_device_chooses(new_devices, monkeypatch, by):
    *others, last = gcscale.devices()
    name = {"position": str(len(others)), "label": last.label, "renderer": last.renderer[:8].upper()}[by]
    monkeypatch.setenv("GCSCALE_DEVICE", name)
    assert get_device().info.renderer == last.renderer


@pytest.mark.parametrize("name", ["99", "no such card"])
def test_an_unknown_device_is_refused_with_the_known_ones(device, new_devices, monkeypatch, name):
    monkeypatch.setenv("GCSCALE_DEVICE", name)
    with pytest.raises(BackendUnavailableError, match=f"={name} matches no device.*{device.info.label}"):
        get_device()


@pytest.mark.mesa
def test_a_stack_that_lists_no_working_device_is_reached_another_way(new_devices, monkeypatch):
    monkeypatch.setattr(EGL, "displays", lambda _: [Display("gpu:0", 0)])
    assert_works()
    assert get_device().info.label in ("surfaceless", "gbm:0")


def test_a_stack_with_no_surfaceless_contexts_gets_a_pbuffer(new_devices, monkeypatch):
    offered = EGL._extensions_of
    monkeypatch.setattr(
        EGL, "_extensions_of", lambda *args: offered(*args) - {b"EGL_KHR_surfaceless_context"}
    )
    assert_works()
    on_another_thread(assert_works)
    with get_device():
        assert all(EGL().current())  # a display, two surfaces and a context


def test_a_missing_gl_function_is_named(new_devices, monkeypatch):
    address = EGL.address
    monkeypatch.setattr(
        EGL, "address", lambda egl, name: 0 if name == "glDispatchCompute" else address(egl, name)
    )
    with pytest.raises(BackendUnavailableError, match="has no glDispatchCompute"):
        get_device()


def test_another_context_stays_current():
    egl = EGL()
    display = egl.displays()[0]

    def resize_under_it():
        context = egl.create_context(display, ES_3_1)
        assert egl.make_current(display.handle, None, None, context)
        assert_works()
        assert egl.current_context() == context
        egl.make_current(display.handle, None, None, None)
        egl.destroy_context(display.handle, context)
        assert_works()
        assert egl.current_context() is None

    on_another_thread(resize_under_it)


def test_errors_that_moderngl_ignores_raise(device):
    tensor = gcscale.to_device(picture())
    with pytest.raises(DeviceError, match="0x501"), device:
        tensor.buffer.handle.bind_to_storage_buffer(1, offset=1, size=16)  # misaligned
    assert_works()


def test_running_out_of_memory_raises_and_leaks_nothing(new_devices):
    device = get_device()
    with pytest.raises(DeviceError, match="out of memory"), reporting(device, 0, functions.OUT_OF_MEMORY):
        GCTensor(TensorInfo((6000, 6000), DataType.U8)).allocate()  # too large to share a slab
    assert device.memory.live_buffers == 0
    assert_works()


def test_idle_buffers_make_way_when_memory_runs_out(device):
    assert_works()
    device.synchronize()
    with reporting(device, 0, functions.OUT_OF_MEMORY):
        device.take(3_333_333).release()
    assert_works()


@pytest.mark.parametrize("finder", ["finaliser", "thread"])
def test_a_failure_of_queued_work_reaches_its_caller(device, monkeypatch, finder):
    src, large = gcscale.to_device(picture()), device.take(1 << 20)
    dst = double(src)
    monkeypatch.setattr(device.queue, "busy_until", math.inf)
    double(src, out=dst)
    with mock.patch.object(GLLaunch, "run", side_effect=DeviceError("no scratch")):
        device.drop(large, promptly=finder == "finaliser")
        if finder == "thread":
            with pytest.raises(DeviceError, match="no scratch"):
                on_another_thread(device.synchronize)
    with pytest.raises(DeviceError, match="no scratch"):
        dst.numpy()
    assert_works()


@pytest.mark.parametrize("reporter", ["gl", "egl", "poll"])
def test_a_lost_context_raises_and_the_next_call_works(new_devices, reporter):
    assert_works()
    tensor, pre = gcscale.to_device(picture()), gcscale.Preprocess((4, 4), source="rgba", backend="gles")
    expected, _ = pre(picture(), boxes=[[0, 0, 8, 8]])
    lost = weakref.ref(get_device())
    if reporter == "gl":
        reset = reporting(lost(), functions.CONTEXT_LOST)
    elif reporter == "poll":
        reset = mock.patch.object(lost().gl, "reset_status", lambda: 0x8253)  # GUILTY_CONTEXT_RESET
    else:
        reset = mock.patch.multiple(
            lost()._binding._egl, make_current=lambda *_: 0, error=lambda: CONTEXT_LOST
        )

    with pytest.raises(DeviceError, match="context was lost"), reset:
        on_another_thread(assert_works)

    assert_works()
    assert np.array_equal(pre(picture(), boxes=[[0, 0, 8, 8]])[0], expected)
    for use in (tensor.numpy, lambda src=tensor: double(src, out=double(gcscale.to_device(picture())))):
        with pytest.raises(DeviceError, match="upload them again"):
            use()
    del tensor, use, reset
    gc.collect()
    assert lost() is None


def test_a_worker_may_replace_a_context_that_the_main_thread_still_has_current():
    run_script("""
        assert_works()
        gcscale.gles.device.get_device().failure = gcscale.GCScaleError("lost")
        for _ in range(2):
            on_another_thread(lambda: double(picture()))
            assert_works()
    """)


def test_staging_outlives_a_closed_device(new_devices):
    device = get_device()
    with device.passive:
        staging = device.memory.take_staging(40 << 20)  # too large for malloc to keep once freed
    device.close()
    staging.array[:] = 1
    assert staging.array[-1] == 1


def test_a_board_reads_results_from_ordinary_memory(new_devices, monkeypatch):
    monkeypatch.setenv("GCSCALE_PROFILE", "mali")
    assert transfer.take_staging(get_device(), 4096, download=True).buffer.array.flags.owndata
    assert_works()


def test_dropped_results_are_reused(device):
    src = gcscale.to_device(picture())
    assert_works()
    for _ in range(device.general_runs + 2):  # until the size has a launch of its own
        double(src)
    before = device.memory.live_buffers
    for _ in range(100):
        double(src)
    assert device.memory.live_buffers == before


def test_a_dropped_tensor_is_deleted_at_once_from_any_thread(device, monkeypatch):
    monkeypatch.setattr(device.memory, "idle_limit_bytes", 1 << 20)
    assert_works()
    tensors = [GCTensor(TensorInfo((6000, 6000), DataType.U8)).allocate()]  # too large to share a slab
    before, size_bytes = device.memory.live_bytes, tensors[0].buffer.size_bytes
    on_another_thread(tensors.clear)
    assert device.memory.live_bytes <= before - size_bytes


@pytest.mark.mesa
@pytest.mark.parametrize("run", [operator.call, on_another_thread], ids=["main", "worker"])
@pytest.mark.parametrize("drop", [operator.call, on_another_thread], ids=["main", "worker"])
def test_no_binding_keeps_a_dropped_tensors_memory(device, monkeypatch, run, drop):
    monkeypatch.setattr(device.memory, "idle_limit_bytes", 40 << 20)
    src = gcscale.to_device(np.ones((4000, 4000, 4), np.uint8))
    dst = run(lambda: gcscale.resize(src, (4000, 3000), filter="nearest"))
    with device.passive:
        device.memory.trim(0)
    before = resident_bytes()
    drop(src.close)
    drop(dst.close)
    assert before - resident_bytes() > 100e6  # of 112 MB


def test_calls_of_varying_sizes_leave_objects_and_memory_flat(new_devices, rng):
    device = get_device()

    def churn(count):
        for index, (h, w, height, width) in enumerate(rng.integers(1, 60, (count, 4)).tolist()):
            array = np.zeros((h, w, 4), np.uint8)
            src = gcscale.to_device(array) if index % 2 else array
            gcscale.resize(src, (height, width), filter="nearest", backend="gles")
        bind.cache.clear()
        rule._recent.clear()  # the tables of each axis, whose cache has its own bound
        gc.collect()
        device.synchronize()
        with device.passive:
            device.memory.trim(0)
        return [count_objects(device, kind) for kind in ("Buffer", "Texture", "Program")], resident_bytes()

    (objects, resident), (objects_after, resident_after) = churn(500), churn(1000)
    assert objects_after == objects and objects[-1] > 0
    assert resident_after - resident < 3 << 20  # one leaked buffer a call would be 4 MB


def test_barriers_separate_shader_writes_from_every_other_access(device, monkeypatch):
    """Software drivers need none, so only a record of the commands can show them missing."""
    unseen, everything = set(), {functions.SHADER_STORAGE_BARRIER, functions.BUFFER_UPDATE_BARRIER}

    def record(owner, name, needs=None, effect=lambda *_: None):
        call = getattr(owner, name)

        def recorded(*arguments, **keywords):
            assert needs not in unseen, name
            effect(*arguments)
            return call(*arguments, **keywords)

        monkeypatch.setattr(owner, name, recorded)

    def lift(bits):
        unseen.difference_update({bit for bit in unseen if bit & bits})

    pipeline = gcscale.gles.launch.GLPipeline
    record(pipeline, "dispatch", functions.SHADER_STORAGE_BARRIER, lambda *_: unseen.update(everything))
    record(device.context, "memory_barrier", effect=lift)
    record(device.context, "copy_buffer", functions.BUFFER_UPDATE_BARRIER)
    write, upload_constants = moderngl.Buffer.write, device.memory.upload_constants
    record(moderngl.Buffer, "write", functions.BUFFER_UPDATE_BARRIER)
    unrecorded = mock.patch.object(moderngl.Buffer, "write", write)  # no shader ever writes constants
    monkeypatch.setattr(device.memory, "upload_constants", unrecorded(upload_constants))
    bind.cache.clear()
    assert np.array_equal(double(double(gcscale.to_device(picture()))), doubled(doubled(picture())))


def test_float16_overflows_to_infinity_and_spares_its_neighbour():
    """ANGLE's own packing gives NaN, and spoils the other half of the word."""
    frame = np.array([[1, 0, 2, 0, 255, 1]], np.uint8)
    for rescale in (65519 / 2, 65520 / 2, -1e9):
        pre = gcscale.Preprocess((1, 6), source="gray", rescale=rescale, dtype="float16", backend="gles")
        with np.errstate(over="ignore"):
            expected = (frame * np.float32(rescale)).astype(np.float16)
        assert (pre(frame)[0] == expected).all()


def test_float16_is_filtered_in_float32():
    """Unpacking gives mediump values. In half precision, adding 1/64 to 1024 would change nothing."""
    row = np.array([[65504] + [32] * 63], np.float16)
    assert gcscale.resize(row, (1, 1), filter="area", backend="gles") == np.float16(row.mean(dtype=float))


@pytest.mark.parametrize("width", [1, 2, 3, 5])
def test_a_last_partial_word_is_kept(width):
    row = np.arange(1, width + 1, dtype=np.uint8)[None]
    src = GCTensor(TensorInfo(row.shape, DataType.U8))
    src.write(row)
    assert np.array_equal(double(src), doubled(row))
