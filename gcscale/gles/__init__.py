"""The OpenGL ES backend: the only code that touches GL."""
