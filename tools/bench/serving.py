"""Serving ResNet-18 from 1080p CUDA frames: the preprocessing, then the model as a CUDA graph in float16."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gcscale

from . import cuda
from .host_peers import library
from .resizes import FULL_HD
from .rows import Row, Rows
from .timing import Call, Options, seconds_a_call, time_peers

_SIZE, _MEAN, _STD = (224, 224), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Step = Callable[[], object]


def serving(options: Options) -> Rows:
    for batch in (1, 32):
        yield f"serve-{batch}", partial(_row, batch, options)


def _row(batch: int, options: Options) -> Row:
    torch = library("torch")
    frames = torch.randint(0, 256, (batch, *FULL_HD, 3), dtype=torch.uint8, device=cuda.DEVICE)
    pixels = cuda.zeros((batch, *_SIZE, 3), "float16")
    replay = _capture_model(pixels.permute(0, 3, 1, 2))

    def served(make_step: Callable[[Any, Any], Step]) -> Call:
        step = make_step(frames, pixels)
        return Call(lambda: (step(), replay()), lambda _: pixels[-1].float().cpu().numpy(), cuda.wait)

    ours = served(_by_gcscale)
    row = Row(f"ResNet-18, {batch} x 1080p", seconds_a_call(ours, 4 * options.block_s))
    peers = {"CV-CUDA": partial(served, _by_cvcuda), "torch": partial(served, _by_torch)}
    time_peers(row, peers, options, pixels[-1].float().cpu().numpy(), 1 / _STD[0])
    row.floor = seconds_a_call(Call(replay, wait=cuda.wait), 4 * options.block_s)  # the model alone
    return row


def _capture_model(images: Any) -> Step:
    torch = library("torch")
    model = library("torchvision").models.resnet18().eval()
    model.to(cuda.DEVICE, torch.float16, memory_format=torch.channels_last)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        for _ in range(3):
            model(images)
        with torch.cuda.graph(graph):
            model(images)
    graph.model = model  # a graph does not keep the weights that it reads
    replay: Step = graph.replay
    return replay


def _by_gcscale(frames: Any, pixels: Any) -> Step:
    pre = gcscale.Preprocess(_SIZE, mean=_MEAN, std=_STD, dtype="float16", layout="NHWC")
    return lambda: pre(frames, out=pixels)


def _by_cvcuda(frames: Any, pixels: Any) -> Step:
    cvcuda, torch = library("cvcuda"), library("torch")
    small, floats = cuda.zeros(pixels.shape), cuda.zeros(pixels.shape, "float32")
    mean, std = (255 * torch.tensor(each, device=cuda.DEVICE).view(1, 1, 1, 3) for each in (_MEAN, _STD))
    src, resized, converted, base, scale = (
        cuda.cv_tensor(each, "NHWC") for each in (frames, small, floats, mean, std)
    )

    def step() -> None:
        cvcuda.hq_resize_into(resized, src, antialias=True, interpolation=cvcuda.Interp.LINEAR)
        cvcuda.convertto_into(converted, resized)
        cvcuda.normalize_into(converted, converted, base, scale, cvcuda.NormalizeFlags.SCALE_IS_STDDEV)
        pixels.copy_(floats)

    return step


def _by_torch(frames: Any, pixels: Any) -> Step:
    torch = library("torch")
    mean, std = (255 * torch.tensor(each, device=cuda.DEVICE).view(3, 1, 1) for each in (_MEAN, _STD))

    def step() -> None:
        planes = frames.permute(0, 3, 1, 2).half()
        small = torch.nn.functional.interpolate(planes, _SIZE, mode="bilinear", antialias=True)
        torch.div(small - mean, std, out=pixels.permute(0, 3, 1, 2))

    return step
