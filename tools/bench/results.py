"""A run's rows and the machine that they came from, as JSON."""

import json
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path

import gcscale
from gcscale.gles.device import get_device

from .rows import Row
from .timing import THREADS

# The module, its name in the tables, and its distribution.
_PACKAGES = (
    ("numpy", "NumPy", "numpy"),
    ("llvmlite", "llvmlite", "llvmlite"),  # Numba is not imported once its code is cached
    ("PIL", "Pillow", "pillow"),
    ("cv2", "OpenCV", "opencv-python-headless"),
    ("torch", "torch", "torch"),
    ("cvcuda", "CV-CUDA", "cvcuda-cu13"),
    ("cykooz_resizer", "cykooz.resizer", "cykooz.resizer"),
    ("pic_scale", "pic-scale", "pic-scale"),
)


@dataclass
class Results:
    cpu: str
    device: str
    driver: str
    versions: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    @staticmethod
    def of_this_machine() -> "Results":
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        device, driver = "no GL device", ""
        with suppress(gcscale.GCScaleError):
            info = get_device().info
            device, driver = info.renderer, info.version
        return Results(f"{next(models, platform.machine())}, {THREADS} threads", device, driver)

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text("utf-8"))
        return Results(**{**fields, "rows": [Row(**row) for row in fields["rows"]]})

    def save(self, path: Path) -> None:
        self.versions = {"gcscale": gcscale.__version__, "Python": platform.python_version()}
        for module, name, distribution in _PACKAGES:
            if module in sys.modules:
                version = getattr(sys.modules[module], "__version__", None)
                self.versions[name] = str(version or metadata.version(distribution))
        path.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n", "utf-8")


def merge(runs: Iterable[Results]) -> list[Results]:
    """One entry a machine. A later run's row replaces an earlier one's, and a later sweep the whole sweep."""
    machines: dict[tuple[str, str], Results] = {}
    for run in runs:
        machine = machines.setdefault((run.cpu, run.device), Results(run.cpu, run.device, run.driver))
        swept = {row.section for row in run.rows if row.section.startswith("sweep")}
        rows = [row for row in machine.rows if row.section not in swept] + run.rows
        machine.rows = list({(row.section, row.name): row for row in rows}.values())
        machine.versions |= run.versions
        machine.commands = list(dict.fromkeys(machine.commands + run.commands))
    return list(machines.values())
