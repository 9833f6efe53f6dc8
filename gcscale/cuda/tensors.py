"""CUDA tensors of torch, CuPy, JAX and any other library that speaks DLPack, read and written in place."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.frame_list import FrameList
from gcscale.core.layout import shape_in
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType
from gcscale.core.view import View
from gcscale.cuda.device import CudaDevice, gpu_streams
from gcscale.cuda.memory import Address
from gcscale.cuda.torch_call import SKEW, make_torch_call, torch_stream_getter
from gcscale.cuda.torch_list import read_torch_list
from gcscale.gpu import dlpack, transfer
from gcscale.gpu.tensor import GCTensor
from gcscale.operands import kinds
from gcscale.operands.container import Container
from gcscale.operands.device import DeviceTensor
from gcscale.operands.host import repeats_elements

_LEGACY_STREAM = 1  # DLPack's name for stream 0


def open_cuda_tensor(tensor: Any, library: Any) -> "CudaTensor":
    """`library` is the module whose `from_dlpack` makes tensors of this kind, if there is one."""
    name = getattr(library, "__name__", "")
    if name == "torch":
        kinds.SIGNATURES[library.Tensor] = _torch_signature
        return TorchTensor(tensor)
    return {"cupy": CupyArray, "jax.numpy": JaxArray}.get(name, DLPackTensor)(tensor, library)


class CudaTensor(Container):
    tensor: Any
    device: CudaDevice
    _address: int
    _strides: tuple[int, ...]

    @property
    def strides(self) -> tuple[int, ...]:
        return self._strides

    @property
    def signature(self) -> Hashable:
        return type(self), self.shape, self.data_type, self._strides, self.device

    def operand(self, layout: DataLayout) -> Operand:
        address = self._address
        view = _view(address & SKEW, self.shape, self._strides, self.data_type, layout)
        return Operand((DevicePlane(Address(address & ~SKEW), view),), self.data_type, self.device)

    def writable(self, info: TensorInfo, layout: DataLayout) -> Operand:
        operand = super().writable(info, layout)
        if _repeats_elements(operand.planes[0].view):
            raise ArgumentError(
                f"out has strides {self._strides}, so its elements overlap; pass a copy of it"
            )
        return operand

    def finish(self) -> Any:
        return self.tensor

    def keep(self, layout: DataLayout) -> GCTensor:
        """A copy, as a GCTensor on the same GPU."""
        streams = gpu_streams(self.device.gpu)
        kept = GCTensor(TensorInfo(self.shape, self.data_type, layout), streams.own).allocate()
        transfer.copy_operand(self.operand(layout), kept.operand, streams.shared)
        return kept


class TorchTensor(CudaTensor):
    """Work goes on torch's current stream, and results come from its allocator."""

    def __init__(self, tensor: Any, device: CudaDevice | None = None) -> None:
        self.tensor, self._address = tensor, tensor.data_ptr()
        self.shape, self._strides, self.data_type = _describe_torch(
            tensor.shape, tensor.stride(), tensor.dtype
        )
        if device is None:
            ordinal = tensor.get_device()
            device = gpu_streams(ordinal).device(torch_stream_getter()(ordinal))
        self.device = device

    def data_ptr(self) -> int:
        """So that a call may be given either this or the tensor."""
        return self._address

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        return TorchTensor(self._allocator(info, layout)(), self.device)

    def read_alike(self, images: Sequence[Any], layout: DataLayout) -> Sequence[Operand] | None:
        table, device = read_torch_list(images, self.data_type.size_bytes, layout), self.device
        if table is None:
            return None
        return FrameList(table, lambda at: (TorchTensor(images[at], device) if at else self).operand(layout))

    def _allocator(self, info: TensorInfo, layout: DataLayout) -> Callable[[], Any]:
        return _torch_allocator(info.shape, info.data_type, info.data_layout, layout, self.tensor.device)

    def shortcut(
        self,
        general: Callable[[Any, Any], Any],
        prepare: Callable[[Any, Operand], Any],
        others: Sequence[Container] | None,
        out: Container | None,
        info: TensorInfo,
        layout: DataLayout,
        profiles: Sequence[object],
    ) -> Callable[[Any, Any], Any]:
        if any(type(each) is not TorchTensor for each in (out or self, *(others or ()))):
            return general
        src_bytes = _extent_bytes(self) if others is None else list(map(_extent_bytes, [self, *others]))
        return make_torch_call(
            general,
            lambda src, target: prepare(src, kinds.open_tensor(target).operand(layout)),
            self._allocator(info, layout),
            self.device.gpu,
            src_bytes,
            _extent_bytes(out),
            profiles,
        )


class DLPackTensor(CudaTensor):
    """Of a library whose streams are unknown. It is asked to order its work before ours, and ours is
    waited for."""

    def __init__(self, tensor: Any, library: Any) -> None:
        self.tensor, self._library = tensor, library
        self.device = self._find_device(tensor.__dlpack_device__()[1])
        self._capsule = tensor.__dlpack__(stream=self.device.stream or _LEGACY_STREAM)  # it keeps the memory
        self._address, self.shape, self._strides, self.data_type, _ = dlpack.describe(self._capsule)
        if any(each % self.data_type.size_bytes for each in (self._address, *self._strides)):
            raise ArgumentTypeError("the CUDA tensor's elements are not aligned; pass a copy of it")

    def _find_device(self, ordinal: int) -> CudaDevice:
        return gpu_streams(ordinal).awaited

    def describe(self, layout: DataLayout) -> TensorInfo:
        return TensorInfo(self.shape, self.data_type, layout)  # so its results are in C order

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        return _ExportedResult(GCTensor(info.clone(), gpu_streams(self.device.gpu).shared), self._library)


