"""`gcscale resize`."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from gcscale.api import resize
from gcscale.cli import atomic
from gcscale.cli.formats import NPY, Format, format_of
from gcscale.cli.jobs import Job, list_jobs
from gcscale.cli.messages import FAILED, Refusal, describe, report
from gcscale.cli.parallel import MemoryBudget, completed
from gcscale.cli.reading import Picture, Tensor, open_picture, pixel_limit, read_tensor
from gcscale.cli.writing import Encoder, as_picture
from gcscale.conventions import resolve
from gcscale.core.errors import ArgumentError, BackendUnavailableError
from gcscale.core.kernel_info import Request
from gcscale.core.processors import available_processors
from gcscale.core.types import Size
from gcscale.options import FILTERS, SAMPLINGS
from gcscale.pillow_images import ALPHA_MODES

BUDGET_BYTES = 2 << 30
# Pillow's four bytes a pixel: decoded, turned or converted, as an array, and on the device.
_BYTES_PER_PIXEL = 16


@dataclass(frozen=True)
class Outcome:
    job: Job
    messages: Sequence[str] = ()
    failed: bool = False


def run(args: argparse.Namespace) -> int:
    resizer = FileResizer(args)
    listing = list_jobs(args.inputs, args.output, args.format)
    for failure in listing.failures:
        report(failure)
    if strays := listing.strays:
        names = ", ".join(map(str, strays[:3])) + (f" and {len(strays) - 3} more" if len(strays) > 3 else "")
        report(f"skipped, as not named like pictures: {names}")

    failed, total = 0, len(listing.jobs)
    with pixel_limit(args.max_pixels):
        outcomes = completed(resizer.attempt, listing.jobs, args.jobs or available_processors())
        for outcome in _with_progress(outcomes, total):
            failed += outcome.failed
            for message in outcome.messages:
                report(f"{outcome.job.src}: {message}")
    if failed and total > 1:
        report(f"{failed} of {total} files failed")
    return FAILED if failed or listing.failures else 0


def _with_progress(outcomes: Iterable[Outcome], total: int) -> Iterator[Outcome]:
    if not sys.stderr.isatty():
        yield from outcomes
        return
    from tqdm import tqdm

    with tqdm(total=total, unit="file") as bar:
        for outcome in outcomes:
            if outcome.messages:
                bar.clear()
            yield outcome
            if not bar.update() and outcome.messages:
                bar.refresh()


class FileResizer:
    """One command's options, applied to a file at a time from any thread."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._budget = MemoryBudget(BUDGET_BYTES)
        self._convention = resolve(args.like)
        # A filter that the library lacks is one mistake, not one for each file.
        corners = args.sampling == "align_corners"
        request = Request(FILTERS[args.filter], args.antialias, SAMPLINGS.get(args.sampling), corners)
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
        with open_picture(job.src, self._args.max_pixels) as file:
            # Which way up the picture is may be known only after decoding: allow for both.
            sizes = self._output_size(file.size), self._output_size(file.size[::-1])
            pixels = file.pixels + min(max(height * width for height, width in sizes), self._args.max_pixels)
            with self._budget.reserve(pixels * _BYTES_PER_PIXEL):
                return self._write_picture(file.load(), format_of(job.dst) or file.format, job.dst)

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
            backend=args.backend,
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
