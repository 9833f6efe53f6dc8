"""`python -m gcscale`."""

import sys

from gcscale.cli import main

if __name__ == "__main__":
    sys.exit(main())
