"""Running work on noise, and comparing a sample of its result with the reference.

The work is the caller's own, at its own size: only the source's values differ. So the trial runs the very
programs, grids and tables that the call will, on pixels where any wrong row, column or weight shows.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gcscale.core import reference
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import COLUMN, Item, Plan, Precision
from gcscale.core.types import Array, DataType
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu.memory import Lease

_NOISE_PERIOD = 16381  # a prime, so that no two rows are alike
_EDGE, _SPREAD = 12, 29  # rows or columns in a sample: together at each end, and evenly between
_ITEMS = 6  # in a sample of a plan that has many
_FLOAT_NOISE = 20, 100  # its least and greatest value
_HALF_STEPS = {DataType.F16: 2**-10, DataType.BF16: 2**-7}  # the last place, as a share of the value
# Each trial has other noise, or a program that wrote nothing could pass on what the last one left.
_seeds = itertools.count()


def passes_trial(
    device: Any,
    plan: Plan,
    sources: Sequence[Operand],
    dst: Operand,
    run: Callable[[list[Operand], Operand], object],
    window: Window | None = None,
) -> bool:
    """Whether `run`, given noise laid out as `sources` are, writes `window` of `dst` as the plan says.

    No source is read or changed, so a device plane's buffer may be None. If `dst`'s is, it gets its own.
    """
    window = window or Window.over(dst.shape)
    if not all(window.shape):
        return True
    images = window.ranges[BATCH]
    # The images to compare: each one's own plan, the frame that it reads and the slot that it writes.
    if plan.uniform:
        chosen = [(plan, image, image) for image in {images[0], images[-1]}]
    else:
        items = {index: Item(*plan.items[index].tolist()) for index in _choose_items(plan, len(sources))}
        chosen = [(plan.single(index), item.frame, item.slot) for index, item in items.items()]

    device.synchronize()  # the noise may go into memory that queued work still reads
    noise = make_noise([_NOISE_PERIOD], plan.stages.element_type, next(_seeds), plan.stages.alpha)
    noisy, frames = [], {}
    for index, source in enumerate(sources):  # frames count the images of one source, or else the sources
        read = [frame for _, frame, _ in chosen] if len(sources) == 1 else [0]
        operand, arrays = _fill_like(device, source, noise, read)
        noisy.append(operand)
        for image in read:
            frames[index + image] = [array[image : image + 1] for array in arrays]
    if dst.device is not None and dst.planes[0].buffer is None:
        lease = Lease(device.take(dst.planes[0].view.end))
        dst = Operand((DevicePlane(lease.buffer, dst.planes[0].view),), dst.data_type, device, [lease])
    run(noisy, dst)
    return all(_agrees(part, frames[frame], _read_image(dst, slot), window) for part, frame, slot in chosen)


def find_tolerance(plan: Plan, expected: Array) -> float:
    """How far a right result may lie from the reference's, which sums in float64, on noise."""
    stages, arithmetic = plan.stages, plan.arithmetic
    is_integer = arithmetic.precision in (Precision.COPY, Precision.FIXED)
    if is_integer and not stages.affine:
        return 0.0
    # Float32 may fall on the other side of a tie, at each rounding. A filter's lobes can double the first.
    roundings = 0 if is_integer else 2 * arithmetic.narrow_between + stages.round_to_source
    gain, bias = (max(map(abs, each)) for each in (stages.gain, stages.bias))
    steps = roundings * gain * (3 if stages.alpha else 1) + (not stages.dst_type.is_float)
    values = np.abs(_as_numbers(expected, stages.dst_type))
    peak = values.max(initial=0, where=np.isfinite(values))
    term = gain * (_FLOAT_NOISE[1] if stages.src_type.is_float else stages.src_type.limits[1]) + bias
    return float(steps + 1e-5 * max(peak, term) + _HALF_STEPS.get(stages.dst_type, 0) * (peak + 2**-14))


def _choose_items(plan: Plan, sources: int) -> set[int]:
    """Some from all along; those with the fewest and the most taps; and one of each source."""
    items = plan.items
    chosen = set(np.linspace(0, len(items) - 1, _ITEMS).astype(int).tolist())
    for column in (COLUMN.x_table, COLUMN.y_table):
        taps = [plan.table(index).taps for index in items[:, column].tolist()]
        chosen |= {taps.index(min(taps)), taps.index(max(taps))}
    if sources > 1:
        chosen.update(np.unique(items[:, COLUMN.frame], return_index=True)[1].tolist())
    return chosen


