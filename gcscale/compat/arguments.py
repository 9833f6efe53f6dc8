"""Argument handling that the drop-in calls share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.options import frozen

T = TypeVar("T")


def width_and_height(name: str, value: Any) -> tuple[int, int]:
    """A (width, height) argument, as Python integers."""
    pair = value
    if not (type(pair) is tuple and len(pair) == 2 and type(pair[0]) is int is type(pair[1])):
        pair = frozen(value)
        if not isinstance(pair, tuple) or len(pair) != 2 or any(type(side) is not int for side in pair):
            raise ArgumentTypeError(f"{name} is {value!r}; give (width, height) as two integers")
    return pair[0], pair[1]


def look_up(name: str, value: Any, choices: Mapping[Any, T], known: str) -> T:
    try:
        return choices[value]
    except (KeyError, TypeError):
        raise ArgumentError(f"unknown {name} {value!r}; use one of {known}") from None
