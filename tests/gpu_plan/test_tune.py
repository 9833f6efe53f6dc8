"""`gcscale tune`, and the profiles that it saves."""

import json
import subprocess
import sys
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest

from gcscale.cli import main
from gcscale.gpu.plan.limits import described_limits
from gcscale.gpu.plan.profile import device_profile, save_profile, shipped_profile
from gcscale.gpu.plan.table_stats import measure_tables
from gcscale.tools.tune.fit import score_profile
from gcscale.tools.tune.jobs import draw_job
from gcscale.tools.tune.timings import TimedJob, Timing, TimingLog
from tests.project.checkout import ROOT

NVIDIA = shipped_profile("nvidia")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("GCSCALE_PROFILE", raising=False)
    return tmp_path / "gcscale" / "profiles"


def changed(profile, **ratios):
    factors = {name: getattr(profile.factors, name) * ratio for name, ratio in ratios.items()}
    return replace(profile, factors=replace(profile.factors, **factors))


@pytest.fixture(scope="module")
def untimed_jobs():
    limits, jobs = described_limits("nvidia"), []
    for job in islice(filter(None, (draw_job(seed, limits, 100 << 20) for seed in count())), 24):
        trials = list(job.list_trials(limits))[::2]
        timings = [
            Timing(each.variant, each.teams, each.cost.strip_rows, each.cost.tapered, 1) for each in trials
        ]
        jobs.append(TimedJob(job.seed, job.access, measure_tables(job.task, job.access), timings))
    return jobs


def write_timings(path, jobs, truth_of):
    """Those of an imagined device, on which job number `index` follows the profile `truth_of(index)`."""
    rng, timed = np.random.default_rng(0), []
    for index, job in enumerate(jobs):
        times = job.predict(truth_of(index)) * rng.lognormal(0, 0.01, len(job.timings))
        timings = [each._replace(seconds=time) for each, time in zip(job.timings, times, strict=True)]
        timed.append(job._replace(timings=timings))
    TimingLog("nvidia", "A small GPU", timed).write(path)
    return str(path)


def test_a_refit_finds_the_devices_rates_and_later_plans_use_them(untimed_jobs, tmp_path):
    truth = changed(NVIDIA, instructions_per_second=0.1, bytes_per_second=0.3, lanes=0.2, cores=0.2)
    timings = write_timings(tmp_path / "timings.jsonl", untimed_jobs, lambda index: truth)

    assert main(["tune", "--refit", timings]) == 0

    # A rate trades off against the counts that it divides, so it is found less exactly than the times are.
    found = device_profile("nvidia", "A small GPU").factors
    assert found.instructions_per_second == pytest.approx(2.53e12, rel=0.2)
    assert found.bytes_per_second == pytest.approx(1.185e12, rel=0.2)
    assert device_profile("nvidia", "Another GPU") is NVIDIA


def test_a_fit_that_is_worse_on_the_held_out_jobs_is_not_saved(untimed_jobs, tmp_path, cache, capsys):
    misleading = changed(NVIDIA, instructions_per_second=0.1)
    timings = write_timings(tmp_path / "t", untimed_jobs, lambda index: misleading if index % 4 else NVIDIA)

    assert main(["tune", "--refit", timings]) == 0

    assert "nothing was saved" in capsys.readouterr().out
    assert not cache.exists()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"version": "0.0.1"}), "for gcscale 0.0.1"),
        (lambda text: text.replace("most_lines", "old_name"), "not this version's"),
        (lambda text: text.replace("87.0", "NaN"), "most_lines cannot be nan"),
        (lambda text: text.replace("87.0", "0"), "most_lines cannot be 0"),
        (lambda text: text.replace("87.0", '"87"'), "most_lines cannot be '87'"),
    ],
)
def test_a_spoilt_profile_is_ignored_with_a_message(spoil, reason):
    path = save_profile(changed(NVIDIA, lanes=0.5), "A GPU")
    path.write_text(spoil(path.read_text()))

    with pytest.warns(RuntimeWarning, match=f"{path.name} is ignored: .*{reason}"):
        assert device_profile("nvidia", "A GPU") is NVIDIA


@pytest.mark.parametrize("text", ["", "{}", '{"kind": "../nvidia", "device": ""}\n{"seed": 1}', "\x89PNG"])
def test_a_file_that_is_not_timings_is_refused(tmp_path, capsys, text):
    (tmp_path / "file").write_text(text, "latin-1")

    assert main(["tune", "--refit", str(tmp_path / "file")]) == 2
    assert "is damaged" in capsys.readouterr().err


def test_the_cuda_profile_still_fits_the_timings_of_an_h100():
    """A change to the cost model that fails this needs a refit. It scores 1.04 and 1.10."""
    log = TimingLog.read(ROOT / "tools/timings/h100-cuda.jsonl.gz")

    score = score_profile(shipped_profile("cuda"), log.jobs)

    assert score.choice < 1.05
    assert score.prediction < 1.11


def test_timings_are_recorded_on_this_device_and_its_profile_reaches_a_later_process(tmp_path, cache):
    def python(*arguments):
        run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout

    script = """
import math, pathlib, sys
from gcscale.gpu.device import get_device
from gcscale.tools.tune import Timer, TimingLog
from gcscale.tools.tune.fit import score_profile
from tests.project.checkout import ROOT
device = get_device()
job = next(Timer(device).time_jobs(math.inf))
TimingLog(device.limits.profile.name, device.info.renderer, [job]).write(pathlib.Path(sys.argv[1]))
"""
    python("-c", script, str(tmp_path / "timings"))
    log = TimingLog.read(tmp_path / "timings")
    assert len({each.variant for each in log.jobs[0].timings}) > 1
    assert len({each.strip_rows for each in log.jobs[0].timings}) > 1

    shipped = shipped_profile(log.kind)
    save_profile(changed(shipped, call_seconds=2), log.device)
    printed = python("-c", "import gcscale; print(gcscale.devices()[0].limits.profile.factors.call_seconds)")
    assert float(printed) == pytest.approx(2 * shipped.factors.call_seconds)
