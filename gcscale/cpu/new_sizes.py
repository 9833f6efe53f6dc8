"""Jobs for sizes that keep changing, as a data loader's do. Their tables are written by compiled rules."""

from array import array
from ctypes import addressof

from gcscale.core.convention import Recipe
from gcscale.core.plan import Arithmetic, Precision, Stages
from gcscale.core.types import Array
from gcscale.cpu import pool
from gcscale.cpu.job import CpuJob, only_item
from gcscale.cpu.plan.arrays import describe_strided, extent
from gcscale.cpu.plan.tables import OwnedHeap, compiled_rule
from gcscale.cpu.records.planner import AxisRecord, JobRecord
from gcscale.cpu.records.rows import Part


class JobTemplate:
    """All of a job but its sizes."""

    def __init__(
        self, recipe: Recipe, arithmetic: Arithmetic, stages: Stages, src: Array, dst: Array
    ) -> None:
        """For (batch, height, width, channels) views whose pixels and channels lie as in these. Their rows
        run along memory, and the destination is contiguous."""
        part, pipeline = describe_strided(arithmetic, stages, src, dst, 1, 0, False)
        self._pipelines, self._item, self._pixel_bytes = [pipeline], only_item(0, 0, False), part.dst_pixel
        self._planes = 1 if dst.flags.c_contiguous else dst.shape[3]
        self._x, self._y = (compiled_rule(rule, src.itemsize) for rule in (recipe.x, recipe.y))
        self._copies = arithmetic.precision is Precision.COPY
        job = JobRecord.struct(items=self._item.address, item_count=1, source_count=1, pool=pool.ADDRESS)
        job.src_item_bytes = job.dst_item_bytes = src.itemsize
        self._part, self._job = bytes(part), bytes(job)

    def create_job(self, src: Array, rows: int, columns: int, lasts: bool) -> CpuJob | None:
        """None for tables that need a plan. A job that `lasts` has tables of its own, since it would keep
        all the shared ones alive."""
        (images, height, width, _), heap = src.shape, OwnedHeap()
        job, part = JobRecord.struct.from_buffer_copy(self._job), Part.struct.from_buffer_copy(self._part)
        owners: list[object] = [self, heap, part]
        x = self._x.find((width, columns, 0, columns), heap, lasts, owners)
        y = self._y.find((height, rows, 0, rows), heap, lasts, owners)
        if not (x and y) or (lasts and not self._copies and AxisRecord.struct.from_address(x).taps == 1):
            return None  # `simplified` may do better with one tap
        owners.append(axes := array("q", (x, y)))
        job.bottom, job.right, job.heap = rows, columns, heap.address
        job.sources, job.axes = addressof(part), axes.buffer_info()[0]
        job.src_begin, job.src_end = _, part.src_end = extent(src)
        part.src_image, part.src_row, _, part.src_plane = _, _, _, part.src_channel = src.strides
        part.dst_row = row = columns * self._pixel_bytes
        part.dst_image = image = rows * row * self._planes
        if self._planes > 1:
            part.dst_plane = part.dst_channel = rows * row
        part.images, job.dst_end = images, images * image
        return CpuJob.of_record(job, self._pipelines, owners)
