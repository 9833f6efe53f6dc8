"""`F.interpolate` inside a model: forward plus backward, and a whole training step."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import gcscale
from gcscale.compat import replace_interpolate, torch_interpolate

from . import cuda
from .host_peers import library
from .rows import Row, Rows, duration
from .timing import Call, Options, seconds_a_call, time_peers

_CPU_SPEEDUP = 5
_STEP_SPEEDUP = 1.35
_TOLERANCE = {"float32": 2e-4, "float16": 2e-3, "bfloat16": 1e-2}  # of the largest value


class Layer(NamedTuple):
    name: str
    shape: tuple[int, ...]
    size: tuple[int, ...]
    mode: str = "bilinear"
    dtype: str = "float32"
    channels_last: bool = False
    antialias: bool = False
    target_us: float | None = None  # on an H100

    def __str__(self) -> str:
        words = [self.dtype, self.mode, "antialiased" * self.antialias, "channels-last" * self.channels_last]
        sizes = ("x".join(map(str, each)) for each in (self.shape, self.size))
        return ", ".join(filter(None, [self.name, " to ".join(sizes), *words]))


LAYERS = [
    Layer("150 classes", (8, 150, 128, 128), (512, 512), target_us=1050),
    Layer("decoder", (16, 256, 64, 64), (128, 128), dtype="float16", target_us=170),
    Layer("perceptual loss", (16, 3, 1024, 1024), (224, 224), "bicubic", antialias=True, target_us=200),
    Layer("super-resolution", (16, 3, 256, 256), (1024, 1024), "bicubic", target_us=220),
    Layer("position embedding", (1, 768, 37, 37), (64, 64), "bicubic", target_us=150),
    Layer("volume", (2, 32, 64, 64, 64), (128, 128, 128), "trilinear", target_us=800),
    Layer("audio", (32, 256, 4000), (16000,), "linear", target_us=550),
]
MODEL_LAYERS = [
    Layer("DeepLabV3 pooling", (16, 256, 1, 1), (64, 64)),
    Layer("DeepLabV3 pooling", (16, 256, 1, 1), (33, 33), "bilinear", "bfloat16", True),
    Layer("DeepLabV3 head", (16, 21, 64, 64), (512, 512)),
    Layer("DeepLabV3 head", (8, 21, 65, 65), (513, 513), channels_last=True),
    Layer("SegFormer head", (4, 150, 128, 128), (512, 512), channels_last=True),
    Layer("SegFormer neck", (8, 768, 16, 16), (128, 128), "bilinear", "bfloat16"),
    Layer("PSPNet pooling", (8, 512, 6, 6), (60, 60)),
    Layer("LR-ASPP", (16, 128, 32, 32), (64, 64)),
    Layer("U-Net", (8, 512, 32, 32), (64, 64), "bilinear", "float16", True),
    Layer("U-Net", (8, 128, 128, 128), (256, 256), channels_last=True),
    Layer("DPT", (4, 256, 148, 148), (296, 296), "bilinear", "bfloat16", True),
    Layer("FPN", (2, 256, 100, 168), (200, 336), "nearest"),
    Layer("FPN", (2, 256, 25, 42), (50, 84), "nearest"),
    Layer("YOLO neck", (16, 256, 40, 40), (80, 80), "nearest", "float16", True),
    Layer("diffusion decoder", (2, 512, 128, 128), (256, 256), "nearest", "bfloat16"),
    Layer("Mask2Former masks", (2, 100, 128, 128), (32, 32)),
    Layer("discriminator", (16, 3, 512, 512), (128, 128), "area"),
    Layer("ViT positions", (1, 768, 14, 14), (24, 24), "bicubic", channels_last=True),
    Layer("DINOv2 positions", (1, 1024, 37, 37), (16, 16), "bicubic", channels_last=True, antialias=True),
    Layer("SAM relative positions", (1, 64, 127), (63,), "linear"),
    Layer("3-D U-Net", (2, 64, 24, 48, 48), (48, 96, 96), "trilinear", "float16", True),
    Layer("video decoder", (1, 256, 8, 64, 64), (8, 128, 128), "nearest", "bfloat16"),
]


def gradients(device: str, options: Options) -> Rows:
    for number, layer in enumerate(LAYERS, 1):
        yield f"T{number}", partial(_compare, layer, device, options)


def models(device: str, options: Options) -> Rows:
    for number, layer in enumerate(MODEL_LAYERS, 1):
        yield f"M{number}", partial(_compare, layer, device, options)
    yield "deeplab", partial(_deeplab, device, options)


def _compare(layer: Layer, device: str, options: Options) -> Row:
    """Forward plus backward by `torch_interpolate`. On the CPU the batch is one image."""
    torch = library("torch")
    batch, channels, *sides = layer.shape
    batch = max(1, batch // options.shrink) if device == "cuda" else 1
    layer = layer._replace(shape=(batch, max(1, channels // options.shrink), *sides))
    tensor = torch.randn(layer.shape, device=device).to(getattr(torch, layer.dtype))
    if layer.channels_last:
        tensor = tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    arguments: Any = {"size": layer.size, "mode": layer.mode, "antialias": layer.antialias}
    ours, theirs = (
        partial(each, **arguments) for each in (torch_interpolate, torch.nn.functional.interpolate)
    )
    upstream = torch.randn_like(theirs(tensor))
    leaf, wait = tensor.detach().requires_grad_(), cuda.wait if device == "cuda" else None

    def both(resize: Callable[..., Any], src: Any = leaf) -> tuple[Any, Any]:
        result = resize(src)
        return result.detach(), torch.autograd.grad(result, src, upstream.to(src.dtype))[0]

    def seconds(run: Callable[[], Any]) -> float:
        return seconds_a_call(Call(run, wait=wait), options.block_s)

    with gcscale.profile() as profile:
        actual = both(ours)
    expected = both(theirs, tensor.float().requires_grad_())
    error = max(
        float((one - other).abs().max() / other.abs().max())
        for one, other in zip(actual, expected, strict=True)
    )
    row = Row(str(layer), seconds(partial(both, ours)))
    row.fault = "" if error <= _TOLERANCE[layer.dtype] else f"off by {error:.2g} from torch"
    peers = {"torch": lambda: Call(partial(both, theirs), wait=wait)}
    if options.compile:
        peers["torch.compile"] = lambda: Call(partial(both, torch.compile(theirs, dynamic=False)), wait=wait)
    time_peers(row, peers, options, None, 1)

    alone = [duration(seconds(partial(each, tensor))) for each in (ours, theirs)]
    notes = [f"forward {alone[0]}, torch {alone[1]}"]
    with gcscale.profile() as taken, replace_interpolate():
        theirs(leaf)
    if not taken.records:
        row.work += " (replace_interpolate leaves it to torch)"
    if device == "cuda":
        moved_bytes = 2 * (tensor.nbytes + upstream.nbytes)
        row.floor = moved_bytes / (cuda.copy_rate() or math.inf)
        kernels = [
            duration(seconds(_captured(partial(both, each, tensor.detach().requires_grad_()))))
            for each in (ours, theirs)
        ]
        notes.append(f"in a CUDA graph {kernels[0]}, torch {kernels[1]}")
    if layer.target_us is None:
        row.target = row.best if taken.records else None
    elif options.shrink == 1:
        row.target = layer.target_us * 1e-6 if device == "cuda" else row.best and row.best / _CPU_SPEEDUP
    row.variant = "; ".join([*notes, *dict.fromkeys(record.variant for record in profile.records)])
    return row


def _captured(run: Callable[[], Any]) -> Callable[[], Any]:
    """The same kernels with no Python between them."""
    torch = library("torch")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    cuda.wait()
    with torch.cuda.stream(stream):
        run()
        stream.synchronize()
        graph.capture_begin()
        run()
        graph.capture_end()
    replay: Callable[[], Any] = graph.replay
    return replay


def _deeplab(device: str, options: Options) -> Row:
    """torchvision's model with its auxiliary loss, under bfloat16 autocast on a GPU."""
    torch, on_cuda = library("torch"), device == "cuda"
    batch, side = max(2, 16 // options.shrink) if on_cuda else 2, (512 if on_cuda else 128) // options.shrink
    with torch.device(device):
        model = library("torchvision").models.segmentation.deeplabv3_resnet50(
            weights_backbone=None, aux_loss=True
        )
        images, labels = torch.randn(batch, 3, side, side), torch.randint(21, (batch, side, side))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, 0.9)

    def step(block: Callable[[], Any]) -> None:
        with block(), torch.autocast(device, torch.bfloat16, on_cuda):
            scores = model(images)
            main, auxiliary = (
                torch.nn.functional.cross_entropy(scores[key], labels) for key in ("out", "aux")
            )
        optimizer.zero_grad()
        (main + 0.5 * auxiliary).backward()
        optimizer.step()

    ours, theirs = (
        seconds_a_call(Call(partial(step, block), wait=cuda.wait if on_cuda else None), 0.3, 3)
        for block in (replace_interpolate, nullcontext)
    )
    work = f"a training step of DeepLabV3-ResNet-50, {batch}x3x{side}x{side}"
    return Row(work, ours, {"torch": theirs}, target=theirs / _STEP_SPEEDUP if on_cuda else None)
