"""A folder of photos into thumbnails: the command beside libvips, each as a new process."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import gcscale

from .rows import Row, Rows
from .timing import REPEATS, THREADS, Options

_WIDTH = 400
_SIZES = [(4032, 3024)] * 5 + [(6000, 4000)] * 3 + [(8064, 6048)] * 2
# A child's ru_maxrss starts from its parent's, so each process reports its own peak, in kB.
_PEAK = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], flush=True))
"""
_OURS = f"""
import sys
from gcscale.cli import main
sys.argv[1:] = ["resize", "photos", "-o", "ours", "--width", "{_WIDTH}", "--overwrite"]
sys.exit(main())
"""
_LIBVIPS = f"""
import os, pyvips
from concurrent.futures import ThreadPoolExecutor
def thumbnail(name):
    image = pyvips.Image.thumbnail(f"photos/{{name}}", {_WIDTH}, height=100_000)
    image.jpegsave(f"libvips/{{name}}", Q=95)
os.makedirs("libvips", exist_ok=True)
list(ThreadPoolExecutor(%d).map(thumbnail, sorted(os.listdir("photos"))))
"""


def photos(options: Options) -> Rows:
    yield "photos", partial(_thumbnails, options)


def draw_photos(folder: Path, shrink: int = 1) -> None:
    """Shapes under grain, at about 2.5 bits a pixel as phones save them. Every third is on its side."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number, (width, height) in enumerate(_SIZES):
        size = (width // shrink, height // shrink)
        shapes = Image.fromarray(rng.integers(16, 240, (30, 40, 3), np.uint8)).resize(size)
        grain = rng.integers(0, 14, (size[1], size[0], 1), np.uint8)
        exif = Image.Exif()
        exif[0x112] = 6 if number % 3 == 2 else 1
        Image.fromarray(np.asarray(shapes) + grain).save(folder / f"{number}.jpg", quality=92, exif=exif)


def _thumbnails(options: Options) -> Row:
    scripts = {"gcscale": _OURS}
    if compared := not (options.without and re.search(options.without, "libvips", re.IGNORECASE)):
        scripts |= {"libvips": _LIBVIPS % 1, "libvips, a file a core": _LIBVIPS % THREADS}
    with tempfile.TemporaryDirectory() as name:
        draw_photos((folder := Path(name)) / "photos", options.shrink)
        rounds = [{who: _run(script, folder) for who, script in scripts.items()} for _ in range(1 + REPEATS)]
        fault = _compare(folder) if compared else ""
    seconds = {who: statistics.median(run[who][0] for run in rounds[1:]) for who in scripts}
    peaks = ", ".join(f"{who} {max(run[who][1] for run in rounds[1:]):.0f} MB" for who in scripts)
    work = f"`gcscale resize`, {len(_SIZES)} JPEGs of 12 to 48 MP to {_WIDTH} wide"
    ours = seconds.pop("gcscale")
    return Row(work, ours, seconds, target=min(seconds.values(), default=None), fault=fault, variant=peaks)


def _run(script: str, folder: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    environment = {**os.environ, "PYTHONPATH": str(Path(gcscale.__file__).parents[1])}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", _PEAK + script], cwd=folder, env=environment)
    return time.perf_counter() - start, int(output) / 1024


def _compare(folder: Path) -> str:
    for path in sorted((folder / "libvips").iterdir()):
        with Image.open(path) as theirs, Image.open(folder / "ours" / path.name) as ours:
            if ours.size != theirs.size:
                return f"{path.name} is {ours.size}, and libvips' is {theirs.size}"
            # The filters differ, bilinear and Lanczos, and both results are JPEGs.
            if (error := np.abs(np.asarray(ours, int) - np.asarray(theirs)).mean()) > 3:
                return f"{path.name} is off by {error:.1f} levels from libvips'"
    return ""
