"""What a plan's items mean, on cases worked by hand."""

import numpy as np

from gcscale.core.plan import Arithmetic, Item, Plan, Stages
from gcscale.core.reference import run_items, run_plan
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import identity
from gcscale.core.types import DataType

STAGES = Stages(DataType.U8, DataType.U8, fill=(9,))
FRAME = np.uint8([[1, 2, 3, 4], [5, 6, 7, 8]])[..., None]


def test_a_flip_mirrors_the_content_where_it_lies():
    tables = TableStore()
    x, y = (tables.add(TableBatch.of(identity(size))) for size in (3, 1))
    items = [Item(0, 1, x, y, src_left=1, left=2), Item(0, 0, x, y, src_top=1, flip=1)]
    dst = np.zeros((2, 1, 5, 1), np.uint8)

    run_items(Plan(tables, np.int32(items), Arithmetic(), STAGES), [[FRAME]], dst)

    assert dst[:, 0, :, 0].tolist() == [[7, 6, 5, 9, 9], [9, 9, 2, 3, 4]]


def test_a_uniform_plan_means_the_same_as_its_one_item():
    plan = Plan.of(identity(4), identity(1), Arithmetic(), STAGES, top=1, left=1, flip=True)
    whole, by_item = np.zeros((2, 1, 2, 5, 1), np.uint8)

    run_plan(plan, FRAME[None], whole)
    run_items(Plan(plan.tables, plan.items, plan.arithmetic, plan.stages), [[FRAME]], by_item)

    assert whole[0, ..., 0].tolist() == by_item[0, ..., 0].tolist() == [[9] * 5, [9, 4, 3, 2, 1]]
