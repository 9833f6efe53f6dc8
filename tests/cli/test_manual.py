import os
import re
import shutil

import numpy as np

from tests.cli.samples import noise, opened, picture
from tests.project.checkout import ROOT


def test_the_manuals_commands_run(command):
    picture(size=(400, 300)).save("photo.jpg")
    os.mkdir("photos")
    shutil.copy("photo.jpg", "photos/a.jpg")
    np.save("logits.npy", noise(21, 6, 8, dtype=np.float32))
    for words in re.findall(r"^gcscale (.*)", (ROOT / "docs/command-line.md").read_text(), re.MULTILINE):
        result = command(words)
        assert (result.status, result.err) == (0, ""), words
    assert [opened(name).size for name in ("small.jpg", "thumbs/a.webp", "train/a.jpg")] == [
        (320, 240),
        (171, 128),
        (224, 224),
    ]
    assert np.load("full.npy").shape == (21, 24, 32)
