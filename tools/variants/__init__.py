"""Finding, checking and explaining the shader variants, with no GPU."""
