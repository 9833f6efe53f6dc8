"""GCKernelLibrary: compiled programs, cached by file and options."""

from collections import OrderedDict
from collections.abc import Iterable

import moderngl

from gcscale.core.errors import DeviceError
from gcscale.gles.device import Device, get_device
from gcscale.gpu.assembler import assemble, kernel_file

PROGRAM_CACHE_SIZE = 256


class GCKernel:
    """A linked compute program. It lives while the cache or a configured kernel holds it."""

    def __init__(self, device: Device, name: str, options: frozenset[str]) -> None:
        self.name, self.options, self._device = name, options, device
        source = assemble(kernel_file(name), options, device.limits.es_shaders)
        self.source = source.text
        with device as context:
            try:
                self.program = context.compute_shader(source.code)
            except moderngl.Error as error:
                device.check()  # a lost context or a lack of memory is the better reason
                raise DeviceError(f"kernel {name!r} does not build:\n{source.locate(str(error))}") from None

    def __del__(self) -> None:
        # Not weakref.finalize: its registry would hold the device, and through it this kernel, for ever.
        if hasattr(self, "program"):
            self._device.drop(self.program)


class GCKernelLibrary:
    """One for each device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._kernels: OrderedDict[tuple[str, frozenset[str]], GCKernel] = OrderedDict()
        self.compilations = 0

    @classmethod
    def get(cls, device: Device | None = None) -> "GCKernelLibrary":
        device = device or get_device()
        if device.library is None:
            with device.passive:
                device.library = device.library or cls(device)
        return device.library

    def is_resize(self, program: int) -> bool:
        """Whether a GL name is that of a cached resize kernel. Call it inside the device's block."""
        kernels = self._kernels.values()
        return any(kernel.program.glo == program and kernel.name.startswith("scale") for kernel in kernels)

    def create_kernel(self, name: str, options: Iterable[str] = ()) -> GCKernel:
        """The kernel `name`, built with a set of `#define` lines."""
        key = kernel_file(name), frozenset(options)
        with self._device.passive:
            kernel = self._kernels.get(key)
            if kernel is None:
                kernel = self._kernels[key] = GCKernel(self._device, name, key[1])
                self.compilations += 1
                if len(self._kernels) > PROGRAM_CACHE_SIZE:
                    self._kernels.popitem(last=False)
            self._kernels.move_to_end(key)
            return kernel
