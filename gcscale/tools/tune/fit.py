"""Fitting a profile's factors to timings, and judging a profile by them.

The fit is Levenberg-Marquardt least squares on logarithms: of the times, so that every job counts alike,
and of the factors, so that they stay positive. Each factor is also pulled towards its shipped value, and
so keeps that value unless the timings speak against it.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from gcscale.core.types import Array
from gcscale.gpu.plan.factors import Factors
from gcscale.gpu.plan.profile import LARGEST_CHANGE, Profile
from gcscale.tools.tune.timings import TimedJob

# How far a factor's logarithm is expected to lie from the shipped one's. Devices of one kind differ far more
# in their size and speed than in how they work.
USUAL_SPREAD, _DEVICE_SPREAD = 0.4, 2.0
_DEVICE_FACTORS = (
    "lanes",
    "cores",
    "instructions_per_second",
    "bytes_per_second",
    "call_seconds",
    "wait_seconds",
)
_MODEL_ERROR = 0.2  # in a time's logarithm. Larger errors count for less, since a few compile badly
_JOB_ERROR_WEIGHT = 0.3  # an error that all of a job's timings share changes no choice among them
_MAX_ROUNDS, _LEAST_GAIN = 10, 0.01
_NUDGE = 0.02  # for derivatives


class Score(NamedTuple):
    """Each is a geometric mean of ratios, so 1 is perfect."""

    choice: float  # the time of what the profile would choose, over the least of the job's
    prediction: float  # how far the predicted times are out, either way


def score_profile(profile: Profile, jobs: Sequence[TimedJob]) -> Score:
    losses, errors = [], []
    for job in jobs:
        predicted, measured = np.log(job.predict(profile)), _log_times(job)
        losses.append(measured[predicted.argmin()] - measured.min())
        errors.append(np.abs(predicted - measured).mean())
    return Score(float(np.exp(np.mean(losses))), float(np.exp(np.mean(errors))))


def fit_profile(shipped: Profile, jobs: Sequence[TimedJob], spread: float = USUAL_SPREAD) -> Profile:
    problem = _Problem(shipped, jobs, spread)
    changes, damping = np.zeros(len(problem.names)), 1.0
    errors = problem.measure_errors(changes)
    for _ in range(_MAX_ROUNDS):
        # Cauchy's loss, as weights for plain least squares.
        weights = problem.weights / (1 + errors**2)
        slopes = problem.measure_slopes(changes, errors)
        curvature = slopes.T @ (weights[:, None] * slopes) + np.diag(problem.pull)
        gradient = slopes.T @ (weights * errors) + problem.pull * changes
        loss = problem.measure_loss(changes, errors)
        for _ in range(8):
            step = np.linalg.solve(curvature + damping * np.eye(len(changes)), -gradient)
            trial = np.clip(changes + step, -problem.largest_change, problem.largest_change)
            trial_errors = problem.measure_errors(trial)
            if problem.measure_loss(trial, trial_errors) < loss:
                changes, errors, damping = trial, trial_errors, damping / 3
                break
            damping *= 8
        if problem.measure_loss(changes, errors) > (1 - _LEAST_GAIN) * loss:
            break
    return problem.make_profile(changes)


class _Problem:
    """`changes` are the logarithms of each factor over its shipped value."""

    def __init__(self, shipped: Profile, jobs: Sequence[TimedJob], spread: float) -> None:
        self._shipped, self._jobs, self._values = shipped, jobs, asdict(shipped.factors)
        self._measured = [_log_times(job) for job in jobs]
        self.names = [name for name, value in self._values.items() if value]
        spreads = [_DEVICE_SPREAD if name in _DEVICE_FACTORS else spread for name in self.names]
        self.pull = 1 / np.square(spreads)
        self.largest_change = np.log(LARGEST_CHANGE / 2)
        # What is far slower than a job's best will not be chosen, however badly it is predicted.
        self.weights = np.concatenate([np.exp(times.min() - times) for times in self._measured])

    def make_profile(self, changes: Array) -> Profile:
        ratios = zip(self.names, np.exp(changes).tolist(), strict=True)
        values = self._values | {name: self._values[name] * ratio for name, ratio in ratios}
        return replace(self._shipped, factors=Factors(**values))

    def measure_errors(self, changes: Array) -> Array:
        profile, errors = self.make_profile(changes), []
        for job, measured in zip(self._jobs, self._measured, strict=True):
            error = np.log(job.predict(profile)) - measured
            errors.append((error - (1 - _JOB_ERROR_WEIGHT) * error.mean()) / _MODEL_ERROR)
        return np.concatenate(errors)

    def measure_slopes(self, changes: Array, errors: Array) -> Array:
        nudged = changes + _NUDGE * np.eye(len(changes))
        return np.stack([(self.measure_errors(each) - errors) / _NUDGE for each in nudged], axis=1)

    def measure_loss(self, changes: Array, errors: Array) -> float:
        return float(self.weights @ np.log1p(errors**2) + self.pull @ changes**2)


def _log_times(job: TimedJob) -> Array:
    return np.log([each.seconds for each in job.timings])
