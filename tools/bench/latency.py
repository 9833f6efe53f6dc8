"""Small calls, the cost of a new size, and the first result in a new process."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import gcscale
from gcscale.core.types import Size

from . import cuda
from .resizes import GPU_ROWS, compare, has_gpu
from .rows import Row, Rows
from .timing import Call, Options, seconds_a_call
from .work import Work, noise, times

_SMALL = Work(1, (64, 64), (32, 32), antialias=False)
_FIRST_RESULT = """
import numpy, gcscale
result = gcscale.resize(numpy.full((480, 640, 3), 7, "uint8"), (224, 224), backend={backend!r})
assert (result == 7).all()
"""


def latency(options: Options) -> Rows:
    yield "small-cpu", partial(_small, "cpu", 15e-6, options)
    if has_gpu():
        yield "small-gpu", partial(_small, "device", 25e-6, options)
        for name in ("G8", "G1"):
            yield f"cuda-{name}", partial(_on_cuda, GPU_ROWS[name][0].smaller(options.shrink), options)
    for backend in ("cpu", "gles"):
        yield f"plan-{backend}-small", partial(_new_size, backend, (44, 46), (32, 32))
        yield f"plan-{backend}", partial(_new_size, backend, (481, 641), (224, 224))
    for backend, target in (("cpu", 1.0), ("gles", 0.5)):
        yield f"start-{backend}", partial(_first_result, backend, target, options)


def python(*arguments: str) -> None:
    """Run a new interpreter that imports the same gcscale."""
    path = [str(Path(gcscale.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    subprocess.run([sys.executable, *arguments], check=True, env=environment, capture_output=True)


def _small(backend: str, target: float, options: Options) -> Row:
    return replace(compare(_SMALL, backend, options), target=target)


def _on_cuda(work: Work, options: Options) -> Row:
    """A torch CUDA tensor in and out, with the change to GL and back."""
    src = work.source()
    call = work.resize(cuda.upload(src), None, "gles")
    seconds = seconds_a_call(Call(call.run, wait=cuda.wait), options.block_s)
    return Row(f"{work}, a torch CUDA tensor", seconds, fault=work.check(src, call.run().cpu().numpy()))


def _new_size(backend: str, first: Size, size: Size) -> Row:
    """What the first call on a size costs beyond the second."""
    extra, fault = [], ""
    for step in range(41):
        work = Work(1, (first[0] + step, first[1] + step), size)
        src, out = noise(work.shape(work.src_size)), work.destination()
        run = work.resize(src, out, backend).run
        src.sum()  # so that both calls find the pixels in the cache
        clock = [time.perf_counter()]
        for _ in range(2):
            run()
            clock.append(time.perf_counter())
        extra.append((clock[1] - clock[0]) - (clock[2] - clock[1]))
        fault = fault or work.check(src, out)
    return Row(
        f"planning a new size, about {first[0] + 20}x{first[1] + 20} to {times(size)}, {backend}",
        statistics.median(extra),
        target=3e-4,
        fault=fault,
    )


def _first_result(backend: str, target: float, options: Options) -> Row:
    call = Call(partial(python, "-c", _FIRST_RESULT.format(backend=backend)))
    seconds = seconds_a_call(call, options.block_s)
    return Row(
        f"a new process to its first result and exit, {backend}, warm disk cache", seconds, target=target
    )
