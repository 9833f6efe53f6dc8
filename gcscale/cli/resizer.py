"""Resizing one file."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from gcscale.api import resize
from gcscale.cli import atomic
from gcscale.cli.arrays import Tensor, read_tensor
from gcscale.cli.formats import NPY, Format, format_of
from gcscale.cli.head_start import HeadStart
from gcscale.cli.jobs import Job
from gcscale.cli.messages import Refusal, describe
from gcscale.cli.parallel import MemoryBudget
from gcscale.cli.reading import Picture, open_picture
from gcscale.cli.writing import Encoder, as_picture
from gcscale.conventions import resolve
from gcscale.core.errors import ArgumentError, BackendUnavailableError
from gcscale.core.kernel_info import Request
from gcscale.core.types import Size
from gcscale.operands.pillow import ALPHA_MODES
from gcscale.options import FILTERS, SAMPLINGS, parse_choice
from gcscale.runtime import backends

BUDGET_BYTES = 2 << 30
# Pillow's four bytes a pixel: decoded, turned or converted, as an array, and on the device.
_BYTES_PER_PIXEL = 16


@dataclass(frozen=True)
class Outcome:
    job: Job
    messages: Sequence[str] = ()
    failed: bool = False


class FileResizer:
    """One command's options, applied to a file at a time from any thread."""

    def __init__(self, args: argparse.Namespace, head_start: HeadStart) -> None:
        self._args, self._head_start = args, head_start
        self._budget = MemoryBudget(BUDGET_BYTES)
        self._convention = resolve(args.like)
        self._backend = backends.requested(args.backend)
        # A filter that the library lacks is one mistake, not one for each file.
        policy, corners = parse_choice("--filter", args.filter, FILTERS), args.sampling == "align_corners"
        sampling = None if args.sampling is None else parse_choice("--sampling", args.sampling, SAMPLINGS)
        request = Request(policy, args.antialias, sampling, corners)
        self._convention.kernel_info(request)
        try:
            self._convention.kernel_info(replace(request, alpha=args.filter != "nearest"))
            self._premultiplies = True
        except ArgumentError:
            self._premultiplies = False
        self._indexed = args.filter == "nearest" or self._convention.name.startswith("pillow")

    def attempt(self, job: Job) -> Outcome:
        try:
            atomic.check_writable(job.dst, self._args.overwrite)
            return Outcome(
                job, self._from_array(job) if format_of(job.src) is NPY else self._from_picture(job)
            )
        except BackendUnavailableError:
            raise  # every other file would fail alike
        except Exception as error:  # whatever one file does, the rest go on
            return Outcome(job, [describe(error)], failed=True)

    def _from_picture(self, job: Job) -> list[str]:
        if picture := self._head_start.take(job.src):
            with self._budget.reserve(self._working_bytes((picture.image.height, picture.image.width))):
                return self._write_picture(picture, format_of(job.dst) or picture.format, job.dst)
        with (
            open_picture(job.src, self._args.max_pixels) as file,
            self._budget.reserve(self._working_bytes(file.size)),
        ):
            return self._write_picture(file.load(), format_of(job.dst) or file.format, job.dst)

    def _working_bytes(self, size: Size) -> int:
        # Which way up the picture is may be known only after decoding: allow for both.
        most = max(height * width for height, width in map(self._output_size, (size, size[::-1])))
        return (size[0] * size[1] + min(most, self._args.max_pixels)) * _BYTES_PER_PIXEL

    def _from_array(self, job: Job) -> list[str]:
        tensor, format = read_tensor(job.src, self._args.layout), format_of(job.dst) or NPY
        height, width = self._checked_size(tensor.size, format)
        output_bytes = tensor.array.nbytes // (tensor.size[0] * tensor.size[1]) * height * width
        with self._budget.reserve(4 * (tensor.array.nbytes + output_bytes)):
            if format is not NPY:
                return self._write_picture(as_picture(tensor), format, job.dst)
            self._write_tensor(tensor, job.dst)
        return []

    def _write_tensor(self, tensor: Tensor, dst: Path) -> None:
        result = self._resized(tensor.array, tensor.size, NPY, layout=tensor.layout)
        with self._writing(dst) as file:
            np.save(file, result, allow_pickle=False)

    def _write_picture(self, picture: Picture, format: Format, dst: Path) -> list[str]:
        args = self._args
        encoder = Encoder(picture, format, indexed=self._indexed, strip=args.strip, quality=args.quality)
        source, size = encoder.source, (encoder.source.height, encoder.source.width)
        if source.mode in ALPHA_MODES and not self._premultiplies:
            result = Image.fromarray(self._resized(np.asarray(source), size, format))
            if source.getchannel("A").getextrema()[0] != 255:
                encoder.notes.append(
                    f"as in {args.like}, alpha is filtered like a colour, which can leave fringes"
                )
        else:
            result = self._resized(source, size, format)
        with self._writing(dst) as file:
            encoder.write(result, file)
        return encoder.notes

    def _resized(self, src: Any, src_size: Size, format: Format, layout: str | None = None) -> Any:
        args, size = self._args, self._checked_size(src_size, format)
        return resize(
            src,
            None if args.scale else size,  # some libraries sample by the factor, not by the sizes
            scale=args.scale,
            filter=args.filter,
            antialias=args.antialias,
            like=args.like,
            layout=layout,
            sampling=args.sampling,
            backend=self._backend,
        )

    @contextmanager
    def _writing(self, dst: Path) -> Iterator[BinaryIO]:
        try:
            with atomic.writing(dst, self._args.overwrite) as file:
                yield file
        except (OSError, ValueError) as error:
            raise Refusal(f"cannot write {dst}: {describe(error)}") from error

    def _output_size(self, src_size: Size) -> Size:
        args, (height, width) = self._args, src_size
        if args.scale:
            return self._convention.scaled_size(src_size, (args.scale, args.scale))
        if args.width:
            return _in_proportion(height, args.width, width), args.width
        if args.height:
            return args.height, _in_proportion(width, args.height, height)
        return args.size[0], args.size[1]

    def _checked_size(self, src_size: Size, format: Format) -> Size:
        height, width = self._output_size(src_size)
        if max(height, width) > format.max_side:
            raise Refusal(
                f"{format.name} holds at most {format.max_side:,} pixels a side, not {width}x{height}"
            )
        if height * width > self._args.max_pixels:
            raise Refusal(
                f"a result of {width}x{height} has more than {self._args.max_pixels:,} pixels; "
                "ask for a smaller size, or raise --max-pixels"
            )
        return height, width


def _in_proportion(side: int, new: int, old: int) -> int:
    """side * new / old, to the nearest pixel, and at least one."""
    return max(1, (2 * side * new + old) // (2 * old))
