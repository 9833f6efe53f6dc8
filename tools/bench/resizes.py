"""The sections that time `gcscale.resize`: headline rows, exact recipes, `auto`, growth, copies, rotation."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import gcscale
from gcscale.core.types import Array, DataLayout
from gcscale.gles.device import get_device

from . import cuda, places
from .device_peers import device_peers
from .host_peers import host_peers
from .rows import Row, Rows
from .timing import QUEUED_CALLS, Call, Options, Peers, seconds_a_call, time_peers
from .work import Work

HD, FULL_HD, UHD, NCHW = (720, 1280), (1080, 1920), (2160, 3840), DataLayout.NCHW

# The work; then, in µs on an H100, its target and the CV-CUDA time that the target was set against.
GPU_ROWS = {
    "G1": (Work(32, FULL_HD, (224, 224)), 110, 386),
    "G2": (Work(8, UHD, FULL_HD, "lanczos"), 235, 472),
    "G3": (Work(32, FULL_HD, (416, 736), antialias=False), 70, 73),
    "G4": (Work(16, HD, FULL_HD, "bicubic"), 145, 294),
    "G5": (Work(16, FULL_HD, (512, 512), "bicubic", dtype="float32", layout=NCHW), 170, 340),
    "G6": (Work(8, (128, 128), (512, 512), channels=64, dtype="float32", layout=NCHW), 220, 228),
    "G7": (Work(8, (128, 128), (256, 256), "nearest", channels=256, dtype="float16", layout=NCHW), 123, None),
    "G8": (Work(1, (480, 640), (224, 224), antialias=False), 10, 11),
}
# On CUDA tensors, in µs on an H100: each target, and the best peer's time that it was set against.
CUDA_TARGETS: dict[str, tuple[float, float]] = {
    "G1": (90, 223),
    "G2": (200, 470),
    "G3": (65, 74),
    "G4": (100, 261),
    "G5": (168, 291),
}
CUDA_TARGETS |= {"G6": (212, 229), "G8": (8, 8.5), "G9": (11, 22)}
CPU_ROWS = {f"C{index}": replace(GPU_ROWS[f"G{index}"][0], batch=1) for index in range(1, 5)}
EVERYDAY_ROWS = {
    "photo": Work(1, (375, 500), (256, 341), "bicubic"),
    "thumbnail": Work(1, (3024, 4032), (384, 512), "lanczos"),
    "video": Work(1, FULL_HD, (480, 854)),
    "detector": Work(1, (480, 640), (600, 800)),
    "gray": Work(1, (1200, 1600), (384, 512), antialias=False, channels=1),
    "rgba": Work(1, (1440, 2560), (900, 1600), "bicubic", channels=4),
    "depth": Work(1, (384, 512), FULL_HD, "bicubic", channels=1, dtype="float32"),
    "tensor": Work(8, (512, 512), (299, 299), dtype="float32", layout=NCHW),
    "mask": Work(1, (1024, 2048), (520, 1040), "nearest", channels=1),
    "area": Work(1, HD, (270, 480), "area"),
}
IMITATED = {"pillow": "Pillow", "opencv": "OpenCV", "torch": "torch"}
_TARGET_OPERATORS = ("CV-CUDA resize", "CV-CUDA hq_resize", "CV-CUDA pillowresize")


def has_gpu() -> bool:
    try:
        return not get_device().info.software
    except gcscale.GCScaleError:
        return False


def measure(work: Work, src: Array, backend: str, options: Options) -> tuple[Row, Array]:
    """gcscale alone, and its result. `backend` is a place."""
    out = places.unpadded(work.info(work.size), backend)
    call = work.resize(places.put(src, backend, work.layout), out, places.backend_of(backend))
    seconds, result = seconds_a_call(call, options.block_s), places.fetch(out)
    return Row(str(work), seconds, fault=work.check(src, result)), result


def add_peers(row: Row, work: Work, peers: Peers, result: Array, options: Options) -> None:
    # Libraries' nearests pick different pixels, which on noise are unrelated.
    time_peers(row, peers, options, None if work.filter == "nearest" else work.last(result), work.span)


def add_device_target(row: Row, moved_bytes: int) -> None:
    """Half the best peer's time, or 1.15 times the floor if that is more, and never behind the peer."""
    rate = cuda.copy_rate()
    row.floor = moved_bytes / rate if rate else None
    if row.best:
        row.target = min(row.best, max(row.best / 2, 1.15 * (row.floor or 0)))


