"""The inputs and attributes of an ONNX Resize node, turned into the arguments of `resize`."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gcscale.conventions.onnx import CROP, NEAREST_MODES, TRANSFORMS, Axis, Onnx
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.validation import MAX_SIDE
from gcscale.options import frozen
from gcscale.support.cache import remembered

_FILTERS = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
_POLICIES = ("stretch", "not_larger", "not_smaller")


class Node(NamedTuple):
    shape: tuple[int, ...]  # of the result
    axes: tuple[int, ...]  # those that are resized, ascending
    size: tuple[int, ...]  # their new lengths
    options: dict[str, Any]


class _NodeAttributes(NamedTuple):
    antialias: Any = 0
    axes: Any = None
    coordinate_transformation_mode: Any = "half_pixel"
    cubic_coeff_a: Any = -0.75
    exclude_outside: Any = 0
    extrapolation_value: Any = 0.0
    keep_aspect_ratio_policy: Any = "stretch"
    mode: Any = "nearest"
    nearest_mode: Any = "round_prefer_floor"


def parse_node(
    shape: tuple[int, ...], roi: Any, scales: Any, sizes: Any, attributes: dict[str, Any], reference: bool
) -> Node:
    given = tuple([(name, frozen(value)) for name, value in attributes.items() if value is not None])
    return _parse(shape, _values(roi), _values(scales), _values(sizes), given, reference)


def _values(value: Any) -> Any:
    """An empty tensor stands for a missing input."""
    if type(value) is np.ndarray and value.ndim == 1:
        return tuple(value.tolist()) or None
    return None if value is None or (values := frozen(value)) == () else values


@remembered
def _parse(
    shape: tuple[int, ...], roi: Any, scales: Any, sizes: Any, given: tuple[Any, ...], reference: bool
) -> Node:
    for name, _ in given:
        if name not in _NodeAttributes._fields:
            raise ArgumentTypeError(
                f"Resize has no attribute {name!r}; use {', '.join(_NodeAttributes._fields)}"
            )
    attributes = _NodeAttributes(**dict(given))
    transform = _choice(attributes, "coordinate_transformation_mode", TRANSFORMS)
    listed = _listed_axes(attributes.axes, len(shape))
    rois = [(0.0, 1.0)] * len(listed)
    if transform == CROP:
        edges = _numbers("roi", roi, 2 * len(listed))
        rois = list(zip(edges[: len(listed)], edges[len(listed) :], strict=True))
    policy = _choice(attributes, "keep_aspect_ratio_policy", _POLICIES)
    lengths, factors = _lengths(Onnx(reference), [shape[axis] for axis in listed], scales, sizes, policy)

    result, resized = list(shape), {}
    for axis, length, factor, edges in zip(listed, lengths, factors, rois, strict=True):
        result[axis] = length
        if length != shape[axis] or (length > 1 and (factor not in (None, 1) or edges != (0, 1))):
            resized[axis] = Axis(factor, edges)
    if len(resized) > 3:
        raise ArgumentError(
            f"axes {sorted(resized)} of shape {shape} would all be resized; resize at most three in a call"
        )

    axes = _with_neighbour(sorted(resized), len(shape))
    convention = Onnx(
        reference,
        transform,
        _choice(attributes, "nearest_mode", NEAREST_MODES),
        _numbers("cubic_coeff_a", (attributes.cubic_coeff_a,), 1)[0],
        tuple([resized.get(axis, Axis()) for axis in axes]),
    )
    options = {
        "like": convention,
        "filter": _FILTERS[_choice(attributes, "mode", _FILTERS)],
        "antialias": attributes.antialias,
        "border": "exclude" if attributes.exclude_outside else "replicate",
        "border_value": attributes.extrapolation_value if transform == CROP else 0,
    }
    return Node(tuple(result), axes, tuple([result[axis] for axis in axes]), options)


def _lengths(
    convention: Onnx, before: list[int], scales: Any, sizes: Any, policy: str
) -> tuple[list[int], list[float | None]]:
    """Each listed axis's new length, and the scale that it is sampled by if that is not their ratio."""
    if (scales is None) == (sizes is None):
        raise ArgumentError(f"got scales={scales} and sizes={sizes}; give exactly one of them")
    if scales is not None:
        factors = _numbers("scales", scales, len(before))
        if min(factors) <= 0 or max(factors) > MAX_SIDE:
            raise ArgumentError(f"scales is {scales}; each must be above 0 and at most {MAX_SIDE:,}")
        lengths = [convention.scaled_length(*each) for each in zip(before, factors, strict=True)]
        return lengths, [float(np.float32(factor)) for factor in factors]

    wanted = _numbers("sizes", sizes, len(before))
    if not all(size >= 0 and size.is_integer() for size in wanted):
        raise ArgumentError(f"sizes is {sizes}; each must be a whole number, and not negative")
    if policy == "stretch" or not all(before):
        return [int(size) for size in wanted], [None] * len(before)
    real = convention.real
    ratios = [float(real(size) / real(length)) for size, length in zip(wanted, before, strict=True)]
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [int(float(real(ratio * length)) + 0.5) for length in before], [ratio] * len(before)


def _with_neighbour(resized: list[int], rank: int) -> tuple[int, ...]:
    """An image stays a 2-D resize where one side keeps its length."""
    if len(resized) > 1 or rank == 1:
        return tuple(resized) or (0,)
    first = min(resized[0] if resized else rank, rank - 2)
    return first, first + 1


def _listed_axes(axes: Any, rank: int) -> list[int]:
    if not rank:
        raise ArgumentError("X is a scalar; give it at least one axis")
    if axes is None or axes == ():
        return list(range(rank))
    valid = isinstance(axes, tuple) and all(type(axis) is int and -rank <= axis < rank for axis in axes)
    if not valid or len({axis % rank for axis in axes}) < len(axes):
        raise ArgumentError(f"axes is {axes!r}; give distinct integers from {-rank} to {rank - 1}")
    return [axis % rank for axis in axes]


def _numbers(name: str, values: Any, count: int) -> tuple[float, ...]:
    fits = isinstance(values, tuple) and len(values) == count
    if not fits or not all(isinstance(value, Real) and math.isfinite(value) for value in values):
        raise ArgumentError(f"{name} is {values!r}; give {count} finite number{'s' * (count > 1)}")
    return tuple(map(float, values))


def _choice(attributes: _NodeAttributes, name: str, choices: Collection[str]) -> str:
    value = getattr(attributes, name)
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(text, str) or text not in choices:
        raise ArgumentError(f"unknown {name} {value!r}; use one of {', '.join(choices)}")
    return text
