"""`gcscale tune`: time the variants on a device, fit the cost model to that, and save the profile.

jobs.py draws the resizes, timer.py runs them with compiling.py's help, timings.py holds the results, and
fit.py does the fitting. Every fourth job is held out of the fit. A profile is saved only if it does better
on those.
"""

import argparse
import math
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

from tqdm import tqdm

from gcscale.core.errors import ArgumentError
from gcscale.gpu.device import get_device
from gcscale.gpu.plan.profile import device_profile, requested_kind, save_profile, shipped_profile
from gcscale.tools.tune.fit import USUAL_SPREAD, fit_profile, score_profile
from gcscale.tools.tune.timer import Timer
from gcscale.tools.tune.timings import TimingLog

_HELD_OUT_EVERY, _LEAST_JOBS = 4, 20
_CHECKING_SHARE = 0.15  # of the time on the device


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--backend", choices=["gles", "cuda"], default="gles", help="default: %(default)s")
    add("--seconds", type=_parse_positive, default=120.0, help="time on the device; default: %(default)g")
    add(
        "--spread",
        type=_parse_positive,
        default=USUAL_SPREAD,
        help="how far factors may move; default: %(default)g",
    )
    add("-o", "--output", type=Path, metavar="FILE", help="write the profile here, where nothing will use it")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--record", type=Path, metavar="FILE", help="only time the variants, and write the raw timings")
    add("--refit", type=Path, metavar="FILE", help="fit timings that were recorded; this needs no device")


def run(args: argparse.Namespace) -> int:
    if args.refit:
        _fit_and_save(TimingLog.read(args.refit), args)
        return 0
    if requested_kind():
        raise ArgumentError("GCSCALE_PROFILE plans for another kind of GPU; unset it to tune this device")
    for path in filter(None, (args.record, args.output)):  # before the long wait
        if not path.parent.is_dir():
            raise ArgumentError(f"there is no folder {path.parent}; make it, or name another file")
    device, start = get_device(args.backend), perf_counter()
    timer, log = Timer(device), TimingLog(device.limits.profile.name, device.info.renderer, [])
    checking_seconds = 0 if args.record else _CHECKING_SHARE * args.seconds
    jobs = timer.time_jobs(start + args.seconds - checking_seconds)
    log.jobs.extend(tqdm(jobs, f"timing {log.device}", unit=" jobs", leave=False, disable=None))
    if args.record:
        log.write(args.record)
        print(f"{_summarise(log)}, written to {args.record}")
    else:
        _fit_and_save(log, args, timer, checking_seconds)
    return 0


def _fit_and_save(
    log: TimingLog, args: argparse.Namespace, timer: Timer | None = None, checking_seconds: float = 0
) -> None:
    print(_summarise(log), flush=True)
    if len(log.jobs) < _LEAST_JOBS:
        raise ArgumentError(f"a fit needs {_LEAST_JOBS} jobs or more; time them with more --seconds")
    held_out = log.jobs[::_HELD_OUT_EVERY]
    training = [job for index, job in enumerate(log.jobs) if index % _HELD_OUT_EVERY]
    fitted = fit_profile(shipped_profile(log.kind), training, args.spread)

    old, new = (score_profile(each, held_out) for each in (device_profile(log.kind, log.device), fitted))
    print(f"On {len(held_out)} jobs that were held out of the fit, before and after:")
    print(f"  predictions are out by       {old.prediction - 1:6.1%} {new.prediction - 1:6.1%}")
    print(f"  choices are behind the best  {old.choice - 1:6.1%} {new.choice - 1:6.1%}")
    better = new.choice <= old.choice and new.prediction < old.prediction
    if better and timer:
        seeds = [job.seed for job in held_out]
        ratios = timer.compare_choices(fitted, seeds, perf_counter() + checking_seconds)
        ratio = geometric_mean(ratios) if ratios else math.inf
        print(f"  run again, the new choices take {ratio:.1%} of the time ({len(ratios)} jobs)")
        better = ratio <= 1
    if better:
        print(f"Saved {save_profile(fitted, log.device, args.output)}")
    else:
        print("The profile in use is as good, so nothing was saved.")


def _summarise(log: TimingLog) -> str:
    return f"{log.device}: {sum(len(job.timings) for job in log.jobs):,} timings of {len(log.jobs)} jobs"


def _parse_positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 1e-6 < number < 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return number
