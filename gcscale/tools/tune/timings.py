"""Timed dispatches, with all that the cost model needs to predict them, and their file."""

import gzip
import json
import math
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from gcscale.core.errors import ArgumentError
from gcscale.core.tensor_info import Axes
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.cost import WalkModel
from gcscale.gpu.plan.profile import Profile, shipped_profile
from gcscale.gpu.plan.table_stats import TableStats
from gcscale.gpu.plan.teams import TeamModel, Teams
from gcscale.gpu.plan.variant import Math, Variant, Walk
from gcscale.version import __version__


class Timing(NamedTuple):
    variant: Variant
    teams: Teams | None
    strip_rows: int
    tapered: bool
    seconds: float


class TimedJob(NamedTuple):
    """One resize, run in several ways."""

    seed: int
    access: Addressing
    stats: TableStats
    timings: list[Timing]

    def predict(self, profile: Profile) -> list[float]:
        """The model's seconds for each timing."""
        seconds, models = [], dict[Variant, WalkModel]()
        for variant, teams, strip_rows, tapered, _ in self.timings:
            if teams:
                cost = TeamModel(variant, teams, self.access, self.stats, profile).cost(strip_rows)
            else:
                if variant not in models:
                    models[variant] = WalkModel(variant, self.access, self.stats, profile)
                cost = models[variant].cost(strip_rows, tapered)
            seconds.append(cost.seconds)
        return seconds


class TimingLog(NamedTuple):
    kind: str  # the shipped profile that suits the device
    device: str
    jobs: list[TimedJob]

    def write(self, path: Path) -> None:
        """As JSON lines: a header, and then a job on each line. A name that ends in .gz is compressed."""
        header = {"version": __version__, "kind": self.kind, "device": self.device}
        lines = [header, *map(_encode_job, self.jobs)]
        data = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)

    @classmethod
    def read(cls, path: Path) -> "TimingLog":
        data = path.read_bytes()
        try:
            header, *jobs = map(
                json.loads, (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()
            )
            log = cls(header["kind"], str(header["device"]), [_decode_job(job) for job in jobs])
            for job in log.jobs:
                times = [*job.predict(shipped_profile(log.kind)), *(each.seconds for each in job.timings)]
                if not times or not all(0 < each < math.inf for each in times):
                    raise ValueError(f"job {job.seed} has no valid times")
        except (ValueError, TypeError, LookupError, ArithmeticError, EOFError, zlib.error) as error:
            raise ArgumentError(f"{path} is damaged, or is not this version's timings ({error!r})") from None
        return log


def _encode_job(job: TimedJob) -> dict[str, Any]:
    def options(variant: Variant) -> dict[str, Any]:
        return {name: value for name, value in variant._asdict().items() if value != getattr(Variant(), name)}

    return {
        "seed": job.seed,
        "access": job.access._asdict(),
        "stats": job.stats,
        "timings": [(options(each.variant), *each[1:]) for each in job.timings],
    }


def _decode_job(job: dict[str, Any]) -> TimedJob:
    def view(offset: int, shape: list[int], strides: list[int], *rest: int) -> View:
        return View(offset, Axes(*shape), Axes(*strides), *rest)

    def timing(options: dict[str, Any], teams: list[int] | None, *rest: Any) -> Timing:
        variant = Variant(**options)
        variant = variant._replace(math=Math(variant.math), walk=Walk(variant.walk))
        return Timing(variant, Teams(*teams) if teams else None, *rest)

    access = job["access"] | {name: view(*job["access"][name]) for name in ("src", "dst")}
    timings = [timing(*each) for each in job["timings"]]
    return TimedJob(job["seed"], Addressing(**access), TableStats(*job["stats"]), timings)
