"""`Preprocess`: colour conversion, crop or letterbox, resize and normalisation in one pass."""

import sys
from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import DataLayout
from gcscale.operands.kinds import PLAIN_TYPES, quick_signature
from gcscale.operands.pyav import as_planes
from gcscale.operands.recording import has_recorded_frame
from gcscale.options import frozen
from gcscale.preprocess.bound import bind_batch, run_selection
from gcscale.preprocess.calls import Calls, Result
from gcscale.preprocess.inputs import Batch, choose_kind, make_inputs
from gcscale.preprocess.masks import MaskPlacer
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.processors import read_processor
from gcscale.preprocess.settings import VERSION, Settings
from gcscale.preprocess.stream import in_order, start_calls
from gcscale.runtime import bind

_Numbers = float | Sequence[float]
_Rules = Sequence[Mapping[str, Any]]
_SELECTION = ("boxes", "frame_indices", "flip")
# What an override of each name drops from a processor's own arguments, since it would contradict them.
_DISPLACES = {
    "fit": ("scaling", "short_side", "anchor", "multiple"),
    "scaling": ("fit", "short_side"),
    "like": ("for_tensors", "antialias", "sampling"),
    **dict.fromkeys(("filter", "antialias", "sampling"), ("for_tensors",)),
    "pad_value": ("pad_normalized",),
    "rescale": ("frame_dtype",),
}


