"""k-means on the CPU.

A search screens centres in float32 (`screen.py`) and settles close calls in float64 (`direct.py`).
`dense.py` tries every centre and `bounded.py` skips most; both give the same labels.
"""
