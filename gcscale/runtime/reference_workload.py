"""The `reference` backend: the plan's definition, in NumPy."""

from collections.abc import Sequence

import numpy as np

from gcscale.core.plan import Plan
from gcscale.core.reference import run_items, run_plan
from gcscale.core.tensor_info import as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.runtime.workload import RaggedWorkload, Workload


class RefResizeWorkload(Workload):
    backend = "reference"
    variant = "numpy"

    def run(self, src: Array, dst: Array | None = None) -> Array:
        if dst is None:
            dst = np.empty(self.dst.shape, self.dst.data_type.dtype)
        run_plan(self.plan, as_nhwc(src, self.src.data_layout), as_nhwc(dst, self.dst.data_layout))
        return dst


class RefRaggedWorkload(RaggedWorkload):
    backend = "reference"
    variant = "numpy"

    def run(self, plan: Plan, frames: Sequence[Array], dst: Array, layout: DataLayout) -> None:
        run_items(plan, frames, as_nhwc(dst, layout))
