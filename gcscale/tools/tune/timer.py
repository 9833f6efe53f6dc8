"""Timing dispatches on a device, through the protocol that every driver has."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from time import perf_counter

import numpy as np

from gcscale.gpu.device import Device
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.choice import Choice
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.table_stats import measure_tables
from gcscale.gpu.plan.teams import Teams
from gcscale.gpu.plan.variant import Variant
from gcscale.tools.tune.compiling import CompilerPool
from gcscale.tools.tune.jobs import TuningJob, draw_job
from gcscale.tools.tune.timings import TimedJob, Timing

_ROUNDS, _ROUND_SECONDS = 3, 1.5e-3  # a round is long beside the wait that ends it
_BUFFER_SECONDS = 3e-4  # the two buffers are as large as the device moves in this time
_LEAST_BUFFER_BYTES, _MOST_BUFFER_BYTES = 32 << 20, 1 << 30
_UPLOAD_BYTES = 8 << 20

_Scheduled = tuple[TuningJob, list[tuple[Choice, Schedule]]]


class Timer:
    def __init__(self, device: Device) -> None:
        self._device, self._limits = device, device.limits
        wanted_bytes = max(
            self._limits.profile.factors.bytes_per_second * _BUFFER_SECONDS, _LEAST_BUFFER_BYTES
        )
        self._buffer_bytes = int(min(wanted_bytes, _MOST_BUFFER_BYTES)) // _UPLOAD_BYTES * _UPLOAD_BYTES
        self._dst, self._src = (Lease(device.take(self._buffer_bytes)) for _ in range(2))
        # In every type these bytes are ordinary numbers: a CPU is slow with NaNs and subnormals.
        noise = np.random.default_rng(0).integers(0x30, 0x40, _UPLOAD_BYTES, np.uint8)
        with device:
            for offset in range(0, self._buffer_bytes, _UPLOAD_BYTES):
                self._src.buffer.write(noise.data, offset)

    def time_jobs(self, deadline: float) -> Iterator[TimedJob]:
        """Ever more jobs, until `perf_counter` passes the deadline."""
        jobs = filter(None, (draw_job(seed, self._limits, self._buffer_bytes) for seed in count()))
        return self._time_all(((job, job.list_trials(self._limits)) for job in jobs), deadline)

    def compare_choices(self, profile: Profile, seeds: Iterable[int], deadline: float) -> list[float]:
        """The time of what `profile` chooses over that of today's choice, for each job, as time allows.

        A new profile may choose what was never timed, so only this shows what it really does.
        """
        new_limits, ratios, batch = replace(self._limits, profile=profile), [], []
        for job in filter(None, (draw_job(seed, self._limits, self._buffer_bytes) for seed in seeds)):
            old, new = job.choose_best(self._limits), job.choose_best(new_limits)
            if _identify(old) == _identify(new):
                ratios.append(1.0)
            else:
                batch.append((job, [old, new]))
        for timed in self._time_all(batch, deadline):
            if len(timed.timings) == 2:
                ratios.append(timed.timings[1].seconds / timed.timings[0].seconds)
        return ratios

    def _time_all(
        self, trials: Iterable[tuple[TuningJob, Iterable[Choice]]], deadline: float
    ) -> Iterator[TimedJob]:
        scheduled = (_schedule_choices(job, choices, self._limits) for job, choices in trials)
        ready = self._compile_ahead(scheduled, deadline) if self._device.backend == "cuda" else scheduled
        for job, schedules in ready:
            if timings := self._time_schedules(schedules, deadline):
                yield TimedJob(job.seed, job.access, measure_tables(job.task, job.access), timings)
            if perf_counter() > deadline:
                return

    def _compile_ahead(self, jobs: Iterator[_Scheduled], deadline: float) -> Iterator[_Scheduled]:
        """The same jobs, each once its kernels are compiled. Those of the next few are then under way."""
        waiting: deque[tuple[_Scheduled, list[Future[bytes]]]] = deque()
        with closing(CompilerPool(self._device)) as pool:
            while True:
                for job in islice(jobs, pool.workers + 1 - len(waiting)):
                    waiting.append((job, [pool.start(each.dispatches[0].variant) for _, each in job[1]]))
                if not waiting:
                    return
                job, compiling = waiting.popleft()
                # A failure comes again when the driver compiles that kernel itself.
                wait(compiling, max(deadline - perf_counter(), 0))
                yield job

    def _time_schedules(self, schedules: list[tuple[Choice, Schedule]], deadline: float) -> list[Timing]:
        """They take turns, so that a change of clock speed or of load touches them alike."""
        launches = []
        for choice, schedule in schedules:
            if perf_counter() > deadline:
                return []
            launch = self._device.load(schedule)
            self._time_launch(launch, 1)  # some drivers compile only now
            launches.append((choice, launch))
        if len(launches) < 2:
            return []
        first_seconds = self._time_launch(launches[0][1], 3)
        repeats = math.ceil(_ROUND_SECONDS / first_seconds)
        rounds = [[self._time_launch(launch, repeats) for _, launch in launches] for _ in range(_ROUNDS)]
        return [
            Timing(*_identify(choice), float(f"{seconds:.4g}"))
            for (choice, _), seconds in zip(launches, np.min(rounds, axis=0), strict=True)
        ]

    def _time_launch(self, launch: object, repeats: int) -> float:
        device, buffers = self._device, (self._dst.buffer, self._src.buffer)
        start = perf_counter()
        for _ in range(repeats):
            device.submit(launch, buffers)
        device.synchronize()
        return (perf_counter() - start) / repeats


def _schedule_choices(job: TuningJob, choices: Iterable[Choice], limits: Limits) -> _Scheduled:
    return job, [(choice, schedule) for choice in choices if (schedule := job.schedule(choice, limits))]


def _identify(choice: Choice) -> tuple[Variant, Teams | None, int, bool]:
    return choice.variant, choice.teams, choice.cost.strip_rows, choice.cost.tapered
