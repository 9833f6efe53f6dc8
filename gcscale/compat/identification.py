"""`identify`: which resize turned this source into this result?

Every convention is first tried on a grid of sample pixels, in NumPy, which compiles nothing and
takes about the same time for any image. Those that come close are then run over the whole image.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gcscale.api import resize, to_device
from gcscale.conventions import NAMES, resolve
from gcscale.conventions.planner import check_scale, make_plan
from gcscale.core import reference
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.plan import Plan
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout, InterpolationPolicy, Size
from gcscale.core.validation import check_tensor
from gcscale.operands.host import HostArray
from gcscale.operands.kinds import is_pillow_image, open_tensor
from gcscale.options import FILTERS, SAMPLINGS, Options

# Equal errors are listed in this order: the libraries most often trained with, then their variants.
_COMMON = ("pillow", "opencv", "torch", "tflite", "onnx", None)
_LIKES = (*_COMMON, *(name for name in NAMES if name not in _COMMON))
_SAMPLES_BY_FACTOR = ("opencv", "torch", "onnx")
_DEFAULTS = Options(None, None, "bilinear", None, None, None, None, None, 0, None, False, None, None, "auto")

_SAMPLE_WORK = 1 << 20  # multiply-adds for each candidate's sample
_SAMPLE_SIDES = (12, 64)
_CLOSE = 1.25  # a sample within this factor of the best one earns a full comparison
_MOST_FULL_RUNS = 12
_REFERENCE_WORK = 1 << 23  # up to these multiply-adds, NumPy is quicker than compiling a kernel
_CHUNK_ELEMENTS = 1 << 22  # are compared at a time, to bound the temporaries


@dataclass(frozen=True)
class Match:
    """One resize, and how far its pixels are from the result's, in the result's own units."""

    arguments: dict[str, Any]  # `gcscale.resize(src, **arguments)` runs it
    mean_error: float
    max_error: float
    differing: float  # the share of values that are not equal
    complete: bool  # whether every pixel was compared, or only a sample

    @property
    def like(self) -> str | None:
        return self.arguments.get("like")

    @property
    def filter(self) -> str:
        return str(self.arguments["filter"])

    @property
    def exact(self) -> bool:
        return self.complete and self.max_error == 0

    def __str__(self) -> str:
        call = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        errors = f"mean error {self.mean_error:.3g}, max {self.max_error:.3g}"
        return f"{call}: {'exact' if self.exact else errors}{'' if self.complete else ' (sampled)'}"


class _Errors(NamedTuple):
    """The fields of a `Match` after its arguments."""

    mean: float
    most: float
    differing: float
    complete: bool


def identify(src: Any, result: Any, *, layout: str | None = None, backend: str = "auto") -> list[Match]:
    """Every known resize from `src` to the size of `result`, ranked by mean error, the best first.

    Both may be arrays, tensors or Pillow images. If `result` is floating-point and `src` is not of its
    dtype, `src` is converted first. `layout` is needed only where the two shapes do not settle it.
    """
    src, result = _array(src, "src"), _array(result, "result")
    layout = _layout(layout, src.shape, result.shape)
    if src.dtype != result.dtype:
        if result.dtype.kind != "f":
            raise ArgumentTypeError(f"src is {src.dtype} but result is {result.dtype}; give them one dtype")
        src = src.astype(result.dtype)
    data_layout = parse_layout(layout, src.shape)
    data_type = parse_data_type(src.dtype)
    before, after = (TensorInfo(each.shape, data_type, data_layout) for each in (src, result))
    if not check_tensor(before, "source").batch * check_tensor(after, "result").batch:
        raise ArgumentError(f"src has shape {src.shape}; give it at least one image")
    pixels, wanted = as_nhwc(src, data_layout), as_nhwc(result, data_layout)
    extra = {} if layout in ("HW", "HWC", "NHWC") and pixels.shape[3] <= 4 else {"layout": layout}

    # Many calls have one plan, which is run once. Each library's shortest call for it is a match.
    plans: dict[Hashable, tuple[Plan, dict[str, Any]]] = {}
    found: dict[Hashable, tuple[Hashable, dict[str, Any]]] = {}
    for library, arguments, plan in _candidates(before, after):
        key = _fingerprint(plan)
        plans.setdefault(key, (plan, arguments | extra))
        found.setdefault((library, arguments["filter"], key), (key, arguments | extra))

    rows, columns = _sample_grid(pixels.shape, wanted.shape)
    errors = {key: _sampled(plan, pixels, wanted, rows, columns) for key, (plan, _) in plans.items()}
    ranked = sorted(errors, key=errors.__getitem__)
    limit = _CLOSE * errors[ranked[0]].mean + (1e-6 * _magnitude(wanted[0]) if src.dtype.kind == "f" else 0)
    for key in ranked[:_MOST_FULL_RUNS]:
        if not errors[key].complete and errors[key].mean <= limit:
            plan, arguments = plans[key]
            taps = plan.x.taps * max(plan.y.taps * wanted.size, pixels.size * plan.x.size // plan.x.src_size)
            made = resize(src, **arguments, backend="reference" if taps <= _REFERENCE_WORK else backend)
            errors[key] = _compare(as_nhwc(made, data_layout), wanted, True)
    matches = [Match(arguments, *errors[key]) for key, arguments in found.values()]
    return sorted(matches, key=lambda match: (match.mean_error, match.max_error, not match.complete))


def _array(value: Any, role: str) -> Array:
    if is_pillow_image(value):
        array = np.asarray(value)
    else:
        source = open_tensor(value, role)
        array = source.array if isinstance(source, HostArray) else to_device(value, DataLayout.NCHW).numpy()
        array = reference.decode_numbers(array, source.data_type)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _layout(layout: str | None, before: tuple[int, ...], after: tuple[int, ...]) -> str:
    """The layout under which only the height and width differ."""

    def kept(name: str, shape: tuple[int, ...]) -> list[int]:
        return [length for axis, length in zip(name, shape, strict=True) if axis not in "HW"]

    names = [name for name in ("HW", "HWC", "CHW", "NHWC", "NCHW") if len(name) == len(before) == len(after)]
    if layout is not None or not 2 <= len(before) <= 4:
        data_layout = parse_layout(layout, before)
        names = [name for name in names if parse_layout(name, before) is data_layout]
    names = [name for name in names if kept(name, before) == kept(name, after)]
    if not names:
        raise ArgumentError(
            f"shapes {before} and {after} differ in more than height and width; pass a resize"
        )
    if len(names) > 1:
        parse_layout(None, before)  # channels-last, or an error that asks for `layout`
    return names[0]


def _candidates(src: TensorInfo, dst: TensorInfo) -> Iterator[tuple[str, dict[str, Any], Plan]]:
    """Each library's name, the arguments for `resize` and their plan; for each, the shortest call first."""
    before, size = (src.axes.height, src.axes.width), (dst.axes.height, dst.axes.width)
    alphas = (None, True) if src.axes.channels in (2, 4) and src.data_layout is DataLayout.NHWC else (None,)
    for like in _LIKES:
        convention, seen = resolve(like), set()
        factors = _factors(convention, before, size) if convention.name in _SAMPLES_BY_FACTOR else []
        choices = product([None, *factors], FILTERS, alphas, (None, *SAMPLINGS), (None, False, True))
        for scale, filter, alpha, sampling, antialias in choices:
            chosen = {"filter": filter, "sampling": sampling, "antialias": antialias, "alpha": alpha}
            arguments = {"size": size} if scale is None else {"scale": scale}
            arguments |= {"like": like} | {name: value for name, value in chosen.items() if value is not None}
            try:
                info = convention.kernel_info(_DEFAULTS._replace(**arguments).request(convention))
                if info.interpolation_policy is InterpolationPolicy.NEAREST_NEIGHBOR and alpha:
                    continue
                if info not in seen:
                    seen.add(info)
                    check_scale(src, dst, info)
                    yield convention.name, arguments, make_plan(src, dst, info)
            except GCScaleError:  # the library cannot do that
                continue


