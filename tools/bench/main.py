"""The command line of the benchmark."""

import argparse
import gc
import os
import re
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import report
from .resizes import has_gpu
from .results import Results, merge
from .rows import Row, describe
from .sections import SECTIONS
from .timing import Options

_DOCS = Path(__file__).parents[2] / "docs"
# Each library reads its own when it loads. cykooz.resizer has no AVX-512, and pic-scale has no switch.
_AVX2_ONLY = {
    "GCSCALE_CPU_LEVEL": "avx2",
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX,AVX512-CLX",
    "OPENCV_IPP": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def main() -> int:
    return _report(sys.argv[2:]) if sys.argv[1:2] == ["report"] else _run(sys.argv[1:])


def _run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        description="Time gcscale beside its peers and check each result. The status is 1 if one is wrong.",
        epilog="`%(prog)s report RESULTS.json ...` writes saved results into docs/performance.md.",
    )
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: those that suit this machine)")
    add("--rows", default="", metavar="PATTERN", help="only rows whose whole name matches, such as 'G[12]'")
    add("--without", default="", metavar="PATTERN", help="leave out these peers; '.' times gcscale alone")
    add("--compile", action="store_true", help="also time torch.compile, which takes a while for each row")
    add("--json", type=Path, metavar="FILE", help="save the results, after every row")
    add("--seed", type=int, default=0, help="of the sweep")
    add("--count", type=int, default=Options.count, help="rows of a sweep (default: %(default)s)")
    add("--budget", type=float, default=Options.budget_s, help="seconds after which a sweep starts no row")
    add("--shrink", type=int, default=1, metavar="N", help="divide sides and batches by N, to try things out")
    add("--avx2", action="store_true", help="switch AVX-512 off, for gcscale and for the peers")
    args = parser.parse_args(arguments)
    if args.avx2 and not _AVX2_ONLY.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | _AVX2_ONLY)
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    if args.shrink < 1:
        parser.error(f"--shrink {args.shrink} must be at least 1")
    options = Options(args.without, args.compile, args.shrink, args.seed, args.count, args.budget)
    names = args.sections or [name for name, section in SECTIONS.items() if section.gpu in (None, has_gpu())]

    results = Results.of_this_machine()
    shown = re.sub(r" --json[ =]('[^']*'|\S+)", "", f" {shlex.join(arguments)}")
    results.commands.append(f"python tools/benchmark.py{shown}".strip())
    print(f"{results.cpu}; {results.device}, {results.driver}", flush=True)
    for name in names:
        _run_section(name, args.rows, options, results, args.json)
    return int(any(row.fault for row in results.rows))


def _run_section(section: str, pattern: str, options: Options, results: Results, path: Path | None) -> None:
    print(f"\n== {section}: {SECTIONS[section].title}", flush=True)
    start, rows = time.monotonic(), []
    told: set[str] = set()
    for name, measure in SECTIONS[section].rows(options):
        if pattern and not re.fullmatch(pattern, name):
            continue
        row = _measured(measure)
        row.section, row.name = section, name
        if _AVX2_ONLY.items() <= os.environ.items():
            row.name, row.work = f"{name}-avx2", f"{row.work}, AVX2"
        rows.append(row)
        print(row.line(), flush=True)
        for peer, note in row.notes.items():
            if note not in told:
                print(f"      {peer} {note}", flush=True)
        told.update(row.notes.values())
        results.rows.append(row)
        if path:
            results.save(path)
    if section.startswith("sweep"):
        print(
            "-- worst first", *(row.line() for row in report.worst_first(rows)[: report.WORST_ROWS]), sep="\n"
        )
    print(f"-- {report.summary(rows)} ({time.monotonic() - start:.0f} s)", flush=True)


def _measured(measure: Callable[[], Row]) -> Row:
    try:
        return measure()
    except Exception as error:  # one broken row must not cost the others
        return Row("not measured", fault=describe(error))
    finally:
        gc.collect(1)  # frees a row's buffers before the next row asks for its own


def _report(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="benchmark.py report", description=report.__doc__)
    parser.add_argument(
        "results", nargs="+", type=Path, help="JSON from any machines; later rows replace earlier"
    )
    parser.add_argument("--page", type=Path, default=_DOCS / "performance.md")
    parser.add_argument("--chart", type=Path, default=_DOCS / "images" / "performance.png")
    args = parser.parse_args(arguments)
    if missing := [str(path) for path in (*args.results, args.page) if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    machines = merge(map(Results.load, args.results))
    report.update_page(args.page, machines)
    report.draw_chart(args.chart, args.page, machines)
    return 0
