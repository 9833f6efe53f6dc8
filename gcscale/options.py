"""The arguments of `resize`, parsed once.

Apart from the integers of `size`, values that compare equal (1, 1.0 and True) mean the same here,
because the cache of calls cannot tell them apart.
"""

import math
from collections.abc import Mapping
from numbers import Number, Real
from typing import Any, NamedTuple, TypeVar

from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.kernel_info import Request
from gcscale.core.types import BorderMode, InterpolationPolicy, QuantizationInfo, SamplingPolicy, Size
from gcscale.core.validation import MAX_SIDE, check_box
from gcscale.support.cache import remembered

T = TypeVar("T")

FILTERS = {policy.value: policy for policy in InterpolationPolicy}
BORDERS = {mode.value: mode for mode in (BorderMode.EXCLUDE, BorderMode.REPLICATE, BorderMode.CONSTANT)}
SAMPLINGS = {
    "center": SamplingPolicy.CENTER,
    "top_left": SamplingPolicy.TOP_LEFT,
    "align_corners": SamplingPolicy.TOP_LEFT,
}
_PLAIN = frozenset((type(None), str, int, float, bool))


class Options(NamedTuple):
    """The arguments as given, apart from the tensors."""

    size: Any
    scale: Any
    filter: Any
    antialias: Any
    like: Any
    layout: Any
    sampling: Any
    border: Any
    border_value: Any
    box: Any
    alpha: Any
    quantization: Any
    out_quantization: Any
    backend: Any

    def request(self, convention: Convention) -> Request:
        options = (
            self.antialias,
            self.sampling,
            self.border,
            self.border_value,
            self.box,
            self.alpha,
            self.scale,
        )
        return _request(parse_filter(self.filter, convention), *options)

    def output_size(self, request: Request, convention: Convention, height: int, width: int) -> Size:
        if (self.size is None) == (self.scale is None):
            raise ArgumentError(f"got size={self.size} and scale={self.scale}; give exactly one of them")
        if request.scale is None:
            return parse_size(self.size)
        extent: Any = (height, width)
        if request.box is not None:
            check_box(request.box, height, width)
            extent = (request.box[3] - request.box[1], request.box[2] - request.box[0])
        if max(side * factor for side, factor in zip(extent, request.scale, strict=True)) > MAX_SIDE + 1:
            raise ArgumentError(f"scale {self.scale} takes {extent} past the limit of {MAX_SIDE:,} a side")
        size = convention.scaled_size(extent, request.scale)
        if min(size) < 1:
            raise ArgumentError(f"scale {self.scale} leaves nothing of {extent}; use a larger one")
        return size


@remembered
def _request(
    policy: InterpolationPolicy,
    antialias: Any,
    sampling: Any,
    border: Any,
    value: Any,
    box: Any,
    alpha: Any,
    scale: Any,
) -> Request:
    if border is None and _border_value(value) != 0:
        raise ArgumentError(f"border_value={value} would not be used; add border='constant'")
    edges: Any = None if box is None else _floats("box", box, 4, "(left, top, right, bottom)")
    return Request(
        policy,
        None if antialias is None else _flag("antialias", antialias),
        None if sampling is None else parse_choice("sampling", sampling, SAMPLINGS),
        sampling == "align_corners",
        None if border is None else parse_choice("border", border, BORDERS),
        _border_value(value),
        edges,
        _flag("alpha", alpha),
        None if scale is None else _scale(scale),
    )


def frozen(value: Any) -> Any:
    """Lists, arrays and NumPy scalars as the tuples and Python numbers that they hold."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, (tuple, list)):
        return tuple(map(frozen, value))
    return frozen(value.tolist()) if hasattr(value, "tolist") else value


def check_real(name: str, value: Any) -> None:
    """Refuse a complex or decimal number, which a cache would take for the real one that it equals."""
    for each in value if type(value) is tuple else (value,):
        if type(each) not in _PLAIN:
            numbers = frozen(each)
            for number in numbers if isinstance(numbers, tuple) else (numbers,):
                if isinstance(number, Number) and not isinstance(number, Real):
                    raise MalformedError(f"{name} is {value!r}; give integers or floats")


def parse_choice(name: str, value: Any, choices: Mapping[str, T]) -> T:
    """A choice by its name, or the enumeration's member itself."""
    if isinstance(value, str) and value in choices:
        return choices[value]
    for choice in choices.values():
        if value is choice:
            return choice
    raise ArgumentError(f"unknown {name} {value!r}; use one of {', '.join(choices)}")


def parse_filter(value: Any, convention: Convention) -> InterpolationPolicy:
    return convention.default_filter if value is None else parse_choice("filter", value, FILTERS)


def parse_size(size: Any) -> Size:
    if not (_is_size(size) or _is_size(size := frozen(size))):
        raise MalformedError(f"size is {size!r}; give (height, width) as two integers")
    if size[0] < 1 or size[1] < 1:
        raise ArgumentError(f"size is {size}; height and width must be positive")
    return size[0], size[1]


def _is_size(value: Any) -> bool:
    return type(value) is tuple and len(value) == 2 and type(value[0]) is int is type(value[1])


def parse_quantization(name: str, value: Any) -> QuantizationInfo | None:
    if value is None or isinstance(value, QuantizationInfo):
        return value
    scale, zero_point = _floats(name, frozen(value), 2, "(scale, zero_point)")
    if not zero_point.is_integer():
        raise ArgumentError(f"{name} has zero point {zero_point}; it must be a whole number")
    return QuantizationInfo(scale, int(zero_point))


class MalformedError(ArgumentError, ArgumentTypeError):
    """Wrong in kind or in length: callers may expect either a TypeError or a ValueError."""


def _flag(name: str, value: Any) -> bool:
    if value not in (False, True):
        raise MalformedError(f"{name} is {value!r}; give True or False")
    return bool(value)


def _floats(name: str, values: Any, count: int, form: str) -> tuple[float, ...]:
    if not (isinstance(values, tuple) and len(values) == count and all(isinstance(v, Real) for v in values)):
        raise MalformedError(f"{name} is {values!r}; give {form}")
    return tuple(map(float, values))


def _scale(scale: Any) -> tuple[float, float]:
    pair = (scale, scale) if isinstance(scale, Real) else scale
    y, x = _floats("scale", pair, 2, "one factor, or a (height, width) pair of them")
    if not (0 < y < math.inf and 0 < x < math.inf):
        raise ArgumentError(f"scale is {scale}; factors must be positive and finite")
    return y, x


def _border_value(value: Any) -> float | tuple[float, ...]:
    values = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(each, Real) for each in values):
        raise MalformedError(f"border_value is {value!r}; give a number, or one for each channel")
    # Integers stay integers, since a float cannot hold every int64. Adding 0 turns -0.0 into 0.0.
    numbers = tuple(int(each) if isinstance(each, int) else float(each) + 0.0 for each in values)
    return numbers[0] if len(numbers) == 1 else numbers
