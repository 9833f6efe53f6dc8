"""A GL device and the CUDA device that is the same GPU: their shared buffers, and who waits for whom.

The host does the waiting. The GPU runs GL and CUDA in turn, and changing over costs far more than
waking the host. Shared semaphores would save little of that, and with one pending, any wait between
two CUDA streams spins away a whole time slice.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import get_ident
from typing import Any

import moderngl

from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.core.tensor_info import PaddingSize, TensorInfo
from gcscale.gles import device as devices
from gcscale.gles.device import Device
from gcscale.gles.interop import cuda_driver, dlpack
from gcscale.gles.interop.cuda_driver import check, cu
from gcscale.gles.interop.cuda_memory import Arena
from gcscale.gles.interop.dlpack import Strided
from gcscale.gles.interop.memory_objects import ordinal_of, uuid_of
from gcscale.gles.memory import Buffer, size_class
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.tensor import GCTensor, result_allocators

_INNER_BLOCK = nullcontext()


class SharedBuffer(Buffer):
    """A buffer that CUDA sees at `address`."""

    cuda_epoch: float = -1  # the bridge's epoch when CUDA last used it; infinite while a library has it

    def release(self) -> None:
        self.cuda_epoch = min(self.cuda_epoch, self.bridge.epoch)
        super().release()

    def destroy(self) -> None:
        with self.bridge.block():
            self.bridge.device.synchronize()
            cu.cuCtxSynchronize()
            self.bridge.arena.put(self._slot)
            del self.bridge.buffers[self.address]

    def _create(self) -> moderngl.Buffer:
        self.bridge = bridge_of(self.memory.device)
        self._slot = self.bridge.arena.take(self.size_bytes)
        self.address = self._slot.block.address + self._slot.offset + MARGIN_BYTES
        self.bridge.buffers[self.address] = self
        handle: moderngl.Buffer = self._slot.buffer
        return handle


class Bridge:
    def __init__(self, device: Device, ordinal: int) -> None:
        self.device, self.ordinal = device, ordinal
        self.buffers: dict[int, SharedBuffer] = {}  # by address
        self.epoch = 0  # how often GL has waited for CUDA
        self.gl_is_behind = False  # CUDA has work queued that the next GL command must wait for
        self._context = check(cu.cuDevicePrimaryCtxRetain(check(cu.cuDeviceGet(ordinal))))
        self._holder = 0  # the thread that is in a block
        with self.block(), device:
            self.stream = int(check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))  # our own
            self.arena = Arena(device, ordinal, self.stream)

    def block(self) -> AbstractContextManager[None]:
        """Locks the device and makes both contexts current."""
        return _INNER_BLOCK if self._holder == get_ident() else self._outer_block()

    @contextmanager
    def _outer_block(self) -> Iterator[None]:
        with self.device.passive:
            check(cu.cuCtxPushCurrent(self._context))
            try:
                self._holder = get_ident()
                yield
            finally:
                self._holder = 0
                cu.cuCtxPopCurrent()

    def catch_up(self) -> None:
        """Make GL wait for CUDA if it has to. A call's operands share one wait."""
        if self.gl_is_behind:
            self.gl_after_cuda()

    def gl_after_cuda(self) -> None:
        """Wait for every stream: a library cannot tell us which ones used a result before it dropped it."""
        with self.block():
            check(cu.cuCtxSynchronize())
            self.gl_is_behind, self.epoch = False, self.epoch + 1

    def tensor_for_gl(self, info: TensorInfo) -> GCTensor:
        """A new tensor that GL is about to write."""
        with self.block():
            tensor, buffer = self._take(info)
            if buffer.cuda_epoch >= self.epoch:
                self.gl_after_cuda()
        return tensor

    def tensor_for_cuda(self, info: TensorInfo) -> GCTensor:
        """A new tensor that CUDA is about to write. Call it, and queue that, in one block."""
        tensor = self.tensor_for_gl(info)
        self.device.synchronize()
        self.share(tensor).cuda_epoch, self.gl_is_behind = self.epoch, True
        return tensor

    def share(self, tensor: GCTensor) -> SharedBuffer:
        """The tensor's buffer. If CUDA cannot see it, the tensor moves, and loses its padding."""
        with self.block():
            buffer = tensor.unordered_buffer
            if isinstance(buffer, SharedBuffer):
                return buffer
            result_allocators[self.device] = self.tensor_for_gl  # so that later results need not move
            moved = self.tensor_for_gl(tensor.info.clone())
            if all(tensor.shape):
                self.device.memory.copy(buffer, 0, moved.buffer, 0, tensor.info.total_size_bytes)
            if any(tensor.info.padding):
                padded, info = moved, tensor.info.clone()
                info.padding = PaddingSize()
                moved = self.tensor_for_cuda(info)
                cuda_driver.copy(self.memory_of(moved), self.memory_of(padded), self.stream)
                self.gl_after_cuda()
            tensor.take_over(moved)
            return self.share(tensor)

    def memory_of(self, tensor: GCTensor) -> Strided:
        info, address = tensor.info, self.share(tensor).address
        first = address + info.offset_first_element_bytes
        return Strided(first, info.shape, info.array_strides_bytes, info.data_type.plain, self.ordinal)

    def export(
        self,
        tensor: GCTensor,
        max_version: tuple[int, int] | None = None,
        axes: tuple[int, ...] | None = None,
    ) -> Any:
        """A capsule over the tensor's own memory, which any stream may use at once."""
        with self.block():
            with self.device.passive:  # which runs what is queued; the GPU works while the capsule is made
                self.device.timeline.publish()
            memory = self.memory_of(tensor)
            self.share(tensor).cuda_epoch = math.inf
            self.order_every_use(tensor)
            capsule = dlpack.export(memory.transposed(axes) if axes else memory, tensor.lend(), max_version)
            self.catch_up()
            self.device.synchronize()
        return capsule

    def order_every_use(self, tensor: GCTensor) -> None:
        """For a tensor whose memory a CUDA library may use at any time."""
        tensor.before_use, tensor.after_use = self.gl_after_cuda, self.device.synchronize

    def _take(self, info: TensorInfo) -> tuple[GCTensor, SharedBuffer]:
        memory, size_bytes = self.device.memory, size_class(info.total_size_bytes)
        idle = memory._idle[SharedBuffer, size_bytes]
        buffer = memory._claim(next(reversed(idle))) if idle else memory._create(SharedBuffer, size_bytes)
        assert isinstance(buffer, SharedBuffer)
        tensor = GCTensor(info)
        tensor.attach(buffer)
        tensor.allocate_result = self.tensor_for_gl
        return tensor, buffer


