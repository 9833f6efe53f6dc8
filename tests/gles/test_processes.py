"""What needs a process of its own: forks, exit, and drivers in other states."""

import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from gcscale.gles.device import get_device
from tests.gles.support import run_script

FORK = """
    import threading, warnings
    from gcscale.gles.device import get_device

    assert_works()
    tensor, large = gcscale.to_device(picture()), gcscale.to_device(np.zeros((8000, 8000), np.uint8))
    inside, forked = threading.Event(), threading.Event()

    def hold_the_device():
        with get_device():
            inside.set()
            forked.wait()

    threading.Thread(target=hold_the_device).start()
    inside.wait()
    child = os.fork()
    if not child:
        for call in (assert_works, tensor.numpy, lambda: double(tensor), gcscale.devices):
            try:
                call()
            except gcscale.GCScaleError as error:
                print(error)
        del tensor, large
        gcscale.synchronize()
        gcscale.runtime.backends.has_numba = lambda: True
        print(gcscale.runtime.backends.select("auto"))
        sys.exit()  # with all the handlers of a normal exit
    forked.set()
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(tensor.numpy(), picture())
    assert_works()
"""


def test_a_child_forked_in_mid_call_refuses_gl_and_exits():
    *errors, chosen = run_script(FORK).stdout.splitlines()
    assert len(errors) == 4 and all("'spawn' start method" in error for error in errors)
    assert chosen == "cpu"


def test_a_forked_child_keeps_its_status_and_skips_native_exit_handlers_only_where_it_must():
    finished = run_script("""
        from dataclasses import replace
        from gcscale.gles.device import _registry, get_device

        def fork():
            if not os.fork():
                libc.puts(b"child")
                sys.exit(3)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 3

        assert_works()
        libc, device = ctypes.CDLL(None), get_device()
        libc.strdup.restype = ctypes.c_void_p
        libc["__cxa_atexit"](libc.puts, ctypes.c_void_p(libc.strdup(b"handler")), None)
        if device.info.renderer.startswith("llvmpipe"):
            fork()
            device.info = replace(device.info, renderer="NVIDIA H100")
            _registry.add(device)
        fork()
    """)
    on_llvmpipe = ["child", "handler"] if get_device().info.renderer.startswith("llvmpipe") else []
    assert finished.stdout.split() == [*on_llvmpipe, "child", "handler"]


