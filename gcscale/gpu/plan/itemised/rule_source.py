"""Traced rules as the functions that shaders/traced_rule.glsl calls.

Each step is one statement. The values of a table's steps and of an output's are globals, so that later
functions can read them. Those of a tap are local.
"""

import struct
from functools import lru_cache

from gcscale.core.symbols import PER_OUTPUT, PER_TABLE, PER_TAP
from gcscale.core.traced_rule import INPUTS, TracedRule


@lru_cache(64)
def write_functions(x: TracedRule, y: TracedRule) -> str:
    """On one line, since it is a build option."""
    writers = [_RuleSource(x, "x")] if x is y else [_RuleSource(x, "x"), _RuleSource(y, "y")]

    def by_axis(bodies: list[str]) -> str:
        return bodies[0] if x is y else f"if (table.down == 0) {{ {bodies[0]} }} else {{ {bodies[1]} }}"

    table, output, tap = (by_axis([each.body(level) for each in writers]) for level in range(PER_TAP + 1))
    return (
        f"double {', '.join(name for each in writers for name in each.globals())}; "
        f"void run_table_steps() {{ {table} }} "
        f"void run_output_steps(double index) {{ {output} }} "
        f"void run_tap_steps(double tap) {{ {tap} }}"
    )


class _RuleSource:
    def __init__(self, rule: TracedRule, prefix: str) -> None:
        self._rule, self._prefix = rule, prefix
        self._results = {PER_TABLE: rule.taps, PER_OUTPUT: rule.starts, PER_TAP: rule.weights}

    def globals(self) -> list[str]:
        needed = self._rule.needed_for(self._results.values())
        return [self._name(at) for at in needed if self._rule.steps[at].level < PER_TAP]

    def body(self, level: int) -> str:
        """Of the function for this level. It leaves that level's result in a global of the shader's."""
        result = ("rule_taps", "rule_start", "rule_weight")[level]
        wanted = [at for each, at in self._results.items() if each >= level]
        return f"{self._statements(wanted, level)} {result} = {self._name(self._results[level])};"

    def _name(self, at: int) -> str:
        return f"{self._prefix}{at}"

    def _statements(self, wanted: list[int], level: int) -> str:
        needed = [at for at in self._rule.needed_for(wanted, level) if self._rule.steps[at].level == level]
        declarations = [f"double {self._name(at)};" for at in needed if level == PER_TAP]
        return " ".join([*declarations, *map(self._statement, needed)])

    def _statement(self, at: int) -> str:
        operation, operands, _ = self._rule.steps[at]
        own, names = self._name(at), list(map(self._name, operands))
        if operation == "constant":
            low, high = struct.unpack("II", struct.pack("d", self._rule.constants[at]))
            return f"{own} = packDouble2x32(uvec2({low}u, {high}u));"
        if operation in INPUTS:
            return f"{own} = rule_{operation};"
        if operation in ("index", "tap"):
            return f"{own} = {operation};"
        if operation in ("total", "row_peak"):
            start, join = ("double(0)", "add") if operation == "total" else ("LEAST_DOUBLE", "maximum")
            turn = f"{self._statements([operands[0]], PER_TAP)} {own} = np_{join}({own}, {names[0]});"
            return f"{own} = {start}; EACH_TAP({names[1]}) {{ {turn} }}"
        if operation == "peak":
            turn = f"{self._statements([operands[0]], PER_OUTPUT)} {own} = np_maximum({own}, {names[0]});"
            return f"{own} = LEAST_DOUBLE; OWN_OUTPUTS {{ {turn} }} {own} = peak_of_group({own});"
        if operation == "running_sum":
            return f"{own} = running_sum({names[0]}, {names[1]}, index);"
        if operation == "shifted":
            inner = f"double tap = moved; {self._statements([operands[0]], PER_TAP)} {own} = {names[0]};"
            return f"{{ double moved = tap + {names[1]}; {inner} }}"
        return f"{own} = np_{operation}({', '.join(names)});"
