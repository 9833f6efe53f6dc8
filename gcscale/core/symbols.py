"""Recording what a rule computes, so that it can be compiled for any lengths.

A rule is run once on `Symbol`s in place of its arrays. They take the NumPy operations that rules use, with
NumPy's types and roundings, and raise TypeError or AttributeError for any other. Their axes are known by
meaning and not by place, so transposing and adding an axis change nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

PER_TABLE, PER_OUTPUT, PER_TAP = range(3)  # how many values a step has


class Step(NamedTuple):
    """One operation on earlier steps. Numbers are float64, which holds every length and index exactly."""

    operation: str
    operands: tuple[int, ...]
    level: int


class Trace:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.constants: list[float] = []  # one for each step, so that other options give the same steps
        self.size = self.add("size", (), np.int64)
        self.guard = self.table_guard = self.size < 1  # see `TracedRule`

    def add(self, operation: str, operands: Any, dtype: Any, level: int | None = None) -> "Symbol":
        if level is None:
            level = max((self.steps[each.at].level for each in operands), default=PER_TABLE)
        self.steps.append(Step(operation, tuple(each.at for each in operands), level))
        self.constants.append(0.0)
        taps = next((each.taps for each in operands if each.taps is not None), None)
        return Symbol(self, len(self.steps) - 1, np.dtype(dtype), taps if level == PER_TAP else None)

    def symbol(self, value: Any, dtype: Any) -> "Symbol":
        """A symbol or a number, in this type."""
        if isinstance(value, Symbol):
            return value.astype(dtype)
        constant = self.add("constant", (), np.float64)
        self.constants[-1] = float(np.array(value, dtype).reshape(()))
        return constant > 0 if dtype == np.bool_ else Symbol(self, constant.at, np.dtype(dtype), None)


class Symbol(NDArrayOperatorsMixin):
    nbytes = 0

    def __init__(self, trace: Trace, at: int, dtype: np.dtype[Any], taps: "Symbol | None") -> None:
        """`at` is its step. `taps` is how many it has, if it has a value for each."""
        self.trace, self.at, self.dtype, self.taps = trace, at, dtype, taps

    @property
    def shape(self) -> tuple["Symbol", "Symbol"]:
        return self.trace.size, self.trace.symbol(1, np.int64) if self.taps is None else self.taps

    @property
    def T(self) -> "Symbol":
        return self

    def __getitem__(self, index: Any) -> "Symbol":
        if index != (slice(None), None):
            raise TypeError("a symbol has no elements")
        return self

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a symbol has no values")

    def __bool__(self) -> bool:
        """A branch is not taken. Compiled code gives up on lengths for which it should have been."""
        trace, holds = self.trace, (self if self.taps is None else self.any(0)).astype(bool)
        trace.guard = trace.guard | holds
        if trace.steps[self.at].level == PER_TABLE:
            trace.table_guard = trace.table_guard | holds
        return False

    def __ceil__(self) -> Any:
        return np.ceil(self).astype(np.int64)

    def astype(self, dtype: Any, copy: bool = True) -> "Symbol":
        kind, result = np.dtype(dtype), self
        if kind.name not in ("bool", "int32", "int64", "float32", "float64"):
            raise TypeError(f"a symbol cannot be {kind}")
        if (kind == np.bool_) != (self.dtype == np.bool_):
            result = self != 0 if kind == np.bool_ else _where(self, 1.0, 0.0)
        elif kind == np.float32 != self.dtype:
            result = self.trace.add("single", (self,), kind)
        elif kind.kind == "i" and self.dtype.kind == "f":
            result = self.trace.add("trunc", (self,), kind)
        return Symbol(self.trace, result.at, kind, result.taps)

    def any(self, axis: int | None = None) -> Any:
        """Of each output's taps; or, for a branch, of the outputs."""
        return bool(self) if axis is None else self.astype(bool).astype(float).total() > 0

    def total(self) -> "Symbol":
        """Each output's sum in float64, a tap at a time."""
        return self.trace.add("total", (self, self.shape[1]), np.float64, PER_OUTPUT)

    def greatest(self) -> "Symbol":
        if self.trace.steps[self.at].level == PER_TABLE:
            return self
        each = self.trace.add("row_peak", (self, self.shape[1]), self.dtype, PER_OUTPUT)
        return self.trace.add("peak", (each,), self.dtype, PER_TABLE)

    def running_sum(self, first: Any) -> "Symbol":
        return self.trace.add("running_sum", (self.trace.symbol(first, float), self), float, PER_OUTPUT)

    def tap_numbers(self, count: Any) -> "Symbol":
        numbers = self.trace.add("tap", (), np.int64, PER_TAP)
        numbers.taps = self.trace.symbol(count, np.int64)
        return numbers

    def shifted(self, distance: "Symbol") -> "Symbol":
        """At each tap, the value that is `distance` taps further on, or 0 if there is none."""
        taps = self.tap_numbers(self.shape[1])
        inside = _where((taps >= 0) & (taps < self.shape[1]), self, 0)
        return self.trace.add("shifted", (inside, distance), self.dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: tuple["Symbol"] | None = None
    ) -> Any:
        if method != "__call__" or not isinstance(out[0] if out else self, Symbol):
            return NotImplemented
        kinds = [each.dtype if hasattr(each, "dtype") else type(each) for each in inputs]
        dtypes = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
        result = _apply(ufunc.__name__, dtypes[-1], *map(self.trace.symbol, inputs, dtypes))
        return result if out is None else out[0]._assign(result)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.where:
            return _where(*arguments)
        if function is np.putmask:
            return arguments[0]._assign(_where(arguments[1], arguments[2], arguments[0]))
        if function in (np.ones_like, np.empty_like):
            return self.trace.symbol(1, keywords.get("dtype", self.dtype))
        return NotImplemented

    def _assign(self, value: "Symbol") -> "Symbol":
        value = value.astype(self.dtype)
        self.at, self.taps = value.at, value.taps
        return self


