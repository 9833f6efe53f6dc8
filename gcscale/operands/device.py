"""gcscale's own device tensors. Nothing here loads a driver."""

import sys
from collections.abc import Hashable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from gcscale.core.frame_list import FrameList, find_frame_table
from gcscale.core.layout import shape_in
from gcscale.core.operand import Operand
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout
from gcscale.core.view import aligned_padding
from gcscale.operands.container import Container

_frame_row, _kind_of_row, _packed_row = attrgetter("frame_row"), itemgetter(0), itemgetter(1)


def is_device_tensor(value: object) -> bool:
    """Whether `value` is a GCTensor. There can be none before their module has been imported."""
    return isinstance(value, getattr(sys.modules.get("gcscale.gpu.tensor"), "GCTensor", ()))


def signature_of(tensor: Any) -> Hashable:
    info = tensor.info
    region = info.valid_region  # by its fields, because a dataclass is hashed in Python
    return (
        info.shape,
        info.data_type,
        info.data_layout,
        info.padding,
        info.quantization,
        region.anchor,
        region.shape,
        region.filled,
        tensor.device,
    )


class DeviceTensor(Container):
    """A GCTensor, which carries its own layout, padding, quantisation and valid region."""

    def __init__(self, tensor: Any) -> None:
        info = tensor.info
        self.tensor, self.device, self.padding = tensor, tensor.device, info.padding
        self.shape, self.data_type, self.layout = info.shape, info.data_type.plain, info.data_layout

    @property
    def signature(self) -> Hashable:
        return DeviceTensor, signature_of(self.tensor)

    def describe(self, layout: DataLayout) -> TensorInfo:
        info: TensorInfo = self.tensor.info.clone()
        return info

    def operand(self, layout: DataLayout) -> Operand:
        operand: Operand = self.tensor.operand
        return operand

    def read_alike(self, images: Sequence[Any], layout: DataLayout) -> Sequence[Operand] | None:
        rows = list(map(_frame_row, images))
        if len(set(map(_kind_of_row, rows))) > 1:
            return None
        return FrameList(find_frame_table(b"".join(map(_packed_row, rows))), lambda at: images[at].operand)

    def writable(self, info: TensorInfo, layout: DataLayout) -> Operand:
        operand = super().writable(info, layout)
        self.tensor.info.valid_region = info.valid_region
        return operand

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        assert shape_in(layout, info) == info.shape, "a GCTensor is never a view in another layout"
        info = info.clone()
        if self.device.backend == "gles":  # other libraries read CUDA's memory, and want it dense
            info.padding = aligned_padding(info)
        return DeviceTensor(type(self.tensor)(info, self.device))

    def finish(self) -> Any:
        return self.tensor