class CupyArray(DLPackTensor):
    """Work goes on CuPy's current stream, and results come from its allocator."""

    describe = Container.describe

    def _find_device(self, ordinal: int) -> CudaDevice:
        return gpu_streams(ordinal).device(self._library.cuda.get_current_stream(ordinal).ptr)

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        cupy, data_type = self._library, info.data_type.plain
        with self.tensor.device:
            memory = cupy.empty(info.shape, data_type.value).data
        strides = [step * data_type.size_bytes for step in _dense_steps(info, layout)]
        return CupyArray(cupy.ndarray(shape_in(layout, info), data_type.value, memory, strides), cupy)


class JaxArray(DLPackTensor):
    """Work goes on the stream on which JAX computes. Its allocator relies on that stream's order, so a source
    may be dropped or donated at once. A result is a new array, filled before anyone else has seen it."""

    def _find_device(self, ordinal: int) -> CudaDevice:
        stream = _find_jax_stream(self.tensor.device)
        return super()._find_device(ordinal) if stream is None else gpu_streams(ordinal).device(stream)

    def writable(self, info: TensorInfo, layout: DataLayout) -> Operand:
        raise ArgumentError("out is a JAX array, which is read-only; drop out")

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        made = self._library.empty(info.shape, info.data_type.plain.value, device=self.tensor.device)
        return JaxArray(made, self._library)

    def finish(self) -> Any:
        """JAX's transfers wait only for the event at which an array was defined. Donating it to a
        computation that does nothing defines it again, after our work."""
        self._capsule = None  # which would prevent that
        return _jax_identity()(self.tensor)


@cache
def _find_jax_stream(device: Any) -> int | None:
    """JAX shows it only to a kind of callback that older releases lack."""
    jax, streams = sys.modules["jax"], []
    try:
        callback = import_module("jax.experimental.buffer_callback").buffer_callback
    except ImportError:
        return None
    probe = jax.device_put(np.zeros(1, np.float32), device)
    callback(lambda context, *_: streams.append(context.stream), probe)(probe).block_until_ready()
    return int(streams[0])


@cache
def _jax_identity() -> Any:
    jax = sys.modules["jax"]
    return jax.jit(jax.lax.optimization_barrier, donate_argnums=0)  # a plain identity would be skipped


class _ExportedResult(DeviceTensor):
    """A library with no `from_dlpack` gets the GCTensor itself."""

    def __init__(self, tensor: GCTensor, library: Any) -> None:
        super().__init__(tensor)
        self._library = library

    def finish(self) -> Any:
        return self.tensor if self._library is None else self._library.from_dlpack(self.tensor)


def _torch_signature(tensor: Any) -> Hashable | None:
    try:
        if tensor.is_cuda and not (tensor.requires_grad or tensor.is_neg()):
            return tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device()
    except RuntimeError:  # it has no strides or no memory, which opening it will explain
        pass
    return None


@lru_cache(maxsize=1024)
def _torch_allocator(
    shape: tuple[int, ...], data_type: DataType, memory_layout: DataLayout, layout: DataLayout, device: Any
) -> Callable[[], Any]:
    torch, info = sys.modules["torch"], TensorInfo(shape, data_type.plain, memory_layout)
    shape, steps = shape_in(layout, info), _dense_steps(info, layout)
    dtype, empty = getattr(torch, info.data_type.value), torch.empty_strided
    # torch's generated code allocates with this, in half the time, but only on the current device.
    quick = device.type == "cuda" and getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
    ordinal, current_device = device.index, torch._C._cuda_getDevice

    def allocate() -> Any:
        if quick and current_device() == ordinal:
            return quick(shape, steps, dtype)
        return empty(shape, steps, dtype=dtype, device=device)

    return allocate


@lru_cache(maxsize=1024)
def _describe_torch(
    shape: Any, steps: tuple[int, ...], dtype: Any
) -> tuple[tuple[int, ...], tuple[int, ...], DataType]:
    """Its shape, its strides in bytes and its type."""
    data_type = _torch_data_type(dtype)
    return tuple(shape), tuple([step * data_type.size_bytes for step in steps]), data_type


@cache
def _torch_data_type(dtype: Any) -> DataType:
    return dlpack.data_type_named(str(dtype).removeprefix("torch."))


@lru_cache(maxsize=4096)
def _view(
    offset: int, shape: tuple[int, ...], strides: tuple[int, ...], data_type: DataType, layout: DataLayout
) -> View:
    order = (0, 1, 2, 3) if layout is DataLayout.NHWC else (0, 2, 3, 1)
    shape, strides = (1,) * (4 - len(shape)) + shape, (0,) * (4 - len(shape)) + strides
    return View.strided(
        offset, [shape[at] for at in order], [strides[at] for at in order], data_type.size_bytes
    )


@lru_cache(maxsize=256)
def _repeats_elements(view: View) -> bool:
    return all(view.shape) and repeats_elements(view.outline())


def _dense_steps(info: TensorInfo, layout: DataLayout) -> tuple[int, ...]:
    """In elements, for the axes of `layout`, of memory that lies as `info` says."""
    steps = dlpack.dense_strides(info.shape, 1)
    if layout is info.data_layout or len(steps) < 3:
        return steps
    *batch, first, second, third = steps
    return (*batch, third, first, second) if layout is DataLayout.NCHW else (*batch, second, third, first)


def _extent_bytes(tensor: Any) -> int:
    """torch's strides are never negative."""
    if tensor is None:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True))
    return int(last + tensor.data_type.size_bytes)
