"""`gcscale check`: qualify a driver by comparing its resizes with the NumPy reference.

Test cards go through every filter, and into a contact sheet. Everyday jobs add what small cards cannot
reach: the variants for large images, YUV, crops and other libraries' recipes.
"""

import argparse
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import gcscale
from gcscale.core.types import Array, InterpolationPolicy
from gcscale.gles.device import get_device
from gcscale.gpu.device import DeviceInfo
from gcscale.gpu.plan.profile import GPU_KINDS
from gcscale.tools.cards import CARDS, SIZES, Comparison, contact_sheet, render_cards
from gcscale.tools.everyday import EVERYDAY_JOBS

FILTERS = tuple(policy.value for policy in InterpolationPolicy)
# In levels of 255. Rounding a float sum may fall either side of a tie; float32 is held to 1e-5 of the range.
TOLERANCES = {"uint8": 1.0, "float32": 255e-5}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("contact-sheet.png"), help="default: %(default)s")
    installed = ["gles", "cpu"] if find_spec("numba") else ["gles"]
    add("--backends", nargs="+", choices=["gles", "cpu"], default=installed, help="default: those installed")
    for name, choices in {"cards": CARDS, "jobs": EVERYDAY_JOBS}.items():
        names, listed = list(choices), f"of {', '.join(choices)}"
        add(f"--{name}", nargs="*", choices=names, default=names, metavar="NAME", help=listed)
    for name, choices in {"filters": FILTERS, "sizes": SIZES, "dtypes": TOLERANCES}.items():
        add(f"--{name}", nargs="+", choices=list(choices), default=list(choices), help="for the cards")
    add(
        "--profiles",
        nargs="*",
        choices=GPU_KINDS,
        help="also run the jobs as planned for these GPUs; default: on a software driver, v3d and nvidia",
    )


def run(args: argparse.Namespace) -> int:
    device = _open_device()
    print(f"{device.renderer}, {device.version}", flush=True)
    profiles = args.profiles
    if profiles is None:
        profiles = ["v3d", "nvidia"] if device.limits.software else []
    mismatches = _check_cards(args) if args.cards else 0
    if args.jobs:
        mismatches += _check_jobs(args.jobs, args.backends, profiles if "gles" in args.backends else [])
    return 1 if mismatches else 0


def _open_device() -> DeviceInfo:
    device = get_device()
    device.verdicts = None  # or a plainer variant would hide what the driver gets wrong
    return device.info


def _check_cards(args: argparse.Namespace) -> int:
    """Write the contact sheet, and return the number of mismatches."""
    cards, device = render_cards(args.cards), get_device().info
    cases = itertools.product(*map(dict.fromkeys, (args.cards, args.sizes, args.backends, args.filters)))
    comparisons = [
        _compare_card(card, cards[card], size, backend, filter, args.dtypes)
        for card, size, backend, filter in cases
    ]
    contact_sheet(cards, comparisons, f"{device.renderer}, {device.version}").save(args.output, "PNG")
    failures = [each for each in comparisons if not each.passed]
    for each in failures:
        errors = ", ".join(f"{error:.3g} in {dtype}" for dtype, error in each.errors.items())
        print(f"MISMATCH {each.card}, {each.backend} {each.filter} {each.size}: off by {errors}")
    matches = len(comparisons) - len(failures)
    print(f"{matches} of {len(comparisons)} resized cards match; see {args.output}", flush=True)
    return len(failures)


def _compare_card(
    card: str, pixels: Array, size: str, backend: str, filter: str, dtypes: Sequence[str]
) -> Comparison:
    alpha = pixels.shape[-1] == 4
    excess, errors, pictures = np.zeros(SIZES[size]), {}, []
    for dtype in dtypes:
        actual, expected = (
            gcscale.resize(pixels.astype(dtype), SIZES[size], filter=filter, alpha=alpha, backend=name)
            for name in (backend, "reference")
        )
        difference = np.abs(actual.astype(np.float64) - expected)
        if alpha and filter != "nearest":
            # Colour is a quotient by alpha, so it is ill-conditioned just where it cannot be seen.
            difference[..., :3] *= np.clip(expected[..., 3:], 0, 255) / 255
        worst = np.nan_to_num(difference.max(axis=-1), nan=np.inf, posinf=np.inf)
        # Nearest only moves pixels: any difference at all is a fault.
        relative = np.where(worst > 0, np.inf, 0) if filter == "nearest" else worst / TOLERANCES[dtype]
        excess = np.maximum(excess, relative)
        errors[dtype] = float(worst.max())
        pictures.append(actual)
    picture = np.rint(np.nan_to_num(pictures[0]).clip(0, 255)).astype(np.uint8)
    return Comparison(card, size, backend, filter, picture, excess, errors)


def _check_jobs(names: Sequence[str], backends: Sequence[str], profiles: Sequence[str]) -> int:
    """Return the number of mismatches."""
    expected = {name: EVERYDAY_JOBS[name]("reference") for name in names}
    mismatches = sum(_compare_jobs(expected, backend) for backend in backends)
    for profile in profiles:
        with _planned_for(profile):
            mismatches += _compare_jobs(expected, "gles")
    return mismatches


def _compare_jobs(expected: dict[str, Array], backend: str) -> int:
    where = f"gles, profile {get_device().limits.profile.name}" if backend == "gles" else backend
    mismatches = 0
    for name, wanted in expected.items():
        job = EVERYDAY_JOBS[name]
        error = np.abs(np.subtract(job(backend), wanted, dtype=np.float32)).max()
        tolerance = 1e-5 * np.ptp(wanted) if wanted.dtype.kind == "f" else 1
        if not error <= (0 if job.exact else tolerance):  # NaN fails too
            print(f"MISMATCH {name}, {where}: off by {error:.3g}")
            mismatches += 1
    print(f"{len(expected) - mismatches} of {len(expected)} everyday jobs match on {where}", flush=True)
    return mismatches


@contextmanager
def _planned_for(profile: str) -> Iterator[None]:
    """A device takes its profile as it opens, so it is closed before and after."""
    previous = os.environ.get("GCSCALE_PROFILE", "")
    get_device().close()
    os.environ["GCSCALE_PROFILE"] = profile
    try:
        _open_device()
        yield
        get_device().close()
    finally:
        os.environ["GCSCALE_PROFILE"] = previous
