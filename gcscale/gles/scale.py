"""GCScale: a resize between two given tensors."""

from gcscale.core.errors import ArgumentError
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.gles.launch import Launch
from gcscale.gles.scale_kernel import GCScaleKernel
from gcscale.gles.tensor import GCTensor


class GCScale:
    """Borders are folded into the tables, so this is one kernel: there is no fill or shift pass."""

    validate = staticmethod(GCScaleKernel.validate)

    def __init__(self) -> None:
        self.kernel = GCScaleKernel()
        self._tensors: tuple[GCTensor, GCTensor] | None = None
        self._launch: Launch | None = None

    def configure(self, src: GCTensor, dst: GCTensor, info: ScaleKernelInfo) -> None:
        """Compiles now if both tensors are allocated. Otherwise their padding may yet grow, so it waits."""
        self.kernel.configure(src, dst, info)
        self._tensors = src, dst
        self._launch = (
            None if src.info.is_resizable or dst.info.is_resizable else self.kernel.prepare(src, dst)
        )

    def run(self) -> None:
        """Queue the resize."""
        if self._tensors is None:
            raise ArgumentError("GCScale is not configured; call configure first")
        src, dst = self._tensors
        launch = self._launch = self._launch or self.kernel.prepare(src, dst)
        launch.device.submit(launch, src.buffer, dst.buffer)
