from dataclasses import dataclass

import pytest

from gcscale.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Run `gcscale WORDS MORE...` in this process. WORDS is split at spaces."""

    def run(words, *more):
        try:
            status = main([*words.split(), *map(str, more)])
        except SystemExit as exit:
            status = exit.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def resize(command):
    """Files are handled alike on every backend, so most tests use the one that compiles nothing."""
    return lambda words, *more: command(f"resize --backend reference {words}", *more)


@pytest.fixture
def refused(resize, tmp_path):
    """Run a resize that must fail and write nothing; return its message."""

    def run(words, *more, status=1):
        before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        result = resize(words, *more)
        assert result.status == status, result.err
        assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
        return result.err

    return run
