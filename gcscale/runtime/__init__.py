"""The Resize layer and the workloads that run it on each backend."""