def compare(work: Work, backend: str, options: Options, only: str | None = None) -> Row:
    """gcscale beside every peer that does the job, or beside `only` that one."""
    src = work.source()
    row, result = measure(work, src, backend, options)
    if backend in places.ON_GPU:
        add_peers(row, work, device_peers(work, src, options), result, options)
        add_device_target(row, work.moved_bytes)
    else:
        peers = host_peers(work, src)
        add_peers(row, work, {only: peers[only]} if only else peers, result, options)
        row.target = row.best
    return row


def compare_exact(work: Work, backend: str, options: Options) -> Row:
    """A recipe may take 1.5 times the default's time, and on the host must beat the library it imitates."""
    src = work.source()
    row, result = measure(work, src, backend, options)
    if backend not in places.ON_GPU and (name := IMITATED.get(work.like or "")):
        add_peers(row, work, {name: host_peers(work, src)[name]}, result, options)
    default = measure(replace(work, like=None), src, backend, options)[0].ours
    row.target = min([1.5 * default, *row.peers.values()])
    row.variant = f"{row.ours / default:.2f}x the default's time"
    return row


def gpu(options: Options) -> Rows:
    for name in GPU_ROWS:
        yield name, partial(_gpu_row, name, options)


def _gpu_row(name: str, options: Options) -> Row:
    work, target_us, cvcuda_us = GPU_ROWS[name]
    work = work.smaller(options.shrink)
    row = compare(work, "device", options)
    if name == "G8":
        row.variant = f"through resize(): {row.ours * 1e6:.1f} µs"
        row.work += ", configured call"
        row.ours, fault = _configured(work, options)
        row.fault = row.fault or fault
    measured = [row.peers[peer] for peer in _TARGET_OPERATORS if peer in row.peers]
    if options.shrink == 1 and cvcuda_us and measured:
        row.target = min(measured) * target_us / cvcuda_us
    elif options.shrink == 1 and "H100" in get_device().info.renderer:
        row.target = target_us * 1e-6
    return row


def cuda_tensors(options: Options) -> Rows:
    works = {name: work for name, (work, *_) in GPU_ROWS.items()} | {"G9": CPU_ROWS["C1"]}
    for name, work in works.items():
        yield name, partial(_cuda_row, name, work.smaller(options.shrink), options)


def _cuda_row(name: str, work: Work, options: Options) -> Row:
    row = compare(work, "cuda", options)
    if options.shrink == 1 and name in CUDA_TARGETS and row.best:
        target_us, peer_us = CUDA_TARGETS[name]
        row.target = row.best * target_us / peer_us
    return row


def _configured(work: Work, options: Options) -> tuple[float, str]:
    src, dst = gcscale.GCTensor(work.info(work.src_size)), gcscale.GCTensor(work.info(work.size))
    scale, pixels = gcscale.GCScale(), work.source()
    scale.configure(src, dst, work.kernel_info)
    src.allocate()
    dst.allocate()
    src.write(pixels)
    seconds = seconds_a_call(Call(scale.run, wait=gcscale.synchronize), options.block_s)
    return seconds, work.check(pixels, dst.numpy())


def cpu(options: Options) -> Rows:
    for name, work in CPU_ROWS.items():
        yield name, partial(compare, work.smaller(options.shrink), "cpu", options)


def everyday(options: Options) -> Rows:
    for name, work in EVERYDAY_ROWS.items():
        yield name, partial(compare, work.smaller(options.shrink), "cpu", options)


def llvmpipe(options: Options) -> Rows:
    if has_gpu():
        print("the device is a GPU; choose llvmpipe with GCSCALE_DEVICE")
        return
    for name, work in CPU_ROWS.items():
        yield name, partial(compare, work.smaller(options.shrink), "gles", options, "Pillow")


