"""`gcscale export`: one job as shaders, constants and a manifest, for a program with no Python.

The job is run once on the reference backend, which gives the expected result and shows the plans that it
takes. Those are scheduled as for a device, and the schedule is written out. docs/export.md has the format.
"""

import argparse
import inspect
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gcscale
from gcscale.core.errors import ArgumentError
from gcscale.core.operand import Operand
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array, DataType, Size
from gcscale.core.validation import MAX_SIDE
from gcscale.core.view import View
from gcscale.gpu.assembler import assemble, kernel_file
from gcscale.gpu.plan.dispatch import Range
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits, described_limits
from gcscale.gpu.plan.profile import GPU_KINDS, requested_kind
from gcscale.gpu.plan.records import PARAMS_BYTES
from gcscale.gpu.plan.schedule import DST, SRC, Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.trial import find_tolerance, make_noise
from gcscale.operands import yuv
from gcscale.preprocess.reading.sources import SourceFormat
from gcscale.runtime import profiler

FORMAT_VERSION = 1
_FRAME_TYPES = ("uint8", "int8", "uint16", "int16", "float16", "float32")
_MOST_FRAME_BYTES = 1 << 30
_INPUT, _OUTPUT, _CONSTANTS = range(3)  # among the manifest's buffers; scratch follows


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("settings", type=Path, metavar="SETTINGS.json", help="what Preprocess.settings() gives")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER")
    add("--resize", action="store_true", help="SETTINGS.json holds keywords of gcscale.resize instead")
    add("--channels", type=int, metavar="N", help="of a frame, with --resize; default: 3")
    add("--dtype", choices=_FRAME_TYPES, help="of a frame; default: uint8, or what the settings ask for")
    add("--profile", choices=GPU_KINDS, help="the kind of GPU; default: GCSCALE_PROFILE, or minimum")
    add("--overwrite", action="store_true", help="replace files that exist")


def run(args: argparse.Namespace) -> int:
    if args.channels is not None and not args.resize:
        raise ArgumentError("the settings of a Preprocess name its source; drop --channels, or add --resize")
    settings = _read_settings(args.settings, gcscale.resize if args.resize else gcscale.Preprocess)
    limits = described_limits(args.profile or requested_kind() or "minimum")
    if args.resize:
        channels = 3 if args.channels is None else args.channels
        files = export_resize(settings, args.frame, channels, args.dtype, limits)
    else:
        files = export_preprocess(settings, args.frame, args.dtype, limits)
    if not args.overwrite and (taken := [name for name in files if (args.output / name).exists()]):
        raise ArgumentError(f"{args.output / taken[0]} exists; pass --overwrite to replace it")
    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / "manifest.json").unlink(missing_ok=True)  # written last, so a folder with one is whole
    for name, content in files.items():
        (args.output / name).write_bytes(content)
    print(f"wrote {len(files)} files to {args.output}, planned for the {limits.profile.name} profile")
    return 0


def _read_settings(path: Path, function: Callable[..., Any]) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise ArgumentError(f"{path} is not JSON: {error}") from None
    if not isinstance(settings, dict):
        raise ArgumentError(f"{path} must hold one object, of keywords for {function.__name__}")
    known = inspect.signature(function).parameters.keys() - {"src", "out"}
    if unknown := sorted(settings.keys() - known):
        hint = "; for a plain resize, add --resize" if function is gcscale.Preprocess else ""
        raise ArgumentError(f"{path} has {', '.join(unknown)}, which {function.__name__} does not take{hint}")
    return settings


def export_preprocess(
    settings: dict[str, Any], size: Size, dtype: str | None, limits: Limits
) -> dict[str, bytes]:
    """The folder's files, by name, for frames of this (height, width)."""
    keywords: dict[str, Any] = {"size": None, **settings, "backend": "reference"}
    pre = gcscale.Preprocess(**keywords)
    source = pre.__getstate__().source
    usual = source.pixel_format.data_type.value if source.pixel_format else settings.get("frame_dtype")
    frame = _make_frame(_frame_shape(source, size), dtype or usual)
    tensor, (placement,) = pre(frame)
    kept = {name: getattr(placement, name) for name in ("box", "scaled", "left", "top")}
    about = {"preprocess": settings, "placement": kept}
    return _export(lambda out: pre(frame, out=out), frame, tensor, about, limits)


def export_resize(
    settings: dict[str, Any], size: Size, channels: int, dtype: str | None, limits: Limits
) -> dict[str, bytes]:
    layout = settings.get("layout") or "HWC"
    shapes = {"HW": size, "HWC": (*size, channels), "CHW": (channels, *size)}
    if layout not in list(shapes):
        raise ArgumentError(f"layout is {layout!r}, but an export is for one frame; use HW, HWC or CHW")
    frame = _make_frame(shapes[layout], dtype)
    keywords: dict[str, Any] = {**settings, "layout": layout, "backend": "reference"}
    resize = partial(gcscale.resize, frame, **keywords)
    return _export(lambda out: resize(out=out), frame, resize(), {"resize": settings}, limits)


def _frame_shape(source: SourceFormat, size: Size) -> tuple[int, ...]:
    if source.pixel_format is None:
        return (*size, source.channels)
    shape = yuv.stacked_shape(size, source.pixel_format)
    if yuv.find_stacked_size((1, *shape), source.pixel_format) != size:
        raise ArgumentError(f"--frame is {size[1]}x{size[0]}, but {source.name} frames have even sides")
    return shape[:2] if shape[2] == 1 else shape