def _factors(convention: Convention, before: Size, size: Size) -> list[float]:
    """The simplest scale factor that gives this size, unless it is the plain ratio of the sizes."""
    ratio = sum(size) / sum(before)
    for factor in (1 / max(round(1 / ratio), 1), round(ratio, 1), round(ratio, 2), round(ratio, 3)):
        if factor and convention.scaled_size(before, (factor, factor)) == size:
            return [] if (before[0] * factor, before[1] * factor) == size else [factor]
    return []


def _fingerprint(plan: Plan) -> Hashable:
    tables = [(table.starts.tobytes(), table.weights.tobytes()) for table in (plan.x, plan.y)]
    return *tables, plan.arithmetic, plan.stages


def _sample_grid(before: tuple[int, ...], after: tuple[int, ...]) -> tuple[Array, Array]:
    """Rows and columns from edge to edge, as many as the widest filter can afford."""
    taps = math.prod(6 * max(before[axis] / after[axis], 1) for axis in (1, 2))
    count = int(np.clip(math.sqrt(_SAMPLE_WORK / (taps * before[3])), *_SAMPLE_SIDES))
    rows, columns = (np.unique(np.linspace(0, after[axis] - 1, count).round().astype(int)) for axis in (1, 2))
    return rows, columns


def _sampled(plan: Plan, pixels: Array, wanted: Array, rows: Array, columns: Array) -> _Errors:
    """Run the plan for some outputs of the first image, on only the inputs that they read."""
    (y, read_rows), (x, read_columns) = _thinned(plan.y, rows), _thinned(plan.x, columns)
    sample = wanted[:1, rows[:, None], columns]
    made = np.empty_like(sample)
    gathered = pixels[:1, read_rows].take(read_columns, axis=2)
    reference.run_plan(plan.replace(x=x, y=y), gathered, made)
    return _compare(made, sample, sample.size == wanted.size)


def _thinned(table: AxisTable, outputs: Array) -> tuple[AxisTable, Array]:
    starts = table.starts[outputs]
    read = np.unique(np.add.outer(starts, np.arange(table.taps)))
    return AxisTable(len(read), np.searchsorted(read, starts), table.weights[outputs]), read


def _compare(made: Array, wanted: Array, complete: bool) -> _Errors:
    """A NaN or Inf that only one of them has is an infinite error."""
    total, most, differing = 0.0, 0.0, 0
    step = max(1, _CHUNK_ELEMENTS // wanted[:, 0].size)
    for row in range(0, wanted.shape[1], step):
        ours, theirs = made[:, row : row + step], wanted[:, row : row + step]
        differ = ours != theirs
        if wanted.dtype.kind == "f":
            differ &= ~(np.isnan(ours) & np.isnan(theirs))
        distance = np.abs(ours[differ].astype(np.float64) - theirs[differ])
        distance[np.isnan(distance)] = np.inf
        total, most = total + float(distance.sum()), float(distance.max(initial=most))
        differing += len(distance)
    return _Errors(total / wanted.size, most, differing / wanted.size, complete)


def _magnitude(values: Array) -> float:
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))
