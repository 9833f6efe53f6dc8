"""Sharing device memory with CUDA and with a user's own GL context, and staging memory with the user."""