def _make_frame(shape: Sequence[int], dtype: str | None) -> Array:
    if dtype not in (None, *_FRAME_TYPES):
        raise ArgumentError(f"{dtype} frames cannot be exported; use one of {', '.join(_FRAME_TYPES)}")
    data_type = DataType(dtype or "uint8")
    size_bytes = np.prod(shape, dtype=float) * data_type.size_bytes
    if min(shape) < 1 or max(shape) > MAX_SIDE or size_bytes > _MOST_FRAME_BYTES:
        raise ArgumentError(f"a frame of shape {shape} cannot be exported; it must hold from 1 byte to 1 GiB")
    return make_noise(shape, data_type, seed=0)


def _export(
    call: Callable[[Array], object], frame: Array, like: Array, about: dict[str, Any], limits: Limits
) -> dict[str, bytes]:
    """`call` resizes `frame` into an array with the shape and type of `like`."""
    expected, schedule = np.zeros(like.shape, like.dtype), Schedule(limits)
    images = _record_images(partial(call, expected))
    for plan, src, dst in images:
        (reads, *chroma), writes = [_view_within(plane, frame) for plane in src], _view_within(dst, expected)
        task = Task.of(plan, reads.shape.channels, writes.shape)
        schedule.add(task, reads, writes, chroma=[(SRC, each) for each in chroma])

    constants = schedule.lay_out()[0]
    variants = list(dict.fromkeys(each.variant for each in schedule.dispatches))
    shaders = {
        f"{index}.comp": assemble(kernel_file(variant.kernel_name), variant.options).code.encode()
        for index, variant in enumerate(variants)
    }
    sizes = [frame.nbytes, expected.nbytes, *schedule.scratch_bytes]
    buffers: list[dict[str, Any]] = [{"size": _with_margins(size), "file": None} for size in sizes]
    buffers.insert(_CONSTANTS, {"size": len(constants), "file": "constants.bin"})
    dispatches = [
        {"shader": variants.index(each.variant), "groups": each.grid.groups, "bindings": bindings}
        for each, bindings in zip(schedule.dispatches, _list_bindings(schedule), strict=True)
    ]
    tolerance = max(find_tolerance(plan, dst) for plan, _, dst in images)
    manifest = {
        "version": FORMAT_VERSION,
        "gcscale": gcscale.__version__,
        "profile": limits.profile.name,
        **about,
        "input": _describe(frame, _INPUT, "frame.bin"),
        "output": _describe(expected, _OUTPUT, "expected.bin") | {"tolerance": tolerance},
        "buffers": buffers,
        "shaders": list(shaders),
        "dispatches": dispatches,
    }
    return shaders | {
        "constants.bin": constants,
        "frame.bin": frame.tobytes(),
        "expected.bin": expected.tobytes(),
        "manifest.json": json.dumps(manifest, indent=2).encode() + b"\n",
    }


def _record_images(call: Callable[[], object]) -> list[tuple[Plan, Sequence[Array], Array]]:
    """Each image that the call resizes: its uniform plan, its source's planes and its destination."""
    images: list[tuple[Plan, Sequence[Array], Array]] = []

    def record(run: profiler.TimedRun, workload: Any, sources: Sequence[Operand], dst: Operand) -> None:
        for index, slot in enumerate(workload.plan.items[:, COLUMN.slot].tolist()):
            images.append((workload.plan.single(index), sources[0].planes, dst.planes[0][slot : slot + 1]))

    with profiler.listening(record):
        call()
    return images


def _view_within(plane: Array, array: Array) -> View:
    if not np.may_share_memory(plane, array):
        raise ArgumentError("part of this job runs on the host, outside any shader, so it cannot be exported")
    return View.strided(plane.ctypes.data - array.ctypes.data, plane.shape, plane.strides, plane.itemsize)


def _with_margins(size_bytes: int) -> int:
    return ceil_to_multiple(size_bytes, 16) + 2 * MARGIN_BYTES


def _describe(array: Array, buffer: int, file: str) -> dict[str, Any]:
    place = {"buffer": buffer, "offset": MARGIN_BYTES, "size": array.nbytes}
    return place | {"shape": array.shape, "dtype": array.dtype.name, "file": file}


def _list_bindings(schedule: Schedule) -> Iterator[list[dict[str, Any]]]:
    """For each dispatch, what `gles/launch.py` binds."""

    def place(part: Range) -> tuple[int, int, int]:
        buffer = {SRC: _INPUT, DST: _OUTPUT}.get(part.slot, _CONSTANTS - part.slot)
        return buffer, MARGIN_BYTES + part.start, part.size

    for each, at in zip(schedule.dispatches, schedule.lay_out()[1], strict=True):
        assert not isinstance(each.tables, Range)  # only items share their tables
        rows = [
            ("uniform", 0, _CONSTANTS, at.params, PARAMS_BYTES),
            ("storage", 1, *place(each.src)),
            ("storage", 2, *place(each.dst)),
            ("storage", 3, _CONSTANTS, at.tables, each.tables.nbytes),
        ]
        yield [dict(zip(("target", "index", "buffer", "offset", "size"), row, strict=True)) for row in rows]
