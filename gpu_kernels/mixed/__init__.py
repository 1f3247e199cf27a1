"""Tables with mixed kinds of columns: Gower's dissimilarity, and the value difference metric (VDM).

    encoding = GowerEncoding.fit(table, ["interval", "nominal", "asymmetric"])
    found = distances(Matrix(encoding.encode(table), backend), DistancesOptions(encoding.metric))

A table is floats: NaN for a missing cell, levels as integer codes, a ratio column already logged, and
level r of an ordinal column's M as (r − 1) / (M − 1). An encoding's fields are plain arrays:
`np.savez(file, **vars(encoding))` stores it, and `GowerEncoding(**np.load(file))` brings it back.
"""

from gpu_kernels.mixed.gower import GowerEncoding, NoSharedColumnError
from gpu_kernels.mixed.tables import ColumnKind
from gpu_kernels.mixed.vdm import VdmEncoding

__all__ = ["ColumnKind", "GowerEncoding", "NoSharedColumnError", "VdmEncoding"]
