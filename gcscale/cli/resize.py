"""`gcscale resize`."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gcscale.cli.formats import NPY, format_of
from gcscale.cli.head_start import HeadStart
from gcscale.cli.jobs import Listing, list_jobs
from gcscale.cli.messages import FAILED, report
from gcscale.cli.parallel import completed
from gcscale.cli.reading import pixel_limit
from gcscale.core.processors import available_processors

if TYPE_CHECKING:
    from gcscale.cli.resizer import Outcome


def run(args: argparse.Namespace) -> int:
    listing = list_jobs(args.inputs, args.output, args.format)
    workers, failed, total = args.jobs or available_processors(), 0, len(listing.jobs)
    paths = [job.src for job in listing.jobs if format_of(job.src) is not NPY]
    with pixel_limit(args.max_pixels), HeadStart(paths, workers - 1, args.max_pixels) as head_start:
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
