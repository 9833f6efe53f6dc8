"""NEScaleKernel and NEScale: Compute Library's CPU resize, on NumPy arrays."""

from dataclasses import dataclass, replace

import numpy as np

from gcscale.conventions.arm import source_positions
from gcscale.conventions.planner import check_scale, make_plan, validate_scale
from gcscale.core.errors import ArgumentError, ArgumentTypeError, BackendUnavailableError, Status
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import DIMENSION_OF, BorderSize, TensorInfo, ValidRegion
from gcscale.core.types import Array, BorderMode, DataLayout, InterpolationPolicy
from gcscale.core.valid_region import calculate_valid_region_scale
from gcscale.core.window import Window, output_window

try:
    from gcscale.cpu.job import Rectangle
    from gcscale.cpu.kernel import Kernel
    from gcscale.cpu.plan.stages import mixes_channels
except ModuleNotFoundError as error:
    raise BackendUnavailableError(
        "NEScale needs Numba; install the extra: pip install 'gcscale[cpu]'"
    ) from error


@dataclass(frozen=True)
class _Configuration:
    src: TensorInfo
    dst: TensorInfo
    info: ScaleKernelInfo
    plan: Plan
    kernel: Kernel
    window: Window
    arrays: tuple[Array, Array] | None  # that `configure` was given


class NEScaleKernel:
    """One resize. `run` takes any arrays of the configured shapes and type."""

    def __init__(self) -> None:
        self._configured: _Configuration | None = None

    @staticmethod
    def validate(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> Status:
        return validate_scale(src, dst, info)

    @staticmethod
    def border_size() -> BorderSize:
        """No padding is needed: borders are folded into the tables."""
        return BorderSize()

    def configure(
        self,
        src: TensorInfo | Array,
        dst: TensorInfo | Array,
        info: ScaleKernelInfo,
        layout: str | DataLayout | None = None,
    ) -> None:
        """Build the tables, and set the output's valid region. `layout` is that of arrays, as in `resize`."""
        arrays = (src, dst) if isinstance(src, np.ndarray) and isinstance(dst, np.ndarray) else None
        src, dst = _described(src, layout), _described(dst, layout)
        check_scale(src, dst, info)
        plan, undefined = make_plan(src, dst, info), info.border_mode is BorderMode.UNDEFINED
        dst.valid_region = calculate_valid_region_scale(
            src, dst, info.interpolation_policy, info.sampling_policy, undefined
        )
        window = output_window(dst, 1, mixes_channels(plan.stages))
        self._configured = _Configuration(
            src, dst, info, plan, Kernel(plan, src.data_layout, dst.data_layout), window, arrays
        )

    @property
    def window(self) -> Window:
        """All of the output."""
        return self._configuration.window.copy()

    @property
    def valid_region(self) -> ValidRegion:
        """The output's."""
        return self._configuration.dst.valid_region

    @property
    def offsets(self) -> Array | None:
        """For nearest and bilinear, int32 (height, width): the source column times the element size.

        That of bilinear is the left one of two, and may be -1.
        """
        it = self._configuration
        policy, before, after = it.info.interpolation_policy, it.src.axes, it.dst.axes
        grows = before.height <= after.height and before.width <= after.width
        nearest = policy is InterpolationPolicy.NEAREST_NEIGHBOR or (
            policy is InterpolationPolicy.AREA and grows
        )
        if not nearest and policy is not InterpolationPolicy.BILINEAR:
            return None
        positions = source_positions(it.info, before.width, after.width).astype(np.float64)
        columns = np.floor(positions + 0.5 * (nearest and it.info.align_corners)).astype(np.int32)
        return np.broadcast_to(columns * it.src.data_type.size_bytes, (after.height, after.width))

    @property
    def dx(self) -> Array | None:
        """For bilinear, float32 (height, width): the weight of the right column."""
        return self._fractions(2)

    @property
    def dy(self) -> Array | None:
        """For bilinear, float32 (height, width): the weight of the lower row."""
        return self._fractions(1)

    def _fractions(self, axis: int) -> Array | None:
        it = self._configuration
        if it.info.interpolation_policy is not InterpolationPolicy.BILINEAR:
            return None
        positions = source_positions(it.info, it.src.axes[axis], it.dst.axes[axis])
        return np.broadcast_to(np.expand_dims(positions - np.floor(positions), 2 - axis), it.dst.axes[1:3])

    def run(
        self, src: Array | Window | None = None, dst: Array | None = None, window: Window | None = None
    ) -> None:
        """Write the part of `dst` that `window` covers: by default, all of it. Safe from many threads.

        `run(window)` and `run()` use the arrays that `configure` was given.
        """
        it = self._configuration
        if dst is None and (src is None or isinstance(src, Window)):
            if it.arrays is None:
                raise ArgumentError("the kernel has no arrays; pass arrays to configure, or to run")
            window, (src, dst) = window if src is None else src, it.arrays
        src, dst = _checked(src, it.src, "src"), _checked(dst, it.dst, "dst")
        if not dst.flags.writeable or np.shares_memory(src, dst):
            raise ArgumentError("dst is read-only or overlaps src; pass a writable array with its own memory")
        area, at = None, DIMENSION_OF[it.dst.data_layout]
        if window is not None:
            it.window.check_subwindow(window)
            if window.is_empty:
                return
            area = Rectangle(*window[at.height][:2], *window[at.width][:2])
            whole = (at.height, at.width)
            cuts = tuple(
                slice(None) if d in whole else slice(*window[d][:2]) for d in reversed(range(dst.ndim))
            )
            src, dst = src[cuts], dst[cuts]
        for index in np.ndindex(dst.shape[:-4]):
            it.kernel.run(src[index], dst[index], area)

    @property
    def _configuration(self) -> _Configuration:
        if self._configured is None:
            raise ArgumentError("the kernel is not configured; call configure first")
        return self._configured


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
        before, after = src_info or _described(src, layout), dst_info or _described(dst, layout)
        arrays = _checked(src, before, "src"), _checked(dst, after, "dst")
        self.kernel.configure(before, after, info)
        self.kernel._configured = replace(self.kernel._configuration, arrays=arrays)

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


def _described(tensor: TensorInfo | Array, layout: str | DataLayout | None) -> TensorInfo:
    if isinstance(tensor, TensorInfo):
        return tensor
    array = _array(tensor, "a tensor")
    return TensorInfo(array.shape, parse_data_type(array.dtype), parse_layout(layout, array.shape))


def _array(value: object, role: str) -> Array:
    if not isinstance(value, np.ndarray):
        raise ArgumentTypeError(f"{role} is a {type(value).__name__}; pass a NumPy array")
    return np.asarray(value)


def _checked(value: object, info: TensorInfo, role: str) -> Array:
    array = _array(value, role)
    if array.shape != info.shape:
        raise ArgumentError(f"{role} has shape {array.shape}; it must be {info.shape}")
    if array.dtype != info.data_type.dtype or not array.flags.aligned:
        raise ArgumentTypeError(
            f"{role} has dtype {array.dtype}; the kernel works in place, so it must be aligned "
            f"{info.data_type.dtype} in native byte order. gcscale.resize takes any array"
        )
    return array
