"""All that touches the insides of numba or LLVM, and the arrays that kernels work on."""
