"""Machine code: compiling it, keeping it on disk, and loading it."""
