"""The sections of the benchmark."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import resizes, training, video
from .latency import latency
from .new_sizes import new_sizes
from .photos import photos
from .preprocessing import jobs
from .processors import processors
from .rows import Rows
from .serving import serving
from .sweep import sweep
from .timing import Options


class Section(NamedTuple):
    title: str
    rows: Callable[[Options], Rows]
    gpu: bool | None = None  # it runs by default only with a GPU (True), only without one (False), or always


SECTIONS = {
    "cuda": Section("CUDA tensors", resizes.cuda_tensors, True),
    "preprocess-cuda": Section("Preprocess, CUDA tensors", partial(jobs, "cuda"), True),
    "upload-cuda": Section("Preprocess, host to a CUDA tensor", partial(jobs, "upload cuda"), True),
    "processors-cuda": Section("Models' processors, CUDA tensors", partial(processors, "cuda"), True),
    "serving": Section("Serving ResNet-18", serving, True),
    "gradients-cuda": Section("Forward plus backward, CUDA", partial(training.gradients, "cuda"), True),
    "models-cuda": Section(
        "Models' layers and a training step, CUDA", partial(training.models, "cuda"), True
    ),
    "sweep-cuda": Section("Seeded sweep, CUDA tensors", partial(sweep, "cuda"), True),
    "gpu": Section("GPU, data on the device", resizes.gpu, True),
    "cpu": Section("CPU kernel", resizes.cpu),
    "everyday-cpu": Section("Other everyday shapes, CPU kernel", resizes.everyday),
    "llvmpipe": Section("llvmpipe, host to host", resizes.llvmpipe, False),
    "exact-gpu": Section("Exact recipes, GPU", partial(resizes.exact, "device"), True),
    "exact-cpu": Section("Exact recipes, CPU kernel", partial(resizes.exact, "cpu")),
    "preprocess-gpu": Section("Preprocess, data on the device", partial(jobs, "device"), True),
    "preprocess-upload": Section("Preprocess, host to device", partial(jobs, "upload device"), True),
    "preprocess-cpu": Section("Preprocess, CPU kernel", partial(jobs, "cpu")),
    "processors-cpu": Section("Models' processors, CPU kernel", partial(processors, "cpu")),
    "gradients-cpu": Section("Forward plus backward, CPU kernel", partial(training.gradients, "cpu")),
    "models-cpu": Section("Models' layers and a training step, CPU kernel", partial(training.models, "cpu")),
    "video": Section("Decoded video frames, CPU kernel", video.decoded),
    "formats-cpu": Section("YUV formats and turns, CPU kernel", partial(video.formats, "cpu")),
    "formats-gpu": Section("YUV formats and turns, GPU", partial(video.formats, "device"), True),
    "formats-cuda": Section("YUV formats and turns, CUDA tensors", partial(video.formats, "cuda"), True),
    "new-sizes": Section("A new size with every image, one thread", new_sizes),
    "latency": Section("Small calls and start-up", latency),
    "photos": Section("The command line", photos),
    "auto": Section("`auto` beside each backend", resizes.auto),
    "growth-gpu": Section("Ten times the size, GPU", partial(resizes.growth, "device"), True),
    "growth-cpu": Section("Ten times the size, CPU kernel", partial(resizes.growth, "cpu")),
    "copy-gpu": Section("Plain copies, GPU", resizes.copies, True),
    "rotation": Section("Tensors in turn, GPU", resizes.rotation, True),
    "sweep-gpu": Section("Seeded sweep, GPU", partial(sweep, "device"), True),
    "sweep-cpu": Section("Seeded sweep, CPU kernel", partial(sweep, "cpu")),
}
