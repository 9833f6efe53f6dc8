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
            run_plan(self.plan, sources[0].planes[0], dst.planes[0])
        else:
            run_items(self.plan, [image for source in sources for image in source.planes[0]], dst.planes[0])
