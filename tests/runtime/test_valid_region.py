"""Every door reports where the picture lies in a GCTensor, and only undefined pixels are left unread."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gcscale
from gcscale import (
    BorderMode,
    DataType,
    GCScale,
    GCTensor,
    InterpolationPolicy,
    ScaleKernelInfo,
    TensorInfo,
    ValidRegion,
)

MIDDLE = ValidRegion((4, 4, 0, 0), (8, 8, 1, 1))  # of 16 by 16
WHOLE = ValidRegion((0, 0, 0, 0), (16, 16, 1, 1))


@pytest.fixture
def framed(rng):
    """8 by 8, of which the 4 by 4 in the middle are valid."""
    tensor = GCTensor(TensorInfo((8, 8), DataType.F32, valid_region=ValidRegion((2, 2), (4, 4))))
    tensor.write(np.pad(rng.random((4, 4), np.float32), 2, constant_values=np.nan))
    return tensor


def test_resize_and_gcscale_report_the_same_region(backend, framed):
    scale, dst = GCScale(), GCTensor(TensorInfo((16, 16), DataType.F32))
    scale.configure(framed, dst, ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.REPLICATE))
    scale.run()

    result = gcscale.resize(framed, (16, 16), like="acl", backend=backend)

    assert result.info.valid_region == dst.info.valid_region == MIDDLE
    np.testing.assert_allclose(result.numpy(), dst.numpy(), atol=1e-6, equal_nan=False)  # float32 sums


def test_out_takes_the_region_of_whatever_was_written_last(framed):
    out, plain = GCTensor(TensorInfo((16, 16), DataType.F32)), gcscale.to_device(np.ones((8, 8), np.float32))

    for src, region in [(framed, MIDDLE), (plain, WHOLE)] * 3:
        assert gcscale.resize(src, (16, 16), out=out).info.valid_region == region


@pytest.mark.parametrize("like", [None, "opencv"])
def test_a_letterbox_reports_its_picture_and_is_resized_with_its_padding(rng, like):
    frame = gcscale.to_device(rng.integers(0, 256, (8, 32, 3), np.uint8))
    pre = gcscale.Preprocess((16, 16), fit="letterbox", dtype="uint8", rescale=1, layout="NHWC")
    tensor, _ = pre(frame)

    result = gcscale.resize(tensor, (7, 9), like=like)

    assert tensor.info.valid_region == ValidRegion((0, 0, 6, 0), (3, 16, 4, 1))
    assert_array_equal(result.numpy(), gcscale.resize(tensor.numpy(), (7, 9), like=like, backend="gles"))
