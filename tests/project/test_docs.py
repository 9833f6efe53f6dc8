"""Every Python example in the manual runs, and every link in it leads somewhere."""

import ctypes.util
import re
import subprocess
import sys
import textwrap

import pytest

from tests.project.checkout import ROOT, child_environment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"(?P<cuda><!-- needs: cuda -->\s*?\n)?^ *```python\b[^\n]*\n(?P<code>.*?)^ *```",
    re.MULTILINE | re.DOTALL,
)


def has_cuda():
    if ctypes.util.find_library("cuda") is None:
        return False
    import torch

    return torch.cuda.is_available()


def script_of(page, cuda):
    """The page's examples, each on the lines where it stands, so that a traceback points into the page."""
    script = ""
    for block in BLOCK.finditer(page):
        if cuda or not block["cuda"]:
            script += "\n" * (page.count("\n", 0, block.start("code")) - script.count("\n"))
            script += textwrap.dedent(block["code"])
    return script


def test_examples_are_found_and_keep_their_lines():
    page = "Text\n```python\na\n```\n<!-- needs: cuda -->\n\n```python\nb\n```\n"
    page += "```sh\nx\n```\n  ```python\n  c\n  ```\n"
    for cuda, expected in ((False, {3: "a", 14: "c"}), (True, {3: "a", 8: "b", 14: "c"})):
        assert {n: line for n, line in enumerate(script_of(page, cuda).splitlines(), 1) if line} == expected


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    script = tmp_path / f"example_{page.stem}.py"
    script.write_text(script_of(page.read_text(), has_cuda()))
    command = [sys.executable, script]
    result = subprocess.run(
        command, cwd=tmp_path, env=child_environment(), capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, f"line numbers are those of {page}:\n{result.stderr}"


def test_links_lead_to_files():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(
            r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
        )
        if not (page.parent / target).exists()
    ]
    assert broken == []
