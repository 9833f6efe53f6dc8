import numpy as np
import pytest

from gcscale.core import reference
from gcscale.core.operand import Operand
from gcscale.core.plan import Item, Plan, Stages
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import DataLayout, DataType
from gcscale.runtime.cpu_workload import NeonResizeWorkload
from tests.cpu.plans import RECIPES, assert_agree, laid_out, noise, plain, table

NORMALISED = Stages(DataType.U8, DataType.F32, channel_order=(2, 1, 0), gain=(0.01, 0.02, 0.03), fill=(114,))


def run_on_cpu(plan, frames, dst):
    src_type, dst_type = plan.stages.src_type, plan.stages.dst_type
    infos = (
        TensorInfo(frames[0].shape, src_type, DataLayout.NHWC),
        TensorInfo(dst.shape, dst_type, DataLayout.NHWC),
    )
    NeonResizeWorkload(*infos, plan)(
        [Operand((frame[None],), src_type) for frame in frames], Operand((dst,), dst_type)
    )


@pytest.mark.parametrize(
    ("recipe", "stages", "layout"),
    [
        ("float", NORMALISED, DataLayout.NCHW),
        ("q22", plain(DataType.U8, fill=(1, 2, 3)), DataLayout.NHWC),
        ("copy", plain(DataType.U8), DataLayout.NHWC),
    ],
)
def test_crops_of_mixed_frames_while_the_store_grows(rng, recipe, stages, layout):
    frames = []
    for shape, kind in [((90, 260), "dense"), ((200, 70), "padded"), ((64, 64), "reversed")]:
        frames.append(laid_out((1, *shape, 3), np.uint8, kind)[0][0])
        frames[-1][...] = noise(rng, frames[-1].shape, DataType.U8)
    store = TableStore()

    for _ in range(3):
        items = []
        for slot in range(1, 20):  # slot 0 is not named, and must be left alone
            frame = int(rng.integers(3))
            src_size, size = rng.integers(1, frames[frame].shape[:2], endpoint=True), rng.integers(20, 41, 2)
            x, y = (
                store.add(TableBatch.of(table(recipe, int(src_size[at]), int(size[at])))) for at in (1, 0)
            )
            src_top, src_left = rng.integers(0, frames[frame].shape[:2] - src_size, endpoint=True)
            top, left = (40 - size) // 2
            items.append((frame, slot, x, y, src_left, src_top, left, top))
        plan = Plan(store, np.array([Item(*item) for item in items], np.int32), RECIPES[recipe][0], stages)
        shape = (20, 3, 40, 40) if layout is DataLayout.NCHW else (20, 40, 40, 3)
        actual, expected = np.ones((2, *shape), stages.dst_type.dtype)
        reference.run_items(plan, [[frame] for frame in frames], as_nhwc(expected, layout))

        run_on_cpu(plan, frames, as_nhwc(actual, layout))

        assert_agree(actual, expected, plan)


@pytest.mark.parametrize(("recipe", "border"), [("float", "constant"), ("q22", "exclude")])
def test_tables_of_any_width_in_one_batch(rng, recipe, border):
    tables = [table(recipe, inputs, 20, border=border) for inputs in (90, 30, 200, 41)]
    taps, inputs = max(each.taps for each in tables), np.cumsum([0] + [each.src_size for each in tables])
    starts, weights = [], np.zeros((80, taps), tables[0].weights.dtype)
    for each, origin in zip(tables, inputs, strict=False):
        for start, row in zip(each.starts, each.weights, strict=True):
            early = max(start + taps - each.src_size, 0)
            weights[len(starts), early : early + each.taps] = row
            starts.append(origin + start - early)
    outside = np.concatenate([each.outside for each in tables]) if border == "constant" else None
    store = TableStore()
    store.add(
        TableBatch(AxisTable(inputs[-1], np.int32(starts), weights, outside), np.arange(5) * 20, inputs)
    )
    items = np.int32([(0, slot, slot, 3 - slot, 0, 0, 1, 0, 0) for slot in range(4)])
    plan = Plan(store, items, RECIPES[recipe][0], plain(DataType.U8, fill=(9, 99, 199)))
    frame, (actual, expected) = noise(rng, (200, 200, 3), DataType.U8), np.ones((2, 4, 20, 22, 3), np.uint8)
    reference.run_items(plan, [[frame]], expected)

    run_on_cpu(plan, [frame], actual)

    assert_agree(actual, expected, plan)
