"""A real local cluster, with a device in each worker process."""

import dask.array
import numpy as np
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from gcscale import Preprocess
from tests.preprocess import chains, workers
from tests.preprocess.chains import FILTERED, MEAN, STD, normalized


def test_map_blocks_over_a_chunked_array(tmp_path):
    frames = np.stack([workers.frame(index) for index in range(11)])
    pre = Preprocess((24, 24), fit="letterbox", mean=MEAN, std=STD, backend="gles")
    chunked = dask.array.from_array(frames, chunks=(3, -1, -1, -1))
    tensors = chunked.map_blocks(
        workers.tensor_of, pre, chunks=(chunked.chunks[0], 3, 24, 24), meta=np.empty((0,) * 4, np.float32)
    )
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}

    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster):
        result = tensors.compute()

    expected = [normalized(chains.letterboxed(chains.unrounded_resize, frame, (24, 24))) for frame in frames]
    assert_allclose(result, expected, **FILTERED)
