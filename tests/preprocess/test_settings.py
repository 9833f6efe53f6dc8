"""`settings()` is a stored format: what an earlier release wrote must go on meaning the same."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import gcscale
from gcscale import DataLayout, Preprocess
from gcscale.conventions.pillow import Pillow
from tests.preprocess import chains
from tests.preprocess.chains import FLOAT32, MEAN, STD, noise, normalized

SAMPLE = Path(__file__).with_name("settings-v1.json")  # of transformers' DetrImageProcessorPil


def test_version_1_is_read(rng):
    stored, frame = json.loads(SAMPLE.read_text()), noise(rng, 30, 61, 3)

    pre = Preprocess(**stored)

    assert stored.items() <= pre.settings().items()
    made = pre.model_inputs(frame, return_tensors="np")
    assert_allclose(made["pixel_values"][0], normalized(chains.pillow_resize(frame, (656, 1333))), **FLOAT32)
    assert made["pixel_mask"].shape == (1, 656, 1333)


def test_it_needs_none_of_the_libraries():
    script = f"""
import json, sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "transformers", "timm"]))
import gcscale, numpy
pre = gcscale.Preprocess(**json.load(open({str(SAMPLE)!r})) | {{"backend": "reference", "scaling": []}})
print(*[type(each).__name__ for each in pre.model_inputs(numpy.zeros((4, 4, 3), "uint8")).values()])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.stdout.split() == ["ndarray", "ndarray"], done.stderr


def test_every_argument_is_stored_as_plain_json():
    pre = Preprocess(
        np.array([8, 9]),
        like=Pillow(release=10),
        filter=gcscale.InterpolationPolicy.BICUBIC,
        mean=torch.tensor(MEAN),
        std=np.float32(STD),
        dtype=torch.int8,
        quantization=gcscale.QuantizationInfo(0.02, -3),
        layout=DataLayout.NHWC,
    )

    stored = pre.settings()

    assert list(stored) == list(inspect.signature(Preprocess).parameters)
    assert json.loads(json.dumps(stored)) == stored == Preprocess(**stored).settings()
    picked = [stored[name] for name in ("like", "filter", "dtype", "quantization", "layout", "version")]
    assert picked == ["pillow-10", "bicubic", "int8", [0.02, -3], "NHWC", 1]


def test_changing_what_was_given_or_returned_changes_nothing():
    scaling = [{"rule": "within", "size": 8}]
    pre = Preprocess(None, scaling=scaling)

    scaling[0]["size"] = pre.settings()["scaling"][0]["size"] = 9

    assert pre.settings()["scaling"] == [{"rule": "within", "size": 8}]


def test_a_later_version_is_refused():
    with pytest.raises(gcscale.ArgumentError, match=r"version 2.*upgrade"):
        Preprocess(**json.loads(SAMPLE.read_text()) | {"version": 2})
