"""`gcscale shaders`: list, write out, validate and explain the shader variants. It needs no GPU."""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Any

from gcscale.conventions import NAMES, resolve
from gcscale.core.errors import ArgumentError
from gcscale.core.kernel_info import Request
from gcscale.core.layout import parse_layout, resized_shape
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import BorderMode, DataType, InterpolationPolicy
from gcscale.core.view import View
from gcscale.gpu.assembler import assemble, kernel_file
from gcscale.gpu.plan.dispatch import Range
from gcscale.gpu.plan.profile import shipped_profile
from gcscale.gpu.plan.variant import Variant
from gcscale.gpu.scale_kernel import GCScaleKernel
from gcscale.tools.seeded import DEVICES
from gcscale.tools.survey import covering, identifier, survey

# Most builds of glslang do not know NVIDIA's extension. This one gives them the same types and functions.
_SIZED_INTEGERS = "GL_NV_gpu_shader5", "GL_EXT_shader_explicit_arithmetic_types"
_FILES_A_CALL = 50
_SURVEYED_JOBS = 200


def source_of(variant: Variant) -> str:
    return assemble(kernel_file(variant.kernel_name), variant.options).text


def describe(variant: Variant) -> str:
    options = " ".join(line.removeprefix("#define ").replace(" ", "=") for line in sorted(variant.options))
    return f"{identifier(variant)}  {variant.kernel_name}  {options}"


def list_variants(arguments: argparse.Namespace) -> int:
    variants = survey(arguments.jobs)
    if arguments.all:
        print(*map(describe, variants), sep="\n")
        return 0
    print(f"{len(variants):,} variants for {arguments.jobs:,} resizes on {len(DEVICES)} kinds of device:")
    for kernel, count in Counter(variant.kernel_name for variant in variants).most_common():
        print(f"  {kernel}: {count:,}")
    print("The values of their options:")
    for name, values in zip(Variant._fields, zip(*variants, strict=True), strict=True):
        print(f"  {name.upper():<22} {_summarise(values)}")
    print("`list --all` prints each variant, and `explain` shows the one that a resize gets.")
    return 0


def _summarise(values: Sequence[Any]) -> str:
    distinct = sorted(set(values))
    if isinstance(distinct[0], Enum):
        return " | ".join(value.name.lower() for value in distinct)
    if len(distinct) > 12:
        return f"{len(distinct)} values from {distinct[0]} to {distinct[-1]}"
    return " | ".join(str(int(value) if isinstance(value, bool) else value) for value in distinct)


def write(arguments: argparse.Namespace) -> int:
    variants = {identifier(variant): variant for variant in survey(arguments.jobs)}
    if unknown := set(arguments.ids) - set(variants):
        raise ArgumentError(f"there is no variant {', '.join(sorted(unknown))}; `list --all` names them")
    _write([variants[name] for name in arguments.ids or variants], arguments.output)
    return 0


def _write(variants: Sequence[Variant], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for variant in variants:
        (folder / f"{identifier(variant)}.comp").write_text(source_of(variant), encoding="utf-8")
    print(f"wrote {len(variants)} shaders to {folder}")


def validate(arguments: argparse.Namespace) -> int:
    if not shutil.which("glslangValidator"):
        raise ArgumentError("glslangValidator is missing; install it (Debian: apt install glslang-tools)")
    found = survey(arguments.jobs)
    variants = covering(found, 2)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        paths = [Path(folder, f"{identifier(variant)}.comp") for variant in variants]
        for path, variant in zip(paths, variants, strict=True):
            path.write_text(source_of(variant).replace(*_SIZED_INTEGERS), encoding="utf-8")
        batches = [paths[first : first + _FILES_A_CALL] for first in range(0, len(paths), _FILES_A_CALL)]
        logs = [log for log in pool.map(_glslang, batches) if log]
    print(*logs, sep="\n", end="")
    print(f"{len(variants)} shaders hold every pair of option values in {len(found)} variants: ", end="")
    print("some are invalid" if logs else "all are valid GLSL ES 3.10")
    return bool(logs)


def compile_for_cuda(arguments: argparse.Namespace) -> int:
    from gcscale.cuda.compiler import compile_kernel  # it needs the `cuda` extra
    from gcscale.cuda.context import LIMITS

    found = survey(arguments.jobs, [replace(LIMITS, profile=shipped_profile("cuda"))])
    variants = [variant._replace(src_guard=True) for variant in covering(found, 1)]

    def build(variant: Variant) -> bytes:
        return compile_kernel(kernel_file(variant.kernel_name), variant.options, arguments.architecture)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build, variants))
    print(f"{len(variants)} shaders hold every option value in {len(found)} variants: all compile with NVRTC")
    return 0


