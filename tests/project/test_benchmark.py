"""The benchmark's own workings, on tiny pictures. No time is asserted."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import gcscale

sys.path.insert(0, str(Path(__file__).parents[2] / "tools"))
from bench import main, report, timing
from bench.results import Results, merge
from bench.rows import Row


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["benchmark.py", *map(str, arguments)])
    return main.main()


def test_rows_are_measured_beside_their_peers_and_saved(monkeypatch, tmp_path):
    path = tmp_path / "results.json"
    arguments = (
        "gpu",
        "cpu",
        "preprocess-cpu",
        "--rows",
        "G8|C3|P1",
        "--shrink",
        16,
        "--without",
        "CUDA|NPP",
    )

    assert run(monkeypatch, *arguments, "--json", path) == 0

    rows = {row["name"]: row for row in json.loads(path.read_text())["rows"]}
    assert list(rows) == ["G8", "C3", "P1"]
    assert "OpenCV" in rows["C3"]["peers"] and "Pillow" not in rows["C3"]["peers"]  # it always antialiases
    assert (list(rows["P1"]["peers"]), rows["P1"]["notes"]) == (["OpenCV + NumPy"], {})


def test_a_wrong_result_fails_the_run(monkeypatch, capsys):
    monkeypatch.setattr(gcscale, "resize", lambda *arguments, **options: None)

    assert run(monkeypatch, "cpu", "--rows", "C3", "--shrink", 16, "--without", ".") == 1
    assert "FAILED: off by" in capsys.readouterr().out


def test_peers_that_fail_or_do_another_job_are_left_out():
    expected, row = np.full((4, 4, 1), 200), Row("work")
    peers = {
        "missing": lambda: __import__("no_such_resizer"),
        "raises": lambda: timing.Call(lambda: 1 / 0),
        "blank": lambda: timing.Call(lambda: expected * 0, np.asarray),
        "right": lambda: timing.Call(lambda: expected, np.asarray),
    }

    timing.time_peers(row, peers, timing.Options(block_s=1e-4), expected, 256)

    assert (list(row.peers), list(row.notes)) == (["right"], ["missing", "raises", "blank"])


@pytest.mark.parametrize(("ours", "shown"), [(1e-3, "| peer | 2.00 ms | 2.00 |"), (8e-3, "| **0.25** |")])
def test_the_report_shows_the_latest_result_whether_won_or_lost(tmp_path, ours, shown):
    def results(seconds):
        return Results(
            "a CPU",
            "a GPU",
            "3.1",
            rows=[Row("w", seconds, {"peer": 2e-3}, None, 2e-3, section="cpu", name="C1")],
        )

    page, untouched = tmp_path / "page.md", "<!-- benchmark gpu -->\nkept\n<!-- /benchmark -->\n"
    page.write_text(f"Prose.\n<!-- benchmark cpu:C[12] -->\nstale\n<!-- /benchmark -->\n{untouched}")

    report.update_page(page, merge([results(5.0), results(ours)]))

    text = page.read_text()
    assert text.startswith("Prose.\n") and text.endswith(untouched)
    assert shown in text and text.count("| w |") == 1 and "stale" not in text
