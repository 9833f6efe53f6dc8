"""The `reference` backend: the plan's definition, in NumPy."""

from collections.abc import Sequence

from gcscale.core.operand import Operand
from gcscale.core.reference import run_items, run_plan
from gcscale.runtime.workload import Workload


class RefResizeWorkload(Workload):
    backend = "reference"
    variant = "numpy"

    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        if self.plan.uniform:
            src, *chroma = sources[0].planes
            run_plan(self.plan, src, dst.planes[0], chroma)
        else:
            frames = [planes for source in sources for planes in zip(*source.planes, strict=True)]
            for plane in dst.planes:
                run_items(self.plan, frames, plane)
