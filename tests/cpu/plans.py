"""Random hand-built plans, arrays that end at unreadable pages, and the comparison with the reference."""

import ctypes
import mmap
from dataclasses import replace

import numpy as np

from gcscale.core import reference, tables
from gcscale.core.filters import FILTERS
from gcscale.core.pixel_formats import yuv_matrix
from gcscale.core.plan import Arithmetic, Descale, Plan, Precision, Stages
from gcscale.core.types import BorderMode, DataType, InterpolationPolicy
from gcscale.cpu.job import CpuJob
from gcscale.cpu.plan.arrays import list_samples

BT601 = yuv_matrix("bt601", False, 8)
Q22 = Descale.rounding(22)
# An arithmetic, the bits of its integer weights, and how many of the low ones are zero.
RECIPES = {
    "copy": (Arithmetic(Precision.COPY), 0, 0),
    "float": (Arithmetic(), 0, 0),
    "narrow": (Arithmetic(narrow_between=True), 0, 0),
    "strict": (Arithmetic(Precision.STRICT, gain=0.75), 0, 0),
    "strict-y": (Arithmetic(Precision.STRICT, y_first=True), 0, 0),
    "q22": (Arithmetic(Precision.FIXED, False, True, Q22, Q22), 22, 0),
    "q22-y": (Arithmetic(Precision.FIXED, True, True, Q22, Q22), 22, 0),
    "q14": (Arithmetic(Precision.FIXED, False, True, Q22, Q22), 22, 8),
    "q11": (Arithmetic(Precision.FIXED, second=Q22), 11, 0),
    "q8": (Arithmetic(Precision.FIXED, second=Descale.rounding(16)), 8, 0),
    "shifted": (
        Arithmetic(Precision.FIXED, first=Descale(4), second=Descale.rounding(2), product_shift=16),
        11,
        0,
    ),
}
LAYOUTS = (
    "dense",
    "planar",
    "padded",
    "flipped",
    "reversed",
    "gapped",
    "transposed",
    "left",
    "right",
    "fortran",
)


def table(recipe, inputs, outputs, policy="bilinear", antialias=True, border="exclude", mirrored=False):
    arithmetic, bits, spare = RECIPES[recipe]
    step = inputs / outputs
    centres = (np.arange(outputs) + 0.5) * step
    if arithmetic.precision is Precision.COPY:
        result = tables.picks(np.floor(centres)).table(inputs, BorderMode.REPLICATE)
    else:
        kernel = FILTERS[InterpolationPolicy(policy)]
        taps = tables.windowed(centres, kernel, max(step, 1) if antialias else 1).normalized()
        result = taps.table(inputs, BorderMode(border))
    if bits:

        def whole(weights):
            return (
                None if weights is None else np.rint(weights * 2 ** (bits - spare)).astype(np.int32) << spare
            )

        result = replace(result, weights=whole(result.weights), outside=whole(result.outside))
        if not arithmetic.ordered:  # under a border, the order is only free if every output's sum is alike
            total = result.weights.sum(axis=1) + (0 if result.outside is None else result.outside)
            result.weights[:, 0] += 2**bits - total
    if mirrored:
        outside = None if result.outside is None else result.outside[::-1]
        result = tables.AxisTable(inputs, result.starts[::-1], result.weights[::-1], outside)
    return result


def plan_of(recipe, src_size, size, stages, **options):
    y, x = (table(recipe, inputs, outputs, **options) for inputs, outputs in zip(src_size, size, strict=True))
    return Plan.of(x, y, RECIPES[recipe][0], stages)


def guarded(shape, dtype, at_end):
    """An array whose last byte, or else whose first, lies against a page that faults."""
    size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in (0, page + inner):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0)
            == 0
        )
    start = page + (inner - size) * at_end
    return memory[start : start + size].view(dtype).reshape(shape)


