"""Exported folders, run with nothing but what docs/export.md says of them."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

import gcscale
from gcscale import cli
from gcscale.gles.device import get_device
from tests.project.checkout import ROOT, child_environment
from tests.project.exports import JOBS, assert_is_librarys, export, other_frame

STORED = ROOT / "tests/data/export-1"


def run_folder(folder, frame):
    manifest = json.loads((folder / "manifest.json").read_text())
    with get_device() as context, ExitStack() as stack:
        buffers = [
            context.buffer((folder / each["file"]).read_bytes() if each["file"] else b"\xff" * each["size"])
            for each in manifest["buffers"]
        ]
        programs = [context.compute_shader((folder / name).read_text()) for name in manifest["shaders"]]
        for each in buffers + programs:
            stack.callback(each.release)
        buffers[manifest["input"]["buffer"]].write(frame, offset=manifest["input"]["offset"])
        for dispatch in manifest["dispatches"]:
            for each in dispatch["bindings"]:
                buffer = buffers[each["buffer"]]
                assert each["offset"] % 256 == 0 and each["offset"] + each["size"] <= buffer.size
                bind = {"uniform": buffer.bind_to_uniform_block, "storage": buffer.bind_to_storage_buffer}
                bind[each["target"]](each["index"], offset=each["offset"], size=each["size"])
            programs[dispatch["shader"]].run(*dispatch["groups"])
            context.memory_barrier()
        output, result = manifest["output"], bytearray(manifest["output"]["size"])
        buffers[output["buffer"]].read_into(result, output["size"], output["offset"])
    return bytes(result)


def outline(value):
    """A manifest's keys, and the types of its values."""
    if isinstance(value, dict):
        return {key: outline(each) for key, each in value.items()}
    return [outline(value[0])] if isinstance(value, list) else type(value)


@pytest.mark.parametrize("name", JOBS)
def test_a_folder_gives_the_librarys_result(tmp_path, name):
    folder = tmp_path / name
    manifest = export(name, folder)
    given = np.fromfile(folder / "frame.bin", manifest["input"]["dtype"]).reshape(manifest["input"]["shape"])

    assert_is_librarys(manifest, given, (folder / "expected.bin").read_bytes(), "reference")
    for frame in (given, other_frame(manifest)):
        assert_is_librarys(manifest, frame, run_folder(folder, frame.tobytes()), "reference")
    assert name != "scratch" or len(manifest["buffers"]) > 3


def test_a_stored_folder_still_runs_and_new_ones_have_its_format(tmp_path):
    stored, fresh = json.loads((STORED / "manifest.json").read_text()), export("pillow", tmp_path / "new")
    assert fresh["version"] == stored["version"] == 1 and outline(fresh) == outline(stored)

    for folder, manifest in ((STORED, stored), (tmp_path / "new", fresh)):
        frame = (folder / "frame.bin").read_bytes()
        image = Image.frombytes("RGB", manifest["input"]["shape"][1::-1], frame)
        expected = image.resize(manifest["resize"]["size"][::-1], Image.Resampling.LANCZOS).tobytes()
        assert run_folder(folder, frame) == expected and manifest["output"]["tolerance"] == 0


def test_saved_settings_export_with_no_device_for_the_least_gpu(tmp_path):
    pre = gcscale.Preprocess((64, 64), fit="letterbox", source="bgr", like="opencv", backend="gles")
    (tmp_path / "pre.json").write_text(json.dumps(pre.settings()))
    environment = child_environment() | {"GCSCALE_EGL_LIBRARY": os.devnull, "GCSCALE_PROFILE": ""}
    command = [sys.executable, *["-m", "gcscale", "export", "pre.json", "--frame", "200x100", "-o", "out"]]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["profile"] == "minimum"
    assert manifest["placement"] == {"box": [0, 0, 200, 100], "scaled": [32, 64], "left": 0, "top": 16}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("{", "", "is not JSON"),
        ("[224, 224]", "", "must hold one object"),
        ('{"scale": 2}', "", "add --resize"),
        ('{"size": [8, 8], "source": "nv12"}', "--frame 33x20", "even"),
        ('{"size": [8, 8]}', "--frame 900000x900000", "1 GiB"),
        ('{"size": [8, 8], "layout": "NHWC"}', "--resize", "for one frame"),
    ],
)
def test_refusals_write_nothing(tmp_path, capsys, text, options, message):
    (tmp_path / "in.json").write_text(text)
    arguments = [str(tmp_path / "in.json"), "-o", str(tmp_path / "out"), "--frame", "20x20", *options.split()]
    assert cli.main(["export", *arguments]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_files_are_replaced_only_on_request(tmp_path, capsys):
    (folder := tmp_path / "out").mkdir()
    (folder / "frame.bin").write_text("mine")
    with pytest.raises(AssertionError):
        export("pillow", folder)
    assert "--overwrite" in capsys.readouterr().err and (folder / "frame.bin").read_text() == "mine"
    export("pillow", folder, "--overwrite")