def _glslang(paths: Sequence[Path]) -> str:
    """The log, if any file is invalid."""
    result = subprocess.run(["glslangValidator", *paths], capture_output=True, text=True, check=False)
    return (result.stdout + result.stderr or "glslangValidator failed") if result.returncode else ""


def explain(arguments: argparse.Namespace) -> int:
    layout, data_type = parse_layout(arguments.layout, arguments.shape), DataType(arguments.dtype)
    src = TensorInfo(tuple(arguments.shape), data_type, layout)
    dst = TensorInfo(resized_shape(src.shape, layout, tuple(arguments.size)), data_type, layout)
    border = arguments.border and BorderMode(arguments.border)
    request = Request(InterpolationPolicy(arguments.filter), arguments.antialias, border=border)
    kernel = GCScaleKernel()
    kernel.configure(src, dst, resolve(arguments.like).kernel_info(request))
    schedule = kernel.schedule(View.of(src), View.of(dst), DEVICES[arguments.device])

    for name, info in (("src", src), ("dst", dst)):
        print(
            f"{name}: shape {info.shape}, padding {tuple(info.padding)}, strides {info.array_strides_bytes}"
        )
    print(f"valid region: {dst.valid_region}\nwindow: {kernel.window}")
    print(f"scratch: {sum(schedule.scratch_bytes):,} bytes")
    for index, dispatch in enumerate(schedule.dispatches):
        variant, grid = dispatch.variant, dispatch.grid
        print(f"dispatch {index}: {variant.name}; estimated {dispatch.cost.seconds * 1e6:,.0f} µs")
        print(f"  variant: {describe(variant)}")
        rows = f"{'up to ' * bool(grid.taper)}{grid.strip_rows}"
        share = f"each {variant.own_columns} columns"
        if grid.teams:
            share = f"in teams of {grid.teams.size}, each {grid.teams.width} columns"
        print(f"  tile: {variant.local_size_x} invocations, {share} by {rows} rows")
        assert not isinstance(dispatch.tables, Range)  # only items share their tables
        print(f"  groups: {grid.groups}; tables: {dispatch.tables.nbytes:,} bytes")
    if arguments.output:
        _write(list(dict.fromkeys(each.variant for each in schedule.dispatches)), arguments.output)
    return 0


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=list_variants, jobs=_SURVEYED_JOBS, all=False)
    commands = parser.add_subparsers(title="actions")

    def add_survey(name: str, summary: str, jobs: int = _SURVEYED_JOBS) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary)
        command.add_argument(
            "--jobs", type=int, default=jobs, help="seeded resizes to plan; default: %(default)s"
        )
        return command

    command = add_survey("list", "summarise the variants that the planner offers (the default)")
    shown = command.add_mutually_exclusive_group()
    shown.add_argument("--values", action="store_true", help="each option's values (the default)")
    shown.add_argument("--all", action="store_true", help="one line for each variant")

    command = add_survey("write", "the assembled source of each, or of some")
    command.add_argument("ids", nargs="*", help="as `list --all` prints them")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    command.set_defaults(action=write)

    add_survey("validate", "run glslangValidator over them", 2000).set_defaults(action=validate)
    command = add_survey("nvrtc", "compile them as CUDA, which needs no GPU", 1000)
    command.add_argument(
        "--architecture", type=int, default=90, help="compute capability (default: %(default)s)"
    )
    command.set_defaults(action=compile_for_cuda)

    command = commands.add_parser("explain", help="the variant, tile, window and padding of one resize")
    command.add_argument("--shape", type=int, nargs="+", required=True, help="of the source, in NumPy order")
    command.add_argument("--size", type=int, nargs=2, required=True, metavar=("HEIGHT", "WIDTH"))
    command.add_argument(
        "--dtype", default="uint8", choices=[each.value for each in DataType if each.plain is each]
    )
    command.add_argument("--layout")
    command.add_argument("--filter", default="bilinear", choices=[each.value for each in InterpolationPolicy])
    command.add_argument("--antialias", action=argparse.BooleanOptionalAction)
    command.add_argument("--border", choices=[each.value for each in BorderMode])
    command.add_argument("--like", choices=NAMES)
    command.add_argument("--device", default="nvidia", choices=DEVICES)
    command.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="also write its shaders here")
    command.set_defaults(action=explain)


def run(arguments: argparse.Namespace) -> int:
    if arguments.jobs < 1:
        raise ArgumentError(f"--jobs is {arguments.jobs}; pass 1 or more")
    return int(arguments.action(arguments))
