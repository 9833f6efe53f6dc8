"""`gcscale resize`."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from PIL import Image

from gcscale.cli.formats import NPY, format_of
from gcscale.cli.head_start import HeadStart
from gcscale.cli.jobs import Listing, list_jobs
from gcscale.cli.messages import FAILED, report
from gcscale.cli.parallel import completed
from gcscale.cli.reading import pixel_limit
from gcscale.core.processors import available_processors

if TYPE_CHECKING:
    from gcscale.cli.resizer import Outcome

_BLOCK_BYTES = 1 << 30
_MOST_KEPT_BLOCKS = 4
_THREADS = "GCSCALE_THREADS"


def run(args: argparse.Namespace) -> int:
    listing = list_jobs(args.inputs, args.output, args.format)
    workers, failed, total = args.jobs or available_processors(), 0, len(listing.jobs)
    paths = [job.src for job in listing.jobs if format_of(job.src) is not NPY]
    with (
        pixel_limit(args.max_pixels),
        _image_memory(workers),
        _kernel_threads(min(workers, len(paths))),
        HeadStart(paths, workers - 1, args.max_pixels) as head_start,
    ):
        from gcscale.cli.resizer import FileResizer

        resizer = FileResizer(args, head_start)
        _report_omissions(listing)
        for outcome in _with_progress(completed(resizer.attempt, listing.jobs, workers), total):
            failed += outcome.failed
            for message in outcome.messages:
                report(f"{outcome.job.src}: {message}")
    if failed and total > 1:
        report(f"{failed} of {total} files failed")
    return FAILED if failed or listing.failures else 0


@contextmanager
def _image_memory(workers: int) -> Iterator[None]:
    """Pillow would keep a large photo in pieces, to be copied into one, and take fresh pages for each photo.
    Either is a sixth of the time."""
    core: Any = Image.core  # type: ignore[attr-defined]
    block_bytes, kept_blocks = core.get_block_size(), core.get_blocks_max()
    core.set_block_size(_BLOCK_BYTES)
    core.set_blocks_max(min(workers, _MOST_KEPT_BLOCKS))
    try:
        yield
    finally:
        core.set_blocks_max(kept_blocks)
        core.set_block_size(block_bytes)


@contextmanager
def _kernel_threads(pictures_at_once: int) -> Iterator[None]:
    """The kernel's idle threads spin for a moment, so keep them off the cores that are decoding."""
    if ours := pictures_at_once > 1 and _THREADS not in os.environ:
        os.environ[_THREADS] = str(max(available_processors() // pictures_at_once, 1))
    try:
        yield
    finally:
        if ours:
            os.environ.pop(_THREADS, None)


def _report_omissions(listing: Listing) -> None:
    for failure in listing.failures:
        report(failure)
    if strays := listing.strays:
        names = ", ".join(map(str, strays[:3])) + (f" and {len(strays) - 3} more" if len(strays) > 3 else "")
        report(f"skipped, as not named like pictures: {names}")


def _with_progress(outcomes: Iterable["Outcome"], total: int) -> Iterator["Outcome"]:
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
