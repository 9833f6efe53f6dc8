#!/usr/bin/env python3
"""`gcscale check`, from a checkout."""

import sys
from collections.abc import Sequence

from gcscale import cli


def main(argv: Sequence[str]) -> int:
    return cli.main(["check", *argv])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
