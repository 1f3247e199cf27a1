"""Sharing a GPU with other programs: take what is free, wait for what is not, and give it back."""

import gc
import time
from typing import NamedTuple

from service.core.problems import Note, in_bytes, problem
from service.workers.common.devices import GpuCap
from service.workers.common.messages import Failure, Plan, Postponed
from service.workers.worker.cache import ResidentCache

# The CUDA context and compiled code take up to this much. If more is in use, other programs hold it.
_OWN_BYTES = 1 << 30
_OWN_SHARE = 0.05
# With less, the chunks would be too small to be worth the GPU.
_LEAST_BYTES = 64 << 20
# Free memory must change by this factor for a job that ran out to be tried again.
_RETRY_FACTOR = 1.1
# The longer a job has waited, the longer its backoff.
_BACKOFF_SHARE = 0.25
_MAX_BACKOFF = 60.0
_MAX_REMEMBERED = 10_000


class _Shortage(NamedTuple):
    available: int  # the bytes with which a job ran out
    since: float


class SharedGpu:
    """Lives in a GPU worker's process. CUDA is imported late, as CPU workers have no use for it."""

    def __init__(self, index: int, cap: GpuCap | None, cache_capacity: int) -> None:
        from gpu_kernels.backends import cuda

        self.backend = cuda.open_cuda(index)
        self.cache = ResidentCache(cache_capacity, self.backend.release_cached_memory)
        self._cap = cap.n_bytes if cap else None
        self._cap_setting = cap.setting if cap else None
        self._available = self._total = 0  # as last measured
        self._shortages: dict[int, _Shortage] = {}  # by `_identity`

    @staticmethod
    def is_full(error: BaseException) -> bool:
        from gpu_kernels.backends import cuda

        return cuda.is_device_full(error)

    @staticmethod
    def is_lost(error: BaseException) -> bool:
        from gpu_kernels.backends import cuda

        return cuda.is_device_lost(error)

    def has_room(self) -> bool:
        """Whether any job could run. This also sizes the chunks for the memory that is free now."""
        self._available, self._total = self.backend.fit_to_free_memory(self._cap)
        return self._available >= _LEAST_BYTES or not self._is_contended()

    def reason_to_wait(self, plan: Plan) -> Postponed | None:
        """None if the job should try with the memory that is free now."""
        if not self.has_room():
            return self._postponed(0)  # The worker waits instead.
        shortage = self._shortages.get(_identity(plan)) if self._is_contended() else None
        if shortage and self._available < _RETRY_FACTOR * shortage.available:
            return self._postponed((time.monotonic() - shortage.since) * _BACKOFF_SHARE + 1)
        return None

    def after_out_of_memory(self, plan: Plan) -> Postponed | Failure:
        planned_with = self._available
        self.release_memory()
        self.has_room()
        if self._is_contended():
            # Unless other programs took memory while it ran, in which case smaller chunks may do.
            if self._available * _RETRY_FACTOR > planned_with:
                if len(self._shortages) >= _MAX_REMEMBERED:
                    self._shortages.clear()
                self._shortages[_identity(plan)] = _Shortage(planned_with, time.monotonic())
            return self._postponed(1)
        if self._available > planned_with * _RETRY_FACTOR:  # Other programs have left meanwhile.
            return Postponed("It starts again, now that other programs have freed the GPU's memory.")
        is_capped = self._cap and self._cap < self._total
        source = f"{self._cap_setting} allows" if is_capped else "it has"
        limit = f"the {in_bytes(self._limit())} that {source}"
        detail = f'Even in chunks, this job needs more of the GPU than {limit}. Set "device" to "cpu".'
        return Failure(problem(507, "out_of_memory", detail))

    def notes(self) -> list[Note]:
        """For the job that has just run."""
        if not self._is_contended() or self._available > self._limit() / 2:
            return []
        message = (
            f"Other programs left {in_bytes(self._available)} of the GPU's {in_bytes(self._total)}, so this "
            "job kept to that, in smaller chunks where it had to. The answer is the same."
        )
        return [Note(code="gpu_shared", message=message)]

    def release_memory(self) -> None:
        self.cache.evict_all_but(None)
        gc.collect()  # Device arrays may be caught in cycles.
        self.backend.release_cached_memory()

    def _limit(self) -> int:
        return min(self._total, self._cap or self._total)

    def _is_contended(self) -> bool:
        """Whether a job would have more room if other programs left."""
        elsewhere = self._total - self._available
        return self._available < self._limit() and elsewhere > max(_OWN_BYTES, _OWN_SHARE * self._total)

    def _postponed(self, seconds: float) -> Postponed:
        reason = (
            f"Other programs hold the GPU's memory, and leave {in_bytes(self._available)} of "
            f'{in_bytes(self._total)}. It starts when there is room; with "device": "cpu" it would not wait.'
        )
        return Postponed(reason, min(seconds, _MAX_BACKOFF))


def _identity(plan: Plan) -> int:
    return hash((plan.data_key, plan.spec.model_dump_json()))