def make_noise(shape: Sequence[int], data_type: DataType, seed: int, has_alpha: bool = False) -> Array:
    """Pixels on which any wrong one shows. Alpha stays well above zero, since colours are divided by it."""
    rng = np.random.default_rng(seed)
    if data_type.is_float:
        return reference.encode_floats(rng.uniform(*_FLOAT_NOISE, shape), data_type)
    lowest, highest = map(int, data_type.limits)
    return rng.integers(highest // 2 if has_alpha else lowest, highest, shape, data_type.dtype, endpoint=True)


def _fill_like(device: Any, source: Operand, noise: Array, images: list[int]) -> tuple[Operand, list[Array]]:
    """An operand like `source` with noise in these images, and each of its planes on the host."""
    if source.device is None:  # it goes through staging, so any strides will do, and it may be vast
        arrays = [
            _overlap_noise(np.roll(noise, 999 * index), each.shape)
            for index, each in enumerate(source.planes)
        ]
        return Operand(tuple(arrays), source.data_type), arrays
    planes, arrays, copies = list[DevicePlane](), [], {}
    for buffer, view in source.planes:
        if buffer not in copies:  # planes that share a buffer still do
            size_bytes = max(each.view.end for each in source.planes if each.buffer is buffer)
            copies[buffer] = Lease(device.take(size_bytes)), np.empty(size_bytes, np.uint8)
        lease, memory = copies[buffer]
        for image in set(images):
            first, end = _image_of(view, image).extent
            own_noise = np.roll(noise, 999 * len(planes) + image)
            memory[first:end] = np.resize(own_noise.view(np.uint8), end - first)
            with device:
                lease.buffer.write(memory[first:end].data, first)
        planes.append(DevicePlane(lease.buffer, view))
        arrays.append(np.ndarray(view.shape, noise.dtype, memory, view.offset, view.strides))
    return Operand(tuple(planes), source.data_type, device, copies), arrays


def _overlap_noise(noise: Array, shape: Sequence[int]) -> Array:
    """An array of any size in little memory: each row is the one above, moved along."""
    steps = (13, 67, min(shape[3], 5), 1)
    length = 1 + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    return as_strided(np.resize(noise, length), shape, [step * noise.itemsize for step in steps])


def _image_of(view: View, image: int) -> View:
    return view.cut(Window.over(view.shape).narrowed(BATCH, image, image + 1))


def _read_image(operand: Operand, image: int) -> Array:
    device, plane = operand.device, operand.planes[0]
    if device is None:
        return np.asarray(plane[image])
    view = _image_of(plane.view, image)
    first, end = view.extent
    with device:
        stage = Lease(staging := device.memory.take_staging(end - first, download=True))
        device.memory.copy(plane.buffer, first, stage.buffer, 0, end - first)
        staging.mark_busy()
        staging.fetch(end - first)
        memory = staging.array[: end - first].copy()
    return np.ndarray(view.shape[1:], operand.data_type.dtype, memory, view.offset - first, view.strides[1:])


def _agrees(plan: Plan, frame: list[Array], result: Array, window: Window) -> bool:
    """Compare one image where some of its rows cross some of its columns. The plan is uniform."""
    _, all_rows, all_columns, channels = window.ranges
    rows, y_outputs, top = _sample_axis(all_rows, plan.top, plan.y.size)
    columns, x_outputs, left = _sample_axis(all_columns, plan.left, plan.x.size)
    if plan.flip:
        x_outputs = plan.x.size - 1 - x_outputs
    x, y = plan.x.select(x_outputs), plan.y.select(y_outputs)
    sample = plan.replace(x=x, y=y, top=top, left=left, flip=False)
    actual = result[np.ix_(rows, columns)]
    expected = np.empty_like(actual)
    reference.run_plan(sample, frame[0], expected[None], frame[1:])
    actual, expected = (each[..., channels.start : channels.stop] for each in (actual, expected))

    tolerance = find_tolerance(plan, expected)
    if not tolerance:
        return bool(actual.tobytes() == expected.tobytes())
    numbers = [_as_numbers(each, plan.stages.dst_type) for each in (actual, expected)]
    wrong = ~np.isclose(numbers[0], numbers[1], rtol=0, atol=tolerance, equal_nan=True)
    # Beside a clear border the filtered alpha may come near zero, where any colour is as good as another.
    return bool(wrong.mean() <= (0.01 if plan.stages.alpha else 0))


def _sample_axis(span: range, origin: int, size: int) -> tuple[Array, Array, int]:
    """Some positions in `span`; the outputs among them of content at `origin`; and how many precede those."""
    ends = (np.arange(-1, _EDGE) + origin, np.arange(-_EDGE, 1) + origin + size)
    spread = np.linspace(span[0], span[-1], _SPREAD).astype(int)
    positions = np.unique(np.concatenate([*ends, spread]).clip(span[0], span[-1]))
    inside = positions[(positions >= origin) & (positions < origin + size)]
    return positions, inside - origin, int((positions < origin).sum())


def _as_numbers(array: Array, data_type: DataType) -> Array:
    if data_type is DataType.F16:  # the largest number and infinity are neighbours
        array = array.clip(-65504, 65504)
    return reference.decode_numbers(array, data_type).astype(np.float64)
