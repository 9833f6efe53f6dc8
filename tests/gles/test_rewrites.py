"""The host rewrites no buffer that a dispatch may still be reading."""

import numpy as np
import pytest

import gcscale
from gcscale.gles.device import get_device
from gcscale.gles.launch import GLLaunch
from gcscale.gles.memory import CopiedStaging, GLPool
from gcscale.gles.timeline import Timeline
from gcscale.gpu.memory import Staging
from tests.gles.limited import TINY, limited, watching
from tests.gles.support import assert_works, double, picture
from tests.gles.test_threads import interrupted_everywhere


@pytest.fixture
def rewrites(monkeypatch):
    """For each buffer that is rewritten, whether the host had waited for its last reader."""
    timeline, last_read, reached, found = get_device().timeline, {}, [0], []
    wait = Timeline.wait

    def note_reads(_, constants, buffers, **__):
        timeline.dirty = True
        last_read.update(dict.fromkeys([constants, *buffers[1:]], timeline.mark()))

    def note_write(buffer, *_):
        if buffer in last_read:
            found.append(last_read[buffer] <= max(reached))
        return buffer

    def noting_wait(self, mark, block=True):
        done = wait(self, mark, block)
        reached.append(mark * done)
        return done

    gcscale.synchronize()
    with get_device():
        get_device().memory.trim(0)  # or earlier tests' buffers would all be taken first
    monkeypatch.setattr(Timeline, "wait", noting_wait)
    for upload in (GLPool.upload_constants, GLPool.upload_briefly):
        monkeypatch.setattr(GLPool, upload.__name__, lambda *given, upload=upload: note_write(upload(*given)))
    with watching(GLLaunch, _run_steps=note_reads), watching(CopiedStaging, flush=note_write):
        yield found


def test_staging_that_is_copied_waits_for_its_tile(rng, rewrites):
    with limited(TINY):
        gcscale.resize(rng.integers(0, 256, (201, 333, 3), np.uint8), (12, 20), backend="gles")

    assert rewrites and all(rewrites)


def test_the_constants_of_new_boxes_wait_for_the_old_ones(rewrites):
    frame, pre = gcscale.to_device(np.zeros((90, 90, 3), np.uint8)), gcscale.Preprocess((8, 8))

    for left in range(60):
        pre(frame, [(left, 0, left + 20, 20)])
    gcscale.synchronize()

    assert rewrites and all(rewrites)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("place", [np.asarray, gcscale.to_device], ids=["host", "device"])
def test_staging_that_ctrl_c_leaves_behind_waits_for_its_commands(device, place):
    """A GPU may write it long after. It would by then hold the next call's source."""
    timeline, last_used, waits, array = device.timeline, {}, [], picture()

    def note(*buffers):
        timeline.dirty = True
        last_used.update({each: timeline.mark() for each in buffers if isinstance(each, Staging)})

    def check(_, buffer):
        if buffer in last_used:
            waits.append(buffer.mark >= last_used[buffer])

    assert_works()
    with (
        watching(GLLaunch, run=lambda _, buffers: note(*buffers)),
        watching(GLPool, copy=lambda _, src, __, dst, *___: note(src, dst), put=check),
    ):
        for _ in interrupted_everywhere(lambda: np.asarray(double(place(array)))):
            assert_works()

    assert waits and all(waits)
