"""Large copies into and out of staging, on several threads."""

import numpy as np
import pytest

from gcscale.gpu import host_copy

VIEWS = {
    "whole": lambda array: array,
    "cropped": lambda array: array[:, 3:, 5:-2],
    "upside down": lambda array: array[:, ::-1],
    "channels reversed": lambda array: array[..., ::-1],
    "big-endian": lambda array: array.astype(">u2"),
    "broadcast": lambda array: np.broadcast_to(array[:, :1], array.shape),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_copy_is_whole_and_stays_in_its_place(rng, view):
    src = VIEWS[view](rng.integers(1, 60000, (2, 501, 613, 3), np.uint16))
    tight, padded = np.zeros(src.shape, np.uint16), np.zeros(np.add(src.shape, (0, 0, 7, 0)), np.uint16)

    host_copy.copy_array(tight, src)
    host_copy.copy_array(padded[:, :, :-7], src)

    assert np.array_equal(tight, src)
    assert np.array_equal(padded[:, :, :-7], src)
    assert not padded[:, :, -7:].any()
