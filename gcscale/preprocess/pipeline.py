"""`Preprocess`: colour conversion, crop or letterbox, resize and normalisation in one pass."""

from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gcscale.conventions import resolve
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError
from gcscale.core.kernel_info import Request
from gcscale.core.types import DataLayout
from gcscale.operands.host import HostArray
from gcscale.operands.kinds import open_tensor, quick_signature
from gcscale.options import frozen, parse_choice, parse_filter, parse_quantization
from gcscale.preprocess.ambiguity import refuse_ambiguous
from gcscale.preprocess.calls import Calls, PlannedCall
from gcscale.preprocess.frames import Frames, read_frames
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.settings import Settings, parse_flag, parse_geometry, parse_numbers, parse_output_type
from gcscale.preprocess.sources import LUMA_WEIGHTS, SOURCES, yuv_matrix
from gcscale.preprocess.stream import Pending, in_order
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Call

Result = tuple[Any, Placements]


class Preprocess:
    """Turns frames into a model's input. It is thread-safe, pickles, and opens no device until called.

    Args:
        size: the model's (height, width).
        fit: stretch, letterbox or center_crop.
        short_side: for center_crop, what the short side is resized to. Unset, the frame just covers `size`.
        filter: as in `resize`.
        antialias: as in `resize`.
        like: as in `resize`. The result then equals that library's separate calls, with their rounding.
        pad_value: the pixel round a letterbox and under an overhanging box: one value, or three in `order`.
            Unset, it is 114 for 8-bit frames.
        source: rgb, bgr, rgba, bgra, gray, nv12, nv21, i420 or yuyv. Alpha is dropped.
        matrix: bt601 or bt709, for YUV.
        full_range: whether YUV uses 0 to 255 rather than 16 to 235.
        order: rgb or bgr, the tensor's channels. Gray gives one, or three if `mean` or `std` has three.
        rescale: the tensor is (pixel * rescale - mean) / std.
        mean: one value, or three in `order`.
        std: likewise.
        dtype: float32, float16, uint8, int8, uint16 or int16.
        quantization: the (scale, zero_point) of an integer tensor.
        layout: NCHW or NHWC.
        backend: auto, gles, cpu or reference.
    """

    def __init__(
        self,
        size: Sequence[int],
        *,
        fit: str = "stretch",
        short_side: int | None = None,
        filter: str | None = "bilinear",
        antialias: bool | None = None,
        like: str | Convention | None = None,
        pad_value: float | Sequence[float] | None = None,
        source: str = "rgb",
        matrix: str = "bt601",
        full_range: bool = False,
        order: str = "rgb",
        rescale: float = 1 / 255,
        mean: float | Sequence[float] = 0,
        std: float | Sequence[float] = 1,
        dtype: Any = "float32",
        quantization: tuple[float, int] | None = None,
        layout: str | DataLayout = "NCHW",
        backend: str = "auto",
    ) -> None:
        convention = resolve(like)
        antialias = None if antialias is None else parse_flag("antialias", antialias)
        backends.check_name(backend)
        settings = Settings(
            parse_geometry(size, fit, short_side),
            convention,
            convention.kernel_info(Request(parse_filter(filter, convention), antialias)),
            parse_choice("source", source, SOURCES),
            yuv_matrix(parse_choice("matrix", matrix, LUMA_WEIGHTS), parse_flag("full_range", full_range)),
            parse_choice("order", order, {"rgb": "rgb", "bgr": "bgr"}),
            None if pad_value is None else parse_numbers("pad_value", pad_value),
            parse_numbers("rescale", rescale, 1)[0],
            parse_numbers("mean", mean),
            parse_numbers("std", std),
            parse_output_type(dtype),
            parse_quantization("quantization", quantization),
            parse_choice("layout", layout, {each.value: each for each in DataLayout}),
            backend,
        )
        self.__setstate__(settings)

    def __call__(self, frames: Any, boxes: Any = None, *, out: Any = None) -> Result:
        """The tensor, always with a batch axis, and a placement for each of its images.

        Args:
            frames: one frame, a batch, or a list of frames of any sizes.
            boxes: (N, 4) left, top, right, bottom: an image for each, from the one frame.
            out: an array, tensor or GCTensor to write into, which is then returned.
        """
        key = quick_signature(frames) if boxes is None else None
        out_key = None if out is None else quick_signature(out)
        if key is None or (out is not None and out_key is None):
            return self._run(frames, out, boxes)
        result: Result = bind.call((self._calls.token, key, out_key), frames, out, self._bind)
        return result

    def stream(
        self, frames: Iterable[Any], boxes: Iterable[Any] | None = None, *, window: int = 3
    ) -> Generator[Result, None, None]:
        """The result for each of `frames`, in order, with upload, compute and download overlapped.

        A frame has been read before the next is taken, so a producer may reuse its buffer.

        Args:
            boxes: the boxes of each frame in turn.
            window: the most frames that are taken and not yet given back.
        """
        if type(frozen(window)) is not int or window < 1:
            raise ArgumentError(f"window is {window!r}; give a positive integer")
        return in_order(self._jobs(iter(frames), None if boxes is None else iter(boxes)), window)

    def __getstate__(self) -> Settings:
        return self._settings

    def __setstate__(self, settings: Settings) -> None:
        self._settings, self._calls = settings, Calls(settings)

    def _read(self, frames: Any) -> Frames:
        settings = self._settings
        if type(frames) is not np.ndarray or settings.source.name == "i420":
            refuse_ambiguous(frames, settings.source, settings.info.interpolation_policy)
        return read_frames(frames, settings.source)

    def _run(self, frames: Any, out: Any, boxes: Any = None) -> Result:
        given, target = self._read(frames), None if out is None else open_tensor(out, "out")
        tensor, placements = self._calls.find(given, boxes, target)(given, target)
        return tensor if out is None else out, placements

    def _bind(self, key: Hashable, frames: Any, out: Any) -> Call:
        """For a batch that has a quick signature: a call that need not read its like again."""
        given, target = self._read(frames), None if out is None else open_tensor(out, "out")
        if given.layout is None:
            return self._run
        planned = self._calls.plan_batch(given, target)
        (workload,), placements = planned.workloads, planned.placements
        execute = workload.bind(given.containers[0], target, given.layout, self._settings.layout)
        return bind.keep(key, lambda src, out: (execute(src, out), placements), workload.plan)

    def _jobs(self, frames: Iterator[Any], boxes: Iterator[Any] | None) -> Iterator[Result | Pending[Result]]:
        for index, frame in enumerate(frames):
            own = None if boxes is None else next(boxes, None)
            if boxes is not None and own is None:
                raise ArgumentError(
                    f"frame {index} has no boxes; give an array, perhaps empty, for every frame"
                )
            given = self._read(frame)
            call = self._calls.find(given, own, None)
            # The CPU kernel has nothing to overlap, and calls on GCTensors only queue their work.
            on_gles = bool(call.workloads) and call.workloads[0].backend == "gles"
            overlaps = on_gles and given.containers[0].device is None
            yield _start(call, given) if overlaps else call(given, None)


def _start(call: PlannedCall, frames: Frames) -> Result | Pending[Result]:
    """Hand frames in host memory to the device, and leave the result to be collected."""
    from gcscale.gpu.download import Download  # it loads the driver

    info, first = call.dst, frames.containers[0]
    if not Download.fits(info):
        return call(frames, None)
    download = Download(info, lambda tensor: call(frames, open_tensor(tensor)))
    assert isinstance(first, HostArray)
    wrap = first.wrap  # not the frame, which the producer may want back
    return Pending(download.wait, lambda: (wrap(download.copy(), info.data_type.plain), call.placements))
