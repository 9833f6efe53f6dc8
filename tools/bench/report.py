"""Results as Markdown tables and a chart.

A page asks for a table with the lines `<!-- benchmark ROWS... -->` and `<!-- /benchmark -->`. Each of ROWS is
a section, or `section:PATTERN` for its rows whose names match. `machines` gives the hardware and versions.
The chart has the same rows as the page.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from .host_peers import library
from .results import Results
from .rows import Row, duration, mean_speedup

_MARKED = re.compile(r"(<!-- benchmark (.+) -->\n)(?s:.*?)(<!-- /benchmark -->)")
_HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)
WORST_ROWS = 10


def summary(rows: list[Row]) -> str:
    aimed, compared = [row for row in rows if row.target or row.fault], [row for row in rows if row.speedup]
    words = [f"{sum(row.overrun <= 1 for row in aimed)} of {len(aimed)} targets met"] * bool(aimed)
    if mean := mean_speedup(rows):
        behind = sum((row.speedup or 1) < 1 for row in compared)
        words.append(f"slower than the best peer on {behind} of {len(compared)} rows")
        words.append(f"geometric mean speed-up {mean:.2f}")
    return "; ".join(words) + "."


def worst_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row.overrun)


def update_page(page: Path, machines: list[Results]) -> None:
    """Refill the marked tables that have results."""

    def refill(match: re.Match[str]) -> str:
        if match[2] == "machines":
            return f"{match[1]}{_machines(machines)}\n{match[3]}"
        rows = _select(match[2], machines)
        header = ("Work", "gcscale", "Quickest peer", "Peer's time", "Speed-up")
        return f"{match[1]}{_table(header, map(_cells, rows))}\n{match[3]}" if rows else match[0]

    page.write_text(_MARKED.sub(refill, page.read_text("utf-8")), "utf-8")


def draw_chart(path: Path, page: Path, machines: list[Results]) -> None:
    """A panel for each of the page's tables, and a bar for each row: how many times quicker than the peer."""
    text = page.read_text("utf-8")
    groups = [
        (_HEADING.findall(text, 0, match.start())[-1], rows)
        for match in _MARKED.finditer(text)
        if (rows := [row for row in _select(match[2], machines) if row.speedup])
    ]
    if not groups:
        return
    heights = [len(rows) + 0.5 for _, rows in groups]
    figure = library("matplotlib.figure").Figure(
        (10, 0.2 * sum(heights) + 0.35 * len(groups) + 0.6), layout="constrained"
    )
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    ratios = [row.speedup or 1 for _, rows in groups for row in rows]
    for panel, (title, rows) in zip(panels, groups, strict=True):
        for index, row in enumerate(rows):
            ratio = row.speedup or 1
            panel.barh(index, ratio - 1, left=1, color="#2a78b5" if ratio >= 1 else "#d1495b")
            panel.text(max(ratio, 1) * 1.03, index, f"{ratio:.2f}x {row.best_peer}", va="center", size=7)
        panel.set_yticks(range(len(rows)), [row.work for row in rows], size=7)
        panel.set_title(title, loc="left", size=9)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xscale("log", base=2)
    panels[-1].set_xlim(min(*ratios, 0.6) / 1.2, max(*ratios, 2) * 5)
    panels[-1].xaxis.set_major_formatter("{x:g}")
    panels[-1].set_xlabel("the best peer's time over gcscale's (red: gcscale is slower)", size=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def _select(request: str, machines: list[Results]) -> list[Row]:
    wanted = [each.partition(":") for each in request.split()]
    return [
        row
        for section, _, pattern in wanted
        for machine in machines
        for row in machine.rows
        if row.section == section and re.fullmatch(pattern or ".*", row.name)
    ]


def _machines(machines: list[Results]) -> str:
    lines = [
        (
            machine.cpu,
            f"{machine.device}, {machine.driver}",
            ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
        )
        for machine in machines
    ]
    return _table(("CPU", "GL device", "Versions"), lines)


def _cells(row: Row) -> tuple[str, ...]:
    if row.fault:
        return row.work, f"**failed: {row.fault}**", "", "", ""
    speedup = row.speedup and (f"{row.speedup:.2f}" if row.speedup >= 1 else f"**{row.speedup:.2f}**")
    return (
        row.work,
        duration(row.ours),
        row.best_peer or "",
        duration(row.best) if row.best else "",
        speedup or "",
    )


def _table(header: tuple[str, ...], lines: Iterable[tuple[str, ...]]) -> str:
    """Columns that are empty throughout are left out."""
    columns = [column for column in zip(header, *lines, strict=True) if any(column[1:])]
    head, *body = ([cell.replace("|", "\\|") for cell in line] for line in zip(*columns, strict=True))
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *body])
