"""The GPU kernel, for any driver: GCScaleKernel, GCKernelLibrary, GCTensor and host transfers."""
