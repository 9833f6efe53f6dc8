"""Results as Markdown tables and a chart.

A page asks for a section's table with the lines `<!-- benchmark:NAME -->` and `<!-- /benchmark -->`.
The name `machines` gives the hardware, versions and commands.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from .host_peers import library
from .results import Results
from .rows import Row, duration, mean_speedup
from .sections import SECTIONS

_MARKED = re.compile(r"(<!-- benchmark:([\w-]+) -->\n).*?(<!-- /benchmark -->)", re.DOTALL)
_CHARTED = ("gpu", "preprocess-gpu", "preprocess-upload", "cpu", "preprocess-cpu", "llvmpipe")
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


def update_page(page: Path, machines: list[Results]) -> list[str]:
    """Refill the marked tables that have results. Returns the sections that the page does not ask for."""
    blocks = {name: _section(name, machines) for name in SECTIONS} | {"machines": _machines(machines)}
    text = page.read_text("utf-8")
    asked = {match[2] for match in _MARKED.finditer(text)}
    page.write_text(
        _MARKED.sub(lambda m: f"{m[1]}{blocks[m[2]]}\n{m[3]}" if blocks.get(m[2]) else m[0], text), "utf-8"
    )
    return [name for name, block in blocks.items() if block and name not in asked]


def draw_chart(path: Path, machines: list[Results]) -> None:
    """A bar for each headline row: how many times quicker than the best peer."""
    groups = [
        (f"{SECTIONS[name].title}: {_hardware(name, machine)}", rows)
        for name in _CHARTED
        for machine in machines
        if (rows := [row for row in machine.rows if row.section == name and row.speedup])
    ]
    if not groups:
        return
    heights = [len(rows) + 0.5 for _, rows in groups]
    figure = library("matplotlib.figure").Figure(
        (8, 0.22 * sum(heights) + 0.35 * len(groups) + 0.6), layout="constrained"
    )
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    ratios = [row.speedup or 1 for _, rows in groups for row in rows]
    for panel, (title, rows) in zip(panels, groups, strict=True):
        for index, row in enumerate(rows):
            ratio = row.speedup or 1
            panel.barh(index, ratio - 1, left=1, color="#2a78b5" if ratio >= 1 else "#d1495b")
            panel.text(max(ratio, 1) * 1.03, index, f"{ratio:.2f}x {row.best_peer}", va="center", size=7)
        panel.set_yticks(range(len(rows)), [row.name for row in rows], size=8)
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


def _hardware(section: str, machine: Results) -> str:
    if section.endswith("cpu"):
        return machine.cpu
    return machine.device if SECTIONS[section].gpu else f"{machine.device}; {machine.cpu}"


def _machines(machines: list[Results]) -> str:
    lines = [
        (
            machine.cpu,
            f"{machine.device}, {machine.driver}",
            ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
            "<br>".join(f"`{command}`" for command in machine.commands),
        )
        for machine in machines
    ]
    return _table(("CPU", "GL device", "Versions", "Commands"), lines)


def _section(name: str, machines: list[Results]) -> str:
    parts = []
    for machine in machines:
        if rows := [row for row in machine.rows if row.section == name]:
            caption = f"{_hardware(name, machine)}: {summary(rows)}"
            if name.startswith("sweep"):
                rows, caption = worst_first(rows)[:WORST_ROWS], f"{caption} The worst rows:"
            header = ("Row", "Work", "gcscale", "Floor", "Peers, best first", "Speed-up", "Target", "Note")
            parts.append(f"{caption}\n\n{_table(header, map(_cells, rows))}")
    return "\n\n".join(parts)


def _cells(row: Row) -> tuple[str, ...]:
    ranked = sorted(row.peers, key=row.peers.__getitem__)
    speedup = row.speedup and (f"{row.speedup:.2f}" if row.speedup >= 1 else f"**{row.speedup:.2f}, slower**")
    verdict = row.verdict if row.overrun <= 1 else f"**{row.verdict}**"
    return (
        row.name,
        row.work,
        duration(row.ours),
        duration(row.floor) if row.floor else "",
        ", ".join(f"{peer} {duration(row.peers[peer])}" for peer in ranked[:4]),
        speedup or "",
        f"{duration(row.target)}, {verdict}" if row.target else verdict,
        row.fault or row.variant,
    )


def _table(header: tuple[str, ...], lines: Iterable[tuple[str, ...]]) -> str:
    """Columns that are empty throughout are left out."""
    columns = [column for column in zip(header, *lines, strict=True) if any(column[1:])]
    head, *body = ([cell.replace("|", "\\|") for cell in line] for line in zip(*columns, strict=True))
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *body])
