"""NEScale: Compute Library's CPU resize between two NumPy arrays."""

from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout
from gcscale.cpu.kernel import NEScaleKernel, check_array, describe_array


class NEScale:
    """A resize between two given arrays. There is no border to fill, so it is one kernel."""

    validate = staticmethod(NEScaleKernel.validate)

    def __init__(self) -> None:
        self.kernel = NEScaleKernel()

    def configure(
        self,
        src: Array,
        dst: Array,
        info: ScaleKernelInfo,
        layout: str | DataLayout | None = None,
        *,
        src_info: TensorInfo | None = None,
        dst_info: TensorInfo | None = None,
    ) -> None:
        """The infos say what an array cannot: quantisation, bfloat16, a valid region."""
        before, after = src_info or describe_array(src, layout), dst_info or describe_array(dst, layout)
        arrays = check_array(src, before, "src"), check_array(dst, after, "dst")
        self.kernel.configure(before, after, info)
        self.kernel.arrays = arrays

    @property
    def offsets(self) -> Array | None:
        return self.kernel.offsets

    @property
    def dx(self) -> Array | None:
        return self.kernel.dx

    @property
    def dy(self) -> Array | None:
        return self.kernel.dy

    def run(self) -> None:
        """Resize whatever the source array now holds."""
        self.kernel.run()
