"""Few taps in one go: when that beats two passes, and the records that `vector.corners` reads."""

import numpy as np

from gcscale.cpu.axis import Axis, Form
from gcscale.cpu.ends import Pixels
from gcscale.cpu.records import CACHE_LINE, Filter, Record, address

NAME = "corners"
# Two passes work on whole source rows. By taps, they lose from this many bytes of those for each output
# pixel, counting the driver's work on a row as `_ROW_BYTES`.
_EVEN_BYTES = {2: 18, 4: 140}
_ROW_BYTES = 500


def tap_counts(y_first: bool) -> tuple[int, ...]:
    """With four taps and the horizontal pass first, there is little to gain."""
    return (2, 4) if y_first else (2,)


def suits(x: Axis, y: Axis, y_first: bool, pixel_bytes: int) -> bool:
    if x.taps != y.taps or x.taps not in tap_counts(y_first) or y.read < y.size:
        return False
    if x.table.outside is not None or y.table.outside is not None or (x.first + x.span) * pixel_bytes >> 31:
        return False
    return y.read * (x.span * pixel_bytes + _ROW_BYTES) > _EVEN_BYTES[x.taps] * x.size * y.size


def across(axis: Axis, src: Pixels) -> Form:
    if (key := (NAME, src)) not in axis.forms:
        offsets = axis.starts * np.int32(src.pixel)
        weights = axis.table.weights.T.astype(np.float32, order="C").repeat(src.channels, 1)
        record = Filter(
            address(weights), outputs=axis.size, starts=address(offsets), inputs=axis.span, first=axis.first
        )
        cycles = axis.taps * (0.75 * axis.size + min(axis.span * src.pixel, axis.size * CACHE_LINE) / 32)
        axis.forms.setdefault(key, Form(Record(record, weights, offsets), cycles, 1, NAME))
    return axis.forms[key]


def down(axis: Axis) -> Form:
    if NAME not in axis.forms:
        record = Filter(address(axis.singles), rows=address(axis.starts))
        axis.forms.setdefault(NAME, Form(Record(record), 0, 1, NAME))
    return axis.forms[NAME]
