"""A model's inputs by name: the tensor, and the masks and sizes that go with it."""

import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.types import Array
from gcscale.operands.container import Container
from gcscale.operands.host import HostArray, wrap_numpy
from gcscale.operands.kinds import library_of, open_tensor
from gcscale.preprocess.arguments import parse_count, parse_fields, parse_name
from gcscale.preprocess.geometry import Crops
from gcscale.preprocess.patches import Patches


class Input(NamedTuple):
    of: str  # what it holds
    dtype: str
    new_axis: int | None  # where an axis of length 1 goes: 0 makes the images the frames of one clip
    value: Any  # of a constant or a literal
    per: int  # what patches are counted in


class Batch(NamedTuple):
    """What was made in one call."""

    crops: Crops  # with a column for each image
    patches: Any
    grids: Any  # the columns and rows of each image's patches


def _by_image(columns: Array, batch: Batch) -> Array:
    """Rows of height and width."""
    count = len(batch.crops)
    return (columns if columns.shape[1] == count else columns.repeat(count, 1))[::-1].T


def _patch_positions(batch: Batch, _: Input) -> Array:
    positions = np.full((len(batch.crops), batch.patches.count, 2), -1)
    for image, (columns, rows) in zip(positions, batch.grids.T.tolist(), strict=True):
        image[: columns * rows] = batch.patches.positions(columns, rows).T
    return positions


_Make = Callable[[Batch, Input], Array]
_OF_IMAGES: dict[str, _Make] = {
    "frame_sizes": lambda batch, _: _by_image(batch.crops.frame_sizes, batch),
    "scaled_sizes": lambda batch, _: _by_image(batch.crops.scaled, batch),
    "scaled_heights": lambda batch, _: _by_image(batch.crops.scaled, batch)[:, 0],
    "scaled_widths": lambda batch, _: _by_image(batch.crops.scaled, batch)[:, 1],
    "scale_factors": lambda batch, _: batch.crops.scaled[1] / batch.crops.lengths[1],
    "constant": lambda batch, given: np.broadcast_to(given.value, (len(batch.crops), *np.shape(given.value))),
    "literal": lambda batch, given: np.array(given.value),
}
_OF_PATCHES: dict[str, _Make] = {
    "grid_hw": lambda batch, _: _by_image(batch.grids, batch),
    "grid_thw": lambda batch, _: np.array(
        [(1, *each) for each in _by_image(batch.grids, batch).tolist()]
    ).reshape(-1, 3),
    "patch_counts": lambda batch, given: batch.grids.prod(axis=0) // given.per,
}
_OF_PADDED_PATCHES: dict[str, _Make] = {
    "patch_mask": lambda batch, _: np.arange(batch.patches.count) < batch.grids.prod(axis=0)[:, None],
    "patch_positions": _patch_positions,
}
_MAKERS = _OF_IMAGES | _OF_PATCHES | _OF_PADDED_PATCHES


def parse_inputs(given: Any, patches: Patches | None) -> dict[str, Input]:
    if given is None:
        given = {"pixel_values": "pixels"}
    if not isinstance(given, Mapping):
        raise ArgumentError(f"inputs is {given!r}; give a dict such as {{'pixel_values': 'pixels'}}")
    kinds = ["pixels", *_OF_IMAGES, *(("pixel_mask", "ones") if patches is None else _OF_PATCHES)]
    if patches is not None and patches.count is not None:
        kinds += _OF_PADDED_PATCHES
    inputs = {}
    for key, each in given.items():
        name, defaults = f"input {key!r}", {"dtype": "int64", "new_axis": None, "value": 0, "per": 1}
        fields = parse_fields(name, {"of": each} if isinstance(each, str) else each, "of", defaults)
        if fields["new_axis"] not in (None, 0, 1):
            raise ArgumentError(f"new_axis of {name} is {fields['new_axis']!r}; give 0 or 1")
        inputs[key] = Input(
            parse_name(name, fields["of"], *kinds),
            parse_name(f"dtype of {name}", fields["dtype"], "int64", "int32", "float32", "bool"),
            fields["new_axis"],
            deepcopy(fields["value"]),
            parse_count(f"per of {name}", fields["per"]),
        )
    return inputs


def choose_kind(frame: Container, return_tensors: str | None) -> Container:
    """A tensor of the kind that a model's inputs are to be."""
    if return_tensors is None:
        plain = isinstance(frame, HostArray) and frame.wrap is wrap_numpy
        if not (plain and sys.modules.get("torch")):
            return frame
    elif parse_name("return_tensors", return_tensors, "pt", "np") == "np" and frame.device is None:
        return HostArray(np.empty(0))
    if frame.device is not None:
        if return_tensors == "np":
            raise ArgumentError("return_tensors is 'np' but the frames are on a GPU; drop it")
        return frame
    return open_tensor(import_module("torch").empty(0, device="cpu"))


def make_inputs(inputs: dict[str, Input], tensor: Any, batch: Batch) -> dict[str, Any]:
    """Each is of `tensor`'s kind, and on its device."""
    made = {}
    for key, given in inputs.items():
        if given.of == "pixels":
            value = tensor
        elif given.of == "literal" and isinstance(given.value, (list, str)):
            value = deepcopy(given.value)
        elif given.of in _MAKERS:
            value = _beside(tensor, np.array(_MAKERS[given.of](batch, given), given.dtype, order="C"))
        else:
            value = _pixel_mask(tensor, batch.crops, given)
        if given.new_axis is not None:
            value = value[:, None] if given.new_axis else value[None]
        made[key] = value
    return made


def _pixel_mask(tensor: Any, crops: Crops, given: Input) -> Any:
    """One where a picture lies, and zero on the padding."""
    height, width = crops.canvas
    boxes = np.concatenate(crops.visible()).T.tolist()
    if given.of == "ones":
        boxes = [(0, 0, width, height)] * len(crops)
    if isinstance(tensor, np.ndarray) or getattr(tensor, "is_cpu", False):
        mask = np.zeros((len(crops), height, width), given.dtype)
        for image, (left, top, right, bottom) in zip(mask, boxes, strict=True):
            image[top:bottom, left:right] = 1
        return _beside(tensor, mask)
    # Only one row and one column of each mask go to the device, which multiplies them out.
    # They go as bytes: CUDA may make an upload of over 64 KiB wait for the work before it.
    flags = np.zeros((len(crops), height + width), bool)
    for own, (left, top, right, bottom) in zip(flags, boxes, strict=True):
        own[top:bottom] = own[height + left : height + right] = True
    lines = _beside(tensor, flags, given.dtype)
    return lines[:, :height, None] * lines[:, None, height:]


def _beside(tensor: Any, array: Array, dtype: str | None = None) -> Any:
    """As a tensor of the same library on the same device, and of `dtype` if that is given. A GCTensor has no
    library, and gets the array."""
    library: Any = None if isinstance(tensor, np.ndarray) else library_of(tensor)
    if library is not None and library.__name__ == "torch":
        made = library.from_numpy(array).to(tensor.device, non_blocking=True)
        return made if dtype is None else made.to(getattr(library, dtype))
    array = array if dtype is None else array.astype(dtype)
    return array if library is None else library.asarray(array)