class Preprocess:
    """Turns frames into a model's input. It is thread-safe, pickles, and opens no device until called.

    Args:
        size: the model's (height, width). With `scaling`, None fits the largest picture of each call.
        rotate: 0, 90, 180 or 270 degrees anticlockwise. It comes first, so boxes are in the turned frame.
        fit: stretch, letterbox or center_crop.
        short_side: for center_crop, what the short side is resized to. Unset, the frame just covers `size`.
        scaling: in place of `fit`, a list of size rules that say what a picture is resized to.
        precrop: size rules that say how much of a frame's middle is used.
        anchor: center or top_left: where the picture is put.
        enlarge: if False, a letterbox only shrinks.
        multiple: pad only up to this multiple, so the tensor can be smaller than `size`.
        crop_rounding: half_even (torchvision) or floor (transformers), for half of an odd crop.
        pad_rounding: floor or ceil, for the half of odd padding that goes above and to the left.
        subpixel: boxes keep their fractions, as in `resize(box=)`.
        filter: as in `resize`.
        antialias: as in `resize`.
        sampling: as in `resize`.
        like: as in `resize`. The result then equals that library's separate calls, with their rounding.
        as_float: that library is given the frames as float32, so nothing is rounded after the resize.
        for_tensors: under cpu or cuda, another `like`, `antialias` and `sampling` for torch tensors there.
        pad_value: the pixel round a letterbox and under an overhanging box: one value, or one for each
            channel of the tensor. Unset, it is 114 for 8-bit frames.
        pad_normalized: `pad_value` is a value of the tensor, and 0 if unset.
        background: the pixel that frames with alpha are laid over. Unset, alpha is dropped.
        source: rgb, bgr, rgba, bgra, gray, or a YUV format such as nv12, i420, yuyv or p010.
        channels: in place of `source`, how many channels the frames have. They keep their order.
        frame_dtype: refuse frames of any other dtype.
        matrix: bt601, bt709 or bt2020, for YUV frames that do not say.
        full_range: whether those use 0 to 255 rather than 16 to 235.
        order: rgb or bgr, the tensor's channels. Gray gives one, or three if `mean` or `std` has three.
        rescale: the tensor is (pixel * rescale - mean) / std.
        mean: one value, or one for each channel of the tensor.
        std: likewise.
        dtype: float32, float16, bfloat16, uint8, int8, uint16 or int16; for labels, int32, int64 or bool.
        quantization: the (scale, zero_point) of an integer tensor.
        layout: NCHW or NHWC.
        patches: cut each picture into patches: a dict with their `size`, and how they are laid out.
        inputs: what `model_inputs` gives, by key.
        backend: as in `resize`.
        version: of stored settings.
    """

    def __init__(
        self,
        size: Sequence[int] | None,
        *,
        rotate: int = 0,
        fit: str = "stretch",
        short_side: int | None = None,
        scaling: _Rules | None = None,
        precrop: _Rules | None = None,
        anchor: str = "center",
        enlarge: bool = True,
        multiple: int | None = None,
        crop_rounding: str = "half_even",
        pad_rounding: str = "floor",
        subpixel: bool = False,
        filter: str | None = "bilinear",
        antialias: bool | None = None,
        sampling: str | None = None,
        like: str | Convention | None = None,
        as_float: bool = False,
        for_tensors: Mapping[str, Any] | None = None,
        pad_value: _Numbers | None = None,
        pad_normalized: bool = False,
        background: _Numbers | None = None,
        source: str = "rgb",
        channels: int | None = None,
        frame_dtype: Any = None,
        matrix: str = "bt601",
        full_range: bool = False,
        order: str = "rgb",
        rescale: float = 1 / 255,
        mean: _Numbers = 0,
        std: _Numbers = 1,
        dtype: Any = "float32",
        quantization: tuple[float, int] | None = None,
        layout: str | DataLayout = "NCHW",
        patches: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Any] | None = None,
        backend: str = "auto",
        version: int = VERSION,
    ) -> None:
        # Every argument goes on by its name, so one that is added above is stored and pickled too.
        self.__setstate__(Settings({name: value for name, value in locals().items() if name != "self"}))

    @classmethod
    def from_processor(cls, processor: Any, **overrides: Any) -> "Preprocess":
        """The preprocessing of a transformers image processor, a timm transform, or a torchvision preset or
        Compose. Both are run on probe images, and any difference is an error that names the step.

        Args:
            overrides: arguments of `Preprocess` that replace the processor's, once those have been proved.
        """
        options = read_processor(processor, cls)
        for name, displaced in _DISPLACES.items():
            if name in overrides:
                options = {key: value for key, value in options.items() if key not in displaced}
        return cls(**options | overrides)

    def settings(self) -> dict[str, Any]:
        """Arguments that make this object again, in a form that JSON can hold."""
        return self._calls.settings.as_json()

    def __call__(
        self, frames: Any, boxes: Any = None, *, frame_indices: Any = None, flip: Any = None, out: Any = None
    ) -> Result:
        """The tensor, always with a batch axis, and a placement for each of its images.

        Args:
            frames: one frame, a batch, or a list of frames of any sizes. A frame may be `Planes`, or PyAV's.
            boxes: (N, 4) left, top, right, bottom: an image for each.
            frame_indices: which frame each image is made from.
            flip: whether each image is mirrored left to right.
            out: an array, tensor or GCTensor to write into, which is then returned.
        """
        selects = boxes is not None or frame_indices is not None or flip is not None
        chosen, calls = (boxes, frame_indices, flip) if selects else None, self._calls
        if type(frames) not in PLAIN_TYPES:
            if not selects and (repeated := bind.repeat(calls.token, frames, out)):
                return repeated  # type: ignore[no-any-return]
            calls = self._calls_for(frames)
            if has_recorded_frame(frames):
                return _run_recorded(calls, frames, out, chosen)
            frames = as_planes(frames)
        key, out_key = quick_signature(frames), None if out is None else quick_signature(out)
        if key is None or (out is not None and out_key is None):
            return calls.run(frames, out, chosen)
        if selects:
            return run_selection(calls, (key, out_key), frames, out, chosen)
        token = self._calls.token
        result: Result = bind.call((token, key, out_key), frames, out, partial(bind_batch, calls), token)
        return result

    def model_inputs(
        self, frames: Any, *, return_tensors: str | None = None, **selection: Any
    ) -> dict[str, Any]:
        """The tensor, with the masks and sizes that the model takes beside it: `model(**inputs)`.

        Args:
            return_tensors: pt or np, for frames in host memory. Unset, tensors give their own kind, and
                arrays and Pillow images give torch tensors if torch has been imported.
            selection: `boxes`, `frame_indices` and `flip`, as for a call.
        """
        if unknown := set(selection).difference(_SELECTION):
            raise ArgumentTypeError(f"model_inputs takes no {min(unknown)}; it takes {', '.join(_SELECTION)}")
        chosen = tuple(map(selection.get, _SELECTION)) if selection else None
        calls = self._calls_for(frames)
        if return_tensors in (None, "pt") and has_recorded_frame(frames):
            tensor, placements = _run_recorded(calls, frames, None, chosen)
        else:
            given, call = calls.plan(frames, None, chosen)
            tensor, placements = call(given, None, choose_kind(given.containers[0], return_tensors))
        settings = calls.settings
        return make_inputs(
            settings.inputs, tensor, Batch(placements.crops, settings.patches, placements.grids)
        )

    def place_masks(self, masks: Any, placements: Placements, *, fill: int = 0) -> Any:
        """Labels, put where their frames were put, as (N, height, width) of the same dtype.

        Args:
            masks: a (height, width) mask for each frame of the call that gave `placements`.
            fill: the label of the padding.
        """
        return self._masks.place(masks, placements, fill)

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
        return in_order(
            start_calls(self._calls_for, iter(frames), None if boxes is None else iter(boxes)), window
        )

    def __getstate__(self) -> Settings:
        return self._calls.settings

    def __setstate__(self, settings: Settings) -> None:
        self._calls, self._masks = Calls(settings), MaskPlacer(settings)
        self._tensor_calls = {device: Calls(each) for device, each in settings.for_tensors.items()}

    def _calls_for(self, frames: Any) -> Calls:
        if not self._tensor_calls:
            return self._calls
        first = frames[0] if isinstance(frames, (list, tuple)) and frames else frames
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(first, torch.Tensor):
            return self._calls
        return self._tensor_calls.get("cuda" if first.is_cuda else "cpu", self._calls)


def _run_recorded(calls: Calls, frames: Any, out: Any, chosen: Any) -> Result:
    """For torch frames that need a gradient, or that torch is tracing."""
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():  # a graph cannot hold the placements
        result: Result = torch.compiler.disable(_run_recorded)(calls, frames, out, chosen)
        return result
    listed = frames if isinstance(frames, (list, tuple)) else (frames,)
    if not (torch.is_grad_enabled() and any(getattr(frame, "requires_grad", False) for frame in listed)):
        return calls.run(frames, out, chosen)
    if out is not None:
        raise ArgumentError("the frames require gradients, which out cannot carry; drop out")
    from gcscale.preprocess.gradients import attach_gradient  # it imports torch

    with torch.no_grad():
        given, call = calls.plan(frames, None, chosen)
        tensor, placements = call(given, None)
    return attach_gradient(tensor, listed, given, calls, placements, chosen is not None), placements