def exact(backend: str, options: Options) -> Rows:
    recipes = {1: "pillow torch", 2: "pillow", 3: "opencv torch tflite onnx", 4: "pillow opencv torch"}
    for index, likes in recipes.items():
        name = f"{'G' if backend in places.ON_GPU else 'C'}{index}"
        work = (GPU_ROWS[name][0] if backend in places.ON_GPU else CPU_ROWS[name]).smaller(options.shrink)
        for like in likes.split():
            yield f"{name}-{like}", partial(compare_exact, replace(work, like=like), backend, options)


def auto(options: Options) -> Rows:
    works = [Work(1, (64, 64), (32, 32)), Work(1, (480, 640), (224, 224)), *CPU_ROWS.values()]
    if has_gpu():
        works += [replace(GPU_ROWS[name][0], batch=4) for name in ("G1", "G2", "G5")]
    for index, work in enumerate(works, 1):
        yield f"A{index}", partial(_auto_row, work.smaller(options.shrink), options)


def _auto_row(work: Work, options: Options) -> Row:
    src = work.source()
    row, result = measure(work, src, "auto", options)
    time_peers(
        row, {name: partial(work.resize, src, result, name) for name in ("cpu", "gles")}, options, None, 1
    )
    row.target = row.best and 1.3 * row.best
    return row


def growth(backend: str, options: Options) -> Rows:
    """Ten times the images, and ten times the pixels in each, beside ten of the usual call."""
    for index in (1, 3, 4):
        work = replace(CPU_ROWS[f"C{index}"], batch=8 if backend in places.ON_GPU else 1).smaller(
            options.shrink
        )
        src_size, size = ((2 * height, 5 * width) for height, width in (work.src_size, work.size))
        larger = {
            "batch": replace(work, batch=10 * work.batch),
            "area": replace(work, src_size=src_size, size=size),
        }
        for kind, large in larger.items():
            yield f"L{index}-{kind}", partial(_growth_row, work, large, backend, options)


def _growth_row(usual: Work, large: Work, backend: str, options: Options) -> Row:
    row, _ = measure(large, large.source(), backend, options)
    tenfold = 10 * measure(usual, usual.source(), backend, options)[0].ours
    # The usual size may fit in a cache that the large one does not.
    row.peers, row.target = {"10 x usual size": tenfold}, 1.5 * tenfold
    return row


def copies(options: Options) -> Rows:
    """A resize that only copies: the least that a call with this many bytes can take."""
    for index, batch in enumerate((8, 15, 24), 1):
        work = Work(batch, (512, 512), (512, 512), "nearest", channels=4, dtype="float32")
        yield f"B{index}", partial(compare, work.smaller(options.shrink), "device", options)


def rotation(options: Options) -> Rows:
    """Calls that take several tensors in turn, as a pipeline does, beside calls that repeat."""
    frame = Work(1, UHD, FULL_HD)
    for name, work, sources, outputs in (
        ("R1", frame, 1, QUEUED_CALLS),
        ("R2", replace(GPU_ROWS["G1"][0], batch=8), 1, QUEUED_CALLS),
        ("R3", GPU_ROWS["G3"][0], 4, 4),
        ("R4", GPU_ROWS["G6"][0], 4, 4),
    ):
        yield name, partial(_rotation_row, work.smaller(options.shrink), sources, outputs, options)


def _rotation_row(work: Work, source_count: int, output_count: int, options: Options) -> Row:
    src = work.source()
    sources = [gcscale.to_device(src, work.layout.value) for _ in range(source_count)]
    outputs = [gcscale.GCTensor(work.info(work.size)).allocate() for _ in range(output_count)]
    calls = [work.resize(source, out, "gles") for source, out in zip(cycle(sources), outputs)]
    turns = cycle(calls)
    seconds = seconds_a_call(replace(calls[0], run=lambda: next(turns).run()), options.block_s)
    row = Row(f"{work}, from {source_count} to {output_count} tensors", seconds)
    row.fault = work.check(src, outputs[1].numpy())
    row.peers = {"the same two": seconds_a_call(calls[0], options.block_s)}
    return row
