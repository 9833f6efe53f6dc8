"""What several conventions share: refusing options, and turning weights into integers."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from gcscale.core import tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.filters import Filter
from gcscale.core.kernel_info import Request, ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Descale, Precision
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable, Taps
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, SamplingPolicy

# Values of `sampling=`.
CENTER, TOP_LEFT, CORNERS = "center", "top_left", "align_corners"

FLOATS = (DataType.F16, DataType.BF16, DataType.F32, DataType.F64)
COPY = Arithmetic(Precision.COPY)
FLOAT = Arithmetic()

# Pillow's 8-bit arithmetic, which torch and ONNX Runtime took over: each pass ends in a byte.
BYTE_PASS_BITS = 22
BYTE_PASSES = Arithmetic(
    Precision.FIXED,
    narrow_between=True,
    first=Descale.rounding(BYTE_PASS_BITS),
    second=Descale.rounding(BYTE_PASS_BITS),
)


def identity(outputs: Outputs) -> AxisTable:
    return tables.picked(outputs.index, outputs.size)


UNCHANGED = Recipe(Rule(identity), Rule(identity), COPY)


def choose(
    convention: Convention,
    request: Request,
    *,
    filters: Collection[InterpolationPolicy],
    antialias: tuple[bool, ...],
    sampling: tuple[str, ...],
    border: tuple[BorderMode, ...],
    box_and_alpha: bool = False,
) -> ScaleKernelInfo:
    """Complete a request from what a library offers for its filter, the default first."""
    like = f"like={convention.name!r}"
    if request.policy not in filters:
        offered = ", ".join(policy.value for policy in filters)
        raise ArgumentError(f"{like} has no filter={request.policy.value!r}; use one of {offered}")
    if request.policy in (InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.AREA):
        border = (*border, BorderMode.REPLICATE, BorderMode.EXCLUDE)  # these never read outside
    asked_sampling = CORNERS if request.align_corners else request.sampling and request.sampling.value
    for name, asked, allowed in (
        ("antialias", request.antialias, antialias),
        ("sampling", asked_sampling, sampling),
        ("border", request.border and request.border.value, [mode.value for mode in border]),
        ("box", request.box, [request.box] if box_and_alpha else []),
        ("alpha", request.alpha or None, [True] if box_and_alpha else []),
    ):
        if asked is not None and asked not in allowed:
            others = "".join(f", use {value!r}" for value in allowed[:1])
            raise ArgumentError(
                f"{like} cannot do {name}={asked!r} with filter={request.policy.value!r}; "
                f"leave {name} unset{others} or drop like"
            )
    return request.completed(
        convention, antialias=antialias[0], sampling=SamplingPolicy(sampling[0]), border=border[0]
    )


def check_source(
    convention: Convention, info: ScaleKernelInfo, source: Source, types: Collection[DataType]
) -> DataType:
    """The source's plain type, if the library filters it. Nearest moves any type."""
    data_type, policy = source.data_type.plain, info.interpolation_policy
    if source.valid_x or source.valid_y:
        raise ArgumentError(f"like={convention.name!r} needs a source that is valid all over; crop it first")
    if policy is not InterpolationPolicy.NEAREST_NEIGHBOR and data_type not in types:
        raise ArgumentTypeError(
            f"like={convention.name!r} cannot do filter={policy.value!r} on {data_type.value}; "
            f"convert to one of {', '.join(each.value for each in types)}, or drop like"
        )
    return data_type


def running_centres(low: Any, step: Any, outputs: Outputs) -> Any:
    """Pixel centres found by adding `step` again and again. Its rule is `whole`."""
    return outputs.running_sum(low + step * 0.5, step)


def ratio(length: Any, count: Any, real: Any = np.float32) -> Any:
    return tables.cast(length, real) / tables.cast(count, real)


def interpolated(positions: Array, weigh: Filter) -> Taps:
    """`weigh` round each position (pixel k is at k), at its natural width."""
    return tables.windowed(positions.astype(np.float64) + 0.5, weigh)


def two_taps(positions: Array, bits: int) -> Taps:
    """Linear weights that sum to exactly 2**bits, the second rounded half to even."""
    first = np.floor(positions)
    second = np.rint((positions - first) * (1 << bits)).astype(np.int32)
    return tables.pairs(first, (1 << bits) - second, second)


def byte_pass(table: AxisTable, bits: Any = None) -> AxisTable:
    """The table for `BYTE_PASSES`, its weights rounded with halves away from zero.

    `bits`, one number or one for each output, rounds them to fewer places.
    """
    if isinstance(bits, np.ndarray):
        bits = bits.repeat(table.taps).reshape(-1, table.taps)
    scaled = table.weights * (1 << (BYTE_PASS_BITS if bits is None else bits))
    scaled += np.copysign(0.5, scaled)
    weights = scaled.astype(np.int32)
    if bits is not None:
        weights <<= BYTE_PASS_BITS - bits
    return AxisTable(table.src_size, table.starts, weights, table.outside)


def in_bytes(rule: Rule) -> Rule:
    return Rule(_in_bytes, (rule.build, rule.options), rule.spread, rule.whole)


def _in_bytes(build: Callable[..., AxisTable], options: tuple[Any, ...], outputs: Outputs) -> AxisTable:
    return byte_pass(build(*options, outputs))


def as_float(table: AxisTable, bits: int) -> AxisTable:
    """A fixed-point table for FLOAT arithmetic."""
    return replace(table, weights=table.weights / float(1 << bits))


def factors(info: ScaleKernelInfo) -> tuple[float | None, float | None]:
    """The x and y factors that the size came from, if any."""
    return (info.scale[1], info.scale[0]) if info.scale else (None, None)
