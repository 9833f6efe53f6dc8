"""A rule is written once: its compiled code and NumPy must agree."""

import ctypes

import numpy as np
import pytest

from gcscale.conventions import resolve
from gcscale.core.convention import Source
from gcscale.core.kernel_info import Request
from gcscale.core.rule import Rule
from gcscale.core.tables import picked
from gcscale.core.types import BorderMode, DataType, InterpolationPolicy
from gcscale.cpu.plan import tables
from gcscale.cpu.plan.tables import OwnedHeap
from gcscale.cpu.records.planner import AxisRecord


def compiled_table(rule, src_size, size):
    heap = OwnedHeap()
    address = tables.compiled_rule(rule, 1).expand(heap.address, src_size, size, 0, size)
    if not address:
        return None
    axis = AxisRecord.struct.from_address(address)
    starts = np.frombuffer(ctypes.string_at(axis.starts, 4 * size), np.int32)
    weights = np.frombuffer(ctypes.string_at(axis.weights, 8 * size * axis.taps))
    return starts, weights.reshape(size, -1)


@pytest.mark.parametrize(
    ("like", "filter", "data_type", "options"),
    [
        (None, "bilinear", "U8", {}),
        (None, "lanczos", "F32", {"border": BorderMode.REPLICATE}),
        (None, "area", "U8", {}),
        (None, "box", "U8", {}),
        ("opencv", "bilinear", "U8", {"scale": (0.3, 0.7)}),
        ("opencv", "area", "U8", {}),
        ("opencv-4-exact", "nearest", "U8", {}),
        ("pillow", "nearest", "U8", {}),
        ("pillow", "bicubic", "U8", {}),
        ("torch", "bicubic", "U8", {}),
        ("torch", "bilinear", "F32", {"antialias": True}),
        ("torch", "area", "F32", {}),
        ("onnx", "bicubic", "F32", {"border": BorderMode.EXCLUDE}),
        ("tflite", "bilinear", "S16", {}),
    ],
    ids=str,
)
def test_a_compiled_rule_writes_the_table_that_numpy_builds(rng, like, filter, data_type, options):
    convention = resolve(like)
    info = convention.kernel_info(Request(InterpolationPolicy(filter), **options))
    rule = convention.recipe(info, Source(333, 517, 3, DataType[data_type], True), (224, 224)).y
    lengths = np.exp(rng.uniform(0, 7.5, (60, 2))).astype(int).tolist()
    written = 0
    for src_size, size in lengths:
        table = compiled_table(rule, src_size, size)
        if table is not None:
            expected, written = rule(src_size, size), written + 1
            assert np.array_equal(table[0], expected.starts), (src_size, size)
            np.testing.assert_allclose(table[1], expected.weights, 0, 1e-13 if filter == "lanczos" else 0)
    assert written > 20, "only the shortest inputs and the steepest shrinks are left to NumPy"


def test_a_rule_that_needs_its_values_is_not_compiled():
    assert Rule(lambda outputs: picked(np.sqrt(outputs.index), outputs.src_size)).trace() is None
    assert Rule(lambda outputs: picked(np.asarray(outputs.index), outputs.src_size)).trace() is None
