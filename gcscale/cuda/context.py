"""One GPU: its primary context, which torch, CuPy and JAX use too, and what all its streams share."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gcscale.cuda.api import check, cu
from gcscale.cuda.compiler import compile_kernel
from gcscale.gpu.device import DeviceInfo
from gcscale.gpu.plan.limits import Limits, with_profile

_RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


class LoadedKernel(NamedTuple):
    """A loaded kernel. It is never unloaded, since a CUDA graph may launch it at any later time."""

    handle: Any

    def release(self) -> None:
        pass


class Context:
    def __init__(self, ordinal: int) -> None:
        device = check(cu.cuDeviceGet(ordinal))
        self.ordinal, self.handle = ordinal, check(cu.cuDevicePrimaryCtxRetain(device))
        self.address = int(self.handle)
        self.orphans: deque[tuple[int, Any]] = deque()  # allocations that nothing holds, and how to free each
        self._functions: dict[tuple[str, frozenset[str]], LoadedKernel] = {}

        def attribute(name: str) -> int:
            which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(check(cu.cuDeviceGetAttribute(which, device)))

        self.architecture = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
        name = check(cu.cuDeviceGetName(256, device)).split(b"\0")[0].decode()
        major, minor = divmod(check(cu.cuDriverGetVersion()) // 10, 100)
        limits = with_profile(LIMITS, "cuda", name)
        self.info = DeviceInfo(f"cuda:{ordinal}", name, f"CUDA {major}.{minor}", False, limits)
        with self.current():
            self.own_stream = int(check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))

    def enter(self) -> Any:
        """Make it current, and let this thread allocate even while some stream is being captured."""
        check(cu.cuCtxPushCurrent(self.handle))
        return check(cu.cuThreadExchangeStreamCaptureMode(_RELAXED))

    def leave(self, entered: Any) -> None:
        cu.cuThreadExchangeStreamCaptureMode(entered)
        cu.cuCtxPopCurrent()

    @contextmanager
    def current(self) -> Iterator[None]:
        entered = self.enter()
        try:
            yield
        finally:
            self.leave(entered)

    def free_orphans(self) -> None:
        """Freeing waits for the whole GPU, so it is done only on the way to an allocation."""
        while self.orphans:
            address, free = self.orphans.popleft()
            free(address)

    def load(self, file: str, options: frozenset[str]) -> LoadedKernel:
        function = self._functions.get((file, options))
        if function is None:
            code = compile_kernel(file, options, self.architecture)
            with self.current():
                handle = check(cu.cuModuleGetFunction(check(cu.cuModuleLoadData(code)), b"run"))
            function = self._functions[file, options] = LoadedKernel(handle)
        return function


# Every GPU that NVRTC compiles these kernels for has at least these.
LIMITS = Limits(
    invocations=1024,
    shared_bytes=48 << 10,
    storage_block_bytes=2**31 - 256,  # shaders hold offsets in 32 bits
    bind_alignment_bytes=16,
    persistent_mapping=True,
    sized_integers=True,
    shuffles=True,
    exact_half_packing=True,
    barrier_orders_memory=True,
    subnormal_floats=True,
    prefetches=True,
    unrolled_taps=48,
    addresses=True,
)
