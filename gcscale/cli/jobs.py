"""From the paths on the command line to pairs of an input and an output file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gcscale.cli.formats import BY_SUFFIX, FOREIGN_SUFFIXES, format_of, suffix_of
from gcscale.cli.messages import Refusal, describe


@dataclass(frozen=True)
class Job:
    src: Path
    dst: Path


@dataclass
class Listing:
    jobs: list[Job] = field(default_factory=list)
    strays: list[Path] = field(default_factory=list)  # files in folders that are not pictures
    failures: list[str] = field(default_factory=list)  # folders that could not be listed, or held nothing


def list_jobs(inputs: Sequence[str], output: str, suffix: str | None) -> Listing:
    """Pair every input with its output. Refuse the whole command if outputs would clash."""
    if not output or not all(inputs):
        raise Refusal("a path is empty; write . for the current folder")
    out = Path(output)
    if not (output.endswith(os.sep) or os.path.isdir(out)):
        one_file = len(inputs) == 1 and not os.path.isdir(inputs[0])
        if one_file and out.suffix:
            _check_output_file(out, suffix)
            return Listing([Job(Path(inputs[0]), out)])
        if format_of(out):
            raise Refusal(f"-o {out} names one file, but a folder or several inputs need an output folder")
    if os.path.lexists(out) and not os.path.isdir(out):
        raise Refusal(f"-o {out} exists and is not a folder")

    listing = Listing()
    for given in map(Path, inputs):
        if os.path.isdir(given):
            # Results of an earlier run are not inputs.
            closed = frozenset([os.path.realpath(out)])
            found = [(src, src.relative_to(given)) for src in _walk(given, closed, listing)]
            if not found:
                listing.failures.append(f"{given}: the folder holds no pictures or .npy files")
        else:
            found = [(given, Path(given.name))]
        listing.jobs += [Job(src, out / _renamed(name, suffix)) for src, name in found]
    listing.jobs = _without_clashes(listing.jobs)
    return listing


def _check_output_file(out: Path, suffix: str | None) -> None:
    format = format_of(out)
    if format is None:
        raise Refusal(
            f"-o {out}: cannot write {out.suffix} files; use one of {', '.join(BY_SUFFIX)}, "
            f"or end a folder's name with {os.sep}"
        )
    if suffix and BY_SUFFIX[suffix] is not format:
        raise Refusal(f"--format {suffix} contradicts -o {out}; leave --format out")


def _renamed(name: Path, suffix: str | None) -> Path:
    if suffix is None:
        return name
    return name.with_suffix(f".{suffix}") if format_of(name) else Path(f"{name}.{suffix}")


def _walk(folder: Path, closed: frozenset[str], listing: Listing) -> Iterator[Path]:
    """The pictures under `folder`, in order. Links are followed, but not back to where we came from."""
    closed |= {os.path.realpath(folder)}
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        listing.failures.append(f"{folder}: {describe(error)}")
        return
    for path in paths:
        if path.name.startswith("."):  # among them macOS's ._photo.jpg, which is no JPEG
            continue
        if os.path.isdir(path):
            if os.path.realpath(path) not in closed:
                yield from _walk(path, closed, listing)
        elif format_of(path) or suffix_of(path) in FOREIGN_SUFFIXES:
            yield path
        else:
            listing.strays.append(path)


def _without_clashes(jobs: Sequence[Job]) -> list[Job]:
    """Drop repeats of one job; refuse jobs that would write over each other's files."""
    reads = {job.src: os.path.realpath(job.src) for job in jobs}
    readers = {real: src for src, real in reads.items()}
    writers: dict[str, Job] = {}
    for job in jobs:
        real = os.path.realpath(job.dst)
        first = writers.setdefault(real, job)
        if reads[first.src] != reads[job.src]:
            raise Refusal(
                f"{first.src} and {job.src} would both be written to {job.dst}; "
                "rename one, or resize them into separate folders"
            )
    for real, job in writers.items():
        if real in readers and real != reads[job.src]:
            raise Refusal(
                f"{job.src} would be written over {readers[real]}, which is also an input; "
                "choose another output folder"
            )
    return list(writers.values())
