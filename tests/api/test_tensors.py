"""torch, JAX, other DLPack tensors and GCTensors come back as what they were."""

import numpy as np
import pytest
import torch

import gcscale
from gcscale.operands.kinds import open_tensor
from tests import oracle

SIZE = (9, 14)


@pytest.fixture
def image(rng):
    return oracle.noise(rng, (17, 11, 3), "float32")


class Foreign:
    """Speaks DLPack and nothing else."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_torch_tensor_keeps_its_memory_format(backend, image, memory_format):
    tensor = (
        torch.from_numpy(np.stack([image] * 2)).permute(0, 3, 1, 2).contiguous(memory_format=memory_format)
    )

    actual = gcscale.resize(tensor, SIZE, layout="NCHW", backend=backend)

    assert open_tensor(tensor).array.ctypes.data == tensor.data_ptr()
    assert actual.is_contiguous(memory_format=memory_format)
    oracle.assert_close(actual[1].permute(1, 2, 0).numpy(), oracle.resize(image, SIZE))


def assert_bfloat16_close(actual, source):
    # Half a unit in the last of 8 significant bits, and float32's own error.
    np.testing.assert_allclose(actual, oracle.resize(source, SIZE), rtol=2**-8 + 1e-6)


def test_torch_bfloat16(backend, image):
    tensor = torch.from_numpy(image).bfloat16()
    gcscale.resize(tensor.view(torch.uint16), SIZE, backend="reference")  # the same bits, as integers

    actual = gcscale.resize(tensor, SIZE, backend=backend)

    assert actual.dtype == torch.bfloat16
    assert_bfloat16_close(actual.float().numpy(), tensor.float().numpy())


def test_a_torch_tensor_can_be_out(image):
    out = torch.zeros(*SIZE, 3)

    assert gcscale.resize(torch.from_numpy(image), SIZE, out=out, backend="reference") is out
    oracle.assert_close(out.numpy(), oracle.resize(image, SIZE))


def test_gradients_are_kept_unless_switched_off(image):
    tensor = torch.from_numpy(image).requires_grad_()

    assert gcscale.resize(tensor, SIZE, backend="reference").requires_grad
    with torch.no_grad():
        assert gcscale.resize(tensor, SIZE, backend="reference").grad_fn is None


@pytest.mark.parametrize(
    ("src", "out", "words"),
    [
        (torch.eye(4).to_sparse(), None, "dense"),
        (Foreign(np.zeros((4, 4)), device=(7, 0)), None, "CPU"),
        (torch.zeros(4, 4, dtype=torch.bfloat16), torch.zeros(SIZE, dtype=torch.uint16), "dtype"),
    ],
    ids=["sparse", "vulkan", "bits"],
)
def test_an_unusable_tensor_is_refused(src, out, words):
    with pytest.raises(gcscale.GCScaleError, match=words):
        gcscale.resize(src, SIZE, out=out)


def test_a_library_that_cannot_import_dlpack_gets_an_array(image):
    assert np.shares_memory(open_tensor(Foreign(image)).array, image)
    oracle.assert_close(gcscale.resize(Foreign(image), SIZE, backend="reference"), oracle.resize(image, SIZE))


def test_a_gctensor_stays_on_the_device(image, monkeypatch):
    monkeypatch.setenv("GCSCALE_BACKEND", "reference")
    tensor = gcscale.to_device(image.transpose(2, 0, 1), layout="CHW")

    with gcscale.profile() as profile:
        actual = gcscale.resize(tensor, SIZE)

    assert isinstance(actual, gcscale.GCTensor)
    assert [record.backend for record in profile.records] == ["gles"]
    oracle.assert_close(actual.numpy().transpose(1, 2, 0), oracle.resize(image, SIZE))


@pytest.mark.parametrize(("src_on_device", "out_on_device"), [(True, True), (True, False), (False, True)])
def test_either_side_may_be_a_gctensor(backend, image, src_on_device, out_on_device):
    src, out = image, np.zeros((*SIZE, 3), np.float32)
    src, out = (
        gcscale.to_device(src) if src_on_device else src,
        gcscale.to_device(out) if out_on_device else out,
    )

    assert gcscale.resize(src, SIZE, out=out, backend=backend) is out
    oracle.assert_close(out.numpy() if out_on_device else out, oracle.resize(image, SIZE))


def test_gctensors_of_one_shape_may_differ_in_padding(image):
    def padded(shape, padding):
        tensor = gcscale.GCTensor(
            gcscale.TensorInfo(shape, gcscale.DataType.F32, gcscale.DataLayout.NHWC, padding=padding)
        )
        tensor.allocate()
        return tensor

    for padding in ((0, 0, 0, 0), (1, 2, 3, 1)):
        src, out = padded(image.shape, padding), padded((*SIZE, 3), padding[::-1])
        src.write(image)

        oracle.assert_close(gcscale.resize(src, SIZE, out=out).numpy(), oracle.resize(image, SIZE))


def test_an_empty_batch_of_gctensors():
    actual = gcscale.resize(gcscale.to_device(np.empty((0, 4, 4, 3), np.uint8)), SIZE)

    assert actual.numpy().shape == (0, *SIZE, 3)


def test_misused_gctensors_are_refused(image):
    tensor = gcscale.to_device(image)

    with pytest.raises(gcscale.GCScaleError, match="overlaps"):
        gcscale.resize(tensor, image.shape[:2], out=tensor)
    with pytest.raises(gcscale.GCScaleError, match="to_device"):
        gcscale.resize(tensor, SIZE, layout="CHW")
    with pytest.raises(gcscale.GCScaleError, match="float64"):
        gcscale.resize(gcscale.to_device(image.astype(np.float64)), SIZE)