_bridges: dict[Device, Bridge] = {}
_by_ordinal: dict[int, Bridge] = {}


def bridge_of(device: Device) -> Bridge:
    if device not in _bridges:
        with device.passive:
            if device not in _bridges:
                if (ordinal := ordinal_of(device)) is None:
                    raise BackendUnavailableError(
                        f"{device.info.renderer} cannot share memory with any CUDA device; "
                        "check CUDA_VISIBLE_DEVICES and GCSCALE_DEVICE, or copy with .numpy()"
                    )
                _bridges[device] = Bridge(device, ordinal)
    return _bridges[device]


def bridge_to(ordinal: int) -> Bridge:
    """GL and CUDA number their devices differently, so they are matched by UUID."""
    bridge = _by_ordinal.get(ordinal)
    if bridge is None or bridge.device.failure is not None:
        wanted = cuda_driver.uuids()[ordinal]
        device = next((each for each in _gl_devices() if _is_gpu(each, wanted)), None)
        if device is None:
            raise BackendUnavailableError(
                f"no GL device is the GPU cuda:{ordinal}; install NVIDIA's EGL driver (in a container, add "
                "'graphics' to NVIDIA_DRIVER_CAPABILITIES), or move the tensor to the CPU"
            )
        bridge = _by_ordinal[ordinal] = bridge_of(device)
    return bridge


def _is_gpu(device: Device, uuid: bytes) -> bool:
    with device.passive:
        return uuid_of(device) == uuid


def _gl_devices() -> Iterator[Device]:
    """Each is opened only if those before it were not the one."""
    yield devices.get_device()
    registry = devices._registry
    egl, displays = registry.displays()
    for display in displays:
        if not display.label.startswith("software"):
            with suppress(BackendUnavailableError, DeviceError):
                with registry.lock:
                    device = registry.open(egl, display)
                yield device
