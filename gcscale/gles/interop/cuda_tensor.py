"""A tensor of torch, CuPy, JAX or any other CUDA library that speaks DLPack, as an operand."""

import copy
import sys
from contextlib import AbstractContextManager
from typing import Any

from gcscale.core.errors import ArgumentError
from gcscale.core.types import DataLayout
from gcscale.gles.interop import cuda_driver, dlpack
from gcscale.gles.interop.cuda_bridge import bridge_to
from gcscale.gles.interop.cuda_driver import check, cu
from gcscale.gles.interop.dlpack import Strided
from gcscale.gles.interop.foreign import Foreign
from gcscale.gpu.tensor import GCTensor

_LEGACY_STREAM = 1  # DLPack's name for stream 0, which CUDA knows too
_TO_CHANNELS_LAST = {3: ((1, 2, 0), (2, 0, 1)), 4: ((0, 2, 3, 1), (0, 3, 1, 2))}


class CudaTensor(Foreign):
    """GL cannot see memory that a library allocated, so that is copied on the device. Ours is used in place.

    `library` is the module whose `from_dlpack` makes tensors of this kind, if there is one.
    """

    def __init__(self, tensor: Any, library: Any) -> None:
        self._tensor, self._library = tensor, library
        self._axes: tuple[int, ...] | None = None  # from the axes of `_memory` to those of the tensor
        self._is_torch = library is not None and library is sys.modules.get("torch")
        # These two have a current stream and strided copies. The others are asked to order themselves.
        self._is_known = self._is_torch or (library is not None and library is sys.modules.get("cupy"))
        ordinal = tensor.get_device() if self._is_torch else tensor.__dlpack_device__()[1]
        self._bridge = bridge = bridge_to(ordinal)
        if self._is_torch:
            self._stream = library.cuda.current_stream(ordinal).cuda_stream or _LEGACY_STREAM
            data_type = dlpack.data_type_named(str(tensor.dtype).removeprefix("torch."))
            strides = tuple([step * data_type.size_bytes for step in tensor.stride()])
            self._memory = Strided(tensor.data_ptr(), tuple(tensor.shape), strides, data_type, ordinal)
        else:
            self._stream = (
                library.cuda.get_current_stream(ordinal).ptr or _LEGACY_STREAM
                if self._is_known
                else bridge.stream
            )
            self._capsule = tensor.__dlpack__(stream=self._stream)
            self._memory = dlpack.describe(self._capsule)
        if self._stream != _LEGACY_STREAM and cu.cuStreamIsCapturing(self._stream)[1]:
            raise ArgumentError("a CUDA graph cannot capture GL work; resize before or after the capture")
        self.shape, self.data_type, self.device = self._memory.shape, self._memory.data_type, bridge.device

    def block(self) -> AbstractContextManager[Any]:
        return self._bridge.block()

    def channels_last(self) -> Foreign | None:
        if not self._is_known or len(self.shape) not in _TO_CHANNELS_LAST or self._memory.is_dense:
            return None
        there, back = _TO_CHANNELS_LAST[len(self.shape)]
        memory = self._memory.transposed(there)
        if memory.strides_bytes[-1] != self.data_type.size_bytes:
            return None
        moved = copy.copy(self)
        moved._memory, moved.shape, moved._axes = memory, memory.shape, back
        return moved

    def read(self, layout: DataLayout, shape: tuple[int, ...] | None = None) -> GCTensor:
        bridge, info = self._bridge, self._info(layout, shape)
        with bridge.block():
            if self._is_shared:
                tensor = GCTensor.over(info, bridge.buffers[self._memory.address], self)
            else:
                tensor = bridge.tensor_for_cuda(info)
                self._copy(tensor, inwards=True)
            bridge.gl_is_behind = True
        tensor.before_use, tensor.after_use = bridge.catch_up, None
        tensor.allocate_result = bridge.tensor_for_gl
        return tensor

    def keep(self, layout: DataLayout) -> GCTensor:
        tensor = self.read(layout)
        if self._is_shared:
            self._bridge.order_every_use(tensor)
        return tensor

    def wrap(self, result: GCTensor) -> Any:
        if self._is_torch:
            return self._library.from_dlpack(self._bridge.export(result, axes=self._axes))
        if self._library is None:
            self.done()
            return result
        wrapped = self._library.from_dlpack(result)
        return wrapped if self._axes is None else wrapped.transpose(self._axes)

    def done(self) -> None:
        if self._is_shared:
            self.device.synchronize()

    def target(self, layout: DataLayout, rank: int) -> GCTensor:
        if type(self._tensor).__module__.startswith("jax"):
            raise ArgumentError("out is a JAX array, which is read-only; drop out")
        if any(
            size > 1 and not step for size, step in zip(self.shape, self._memory.strides_bytes, strict=True)
        ):
            raise ArgumentError("out is broadcast, so its elements overlap; pass a copy of it")
        return self.read(layout) if self._is_shared else self._bridge.tensor_for_gl(self._info(layout))

    def commit(self, target: GCTensor) -> None:
        with self._bridge.block():
            self.device.synchronize()
            if not self._is_shared:
                self._copy(target, inwards=False)
                self._bridge.share(target).cuda_epoch = self._bridge.epoch

    @property
    def _is_shared(self) -> bool:
        return self._memory.address in self._bridge.buffers and self._memory.is_dense

    def _copy(self, tensor: GCTensor, inwards: bool) -> None:
        theirs, bridge = self._memory, self._bridge
        strides = dlpack.dense_strides(self.shape, self.data_type.size_bytes)
        ours = Strided(bridge.share(tensor).address, self.shape, strides, self.data_type, theirs.ordinal)
        if self._is_known and not theirs.is_dense:
            capsule = dlpack.export(ours.transposed(self._axes) if self._axes else ours, None)
            view = self._library.from_dlpack(capsule if self._is_torch else _Ready(capsule, ours.ordinal))
            dst, src = (view, self._tensor) if inwards else (self._tensor, view)
            dst[...] = src
            return
        cuda_driver.copy(*((ours, theirs) if inwards else (theirs, ours)), stream=self._stream)
        if not self._is_known:
            check(cu.cuStreamSynchronize(self._stream))


class _Ready:
    """A capsule that needs no ordering, for libraries that take only objects."""

    def __init__(self, capsule: Any, ordinal: int) -> None:
        self._capsule, self._ordinal = capsule, ordinal

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._ordinal
