"""From the paths on the command line to pairs of an input and an output file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from gcscale.cli.formats import BY_SUFFIX, FOREIGN_SUFFIXES, TGA, format_found_in, format_named, suffix_of
from gcscale.cli.messages import Refusal, describe


class Job(NamedTuple):
    src: str  # a million `Path`s would take a gigabyte
    dst: str
    in_place: bool  # they are one file


class Listing(NamedTuple):
    jobs: list[Job]
    strays: list[str]  # files in folders that are not pictures
    failures: list[str]  # folders that could not be listed, or held nothing


def list_jobs(inputs: Sequence[str], out: str, suffix: str | None, skip_existing: bool) -> Listing:
    """Pair every input with its output. Refuse the whole command if outputs would clash."""
    if not out or not all(inputs):
        raise Refusal("a path is empty; write . for the current folder")
    if not (out.endswith(os.sep) or os.path.isdir(out)):
        if len(inputs) == 1 and not os.path.isdir(inputs[0]) and suffix_of(out):
            if not format_named(out):
                raise Refusal(f"-o {out}: use one of {', '.join(BY_SUFFIX)}, or end a folder's name with /")
            if suffix and BY_SUFFIX[suffix] is not format_named(out):
                raise Refusal(f"--format {suffix} contradicts -o {out}; leave --format out")
            return Listing(_without_clashes([(inputs[0], out)], skip_existing), [], [])
        if format_named(out):
            raise Refusal(f"-o {out} names one file, but a folder or several inputs need an output folder")
    if os.path.lexists(out.rstrip(os.sep)) and not os.path.isdir(out):
        raise Refusal(f"-o {out} exists and is not a folder")

    listing, pairs = Listing([], [], []), []
    for given in inputs:
        found = [(given, os.path.basename(given))]
        if os.path.isdir(given):
            found = list(_walk(given, "", {os.path.realpath(out)}, listing))  # earlier results are no inputs
            if not found:
                listing.failures.append(f"{given}: the folder holds no pictures or .npy files")
        for src, name in found:
            stem = os.path.splitext(name)[0] if format_named(name) else name
            pairs.append((src, os.path.join(out, f"{stem}.{suffix}" if suffix else name)))
    return listing._replace(jobs=_without_clashes(pairs, skip_existing))


def _walk(folder: str, prefix: str, closed: set[str], listing: Listing) -> Iterator[tuple[str, str]]:
    """The pictures under `folder`, with their names below it. Links are followed, but not in circles."""
    closed = closed | {os.path.realpath(folder)}
    try:
        names = sorted(name for name in os.listdir(folder) if name[0] != ".")  # macOS's ._a.jpg is no JPEG
    except OSError as error:
        listing.failures.append(f"{folder}: {describe(error)}")
        return
    for name in names:
        if os.path.isdir(path := os.path.join(folder, name)):
            if os.path.realpath(path) not in closed:
                yield from _walk(path, prefix + name + os.sep, closed, listing)
        elif _is_picture(path):
            yield path, prefix + name
        else:
            listing.strays.append(path)


def _is_picture(path: str) -> bool:
    """By its extension, so that a backup such as a.jpg.orig is left alone; by its content if it has none."""
    if not (suffix := suffix_of(path)):
        with suppress(OSError, Refusal):
            return format_found_in(path) is not TGA
    return suffix in BY_SUFFIX or bool(FOREIGN_SUFFIXES.fullmatch(suffix))


def _without_clashes(pairs: Sequence[tuple[str, str]], skip_existing: bool) -> list[Job]:
    """Drop repeats of one job, and finished ones; refuse jobs that would write over each other's files."""
    real_folder = lru_cache(256)(os.path.realpath)

    def real(path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)

    readers, writers = set[str](), dict[str, Job]()
    for src, dst in pairs:
        readers.add(read := real(src))
        job = Job(src, dst, (written := real(dst)) == read)
        if skip_existing and job.in_place:  # the result of an earlier run, beside its input
            continue
        if (first := writers.setdefault(written, job)) is not job and real(first.src) != read:
            raise Refusal(f"{first.src} and {src} would both be written to {dst}; rename one of them")
    jobs = {path: job for path, job in writers.items() if not (skip_existing and os.path.isfile(path))}
    for written, job in jobs.items():
        if written in readers and not job.in_place:
            raise Refusal(f"{job.src} would replace {job.dst}, which is also an input; choose another -o")
    return list(jobs.values())
