#!/usr/bin/env python3
"""Time gcscale beside its peers, check every result, and write the tables in docs/performance.md."""

import sys

from bench.main import main

if __name__ == "__main__":
    sys.exit(main())
