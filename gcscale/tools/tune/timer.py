"""Timing dispatches on a device, through the protocol that every driver has."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, islice
from time import perf_counter

import numpy as np

from gcscale.core.processors import available_processors
from gcscale.gpu.assembler import kernel_file
from gcscale.gpu.device import Device
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.choice import Choice
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.table_stats import measure_tables
from gcscale.gpu.plan.teams import Teams
from gcscale.gpu.plan.variant import Variant
from gcscale.tools.tune.jobs import TuningJob, draw_job
from gcscale.tools.tune.timings import TimedJob, Timing

_ROUNDS, _ROUND_SECONDS = 3, 1.5e-3  # a round is long beside the wait that ends it
_BUFFER_SECONDS = 3e-4  # the two buffers are as large as the device moves in this time
_LEAST_BUFFER_BYTES, _MOST_BUFFER_BYTES = 32 << 20, 1 << 30
_UPLOAD_BYTES = 8 << 20


class Timer:
    def __init__(self, device: Device) -> None:
        self._device, self._limits = device, device.limits
        # GL compiles on the context's own thread. NVRTC needs no context, and lets go of the GIL.
        self._threads = available_processors() if device.backend == "cuda" else 1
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
        while perf_counter() < deadline:
            batch = [(job, list(job.list_trials(self._limits))) for job in islice(jobs, self._threads)]
            yield from self._time_batch(batch, deadline)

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
        for timed in self._time_batch(batch, deadline):
            if len(timed.timings) == 2:
                ratios.append(timed.timings[1].seconds / timed.timings[0].seconds)
        return ratios

    def _time_batch(
        self, batch: Sequence[tuple[TuningJob, list[Choice]]], deadline: float
    ) -> Iterator[TimedJob]:
        if self._threads > 1:  # all at once, so that nothing is compiled while something is timed
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(self._compile, {choice.variant for _, choices in batch for choice in choices}))
        for job, choices in batch:
            if timings := self._time_choices(job, choices, deadline):
                yield TimedJob(job.seed, job.access, measure_tables(job.task, job.access), timings)

    def _compile(self, variant: Variant) -> None:
        """The driver keeps what it has compiled."""
        self._device.drop(self._device.compile(kernel_file(variant.kernel_name), variant.options))

    def _time_choices(self, job: TuningJob, choices: list[Choice], deadline: float) -> list[Timing]:
        """The choices take turns, so that a change of clock speed or of load touches them alike."""
        launches = []
        for choice in choices:
            if perf_counter() > deadline:
                return []
            if schedule := job.schedule(choice, self._limits):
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


def _identify(choice: Choice) -> tuple[Variant, Teams | None, int, bool]:
    return choice.variant, choice.teams, choice.cost.strip_rows, choice.cost.tapered
