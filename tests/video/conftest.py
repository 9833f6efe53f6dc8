import numpy as np
import pytest

import gcscale


class Place:
    """Where a test's tensors lie, and the backend that reads them there."""

    def __init__(self, name):
        self.name = name
        self.backend = {"gctensor": "gles", "torch-cuda": "cuda"}.get(name, name)

    def put(self, array):
        if self.name == "gctensor":
            return gcscale.to_device(np.atleast_2d(array), "NHWC" if array.ndim == 4 else None)
        if self.name == "torch-cuda":
            import torch

            return torch.from_numpy(np.array(array)).cuda()
        return array

    def get(self, tensor):
        if self.name == "torch-cuda":
            return tensor.cpu().numpy()
        return tensor.numpy() if self.name == "gctensor" else tensor


_ON_CUDA = [pytest.param(name, marks=pytest.mark.cuda) for name in ("cuda", "torch-cuda")]


@pytest.fixture(params=["reference", "cpu", "gles", "gctensor", *_ON_CUDA])
def place(request):
    return Place(request.param)
