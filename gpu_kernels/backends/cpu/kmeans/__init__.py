"""k-means on the CPU.

`search.py` screens centres in float32 (`../screen.py`), skips those that `elkan_bounds.py` rules out, and
settles close calls in float64 (`direct.py`). `sums.py` and `medians.py` then find the new centres, and
`targets.py` hands them to the search.
"""
