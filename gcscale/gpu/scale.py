"""GCScale: a resize between two given tensors."""

from gcscale.core.errors import ArgumentError, check_kind
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.gles.launch import Launch
from gcscale.gpu.scale_kernel import GCScaleKernel, submit
from gcscale.gpu.tensor import GCTensor


class GCScale:
    """Borders are folded into the tables, so this is one kernel: there is no fill or shift pass."""

    validate = staticmethod(GCScaleKernel.validate)

    def __init__(self) -> None:
        self.kernel = GCScaleKernel()
        self._tensors: tuple[GCTensor, GCTensor] | None = None
        self._launch: Launch | None = None
        self._paddings: object = None  # that the launch is for; handing a tensor to CUDA changes its own

    def configure(self, src: GCTensor, dst: GCTensor, info: ScaleKernelInfo) -> None:
        """Compiles now if both tensors are allocated. Otherwise their padding may yet grow, so it waits."""
        check_kind("src", src, GCTensor)
        check_kind("dst", dst, GCTensor)
        self.kernel.configure(src, dst, info)
        self._tensors, self._launch = (src, dst), None
        if not (src.info.is_resizable or dst.info.is_resizable):
            self._prepared(src, dst)

    def run(self) -> None:
        """Queue the resize."""
        if self._tensors is None:
            raise ArgumentError("GCScale is not configured; call configure first")
        src, dst = self._tensors
        submit(self._prepared(src, dst), src, dst)

    def _prepared(self, src: GCTensor, dst: GCTensor) -> Launch:
        paddings = src.info.padding, dst.info.padding
        if self._launch is None or paddings != self._paddings:
            self._launch, self._paddings = self.kernel.prepare(src, dst), paddings
        return self._launch
