"""Compiled code on disk, and code for other processors."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import gcscale
from gcscale.cpu import target
from gcscale.support import disk_cache

ROOT = Path(__file__).parents[2]
# Prints whether Numba was needed, and how many routines had to be written.
RESIZE = """
import sys, numpy, gcscale
from gcscale.support import disk_cache
written, write = [], disk_cache.write
disk_cache.write = lambda *arguments: written.append(write(*arguments))
for size in {sizes}:
    for kind in ("bilinear", "bicubic"):
        result = gcscale.resize(numpy.full((500, 900, 3), 7, "uint8"), size, filter=kind, backend="cpu")
        assert (result == 7).all()
print("numba" in sys.modules, len(written))
"""


def start(*arguments, cwd=ROOT, **variables):
    environment = {**os.environ, "PYTHONPATH": str(cwd), **variables}
    return subprocess.Popen(
        [sys.executable, *arguments], cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    text = process.communicate(timeout=200)[0]
    assert process.returncode == 0
    return text.split()


def test_code_is_compiled_once_until_its_source_changes(tmp_path):
    package = tmp_path / "gcscale"
    shutil.copytree(Path(gcscale.__file__).parent, package)
    before = set(package.rglob("*"))

    def resizing(*sizes):
        script = RESIZE.format(sizes=sizes)
        return start(
            "-B", "-c", script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"), NUMBA_DISABLE_JIT="1"
        )

    racers = [output(racer) for racer in [resizing((400, 401), (90, 80)) for _ in range(2)]]
    assert sorted(needed_numba for needed_numba, _ in racers) == ["False", "True"]
    assert sum(int(written) for _, written in racers) == len(list(tmp_path.glob("cache/*/*.bin")))
    others = [(500, 900), (250, 450), (1100, 1000), (20, 2000), (999, 31), (60, 100), (17, 30)]
    assert output(resizing(*others)) == ["False", "0"]
    assert set(package.rglob("*")) == before, "the install folder may be read-only"

    with (package / "cpu" / "codegen" / "sums.py").open("a") as source:
        source.write("# changed\n")
    needed_numba, written = output(resizing((400, 401)))
    assert needed_numba == "False" and int(written) > 0


def test_damaged_code_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    disk_cache.write("cpu", "key", b"some code")
    assert disk_cache.read("cpu", "key") == b"some code"
    (file,) = (tmp_path / "gcscale").glob("*.bin")
    file.write_bytes(file.read_bytes()[:-1])
    assert disk_cache.read("cpu", "key") is None


def test_with_no_cache_folder_only_a_private_temporary_one_is_used(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    disk_cache.write("cpu", "key", b"some code")
    assert disk_cache.read("cpu", "key") == b"some code"

    (folder,) = tmp_path.glob("gcscale-*")
    folder.chmod(0o777)
    assert disk_cache.read("cpu", "key") is None


def test_the_least_lately_read_files_go_when_there_are_too_many(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "_MOST_FILES", 8)
    for age in range(8):
        known = set(tmp_path.glob("*/*.bin"))
        disk_cache.write("cpu", f"key {age}", b"code")
        (file,) = set(tmp_path.glob("*/*.bin")) - known
        os.utime(file, (1000 - age, 0))

    disk_cache.write("cpu", "newest", b"code")

    assert [age for age in range(8) if disk_cache.read("cpu", f"key {age}")] == [0, 1, 2, 3, 4]
    assert disk_cache.read("cpu", "newest")


def test_after_gcscale_warm_a_call_compiles_nothing(tmp_path):
    options = "--dtype", "uint8", "--channels", "3", "--like", "none", "--no-preprocess"
    said = output(start("-m", "gcscale", "warm", *options, NUMBA_CACHE_DIR=str(tmp_path)))

    assert str(tmp_path / "gcscale") in said
    script = RESIZE.format(sizes=[(400, 401), (17, 30)])
    assert output(start("-c", script, NUMBA_CACHE_DIR=str(tmp_path))) == ["False", "0"]

    # The same cache serves any processor with the same vector instructions.
    other = {
        "NUMBA_CPU_NAME": "other",
        "NUMBA_CPU_FEATURES": ",".join(f"+{it}" for it in [*target.FEATURES, "sha"]),
    }
    assert output(start("-c", script, NUMBA_CACHE_DIR=str(tmp_path), **other)) == ["False", "0"]


def test_ctrl_c_while_numba_is_imported_leaves_the_next_call_working(tmp_path):
    script = """
import os, signal, sys, numpy, gcscale

class Interrupter:
    def find_spec(self, name, path, target=None):
        if name == "numba.core.types.containers":
            sys.meta_path.remove(self)
            os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
for _ in range(2):
    try:
        print(*gcscale.resize(numpy.uint8([[1, 2]]), (1, 4), filter="nearest", backend="cpu")[0])
    except KeyboardInterrupt:
        print("interrupted")
"""
    assert output(start("-c", script, NUMBA_CACHE_DIR=str(tmp_path))) == ["interrupted", "1", "1", "2", "2"]


def test_narrower_processors():
    targets = [{"NUMBA_CPU_NAME": "generic"}]
    if target.VECTOR_BYTES > 32:
        targets.append({"GCSCALE_CPU_LEVEL": "avx2"})
    for process in [start("-m", "tests.cpu.other_target", **variables) for variables in targets]:
        output(process)
