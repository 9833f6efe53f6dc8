"""Resizing a user's moderngl textures and buffers, in the user's own GL context."""
