"""NEScaleKernel: every resize on the CPU goes through it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from gcscale.conventions.planner import check_scale, make_plan, make_recipe, validate_scale
from gcscale.core.errors import ArgumentError, ArgumentTypeError, BackendUnavailableError, Status
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import DIMENSION_OF, BorderSize, TensorInfo, ValidRegion, as_nhwc
from gcscale.core.types import Array, BorderMode, DataLayout, InterpolationPolicy
from gcscale.core.valid_region import result_region
from gcscale.core.window import COLUMNS, ROWS, Window, output_window

try:
    from gcscale.cpu.job import CpuJob
    from gcscale.cpu.plan.arrays import list_samples
    from gcscale.cpu.plan.stages import mixes_channels, stores_patches
    from gcscale.cpu.records.base import address
    from gcscale.cpu.staging import StagedJob, staging_pays
except ModuleNotFoundError as error:
    raise BackendUnavailableError(
        "NEScale needs Numba; install the extra: pip install 'gcscale[cpu]'"
    ) from error

_KEPT_JOBS = 32


class NEScaleKernel:
    """One resize. `run` takes any arrays of the configured shapes and type."""

    arrays: tuple[Array, Array] | None = None  # for `run` with none of its own
    _configured: tuple[TensorInfo, TensorInfo, Plan] | None = None
    _info: ScaleKernelInfo | None = None
    _latest: CpuJob | StagedJob | str = "vector"  # of a job with items, which is large, only the name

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
        src, dst = describe_array(src, layout), describe_array(dst, layout)
        check_scale(src, dst, info)
        plan = make_plan(src, dst, info)
        dst.valid_region = result_region(src, dst, info, plan)
        self.configure_plan(src, dst, plan)
        self._info, self.arrays = info, arrays

    def configure_plan(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        """Take a plan that is already made, with items or without. This costs nothing."""
        self._configured, self._info, self.arrays = (src, dst, plan), None, None
        self._jobs: dict[Hashable, CpuJob | StagedJob] = {}

    @property
    def window(self) -> Window:
        """All of the output."""
        _, dst, plan = self._configuration
        return output_window(dst, 1, mixes_channels(plan.stages))

    @property
    def valid_region(self) -> ValidRegion:
        """The output's."""
        return self._configuration[1].valid_region

    @property
    def variant(self) -> str:
        """The methods of the latest job. They depend on the arrays' strides too."""
        return self._latest if isinstance(self._latest, str) else self._latest.variant

    def run(
        self, src: Array | Window | None = None, dst: Array | None = None, window: Window | None = None
    ) -> None:
        """Write the part of `dst` that `window` covers: by default, all of it. Safe from many threads.

        `run(window)` and `run()` use the arrays that `configure` was given.
        """
        src_info, dst_info, _ = self._configuration
        if dst is None and (src is None or isinstance(src, Window)):
            if self.arrays is None:
                raise ArgumentError("the kernel has no arrays; pass arrays to configure, or to run")
            window, (src, dst) = window if src is None else src, self.arrays
        src, dst = check_array(src, src_info, "src"), check_array(dst, dst_info, "dst")
        if not dst.flags.writeable or np.shares_memory(src, dst):
            raise ArgumentError("dst is read-only or overlaps src; pass a writable array with its own memory")
        layout, part = dst_info.data_layout, None
        if window is not None:
            self.window.check_subwindow(window)
            if window.is_empty:
                return
            # Images and channels are cut from the arrays. Rows and columns are left to the tables.
            at, cuts = DIMENSION_OF[layout], [slice(*window[d][:2]) for d in range(dst.ndim)]
            part = Window.of(range(1), range(*window[at.height]), range(*window[at.width]), range(1))
            cuts[at.height] = cuts[at.width] = slice(None)
            src, dst = src[tuple(cuts[::-1])], dst[tuple(cuts[::-1])]
        for index in np.ndindex(dst.shape[:-4]):
            source, target = as_nhwc(src[index], layout), as_nhwc(dst[index], layout)
            self.job(source, target, part).run(source, target)

    def run_operands(self, sources: Sequence[Operand], dst: Operand) -> None:
        """With no checks, on host planes that are aligned and in native byte order. Every plane of `dst`
        gets the same pixels."""
        arrays, plan = [source.planes[0] for source in sources], self._configuration[2]
        if (pixel_format := plan.stages.pixel_format) is not None:
            arrays = [list_samples(source.planes, pixel_format) for source in sources]
        repeats = dst.planes[1:] if stores_patches(plan, dst.planes[0]) else ()
        for target in dst.planes[:1] if repeats else dst.planes:
            if plan.uniform:
                job = self.job(arrays[0], target)
            else:
                job = CpuJob(plan, arrays, target, None, repeats)
                self._latest = job.variant
            job.run(arrays[0], target)

    def bind_views(
        self, source: Operand, target: Operand, arrays: Sequence[Array], dst: Array
    ) -> Callable[[Array, Sequence[int], Array], None]:
        """`run_operands` of a uniform plan, for any arrays that lie like `arrays` and the contiguous `dst`.
        It is given the first of the arrays, the addresses of them all, and the destination.

        `target` is any view of `dst`. `source` is a view of the one array with the same first element; or YUV
        planes, all in the one array or each in its own.
        """
        pixel_format, written = self._configuration[2].stages.pixel_format, target.planes[0]
        read = source.planes[0] if pixel_format is None else list_samples(source.planes, pixel_format)
        run, dst_offset = self.job(read, written).run, address(written) - address(dst)
        if pixel_format is None:
            return lambda src, _, dst: run(src, np.ndarray(1, np.uint8, dst, dst_offset))
        # Picks out, for each component's start, the address of the array that holds it.
        holders = np.zeros((3, 3, len(arrays)), np.int64)
        for index, component in enumerate(pixel_format.components):
            holders[index, 0, component.plane % len(arrays)] = 1
        offsets = read - holders @ list(map(address, arrays))
        return lambda _, starts, dst: run(
            offsets + holders @ starts, np.ndarray(1, np.uint8, dst, dst_offset)
        )

    def job(self, src: Array, dst: Array, window: Window | None = None) -> CpuJob | StagedJob:
        """The job of a uniform plan for (batch, height, width, channels) views that lie like these."""
        plan = self._configuration[2]
        steps = src[0, 0, :, 2].tobytes() if plan.stages.yuv else None  # see `list_samples`
        key = (src.shape, src.strides, dst.strides, window, steps)
        job = self._jobs.get(key)
        if job is None:
            if len(self._jobs) >= _KEPT_JOBS:
                self._jobs = {}
            staged = window is None and staging_pays(plan, src, dst)
            job = self._jobs[key] = StagedJob(plan, src, dst) if staged else CpuJob(plan, [src], dst, window)
        self._latest = job
        return job

    @property
    def offsets(self) -> Array | None:
        """For nearest and bilinear, int32 (height, width): the source column times the element size.

        That of bilinear is the left one of two, and may be -1.
        """
        if (positions := self._positions(COLUMNS)) is None:
            return None
        return np.floor(positions).astype(np.int32) * np.int32(self._configuration[0].data_type.size_bytes)

    @property
    def dx(self) -> Array | None:
        """For bilinear, float32 (height, width): the weight of the right column."""
        return self._fractions(COLUMNS)

    @property
    def dy(self) -> Array | None:
        """For bilinear, float32 (height, width): the weight of the lower row."""
        return self._fractions(ROWS)

    def _fractions(self, axis: int) -> Array | None:
        if self._info is None or self._info.interpolation_policy is not InterpolationPolicy.BILINEAR:
            return None
        positions = self._positions(axis)
        return None if positions is None else (positions - np.floor(positions)).astype(np.float32)

    def _positions(self, axis: int) -> Array | None:
        """Where an axis's table samples each output: the mean of its taps' places, by weight.

        Compute Library leaves the border out of its offsets, so this is the table with a constant border,
        whose taps beyond the edges are not folded in.
        """
        (src, dst, _), info = self._configuration, self._info
        if info is None:
            return None
        policy, before, after = info.interpolation_policy, src.axes, dst.axes
        grows = (
            policy is InterpolationPolicy.AREA
            and before.height <= after.height
            and before.width <= after.width
        )
        if not grows and policy not in (InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BILINEAR):
            return None
        whole = TensorInfo(src.shape, src.data_type, src.data_layout)
        recipe = make_recipe(whole, after[1:3], replace(info, border_mode=BorderMode.CONSTANT))
        table = (recipe.x if axis == COLUMNS else recipe.y)(before[axis], after[axis])
        totals = (table.weights * (table.starts[:, None] + np.arange(table.taps))).sum(axis=1)
        if table.outside is not None:
            totals += table.outside * np.where(
                np.arange(table.size) <= table.outside.argmin(), -1, before[axis]
            )
        positions = np.round(totals / table.unit, 9)  # float64's noise must not carry one over a whole number
        return np.broadcast_to(positions if axis == COLUMNS else positions[:, None], after[1:3])

    @property
    def _configuration(self) -> tuple[TensorInfo, TensorInfo, Plan]:
        if self._configured is None:
            raise ArgumentError("the kernel is not configured; call configure first")
        return self._configured


def describe_array(tensor: TensorInfo | Array, layout: str | DataLayout | None) -> TensorInfo:
    if isinstance(tensor, TensorInfo):
        return tensor
    array = _array(tensor, "a tensor")
    return TensorInfo(array.shape, parse_data_type(array.dtype), parse_layout(layout, array.shape))


def _array(value: object, role: str) -> Array:
    if not isinstance(value, np.ndarray):
        raise ArgumentTypeError(f"{role} is a {type(value).__name__}; pass a NumPy array")
    return np.asarray(value)


def check_array(value: object, info: TensorInfo, role: str) -> Array:
    array = _array(value, role)
    if array.shape != info.shape:
        raise ArgumentError(f"{role} has shape {array.shape}; it must be {info.shape}")
    if array.dtype != info.data_type.dtype or not array.flags.aligned:
        raise ArgumentTypeError(
            f"{role} has dtype {array.dtype}; the kernel works in place, so it must be aligned "
            f"{info.data_type.dtype} in native byte order. gcscale.resize takes any array"
        )
    return array
