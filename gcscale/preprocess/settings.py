"""The arguments of `Preprocess`, parsed once. As JSON they are a stored format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gcscale.conventions import NAMES, resolve
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.kernel_info import Request
from gcscale.core.pixel_formats import LUMA_WEIGHTS
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType, InterpolationPolicy, Size
from gcscale.core.validation import check_tensor
from gcscale.options import SAMPLINGS, frozen, parse_choice, parse_filter, parse_quantization
from gcscale.preprocess.arguments import (
    as_json,
    parse_count,
    parse_fields,
    parse_flag,
    parse_name,
    parse_numbers,
)
from gcscale.preprocess.geometry import parse_geometry
from gcscale.preprocess.inputs import parse_inputs
from gcscale.preprocess.patches import parse_patches
from gcscale.preprocess.reading.frames import bands
from gcscale.preprocess.reading.sources import SOURCES
from gcscale.runtime import backends

# Raise it when an argument that was stored would come to mean something else. A new argument needs no change.
VERSION = 1
_PIXEL_TYPES = ("float32", "float16", "bfloat16", "uint8", "int8", "uint16", "int16")
_LABEL_TYPES = ("uint32", "int32", "uint64", "int64", "bool")  # only ever copied


class Settings:
    """`pad`, `background`, `mean` and `std` hold one value, or one for each of the tensor's channels."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        """`arguments` holds every argument of `Preprocess`, by name."""

        def optional(name: str, parse: Any, *more: Any) -> Any:
            return None if arguments[name] is None else parse(name, arguments[name], *more)

        if arguments["version"] != VERSION:
            raise ArgumentError(
                f"these settings are of version {arguments['version']!r}, and this gcscale reads {VERSION}; "
                "upgrade gcscale"
            )
        self.geometry = parse_geometry(arguments)
        self.rotate: int = frozen(arguments["rotate"])
        if type(self.rotate) is not int or self.rotate not in (0, 90, 180, 270):
            raise ArgumentError(f"rotate is {self.rotate!r}; give 0, 90, 180 or 270 degrees, anticlockwise")
        self.patches = (
            None
            if arguments["patches"] is None
            else parse_patches(arguments["patches"], self.geometry.multiple)
        )

        self.convention = convention = resolve(arguments["like"])
        request = Request(
            parse_filter(arguments["filter"], convention),
            optional("antialias", parse_flag),
            optional("sampling", parse_choice, SAMPLINGS),
            arguments["sampling"] == "align_corners",
        )
        self.info = convention.kernel_info(request)
        if self.geometry.subpixel:  # the convention refuses a box if it has none
            convention.kernel_info(Request(request.policy, box=(0, 0, 1, 1)))
        self.as_float = parse_flag("as_float", arguments["as_float"])

        self.source = parse_choice("source", arguments["source"], SOURCES)
        if arguments["channels"] is not None:
            self.source = bands(parse_count("channels", arguments["channels"]))
        self.frame_type: DataType | None = optional("frame_dtype", _parse_type)
        self.matrix = parse_name("matrix", arguments["matrix"], *LUMA_WEIGHTS)
        self.full_range = parse_flag("full_range", arguments["full_range"])
        self.order = parse_name("order", arguments["order"], "rgb", "bgr")

        most = 3 if arguments["channels"] is None else self.source.channels
        self.pad: tuple[float, ...] | None = optional("pad_value", parse_numbers, most)
        self.pad_normalized = parse_flag("pad_normalized", arguments["pad_normalized"])
        self.background: tuple[float, ...] | None = optional("background", parse_numbers, 3)
        (self.rescale,) = parse_numbers("rescale", arguments["rescale"], 1)
        self.mean = parse_numbers("mean", arguments["mean"], most)
        self.std = parse_numbers("std", arguments["std"], most)
        # Gray broadcasts against `mean` and `std`.
        self.channels = max(len(self.mean), len(self.std)) if self.source.loaded == "y" else most

        self.data_type = _parse_type("dtype", arguments["dtype"])
        self.quantization = parse_quantization("quantization", arguments["quantization"])
        self.layout = parse_choice("layout", arguments["layout"], {each.value: each for each in DataLayout})
        self.inputs = parse_inputs(arguments["inputs"], self.patches)
        self.backend: str = arguments["backend"]
        backends.requested(self.backend)

        quantization = self.quantization
        self.arguments: dict[str, Any] = as_json(arguments) | {
            "dtype": self.data_type.value,
            "frame_dtype": self.frame_type and self.frame_type.value,
            "quantization": quantization and [quantization.scale, quantization.offset],
        }
        self._check()
        self.for_tensors = self._parse_for_tensors(arguments["for_tensors"] or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.arguments,)

    def replace(self, **changes: Any) -> "Settings":
        return Settings(self.arguments | {"for_tensors": None} | changes)

    def as_json(self) -> dict[str, Any]:
        like = self.arguments["like"]
        if not (like is None or isinstance(like, str)):
            like = next((name for name in NAMES if resolve(name) == self.convention), None)
            if like is None:
                raise ArgumentError(
                    f"like={self.convention!r} has no name, so JSON cannot hold it; use pickle"
                )
        stored: dict[str, Any] = as_json(self.arguments | {"like": like})
        return stored

    @property
    def copies_labels(self) -> bool:
        """Whether each value of the tensor is one of the frame's own, or the pad."""
        nearest = self.info.interpolation_policy is InterpolationPolicy.NEAREST_NEIGHBOR
        unchanged = (self.rescale, self.mean, self.std, self.quantization) == (1, (0,), (1,), None)
        return nearest and unchanged and self.source.channels == self.channels == 1 and self.patches is None

    def output_info(self, count: int, canvas: Size) -> TensorInfo:
        """Of a tensor of whole images."""
        planar = self.layout is DataLayout.NCHW
        shape = (count, self.channels, *canvas) if planar else (count, *canvas, self.channels)
        return TensorInfo(shape, self.data_type, self.layout, self.quantization)

    def _parse_for_tensors(self, given: Any) -> dict[str, "Settings"]:
        """The settings for torch tensors on each type of device that has its own."""
        if not isinstance(given, Mapping) or set(given) - {"cpu", "cuda"}:
            raise ArgumentError(f"for_tensors is {given!r}; give a dict such as {{'cuda': {{'like': ...}}}}")
        others = {name: self.arguments[name] for name in ("antialias", "sampling")}
        return {
            device: self.replace(**parse_fields(f"for_tensors[{device!r}]", changes, "like", others))
            for device, changes in given.items()
        }

    def _check(self) -> None:
        """Refuse arguments that are each in order, but cannot go together."""
        arguments, kind = self.arguments, self.data_type
        if not all(self.std):
            raise ArgumentError(f"std is {self.std}; it divides, so it cannot be zero")
        if self.source.loaded == "y" and self.pad and len(self.pad) > 1:
            raise ArgumentError(f"pad_value is {self.pad} but the source is gray; give one value")
        if arguments["channels"] is not None and (arguments["source"], self.order) != ("rgb", "rgb"):
            raise ArgumentError(
                "with channels, the frames' channels are kept as they are; drop source and order"
            )
        if self.background is not None and self.source.loaded[0] not in "rb":
            raise ArgumentError("background is a colour, but the tensor's channels are not; drop it")
        if not all(0 <= value <= 255 for value in self.background or ()):
            raise ArgumentError(f"background is {self.background}; give 8-bit values, from 0 to 255")
        if self.patches is not None and (self.layout is not DataLayout.NCHW or self.geometry.centred):
            raise ArgumentError("patches need anchor='top_left', and have their own order in place of layout")
        if kind.value in _LABEL_TYPES and not self.copies_labels:
            raise ArgumentTypeError(
                f"dtype {kind.value} is for labels, which are only copied; "
                "use it with source='gray', filter='nearest' and rescale=1"
            )
        if not (kind.is_float or self.quantization) and self.rescale == 1 / 255 and set(self.std) == {1}:
            raise ArgumentError(
                f"dtype {kind.value} would keep only 0 and 1 of pixels divided by 255; "
                "give quantization=(scale, zero_point), or rescale=1 for plain pixels"
            )
        check_tensor(self.output_info(1, self.geometry.size or (1, 1)), "tensor")


def _parse_type(name: str, dtype: Any) -> DataType:
    """A name, or a dtype of NumPy's, JAX's or torch's."""
    try:
        found = np.dtype(dtype).name
    except TypeError:
        found = str(getattr(dtype, "value", dtype)).removeprefix("torch.")
    if found not in (*_PIXEL_TYPES, *_LABEL_TYPES):
        raise ArgumentTypeError(f"unsupported {name} {dtype!r}; use one of {', '.join(_PIXEL_TYPES)}")
    return DataType(found)
