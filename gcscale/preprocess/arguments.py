"""Parsing the simple arguments of `Preprocess`, and writing arguments as JSON holds them."""

import math
from collections.abc import Mapping
from enum import Enum
from numbers import Real
from typing import Any

from gcscale.core.errors import ArgumentError
from gcscale.core.validation import MAX_SIDE
from gcscale.options import frozen, parse_choice


def parse_flag(name: str, value: Any) -> bool:
    return parse_choice(name, frozen(value), {"True": True, "False": False})


def parse_name(name: str, value: Any, *choices: str) -> str:
    return parse_choice(name, value, {choice: choice for choice in choices})


def parse_count(name: str, value: Any) -> int:
    count = frozen(value)
    if type(count) is not int or not 1 <= count <= MAX_SIDE:
        raise ArgumentError(f"{name} is {value!r}; give an integer from 1 to {MAX_SIDE:,}")
    return count


def parse_positive(name: str, value: Any) -> float:
    (number,) = parse_numbers(name, value, 1)
    if number <= 0:
        raise ArgumentError(f"{name} is {value!r}; give a positive number")
    return number


def parse_numbers(name: str, value: Any, channels: int) -> tuple[float, ...]:
    """One finite number, or one for each channel."""
    numbers = frozen(value)
    numbers = numbers if isinstance(numbers, tuple) else (numbers,)
    finite = all(isinstance(each, Real) and math.isfinite(each) for each in numbers)
    if len(numbers) not in (1, channels) or not finite:
        others = f", or one for each of the {channels} channels" if channels > 1 else ""
        raise ArgumentError(f"{name} is {value!r}; give a finite number{others}")
    return tuple(map(float, numbers))


def parse_fields(name: str, value: Any, required: str, defaults: dict[str, Any]) -> dict[str, Any]:
    """A mapping with one required key, completed by the defaults of the others."""
    if not isinstance(value, Mapping) or required not in value or set(value) - {required, *defaults}:
        raise ArgumentError(
            f"{name} is {value!r}; give a dict with {required}, and any of {', '.join(defaults)}"
        )
    return {**defaults, **value}


def as_json(value: Any) -> Any:
    """A copy made of dicts, lists, strings and Python's numbers."""
    if isinstance(value, Mapping):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, Enum):
        return value.value
    value = frozen(value)
    if isinstance(value, tuple):
        return [as_json(each) for each in value]
    return float(value) if isinstance(value, Real) and not isinstance(value, int) else value
