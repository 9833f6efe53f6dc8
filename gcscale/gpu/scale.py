"""GCScale: a resize between two given tensors."""

from gcscale.core.errors import ArgumentError, check_kind
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.gpu.scale_kernel import GCScaleKernel
from gcscale.gpu.tensor import GCTensor


class GCScale:
    """Borders are folded into the tables, so this is one kernel: there is no fill or shift pass."""

    validate = staticmethod(GCScaleKernel.validate)

    def __init__(self) -> None:
        self.kernel = GCScaleKernel()
        self._tensors: tuple[GCTensor, GCTensor] | None = None

    def configure(self, src: GCTensor, dst: GCTensor, info: ScaleKernelInfo) -> None:
        """Compiles now if both tensors are allocated. Otherwise their padding may yet grow, so it waits."""
        check_kind("src", src, GCTensor)
        check_kind("dst", dst, GCTensor)
        self.kernel.configure(src, dst, info)
        self._tensors = src, dst
        if not (src.info.is_resizable or dst.info.is_resizable):
            self.kernel.prepare(src.device, src.view(), dst.view(), repeats=not src.device.general_runs)

    def run(self) -> None:
        """Queue the resize."""
        if self._tensors is None:
            raise ArgumentError("GCScale is not configured; call configure first")
        self.kernel.run(*self._tensors)
