"""GCKernelLibrary: compiled programs, cached by file and options."""

from collections.abc import Iterable, Iterator

from gcscale.gpu.assembler import assemble, kernel_file
from gcscale.gpu.device import Device, get_device
from gcscale.gpu.plan.variant import Variant
from gcscale.support.cache import BoundedCache

PROGRAM_CACHE_SIZE = 256


class GCKernel:
    """A compiled program. It lives while the cache or a configured kernel holds it."""

    def __init__(self, device: Device, name: str, options: frozenset[str]) -> None:
        self.name, self.options, self._device = name, options, device
        self.program = device.compile(kernel_file(name), options)

    @property
    def source(self) -> str:
        """As GLSL."""
        return assemble(kernel_file(self.name), self.options, self._device.limits.es_shaders).text

    def __del__(self) -> None:
        # Not weakref.finalize: its registry would hold the device, and through it this kernel, for ever.
        if hasattr(self, "program"):
            self._device.drop(self.program)


class GCKernelLibrary:
    """One for each device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._kernels: BoundedCache[tuple[str, frozenset[str]], GCKernel] = BoundedCache(PROGRAM_CACHE_SIZE)
        self._by_variant: dict[Variant, GCKernel] = {}  # emptied whenever the cache may have dropped one
        self.compilations = 0

    @classmethod
    def get(cls, device: Device | None = None) -> "GCKernelLibrary":
        device = device or get_device()
        if device.library is None:
            with device.passive:
                device.library = device.library or cls(device)
        library: GCKernelLibrary = device.library
        return library

    def __iter__(self) -> Iterator[GCKernel]:
        return iter(self._kernels.values())

    def kernel_for(self, variant: Variant) -> GCKernel:
        kernel = self._by_variant.get(variant)
        if kernel is None:
            kernel = self._by_variant[variant] = self.create_kernel(variant.kernel_name, variant.options)
        return kernel

    def create_kernel(self, name: str, options: Iterable[str] = ()) -> GCKernel:
        """The kernel `name`, built with a set of `#define` lines."""
        key = name, frozenset(options)
        kernel = self._kernels.get(key)
        if kernel is None:
            with self._device.passive:  # another thread may be compiling the same one
                kernel = self._kernels.get(key)
                if kernel is None:
                    kernel = self._kernels.put(key, GCKernel(self._device, *key))
                    self._by_variant.clear()
                    self.compilations += 1
        return kernel
