"""Jobs to export, as settings and options of `gcscale export`. The tests and .ci/exports.py run them."""

import json

import numpy as np

import gcscale
from gcscale import cli

_DETECTOR = {"size": [64, 96], "fit": "letterbox", "source": "nv12", "like": "opencv"}
JOBS = {
    "detector": (_DETECTOR, "--frame 322x182"),
    "quantized": (
        _DETECTOR | {"dtype": "int8", "quantization": [1 / 255, -128], "layout": "NHWC"},
        "--frame 130x250",
    ),
    "classifier": (
        {
            "size": [56, 56],
            "fit": "center_crop",
            "short_side": 64,
            "like": "pillow",
            "mean": [0.4, 0.5, 0.6],
            "dtype": "float16",
        },
        "--frame 333x217",
    ),
    "bands": ({"size": [20, 30], "channels": 6, "mean": [1, 2, 3, 4, 5, 6]}, "--frame 61x47 --dtype uint16"),
    "patches": (
        {"size": [24, 24], "fit": "letterbox", "anchor": "top_left", "patches": {"size": 8, "count": 12}},
        "--frame 60x30",
    ),
    "pillow": ({"size": [37, 53], "filter": "lanczos", "like": "pillow"}, "--resize --frame 301x203"),
    "planes": ({"scale": 1.7, "layout": "CHW"}, "--resize --frame 31x23 --channels 5 --dtype float32"),
    "scratch": ({"size": [2, 3], "filter": "box", "like": "pillow"}, "--resize --frame 4000x40 --channels 1"),
}


def export(name, folder, *options):
    """Returns the manifest."""
    settings, own = JOBS[name]
    path = folder.with_suffix(".json")
    path.write_text(json.dumps(settings))
    assert cli.main(["export", str(path), "-o", str(folder), *own.split(), *options]) == 0
    return json.loads((folder / "manifest.json").read_text())


def other_frame(manifest):
    """One that the export has never seen."""
    shape, dtype = manifest["input"]["shape"], manifest["input"]["dtype"]
    return np.random.default_rng(7).integers(0, 100 if dtype == "float32" else 256, shape).astype(dtype)


def assert_is_librarys(manifest, frame, result, backend):
    output = manifest["output"]
    actual = np.frombuffer(result, output["dtype"]).reshape(output["shape"])
    if "resize" in manifest:
        expected = gcscale.resize(frame, **{"layout": "HWC"} | manifest["resize"], backend=backend)
    else:
        expected = gcscale.Preprocess(**manifest["preprocess"], backend=backend)(frame)[0]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=output["tolerance"], strict=True)
