"""The command as a process: its entry points, signals, pipes and terminal."""

import os
import pty
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

import gcscale
from tests.cli.samples import files, opened, save
from tests.project.checkout import child_environment

GCSCALE = [sys.executable, "-m", "gcscale"]
RESIZE = ["resize", "in", "-o", "out", "--width", "20"]


def test_version_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gcscale", "--version"]
    result = subprocess.run(command, env=child_environment(), capture_output=True, text=True, check=True)
    assert result.stdout == f"gcscale {gcscale.__version__}\n"
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not {"numpy", "numba", "tqdm", "PIL"} & loaded


def test_the_choices_are_listed_and_checked(command, refused):
    save("in/a.png")
    shown = command("resize --help").out
    for option, choice in [("filter", "hamming"), ("like", "tflite"), ("sampling", "top_left")]:
        assert choice in shown
        assert choice in refused(f"in -o out --width 5 --{option} other", status=2)


def test_devices_shows_versions_and_limits(command):
    result = command("devices")
    assert result.status == 0
    for device in gcscale.devices():
        assert all(text in result.out for text in (device.renderer, device.version, device.label))
        assert f"{device.limits.storage_block_bytes:,}" in result.out


def test_a_missing_driver_is_one_message():
    save(*(f"in/{number}.png" for number in range(9)))
    environment = child_environment() | {"GCSCALE_EGL_LIBRARY": "./no-such-library.so"}
    result = subprocess.run(
        [*GCSCALE, *RESIZE, "--backend", "gles"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "libegl1" in result.stderr


@pytest.mark.parametrize(
    ("stream", "words", "status"),
    [("stdout", ["devices"], 141), ("stderr", [*RESIZE, "--backend", "reference"], 0)],
)
def test_a_closed_pipe_is_quiet(stream, words, status):
    save("in/a.png", "in/stray.pcx")
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writer}
    result = subprocess.run([*GCSCALE, *words], env=child_environment(), **streams)
    os.close(writer)
    assert (result.returncode, result.stdout or result.stderr) in ((status, b""), (status, None))
    assert os.path.exists("out/a.png") == (stream == "stderr")


STALLS_ON_B = """
import sys, threading
from PIL import Image
from gcscale.cli import main

save, calls = Image.Image.save, []
def stall(*args, **options):
    save(*args, **options)
    calls.append(1)
    if len(calls) == 2:
        print("writing", flush=True)
        threading.Event().wait()
Image.Image.save = stall
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_only_whole_files(number):
    save("in/a.png", "in/b.png", "in/c.png")
    # A test run in the background inherits an ignored SIGINT.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){STALLS_ON_B}"
    command = [sys.executable, "-c", script, *RESIZE, "--backend", "reference", "--jobs", "1"]
    with subprocess.Popen(command, env=child_environment(), stdout=-1, stderr=-1) as process:
        try:
            assert process.stdout.readline() == b"writing\n"
            process.send_signal(number)
            assert process.communicate(timeout=60) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode == -number
    assert files("out") == ["a.png"]
    assert opened("out/a.png").size == (20, 15)


def test_a_terminal_gets_a_progress_bar():
    save("in/a.png", "in/b.png")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(
        [*GCSCALE, *RESIZE, "--backend", "reference"], env=child_environment(), stderr=theirs, check=True
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # a terminal ends with EIO
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"2/2" in shown
