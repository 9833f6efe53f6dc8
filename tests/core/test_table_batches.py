"""A table has the same weights in any batch as it has alone."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale.conventions import NAMES, resolve
from gcscale.conventions.onnx import CROP, TRANSFORMS, Axis, Onnx
from gcscale.core.convention import Source
from gcscale.core.kernel_info import Request
from gcscale.core.store.table_batches import TableRequest, build_batches
from gcscale.core.store.table_index import Scaling, TableIndex
from gcscale.core.types import BorderMode, DataType, InterpolationPolicy, SamplingPolicy

# Single pixels, equal lengths, whole ratios, and inputs shorter than their neighbours' taps.
AWKWARD = [
    (1, 1),
    (1, 9),
    (2, 7),
    (3, 1),
    (3, 2),
    (5, 4),
    (9, 9),
    (30, 30),
    (12, 24),
    (36, 12),
    (90, 1),
    (95, 2),
]
SAMPLINGS = [(None, False), (SamplingPolicy.CENTER, False), (SamplingPolicy.TOP_LEFT, True)]
CONVENTIONS = {
    **{name or "gcscale": resolve(name) for name in (None, *NAMES)},
    **{name: Onnx(transform=name, axes=(Axis(roi=(-0.2, 1.1)),) * 2) for name in (*TRANSFORMS[1:3], CROP)},
}


def rules_of(convention):
    found = {}
    for policy, antialias, (sampling, corners), data_type, size in itertools.product(
        InterpolationPolicy, (False, True), SAMPLINGS, (DataType.U8, DataType.S16, DataType.F32), (7, 70)
    ):
        try:
            info = convention.kernel_info(Request(policy, antialias, sampling, corners))
            recipe = convention.recipe(info, Source(50, 50, 3, data_type, True), (size, size))
        except gcscale.GCScaleError:
            continue
        found.update({getattr(rule, "func", rule): rule for rule in (recipe.x, recipe.y)})
    return found.values()


def matrix(table):
    """A row for each output: its weight on each input, and then on the border."""
    dense = np.zeros((table.size, table.src_size + 1))
    assert table.starts.min() >= 0 and table.starts.max() + table.taps <= table.src_size
    np.put_along_axis(dense, table.starts[:, None] + np.arange(table.taps), table.weights, axis=1)
    dense[:, -1] = 0 if table.outside is None else table.outside
    return dense


def built(rule, wanted):
    """The place in `wanted` of each table, and the table."""
    seen = []
    for batch, members in build_batches(rule, wanted):
        rows = np.diff(batch.outputs)
        assert batch.table.ascending
        assert len(set(wanted.src_size[members] > wanted.size[members])) == 1
        assert (batch.table.starts >= batch.inputs[:-1].repeat(rows)).all()
        assert (batch.table.starts + batch.table.taps <= batch.inputs[1:].repeat(rows)).all()
        seen += members.tolist()
        yield from zip(members.tolist(), map(batch.cut, range(len(batch))), strict=True)
    assert sorted(seen) == list(range(len(wanted.size)))


def lengths(rng):
    return np.concatenate([AWKWARD, rng.integers(1, 70, (10, 2))]).T


@pytest.mark.parametrize("name", CONVENTIONS)
def test_batches_hold_the_single_tables_to_the_bit(rng, name):
    for rule in rules_of(CONVENTIONS[name]):
        src_sizes, sizes = lengths(rng)
        firsts = rng.integers(0, sizes) * (rng.random(len(sizes)) < 0.3)
        counts = np.where(firsts, rng.integers(1, sizes - firsts + 1), sizes)

        for at, table in built(rule, TableRequest(src_sizes, sizes, firsts, counts, 0 * sizes, src_sizes)):
            alone = rule(int(src_sizes[at]), int(sizes[at])).part(firsts[at], firsts[at] + counts[at])
            assert table.weights.dtype == alone.weights.dtype
            assert np.array_equal(matrix(table), matrix(alone)), (rule, src_sizes[at], sizes[at])


@pytest.mark.parametrize("stacks", [True, False])
@pytest.mark.parametrize("border", [BorderMode.EXCLUDE, BorderMode.CONSTANT])
def test_weights_that_miss_the_frame_go_to_the_border(rng, stacks, border):
    convention = resolve(None)
    info = convention.kernel_info(Request(InterpolationPolicy.BICUBIC, border=border))
    rule = convention.recipe(info, Source(50, 50, 3, DataType.U8, True), (7, 7)).x
    src_sizes, sizes = lengths(rng)
    shifts, insides = rng.integers(-src_sizes - 2, 3), rng.integers(1, src_sizes + 1)
    wanted = TableRequest(src_sizes, sizes, 0 * sizes, sizes, shifts, insides)

    for at, table in built(rule if stacks else lambda *pair: rule(*pair), wanted):
        whole = matrix(rule(int(src_sizes[at]), int(sizes[at])))
        expected = whole[:, :-1] @ np.eye(src_sizes[at], insides[at], shifts[at])
        assert_array_equal(matrix(table)[:, :-1], expected)
        assert_allclose(matrix(table)[:, -1], 1 - expected.sum(axis=1), atol=1e-14)  # float64 sums


def test_batches_are_few_and_add_little_padding():
    convention = resolve(None)
    rule = convention.recipe(convention.kernel_info(Request()), Source(9, 9, 3, DataType.U8, True), (7, 7)).x
    src_sizes = np.arange(20, 420)
    sizes = np.full(400, 16)

    batches = list(
        build_batches(rule, TableRequest(src_sizes, sizes, 0 * sizes, sizes, 0 * sizes, src_sizes))
    )

    assert len(batches) < 16
    for batch, members in batches:
        needed = -(-2 * src_sizes[members].min() // 16)  # a triangle is twice the ratio wide
        assert batch.table.taps <= max(needed + 3, needed * 1.25)


@pytest.mark.parametrize("like", [None, "pillow"])
@pytest.mark.parametrize("filter", ["nearest", "bilinear", "lanczos"])
def test_boxes_with_fractions_get_the_tables_that_resize_gives_them(rng, like, filter):
    convention, source = resolve(like), Source(90, 90, 3, DataType.U8, True)
    lengths, lows = rng.choice([16, 50, 90], 40), rng.uniform(0, 7, 40) * rng.integers(0, 2, 40)
    highs = np.minimum(lows + rng.uniform(0.5, 100, 40), lengths)

    def rule_for(box):
        info = convention.kernel_info(Request(InterpolationPolicy(filter), box=box))
        return convention.recipe(info, source, (16, 16)).x

    index = TableIndex()
    found = index.tables_of(rule_for(None), Scaling(16, 0, 16)).find(index, lengths, edges=(lows, highs))

    for at, length, low, high in zip(found, lengths.tolist(), lows.tolist(), highs.tolist(), strict=True):
        expected = rule_for((low, 0, high, 1))(length, 16)
        assert_array_equal(matrix(index.store.table(at)), matrix(expected))


def test_repeated_requests_share_a_table(rng):
    convention, source = resolve(None), Source(90, 90, 3, DataType.U8, True)
    rule = convention.recipe(
        convention.kernel_info(Request(InterpolationPolicy("bilinear"))), source, (8, 8)
    ).x
    index = TableIndex()
    tables = index.tables_of(rule, Scaling(8, 0, 8))

    for _ in range(4):
        lengths, sizes = rng.choice([3, 16, 50, 90], 12), rng.choice([8, 9, 20], 12)
        found = tables.find(index, lengths, Scaling(sizes, 0, sizes))

        requests = list(zip(lengths.tolist(), sizes.tolist(), strict=True))
        assert len(set(found.tolist())) == len(set(requests))
        for at, request in zip(found, requests, strict=True):
            np.testing.assert_allclose(matrix(index.store.table(at)), matrix(rule(*request)), atol=1e-12)
