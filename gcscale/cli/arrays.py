"""Reading a .npy file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gcscale.cli.messages import Refusal
from gcscale.cli.reading import check_file
from gcscale.core.types import Array


@dataclass
class Tensor:
    array: Array
    layout: str

    @property
    def size(self) -> tuple[int, int]:
        row_axis = self.layout.index("H")
        return self.array.shape[row_axis], self.array.shape[row_axis + 1]


def map_array(path: Path) -> Array:
    """Map a .npy file. Mapping cannot unpickle, and checks the header's shape against the file's length."""
    check_file(path)
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise Refusal(f"not a whole .npy file of numbers, and pickles are never loaded ({error})") from error


def read_tensor(path: Path, layout: str | None) -> Tensor:
    array = map_array(path)
    if layout is None:
        if array.ndim not in (2, 3, 4):
            raise Refusal(f"an array of shape {array.shape} is not an image; it needs 2, 3 or 4 axes")
        if array.ndim > 2 and array.shape[-1] > 4:
            choices = "CHW or HWC" if array.ndim == 3 else "NCHW or NHWC"
            raise Refusal(f"the axes of shape {array.shape} are ambiguous; pass --layout {choices}")
        layout = ("HW", "HWC", "NHWC")[array.ndim - 2]
    if len(layout) != array.ndim:
        raise Refusal(f"--layout {layout} does not fit an array of shape {array.shape}")
    tensor = Tensor(array, layout)
    if 0 in tensor.size:
        raise Refusal(f"an array of shape {array.shape} has no pixels")
    return tensor
