"""Shader source from a file and a set of `#define` lines. No GL is needed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import resources

from gcscale.core.errors import ArgumentError
from gcscale.gpu.plan.records import RECORDS, SAMPLES_A_PIXEL, declare_fields
from gcscale.gpu.plan.variant import Variant

KERNEL_FILES = {
    "scale": "scale.comp",
    "scale_nearest_neighbour": "scale_nearest_neighbour.comp",
    "expand_tables": "expand_tables.comp",
}

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"\s*')
_OPTION = re.compile(r"#define +[A-Za-z_]\w*( [^\n\\]*)?")
# A line number as Mesa, NVIDIA, and glslang and ANGLE write it: 0:12(3), 0(12), 0:12.
_LOCATION = re.compile(r"\b0(?::(\d+)(?:\(\d+\))?|\((\d+)\))")

Line = tuple[str, int, str]  # file, line number, text


@dataclass(frozen=True)
class ShaderSource:
    lines: tuple[Line, ...]

    @property
    def text(self) -> str:
        return "\n".join([text for _, _, text in self.lines]) + "\n"

    @property
    def code(self) -> str:
        """The same lines with no comments, where moderngl would take an `#include` for a real one."""
        return _uncommented(self.text)

    def locate(self, log: str) -> str:
        """A driver's log, with its line numbers turned into real files and lines."""

        def origin(match: re.Match[str]) -> str:
            number = int(match[1] or match[2])
            if not 1 <= number <= len(self.lines):
                return match[0]
            file, line, _ = self.lines[number - 1]
            return f"{file}:{line}"

        return _LOCATION.sub(origin, log)


def kernel_file(name: str) -> str:
    if name not in KERNEL_FILES:
        raise ArgumentError(f"there is no kernel {name!r}; use one of {', '.join(KERNEL_FILES)}")
    return KERNEL_FILES[name]


def assemble(file: str, options: Iterable[str], es: bool = True) -> ShaderSource:
    """`#version`, the sorted options, then the file with its includes."""
    header = ["#version 310 es" if es else "#version 430", *check_options(options)]
    return ShaderSource(
        (*(("<options>", number, text) for number, text in enumerate(header)), *_expand(file, ()))
    )


def check_options(options: Iterable[str]) -> list[str]:
    """The options, sorted."""
    lines = sorted(options)
    for option in lines:
        if not _OPTION.fullmatch(option):
            raise ArgumentError(f"build option {option!r} is not one line of the form '#define NAME [VALUE]'")
    return lines


def included_files(file: str) -> dict[str, str]:
    """The text of a file and of all that it includes, by name."""
    return {name: read_shader(name) for name in sorted({file, *(name for name, _, _ in _expand(file, ()))})}


def _declarations() -> str:
    """What Python describes and the shaders need too: records, and each build option's default."""
    lines = [f"#define {macro} {declare_fields(record)}" for macro, record in RECORDS.items()]
    lines.append(f"#define SAMPLES_A_PIXEL {SAMPLES_A_PIXEL}")
    for name, default in Variant._field_defaults.items():
        value = int(default) if isinstance(default, bool) else default
        lines += f"#ifndef {name.upper()}", f"#define {name.upper()} {value}", "#endif"
    return "\n".join(lines) + "\n"


def read_shader(file: str) -> str:
    if file == "declarations.glsl":
        return _declarations()
    path = resources.files("gcscale") / "shaders" / file
    if not path.is_file():
        raise ArgumentError(f"there is no shader file {file!r} in the package")
    return path.read_text(encoding="utf-8")


def _uncommented(text: str) -> str:
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", text)


@cache
def _expand(file: str, parents: tuple[str, ...]) -> tuple[Line, ...]:
    if file in parents:
        raise ArgumentError(f"shader includes form a loop: {' -> '.join((*parents, file))}")
    text = read_shader(file)
    code = _uncommented(text)
    lines: list[Line] = []
    for number, (line, bare) in enumerate(zip(text.splitlines(), code.split("\n"), strict=False), 1):
        include = _INCLUDE.fullmatch(bare)
        lines += _expand(include[1], (*parents, file)) if include else [(file, number, line)]
    return tuple(lines)
