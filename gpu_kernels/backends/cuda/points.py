"""The `Points` of `interface.py`: each method hands the rows to the launcher that does the work."""

from collections.abc import Sequence
from functools import cached_property

from gpu_kernels.backends.cuda.rows import DeviceRows
from gpu_kernels.backends.cuda.summary import summarize
from gpu_kernels.backends.interface import CenterRule, Lloyd, Seeder, Summary
from gpu_kernels.common import Array
from gpu_kernels.metrics import Fold


class CudaPoints(DeviceRows):
    @cached_property
    def summary(self) -> Summary:
        return summarize(self)

    def seeder(self, fold: Fold, first_rows: Array) -> Seeder:
        from gpu_kernels.backends.cuda.kmeans import start_seeder

        return start_seeder(self, fold, first_rows)

    def lloyd(self, rule: CenterRule, starts: Sequence[Array]) -> Lloyd:
        from gpu_kernels.backends.cuda.kmeans import start_lloyd

        return start_lloyd(self, rule, starts)
