import re

import numpy as np
import pytest

import gcscale
from gcscale import GCKernelLibrary
from gcscale.core.errors import DeviceError
from gcscale.gles.device import get_device
from gcscale.gpu import assembler, library
from tests.gles.support import count_objects

MAIN = 'layout(local_size_x = 1) in;\n#include "outer.glsl" // not "this.glsl"\nvoid main() { inner(); }\n'
FILES = {
    "test.comp": MAIN,
    "outer.glsl": '/*\n#include "absent.glsl"\n*/\n// #include "absent.glsl"\n  #include "inner.glsl"\n',
    "inner.glsl": "void inner() {\n#ifdef BROKEN\n    undeclared = 1;\n#endif\n}\n",
    "loop.glsl": '#include "loop.glsl"\n',
}


@pytest.fixture
def shaders(monkeypatch):
    monkeypatch.setattr(assembler, "read_shader", FILES.__getitem__)
    monkeypatch.setitem(assembler.KERNEL_FILES, "test", "test.comp")
    yield
    assembler._expand.cache_clear()


def test_source_is_the_version_then_sorted_options_then_includes_outside_comments(shaders):
    lines = assembler.assemble("test.comp", ["#define B 2", "#define A"]).text.splitlines()
    assert lines[:4] == ["#version 310 es", "#define A", "#define B 2", "layout(local_size_x = 1) in;"]
    assert lines[8:] == [*FILES["inner.glsl"].splitlines(), "void main() { inner(); }"]


def test_bad_requests_are_named(shaders):
    with pytest.raises(ValueError, match=r"loop\.glsl -> loop\.glsl"):
        assembler.assemble("loop.glsl", [])
    with pytest.raises(ValueError, match="no kernel 'blur'"):
        GCKernelLibrary.get().create_kernel("blur")
    with pytest.raises(ValueError, match="is not one line"):
        GCKernelLibrary.get().create_kernel("test", {"#define A\nvoid main() {}"})


def test_a_compile_error_names_the_real_file_and_line(shaders):
    with pytest.raises(DeviceError, match=re.escape("inner.glsl:3")):
        GCKernelLibrary.get().create_kernel("test", {"#define BROKEN", "#define OTHER"})
    GCKernelLibrary.get().create_kernel("test")


@pytest.mark.parametrize("place", ["0:7(5):", "0(7) :", "ERROR: 0:7:"], ids=["mesa", "nvidia", "angle"])
def test_each_drivers_line_numbers_are_understood(shaders, place):
    assert "inner.glsl:1" in assembler.assemble("test.comp", []).locate(f"{place} error")


def test_programs_are_cached_by_file_and_options(shaders):
    create = GCKernelLibrary.get().create_kernel
    kernel = create("test", ["#define A", "#define B"])
    assert create("test", ["#define B", "#define A"]) is kernel
    assert create("test", ["#define A"]) is not kernel


def test_the_cache_is_bounded_and_spares_programs_in_use(shaders, new_devices, monkeypatch):
    monkeypatch.setattr(library, "PROGRAM_CACHE_SIZE", 3)
    create = GCKernelLibrary.get().create_kernel
    held = create("test")
    for index in range(10):
        create("test", {f"#define INDEX {index}"})
    assert count_objects(get_device(), "Program") == 4
    with get_device():
        held.program.run()


def test_compute_librarys_options_are_accepted():
    options = {
        "DATA_TYPE_FP16",
        "BORDER_SIZE 1",
        "SAMPLING_POLICY_CENTER",
        "LOCAL_SIZE_X 1",
        "LOCAL_SIZE_Y 1",
    }
    for variant in ("SCALE_NEAREST_8X", "SCALE_NEAREST_GENERIC"):
        lines = {f"#define {option}" for option in (*options, variant)}
        kernel = GCKernelLibrary.get().create_kernel("scale_nearest_neighbour", lines)
        assert kernel.source.splitlines()[1:7] == sorted(lines)


def test_a_new_size_compiles_nothing():
    def resize(height, width):
        gcscale.resize(np.zeros((height, width, 3), np.uint8), (2 * height, 2 * width), backend="gles")

    resize(20, 20)
    before = GCKernelLibrary.get().compilations
    for size in ((21, 33), (17, 50), (64, 47), (9, 11)):
        resize(*size)
    assert GCKernelLibrary.get().compilations == before


def test_a_size_that_recurs_among_new_ones_gets_its_own_program_only_once_it_is_common():
    def resize(height):
        with gcscale.profile() as profile:
            gcscale.resize(np.zeros((height, 67, 3), np.uint8), (23, 29), backend="gles")
        return profile.records[0].variant

    variants = [(resize(53), resize(54 + step))[0] for step in range(70)]

    assert len(set(variants[:20])) == 1
    assert (variants[-1] != variants[0]) == get_device().limits.software


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize(
    ("size", "filter"),
    [((23, 31), "bilinear"), ((90, 71), "bicubic"), ((41, 9), "lanczos"), ((2, 3), "lanczos")],
)
def test_a_small_call_that_repeats_gets_its_own_program_and_the_same_numbers(rng, dtype, size, filter):
    array = rng.uniform(0, 255, (53, 67, 3)).astype(dtype)

    with gcscale.profile() as profile:
        results = [gcscale.resize(array, size, filter=filter, backend="gles") for _ in range(6)]

    first, *_, last = (record.variant for record in profile.records)
    assert (first != last) == get_device().limits.software
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])
