"""What a rule computes, as the steps that `core/symbols.py` recorded. Backends compile these."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gcscale.core.symbols import PER_TABLE, Step
from gcscale.core.types import Array

INPUTS = (
    "src_size",
    "size",
    "low",
    "high",
)  # the steps that stand for a table's lengths, and its box's edges
# Those that are not the NumPy function of the same name.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "single": lambda value: np.asarray(value, np.float32).astype(np.float64),
    "exponent": lambda value: np.frexp(value)[1],
}


@dataclass(frozen=True, eq=False)
class TracedRule:
    """The integers each name a step."""

    steps: tuple[Step, ...]
    constants: tuple[float, ...]  # one for each step
    starts: int
    weights: int
    taps: int
    guard: int  # it holds where the rule would have taken a branch, and so the steps do not apply
    table_guard: int  # the part of `guard` that depends only on a table's lengths

    def needed_for(self, wanted: Iterable[int], level: int = PER_TABLE) -> list[int]:
        """These steps and all that they use, in order, apart from any below `level` and what only those
        use."""
        needed = set(wanted)
        for at in range(max(needed), -1, -1):
            if at in needed and self.steps[at].level >= level:
                needed.update(self.steps[at].operands)
        return [at for at in sorted(needed) if self.steps[at].level >= level]

    @cached_property
    def edges(self) -> list[int]:
        """The steps of a box's low and high edge, if it was traced with them."""
        return [at for at, step in enumerate(self.steps) if step.operation in ("low", "high")]

    @cached_property
    def is_measurable(self) -> bool:
        """Whether a table's taps follow from its lengths alone, with no look at its outputs."""
        return all(self.steps[at].level == PER_TABLE for at in self._measuring_steps)

    @cached_property
    def rounds_positions(self) -> bool:
        """Whether outputs lie at float32 positions, and so are not quite evenly spaced."""
        return any(step.operation == "single" and step.level > PER_TABLE for step in self.steps)

    def measure(self, *inputs: Any) -> tuple[Any, Array]:
        """The taps of tables with these `INPUTS`, and for which of the tables the steps do not apply."""
        values, calls = self._measuring_program
        values = values.copy()
        for at, function, operands in calls:
            values[at] = function(*[values[each] for each in operands]) if function else inputs[operands[0]]
        return values[self.taps], values[self.table_guard]

    @cached_property
    def _measuring_steps(self) -> list[int]:
        return self.needed_for((self.taps, self.table_guard))

    @cached_property
    def _measuring_program(self) -> tuple[dict[int, Any], list[tuple[int, Any, tuple[int, ...]]]]:
        """The steps' values that no input bears on; and each other step, with its function and operands."""
        values, calls = dict[int, Any](), list[tuple[int, Any, tuple[int, ...]]]()
        for at in self._measuring_steps:
            name, operands, _ = self.steps[at]
            if name == "constant":
                values[at] = np.array(self.constants[at])  # which NumPy takes more quickly than a number
            elif name in INPUTS:
                calls.append((at, None, (INPUTS.index(name),)))
            else:
                calls.append((at, _FUNCTIONS.get(name) or getattr(np, name), operands))
        return values, calls
