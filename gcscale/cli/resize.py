"""`gcscale resize`. Threads suffice for several files at once: the codecs and backends release the GIL."""

import argparse
import io
import math
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import gcscale
from gcscale.cli import atomic, writing
from gcscale.cli.formats import NPY, PBM, Format, format_found_in, format_named
from gcscale.cli.jobs import FileJob, list_jobs
from gcscale.cli.messages import FAILED, Refusal, describe, report
from gcscale.cli.picture import Picture, ReadOptions
from gcscale.cli.reading import layout_of, map_array, read_picture, take_image
from gcscale.cli.resampling import Resampler
from gcscale.cli.tiff import move_georeferencing
from gcscale.core.types import Size
from gcscale.support.processors import available_processors

_QUEUED = 2000  # files handed to the threads at a time
_SHARES, _SHARE_BYTES = 256, 8 << 20  # files in progress take their memory from so many shares of this size
_COPIES = 4  # of a picture at one time: decoded, as an array, turned or converted, and on the device
_MARKS = {  # bytes that show what a file holds and its output may not get
    "metadata": [b"JpgTiffExif", b"<rdf:RDF", b"/xmp/extension/", b"<OME ", b"Aperio ", b"<MetaData>"],
    "names of faces or panorama": [b"mwg-rs:Name", b"PersonDisplayName", b"GPano:Projection"],
    "video or depth map": [b"ftypmp4", b"ftypisom", b"ftypqt  ", b"auxiliary:depth"],
    "gain map or mattes": [b"GainMapMax", b"urn:com:apple:photo", b"ts:21496", b"\0\0tmap"],
}


def run(args: argparse.Namespace) -> int:
    resizer = FileResizer(args)
    jobs = list_jobs(args.inputs, args.output, args.format, args.skip_existing)
    with ThreadPoolExecutor(args.jobs or available_processors()) as pool:
        batches = (pool.map(resizer.attempt, jobs[at : at + _QUEUED]) for at in range(0, len(jobs), _QUEUED))
        successes: Iterable[bool] = (success for batch in batches for success in batch)
        if sys.stderr.isatty():
            from tqdm import tqdm

            successes = tqdm(successes, total=len(jobs), unit="file")
        failed = sum(not success for success in successes)
    if failed and len(jobs) > 1:
        report(f"{failed} of {len(jobs)} files failed")
    return FAILED if failed else 0


def _check_nothing_is_lost(old: bytes, new: bytes, known: list[str]) -> None:
    """Before a file replaces its input. `known` is what the writer has already said that it left out."""
    gone = [name for name, marks in _MARKS.items() if any(mark in old and mark not in new for mark in marks)]
    if lost := ", ".join(known + gone):
        raise Refusal(f"replacing it would lose its {lost}; write the result to another file")


class FileResizer:
    """One command's options, applied to a file at a time from any thread."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._resampler = args, Resampler(args)
        self._memory, self._queue = threading.Semaphore(_SHARES), threading.Lock()
        pillow, shrink = self._resampler.like_pillow, self._resampler.shrink_on_load
        self._reading = ReadOptions(args.max_pixels, args.layout, args.frame, args.depth == 8, pillow, shrink)

    def attempt(self, job: FileJob) -> bool:
        args, notes = self._args, list[str]()
        try:
            source_format = format_found_in(job.src)
            atomic.check_writable(Path(job.dst), args.overwrite)
            format = format_named(job.dst) or source_format
            with ExitStack() as held:
                if source_format is format is NPY:
                    data = self._resized_array(job.src, held)
                else:
                    options = replace(self._reading, reserve=partial(self._reserve, held))
                    picture = read_picture(job.src, source_format, options).upright()
                    picture = self._resized(picture, format, job.in_place)
                    data, lost = writing.encode(picture, format, args), picture.metadata.lost
                    notes = picture.notes + [f"written without its {name}" for name in lost]
                    if job.in_place and not args.strip:
                        _check_nothing_is_lost(Path(job.src).read_bytes(), data, lost)
                atomic.write(Path(job.dst), data, args.overwrite)
        except gcscale.BackendUnavailableError:
            raise  # every other file would fail alike
        except Exception as error:  # whatever one file does, the rest go on
            report(f"{job.src}: {describe(error)}")
            return False
        for note in notes:
            report(f"{job.src}: {note}")
        return True

    def _reserve(self, held: ExitStack, size: Size, pixel_bytes: int) -> None:
        """Wait for the memory to work on a picture. One that needs more than there is runs alone."""
        pixels = math.prod(size) + min(math.prod(self._resampler.output_size(size)), self._args.max_pixels)
        with self._queue:
            for _ in range(min(_COPIES * pixels * pixel_bytes // _SHARE_BYTES, _SHARES)):
                held.enter_context(self._memory)

    def _resized_array(self, path: str, held: ExitStack) -> bytes:
        array = map_array(path)
        layout = layout_of(array, self._args.layout)
        if self._args.frame is not None:
            array, layout = take_image(array, layout, self._reading)
        height, width = array.shape[layout.index("H") : layout.index("W") + 1]
        size, box = self._checked_size((height, width), NPY), self._resampler.crop((0, 0, width, height))
        self._reserve(held, (height, width), array.nbytes // (height * width))
        result = self._resampler.resize(array, layout, box, size)
        np.save(file := io.BytesIO(), writing.in_8_bits(result) if self._args.depth else result)
        return file.getvalue()

    def _resized(self, picture: Picture, format: Format, in_place: bool) -> Picture:
        args, resampler, metadata, shrink = self._args, self._resampler, picture.metadata, picture.shrink
        left, top, right, bottom = picture.box
        size = self._checked_size((round((bottom - top) * shrink), round((right - left) * shrink)), format)
        writing.check_source(picture, format, args)
        if not resampler.keeps_indices and not (picture.space == "1" and format is PBM):
            picture = picture.expanded()
        left, top, right, bottom = box = resampler.crop((left, top, right, bottom))
        picture.pixels = pixels = resampler.resize_picture(picture, box, size)
        step = ((right - left) * shrink / pixels.shape[1], (bottom - top) * shrink / len(pixels))
        metadata.rescale(*step)
        if metadata.geotiff:
            move_georeferencing(metadata.geotiff, box, step)
        metadata.clean(args.keep_location or in_place, in_place, args.strip)  # in place, it is the only copy
        return picture

    def _checked_size(self, src_size: Size, format: Format) -> Size:
        (height, width), limit = self._resampler.output_size(src_size), self._args.max_pixels
        if max(height, width) > format.max_side:
            raise Refusal(f"{format.name} holds at most {format.max_side:,} a side, not {width}x{height}")
        if height * width > limit:
            raise Refusal(f"a result of {width}x{height} has more than {limit:,} pixels; raise --max-pixels")
        return height, width
