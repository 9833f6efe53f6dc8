"""From the paths on the command line to pairs of an input and an output file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from gcscale.cli.formats import BY_SUFFIX, FOREIGN_SUFFIXES, TGA, format_found_in, format_named, suffix_of
from gcscale.cli.messages import Refusal, report


class FileJob(NamedTuple):
    src: str  # a million `Path`s would take a gigabyte
    dst: str
    in_place: bool  # they are one file


def list_jobs(inputs: Sequence[str], out: str, suffix: str | None, skip_existing: bool) -> list[FileJob]:
    """Pair every input with its output. Refuse the whole command if outputs would clash."""
    if not out or not all(inputs):
        raise Refusal("a path is empty; write . for the current folder")
    if not (out.endswith(os.sep) or os.path.isdir(out)):
        if len(inputs) == 1 and not os.path.isdir(inputs[0]) and suffix_of(out):
            if not format_named(out):
                raise Refusal(f"-o {out}: use one of {', '.join(BY_SUFFIX)}, or end a folder's name with /")
            if suffix and BY_SUFFIX[suffix] is not format_named(out):
                raise Refusal(f"--format {suffix} contradicts -o {out}; leave --format out")
            return _without_clashes([(inputs[0], out)], skip_existing)
        if format_named(out):
            raise Refusal(f"-o {out} names one file, but a folder or several inputs need an output folder")
    if os.path.lexists(out.rstrip(os.sep)) and not os.path.isdir(out):
        raise Refusal(f"-o {out} exists and is not a folder")

    pairs, strays = [], list[str]()
    for given in inputs:
        # Earlier results are no inputs. A folder with no pictures becomes a job, to fail like a bad file.
        found = list(_walk(given, "", {os.path.realpath(out)}, strays)) if os.path.isdir(given) else []
        for src, name in found or [(given, os.path.basename(given))]:
            stem = os.path.splitext(name)[0] if format_named(name) else name
            pairs.append((src, os.path.join(out, f"{stem}.{suffix}" if suffix else name)))
    if strays:
        names = ", ".join(strays[:3]) + (f" and {len(strays) - 3} more" if len(strays) > 3 else "")
        report(f"skipped, as not named like pictures: {names}")
    return _without_clashes(pairs, skip_existing)


def _walk(folder: str, prefix: str, closed: set[str], strays: list[str]) -> Iterator[tuple[str, str]]:
    """The pictures under `folder`, with their names below it. Links are followed, but not in circles."""
    closed = closed | {os.path.realpath(folder)}
    for name in sorted(name for name in os.listdir(folder) if name[0] != "."):  # macOS's ._a.jpg is no JPEG
        path = os.path.join(folder, name)
        if os.path.isdir(path) and os.access(path, os.R_OK):
            if os.path.realpath(path) not in closed:
                yield from _walk(path, prefix + name + os.sep, closed, strays)
        elif os.path.isdir(path) or _is_picture(path):
            yield path, prefix + name
        else:
            strays.append(path)


def _is_picture(path: str) -> bool:
    """By its extension, so that a backup such as a.jpg.orig is left alone; by its content if it has none."""
    if not (suffix := suffix_of(path)):
        with suppress(OSError, Refusal):
            return format_found_in(path) is not TGA
    return suffix in BY_SUFFIX or bool(FOREIGN_SUFFIXES.fullmatch(suffix))


def _without_clashes(pairs: Sequence[tuple[str, str]], skip_existing: bool) -> list[FileJob]:
    """Drop repeats of one job, and finished ones; refuse jobs that would write over each other's files."""
    readers, writers = set[str](), dict[str, FileJob]()
    for src, dst in pairs:
        readers.add(read := os.path.realpath(src))
        job = FileJob(src, dst, (written := os.path.realpath(dst)) == read)
        if skip_existing and job.in_place:  # the result of an earlier run, beside its input
            continue
        if (first := writers.setdefault(written, job)) is not job and os.path.realpath(first.src) != read:
            raise Refusal(f"{first.src} and {src} would both be written to {dst}; rename one of them")
    jobs = {path: job for path, job in writers.items() if not (skip_existing and os.path.isfile(path))}
    for written, job in jobs.items():
        if written in readers and not job.in_place:
            raise Refusal(f"{job.src} would replace {job.dst}, which is also an input; choose another -o")
    return list(jobs.values())
