"""Any library's tensor becomes a `Container`, which gives kernels an `Operand` and makes results."""