def _where(condition: Any, *choices: Any) -> Any:
    trace = next(each.trace for each in (condition, *choices) if isinstance(each, Symbol))
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in choices))
    operands = trace.symbol(condition, np.bool_), *(trace.symbol(each, dtype) for each in choices)
    return trace.add("where", operands, dtype)


_EXACT = ("minimum", "maximum", "absolute", "floor", "ceil", "rint", "copysign")
_ROUNDED = ("add", "subtract", "multiply", "divide")
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def _apply(name: str, dtype: np.dtype[Any], first: Symbol, *others: Symbol) -> Any:
    """A ufunc, on operands that have the types of its loop."""
    trace, kind = first.trace, first.dtype.kind
    if name in (("bitwise_and", "bitwise_or") if kind == "b" else _EXACT + _ROUNDED + _COMPARISONS):
        result = trace.add(name, (first, *others), dtype)
        # For these, rounding to float64 and then to float32 is the same as rounding to float32.
        return trace.add("single", (result,), dtype) if name in _ROUNDED and dtype == np.float32 else result
    if name == "negative":
        return first * -1
    if name == "frexp":
        exponent = trace.add("exponent", (first,), dtype)
        return (first / trace.add("exp2", (exponent,), np.float64)).astype(first.dtype), exponent
    if name == "tan" and dtype == np.float64:
        return _tangent(first)
    if kind == "i" and name in ("left_shift", "right_shift"):
        power = trace.add("exp2", others, dtype)
        return first * power if name == "left_shift" else first // power
    if kind == "i" and name in ("floor_divide", "remainder"):
        quotient = np.floor(first / others[0]).astype(dtype)
        return quotient if name == "floor_divide" else first - quotient * others[0]
    raise TypeError(f"a symbol has no {name}")


def _tangent(angle: Any) -> Any:
    """Lambert's continued fraction. It is as near as NumPy's, but the last bit may differ."""
    angle = angle - np.rint(angle * (1 / math.pi)) * math.pi
    square, above, below = angle * angle, 23.0, 1.0
    for odd in range(21, 0, -2):
        above, below = odd * above - square * below, above
    return angle * below / above
