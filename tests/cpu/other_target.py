"""Run as a module, in a process that compiles for another processor: a little of every routine."""

import numpy as np

from gcscale.core.pixel_formats import PIXEL_FORMATS
from gcscale.core.types import DataType
from tests.cpu import test_plans, test_shortcuts
from tests.cpu.plans import BT601, check, plain, plan_of

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for recipe in ("copy", "float", "q22", "shifted"):
        test_plans.test_every_arithmetic(rng, recipe)
    test_shortcuts.test_corners_stop_at_the_last_pixel_and_skip_zero_weights(rng)
    test_plans.test_short_rows_go_in_batches(rng, "float", "dense")
    for data_type, channels in ((DataType.F32, 1), (DataType.U8, 3)):
        check(rng, plan_of("float", (9, 2000), (30, 47), plain(data_type), antialias=False), channels)
    check(rng, plan_of("strict", (20, 700), (16, 30), plain(DataType.U8)), 1)
    test_plans.test_every_float16_survives_and_overflow_is_infinite()
    check(rng, plan_of("float", (20, 90), (30, 41), plain(DataType.F32)), 21)
    check(
        rng,
        plan_of("q22", (20, 90), (30, 41), plain(DataType.U8, pixel_format=PIXEL_FORMATS["nv12"], yuv=BT601)),
        3,
        dst="planar",
    )