def test_a_child_forked_before_gl_started_can_use_it():
    run_script("""
        import gcscale.gles.device
        child = os.fork()
        assert_works()
        assert not child or os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.mesa
@pytest.mark.parametrize("starter", ["parent", "child"])
def test_a_fork_after_other_code_started_gl_does_not_hang(starter):
    script = """
        import moderngl, signal

        def start_gl(who):
            if who == os.environ["STARTER"]:
                libraries = {"libegl": "libEGL.so.1", "libgl": "libGL.so.1"}
                moderngl.create_context(standalone=True, backend="egl", **libraries)

        start_gl("parent")
        if os.fork():
            sys.exit(os.wait()[1] != 0)
        signal.alarm(DEADLOCK_SECONDS // 2)
        start_gl("child")
        try:
            assert_works()
        except gcscale.GCScaleError as error:
            assert os.environ["STARTER"] == "parent" and "'spawn'" in str(error)
    """
    run_script(script, STARTER=starter)


def test_exit_is_clean_with_live_tensors_and_busy_daemon_threads():
    finished = run_script("""
        import threading
        array, running = picture(size=(700, 700)), threading.Barrier(3)
        kept = double(gcscale.to_device(array))

        def work(src):
            double(src)
            running.wait()
            while True:
                double(src)

        for src in (array, kept):
            threading.Thread(target=work, args=[src], daemon=True).start()
        running.wait()
        double(kept)
    """)
    assert not finished.stderr


def test_with_no_egl_the_error_names_the_packages():
    script = """
        try:
            assert_works()
        except gcscale.GCScaleError as error:
            print(error)
    """
    assert "apt install libegl1" in run_script(script, GCSCALE_EGL_LIBRARY="libnothing.so").stdout


@pytest.mark.mesa
@pytest.mark.parametrize("hidden", ["", "-GL_ARB_ES3_1_compatibility -GL_ARB_buffer_storage"])
def test_desktop_gl_serves_where_there_is_no_es(hidden):
    script = """
        assert_works()
        on_another_thread(assert_works)
        array = picture().astype(np.float16)
        results = [gcscale.resize(array, (5, 7), backend=name) for name in ("gles", "reference")]
        np.testing.assert_allclose(*results, rtol=2**-10)  # the last place
        print(gcscale.gles.device.get_device().info.version)
    """
    overrides = {"MESA_GLES_VERSION_OVERRIDE": "3.0", "MESA_GL_VERSION_OVERRIDE": "4.3"}
    assert run_script(script, MESA_EXTENSION_OVERRIDE=hidden, **overrides).stdout.startswith("4.3")


@pytest.mark.mesa
def test_really_running_out_of_memory():
    script = """
        import resource
        assert_works()
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (400 << 20), resource.RLIM_INFINITY))
        try:
            gcscale.resize(gcscale.to_device(picture()), (16_000, 16_000), filter="nearest")
        except gcscale.GCScaleError as error:
            print(error)
        assert_works()
    """
    assert "out of memory" in run_script(script).stdout


USER_CONTEXT = """
    import moderngl
    if os.environ["WHEN"] == "after":
        assert_works()
    context = moderngl.create_context(standalone=True, **{options})
    buffers = [context.buffer(bytes([index]) * 64) for index in range(8)]  # the same names as ours
    context.error
    for _ in range(2):
        assert_works()
        on_another_thread(assert_works)
        gcscale.to_device(np.zeros((8000, 8000), np.uint8)).close()
        assert [buffer.read() for buffer in buffers] == [bytes([index]) * 64 for index in range(8)]
    assert context.error == "GL_NO_ERROR"
    assert moderngl.get_context() is context
"""


@pytest.mark.mesa
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_users_egl_context_is_left_as_it_was(when):
    options = {"backend": "egl", "libegl": "libEGL.so.1", "libgl": "libGL.so.1"}
    run_script(USER_CONTEXT.format(options=options), WHEN=when)


@pytest.fixture(scope="module")
def x_display():
    if not shutil.which("Xvfb"):
        pytest.skip("needs an X server: apt install xvfb")
    reading, writing = os.pipe()
    command = ["Xvfb", "-displayfd", str(writing), "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL) as server:
        os.close(writing)
        with open(reading) as announcement:
            yield ":" + announcement.readline().strip()
        server.terminate()


@pytest.mark.mesa
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_users_glx_context_is_left_as_it_was(x_display, when):
    options = {"libgl": "libGL.so.1", "libx11": "libX11.so.6"}
    run_script(USER_CONTEXT.format(options=options), WHEN=when, DISPLAY=x_display)


def test_an_import_hook_is_added_only_for_a_driver_that_exposes_its_llvm():
    run_script("""
        import gcscale.gles.device
        before = len(sys.meta_path)
        assert_works()
        assert len(sys.meta_path) - before == hasattr(ctypes.CDLL(None), "LLVMContextCreate")
    """)


def test_with_no_moderngl_the_error_says_so():
    script = """
        sys.modules["moderngl"] = sys.modules["numba"] = None
        for call in (lambda: gcscale.resize(picture(), (2, 2)), assert_works, lambda: gcscale.devices()):
            try:
                call()
            except gcscale.GCScaleError as error:
                print(error)
    """
    assert run_script(script).stdout.count("pip install moderngl") == 3


@pytest.mark.skipif(find_spec("triton") is None, reason="torch brings Triton only on some platforms")
def test_a_library_with_its_own_llvm_imports_after_the_driver():
    script = """
        assert_works()
        assert "triton" not in sys.modules
        import triton
        assert_works()
    """
    run_script(script)
