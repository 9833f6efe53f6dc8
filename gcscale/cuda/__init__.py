"""The `cuda` driver: the same shaders, compiled by NVRTC and launched on the caller's stream."""
