"""Calls on the CPU for host arrays that differ only in their sizes, made with no plan."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import empty, ndarray

from gcscale.calls.resizer import KEPT_REGIMES, Resizer
from gcscale.conventions.planner import choose_recipe, common_recipe
from gcscale.core.tensor_info import as_nhwc
from gcscale.core.types import Array, DataLayout, Size
from gcscale.core.validation import MAX_TENSOR_BYTES
from gcscale.operands.host import TO_CHANNELS_FIRST, HostArray
from gcscale.operands.kinds import open_tensor
from gcscale.runtime import bind
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.workload import Call

if TYPE_CHECKING:
    from gcscale.cpu.new_sizes import JobTemplate

_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up
LEAST_SIDE = 8  # a smaller image's planes may lie so near that they need other code


class NewSizes:
    """For one set of options and one kind of array. Only calls for a size that comes again are kept."""

    def __init__(self, resizer: Resizer, layout: DataLayout, memory_layout: DataLayout) -> None:
        self._resizer, self._layout, self._memory_layout = resizer, layout, memory_layout
        self._templates: dict[int, JobTemplate] = {}  # by regime
        self._common: JobTemplate | None = None  # one for every regime
        self._seen: set[Hashable] = set()

    def find(self, key: Hashable, size: Any, array: Array, view: Array, out: Any) -> Call | None:
        """`view` is `array` as (batch, height, width, channels). None for what needs a plan."""
        resizer, given_size, (batch, height, width, channels) = self._resizer, size, view.shape
        if size is None or resizer.info.scale:
            size = resizer.output_size(size, (height, width))
        (rows, columns), dtype, moves = size, array.dtype, self._layout is not self._memory_layout
        lengths = height, width, rows, columns
        longest = max(lengths)
        if min(lengths) < LEAST_SIDE or not 0 < batch * longest * longest * channels * 8 <= MAX_TENSOR_BYTES:
            return None  # a plan checks the limits
        whole = (batch, rows, columns, channels) if self._memory_layout is _NHWC else (batch, channels, *size)
        shape = whole[-array.ndim :]
        if out is not None and (moves or type(out) is not ndarray or not _is_plain(out, shape, dtype)):
            return None

        if len(seen := self._seen) > bind.cache.max_entries:
            seen.clear()
        is_repeated = lengths in seen
        seen.add(lengths)
        if is_repeated and abs(width - 2 * columns) < 2 and abs(height - 2 * rows) < 2:
            return None  # a plan has a shortcut for halving
        template = self._common or self._find_template(view, whole, size)
        if (job := template.create_job(view, rows, columns, is_repeated)) is None:
            return None
        run, general = job.checked_run(), None

        def call(src: Any, out: Any) -> Any:
            nonlocal general
            result, plain = empty(shape, dtype) if out is None else out, type(src) is ndarray
            may_run = not profiling and (out is None or out.flags.writeable)
            if may_run and run(src if plain else src.array, result):
                if moves:
                    result = result.transpose(TO_CHANNELS_FIRST[result.ndim])
                return result if plain or out is not None else src.wrap(result, src.data_type)
            general = general or self._bind(given_size, src, out)
            return general(src, out)

        return bind.cache.put(key, call, job.size_bytes) if is_repeated else call

    def _bind(self, size: Any, src: Any, out: Any) -> Call:
        """A call that can copy the arrays, be timed, or say what is wrong."""
        source, target, layout = open_tensor(src), None if out is None else HostArray(out), self._layout
        return self._resizer.bind(size, source.describe(layout), layout, source, target)[0]

    def _find_template(self, view: Array, dst_shape: tuple[int, ...], size: Size) -> "JobTemplate":
        resizer, layout = self._resizer, self._memory_layout
        regime = resizer.convention.regime(resizer.info, view.shape[1:3], size)
        if (template := self._templates.get(regime)) is None:
            from gcscale.cpu.new_sizes import JobTemplate  # it needs the `cpu` extra

            shape = view.shape if layout is _NHWC else view.transpose(0, 3, 1, 2).shape
            descriptions = resizer.describe(shape, layout), resizer.describe(dst_shape, layout, True)
            common = common_recipe(*descriptions, resizer.info)
            recipe = common or choose_recipe(*descriptions, resizer.info)
            template = JobTemplate(*recipe, view, as_nhwc(empty(dst_shape, view.dtype), layout))
            self._common = common and template
            if len(self._templates) < KEPT_REGIMES:
                self._templates[regime] = template
        return template


def _is_plain(out: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    return out.shape == shape and out.dtype == dtype and out.flags.c_contiguous
