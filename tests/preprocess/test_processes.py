"""Pickling, and torch's DataLoader."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader

from gcscale import Preprocess
from tests.preprocess import chains, workers
from tests.preprocess.chains import FILTERED, MEAN, STD, normalized


def make(backend):
    return Preprocess((24, 24), fit="letterbox", mean=MEAN, std=STD, backend=backend)


def test_a_used_object_and_its_placements_pickle(backend):
    pre, frame = make(backend), workers.frame(0)
    tensor, placements = pre(frame, [(1, 2, 30, 33)])
    pre(frame)

    twin, twin_placements = pickle.loads(pickle.dumps((pre, placements)))

    assert_array_equal(twin(frame, [(1, 2, 30, 33)])[0], tensor)
    assert twin_placements == placements


def test_no_backend_is_loaded_before_the_first_call():
    script = (
        "import pickle, sys, gcscale; pickle.loads(pickle.dumps(gcscale.Preprocess((8, 8), backend='gles')));"
        "assert not {'moderngl', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize(("start", "asked", "used"), [("spawn", "gles", "gles"), ("fork", "auto", "cpu")])
def test_data_loader_workers(start, asked, used, monkeypatch):
    monkeypatch.delenv("GCSCALE_BACKEND", raising=False)
    pre = make(asked)
    make("gles")(workers.frame(0))  # the parent has a device open, which a forked child must not touch
    pre(workers.frame(0))
    loader = DataLoader(workers.Dataset(pre), 3, num_workers=2, multiprocessing_context=start, timeout=120)

    tensors, processes, backends = (np.concatenate(column) for column in zip(*loader, strict=True))

    expected = [
        chains.letterboxed(chains.unrounded_resize, workers.frame(index), (24, 24)) for index in range(6)
    ]
    assert_allclose(tensors, list(map(normalized, expected)), **FILTERED)
    assert len(set(processes) - {os.getpid()}) == 2
    assert set(backends) == {used}
