"""Row routines, written as generic LLVM vector code. Each is compiled for one small `spec`."""
