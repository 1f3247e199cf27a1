"""The CUDA backend. Importing it needs no CuPy and touches no device."""