def laid_out(shape, dtype, layout, at_end=True):
    """A guarded (batch, height, width, channels) view, and the array that holds it."""
    batch, height, width, channels = shape
    held, view = {
        "dense": (shape, lambda it: it),
        "planar": ((batch, channels, height, width), lambda it: it.transpose(0, 2, 3, 1)),
        "padded": ((batch, height, width + 3, channels), lambda it: it[:, :, 3:]),
        "flipped": (shape, lambda it: it[::-1, ::-1, ::-1]),
        "reversed": (shape, lambda it: it[..., ::-1]),
        "gapped": ((batch, height, width, channels + 1), lambda it: it[..., 1:]),
        "transposed": ((batch, width, height, channels), lambda it: it.transpose(0, 2, 1, 3)),
        "left": ((batch, width, height, channels), lambda it: np.rot90(it, 1, (1, 2))),
        "right": ((batch, width, height, channels), lambda it: np.rot90(it, -1, (1, 2))),
        "fortran": ((batch, channels, width, height), lambda it: it.transpose(0, 3, 2, 1)),
    }[layout]
    holder = guarded(held, dtype, at_end)
    return view(holder), holder


def noise(rng, shape, data_type):
    if not data_type.is_float:
        return rng.integers(*data_type.limits, shape, dtype=data_type.dtype, endpoint=True)
    values = rng.uniform(0.25, 64, shape)
    if data_type is DataType.BF16:
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(data_type.dtype)


def run(plan, src, dst, window=None):
    job = CpuJob(plan, [src], dst, window)
    job.run(src, dst)
    return job.variant


def check(rng, plan, channels, *, batch=1, src="dense", dst="dense", dst_shape=None, data=None):
    """Run a plan between guarded arrays and compare with the reference. Gives the variant that ran."""
    stages, at_end = plan.stages, rng.random() < 0.75
    size, pixel_format = (plan.y.src_size, plan.x.src_size), stages.pixel_format
    shapes = pixel_format.plane_shapes(*size) if pixel_format else [(*size, channels)]
    planes = [laid_out((batch, *each), stages.element_type.dtype, src, at_end)[0] for each in shapes]
    for plane in planes:
        plane[...] = noise(rng, plane.shape, stages.element_type) if data is None else data
    shape = (batch, *(dst_shape or (plan.y.size, plan.x.size, len(stages.channel_order or range(channels)))))
    actual, holder = laid_out(shape, stages.dst_type.dtype, dst, at_end)
    holder[...] = 1
    expected = np.empty(shape, stages.dst_type.dtype)
    reference.run_plan(plan, planes[0], expected, planes[1:])

    variant = run(plan, list_samples(planes, pixel_format) if pixel_format else planes[0], actual)

    assert_agree(actual, expected, plan)
    actual[...] = 1
    assert (holder == 1).all(), "wrote between the destination's elements"
    return variant


def numbers(array, data_type):
    return ((array.astype(np.uint32) << 16).view(np.float32) if data_type is DataType.BF16 else array).astype(
        float
    )


def assert_agree(actual, expected, plan):
    stages, precision = plan.stages, plan.arithmetic.precision
    src_type, dst_type = stages.src_type, stages.dst_type
    if precision is Precision.COPY or (
        precision is not Precision.FLOAT and not stages.affine and not stages.alpha
    ):
        np.testing.assert_array_equal(actual, expected)
        return
    gain = max(map(abs, stages.gain))
    extent = gain * (64 if src_type.is_float else src_type.limits[1] - src_type.limits[0])
    # Float32 sums, then the last place of the stored type.
    atol = extent * (1e-13 if src_type is dst_type is DataType.F64 else 1e-5)
    rtol = {DataType.F16: 2.0**-10, DataType.BF16: 2.0**-7}.get(dst_type, 0)
    if precision is Precision.FIXED:
        atol *= dst_type.is_float
    else:
        # A sum that is nearly a half may round either way, and a second pass may amplify that.
        atol += (not dst_type.is_float) + gain * (stages.round_to_source + 2 * plan.arithmetic.narrow_between)
    np.testing.assert_allclose(numbers(actual, dst_type), numbers(expected, dst_type), rtol, atol)


def plain(data_type, **options):
    return Stages(data_type, data_type, **options)
