"""How large a dataset may be, and the refusals past that."""

from dataclasses import dataclass

from gpu_kernels import InputError
from service.core.problems import in_bytes
from service.core.settings import Settings
from service.storage.disk_limits import DiskLimits

# Small files may have any compression ratio.
_ANY_RATIO_BYTES = 1 << 28


@dataclass(frozen=True)
class DatasetLimits:
    settings: Settings
    disk: DiskLimits
    memory: int
    threads: int

    def require_shape(self, n_rows: int, n_columns: int) -> None:
        if not n_rows or not n_columns:
            raise InputError("empty_data", f"The table has no {'columns' if n_rows else 'rows of data'}.")
        if n_columns > (limit := self.settings.max_columns):
            message = f"The table has {n_columns:,} columns; the limit is {limit:,} (JULEI_MAX_COLUMNS)."
            raise InputError("too_many_columns", message)
        self.require_cells(n_rows * n_columns)

    def require_cells(self, n_cells: int) -> None:
        if n_cells > (limit := self.settings.max_cells):
            message = f"The table has {n_cells:,} cells; the limit is {limit:,} (JULEI_MAX_CELLS)."
            raise InputError("too_many_cells", message)

    def require_inflatable(self, packed: int, inflated: int) -> None:
        if inflated > (limit := self.settings.max_inflated):
            cause = f"past the limit of {in_bytes(limit)} (JULEI_MAX_INFLATED)"
        elif inflated > max(_ANY_RATIO_BYTES, (ratio := self.settings.max_inflation_ratio) * packed):
            cause = f"to over {ratio} times its size (JULEI_MAX_INFLATION_RATIO)"
        else:
            return
        raise InputError("inflates_too_far", f"The file inflates {cause}. Send it uncompressed.")

    def require_memory(self, needed: int) -> None:
        if needed > self.memory:
            raise InputError(
                "insufficient_memory",
                f"Reading this file needs about {in_bytes(needed)} of memory, and the server allows "
                f"{in_bytes(self.memory)} (JULEI_PARSE_MEMORY). Send it as .npy, which needs none.",
            )

    def require_disk(self, size: int, *, written: int = 0) -> None:
        self.disk.require(size, "This dataset", written=written)
