"""Jobs for sizes that keep changing, as a data loader's do. Their tables are written by compiled rules."""

from array import array
from collections.abc import Callable, Hashable
from ctypes import addressof
from functools import cache, partial

from gcscale.core.convention import AxisRule, Recipe
from gcscale.core.plan import Arithmetic, Precision, Stages
from gcscale.core.rule import Rule
from gcscale.core.types import Array
from gcscale.cpu import pool
from gcscale.cpu.jit.loader import driver_function, routine
from gcscale.cpu.job import CpuJob, only_item
from gcscale.cpu.plan.arrays import describe_strided, extent
from gcscale.cpu.plan.tables import OwnedHeap, axis_record
from gcscale.cpu.records.planner import AxisRecord, JobRecord
from gcscale.cpu.records.rows import Part
from gcscale.support.cache import remembered

_MOST_SHARED_AXES, _MOST_SHARED_BYTES = 1 << 14, 32 << 20


class _SharedAxes(OwnedHeap):
    """A data set has few distinct lengths, however many sizes they make. When this is full it is replaced."""

    def __init__(self) -> None:
        super().__init__()
        # 0 for lengths that have come only once: new memory costs as much as writing a table again.
        self.addresses: dict[Hashable, int] = {}


_shared_axes = cache(_SharedAxes)


class CompiledRule:
    """A rule's tables, as the planner reads them. NumPy builds those that compiled code cannot."""

    def __init__(self, rule: AxisRule, compiles: bool) -> None:
        self._rule = rule
        # From the two lengths and a heap to the address of an `AxisRecord`, or to 0.
        self.expand: Callable[[int, int, int], int] = lambda *_: 0
        if compiles and isinstance(rule, Rule) and (traced := rule.trace()):
            self._constants = array("d", traced[1])
            code = routine("tables.written", *traced[0]), self._constants.buffer_info()[0]
            self.expand = partial(driver_function("expand"), *code)

    def find(self, src_size: int, size: int, heap: OwnedHeap, lasts: bool, owners: list[object]) -> int:
        """The address of an `AxisRecord`, which lives in `heap` or in what is added to `owners`. It is 0 for
        a table with a border value."""
        shared, key = _shared_axes(), (self, src_size, size)
        axis = None if lasts else shared.addresses.get(key)
        if axis is None:
            axis = self.expand(src_size, size, heap.address)
            shared.addresses.setdefault(key, 0)
        else:
            owners.append(shared)
            if axis:
                return axis
            axis = shared.addresses[key] = self.expand(src_size, size, shared.address)
        if len(shared.addresses) > _MOST_SHARED_AXES or shared.record.taken_bytes > _MOST_SHARED_BYTES:
            _shared_axes.cache_clear()
        if axis:
            return axis
        owners.append(record := axis_record(self._rule(src_size, size)))
        return 0 if record.outside else addressof(record)


@remembered
def _compiled_rule(rule: AxisRule, compiles: bool) -> CompiledRule:
    return CompiledRule(rule, compiles)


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
        # Only float64 would show that a compiled sine differs from NumPy's in its last bit.
        self._x, self._y = (_compiled_rule(rule, src.dtype != "f8") for rule in (recipe.x, recipe.y))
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
        x = self._x.find(width, columns, heap, lasts, owners)
        y = self._y.find(height, rows, heap, lasts, owners)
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
