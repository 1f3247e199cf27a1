"""Finding the GPUs, and choosing between them and the CPU."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gpu_kernels.algorithms.driver import CORE_RATE
from service.analyses.base import Arithmetic
from service.core import host
from service.core.pool import HelperDiedError, Pool
from service.core.problems import StartError, counted, in_bytes, listed
from service.core.settings import Settings

log = logging.getLogger(__name__)

DeviceKind = Literal["cpu", "gpu"]

# These two are estimates. The true crossover has not been measured.
_GPU_MIN_WORK = 2_000_000_000
# For copying and launching.
_GPU_OVERHEAD_SECONDS = 0.05

# Each search starts a process, so the backoff doubles from the first to the second.
_FIRST_BACKOFF, _MAX_BACKOFF = 2.0, 300.0

NO_DEVICE_YET = "NVIDIA's driver is installed and sees no GPU. Its kernel module may not have loaded yet."


class Gpu(NamedTuple):
    number: int
    name: str
    total_memory: int
    bus_id: str
    is_integrated: bool
    float32_rate: float
    float64_rate: float


class GpuCap(NamedTuple):
    """The most that a worker may hold on its GPU."""

    n_bytes: int
    setting: str  # the one to raise


@dataclass
class GpuSearch:
    gpus: list[Gpu] = field(default_factory=list)
    problem: str | None = None  # what is wrong with a set-up that should have worked
    may_appear: bool = False

    @property
    def why_none(self) -> str:
        absence = NO_DEVICE_YET if self.may_appear else "No GPU was found; nvidia-smi should list it."
        return self.problem or absence


def faster_device(work: int, arithmetic: Arithmetic, threads: int, gpus: Sequence[Gpu]) -> DeviceKind:
    """Compare the fastest GPU with a CPU worker of `threads`, each at its peak rate.

    While either kind has no worker to compare, size alone decides.
    """
    if work < _GPU_MIN_WORK or (arithmetic == "serial" and threads):
        return "cpu"
    if not threads or not gpus:
        return "gpu"
    if arithmetic == "float32":
        # A core does twice as much in float32.
        cpu_rate, gpu_rate = 2 * CORE_RATE * threads, max(gpu.float32_rate for gpu in gpus)
    else:
        cpu_rate, gpu_rate = CORE_RATE * threads, max(gpu.float64_rate for gpu in gpus)
    return "gpu" if _GPU_OVERHEAD_SECONDS + work / gpu_rate < work / cpu_rate else "cpu"


async def gpus_to_use(settings: Settings) -> GpuSearch:
    search = GpuSearch() if settings.device == "cpu" else await find_gpus(settings)
    if settings.device == "gpu" and not search.gpus:
        raise StartError(f"--device gpu needs a working GPU. {search.why_none}")
    return search


def log_devices(settings: Settings, search: GpuSearch, memory_budget: int) -> None:
    workers = counted(settings.workers, "worker"), counted(host.threads_per_worker(settings), "thread")
    log.info("CPU: %s of %s, and %s of memory for jobs.", *workers, in_bytes(memory_budget))
    for gpu in search.gpus:
        log.info("GPU cuda:%d: %s, %s.", gpu.number, gpu.name, in_bytes(gpu.total_memory))
    if search.problem:
        log.error("The GPU set-up is broken: %s", search.problem)
    if settings.device == "cpu":
        log.info("No GPU was looked for, as the device setting is cpu.")
    elif not search.gpus:
        log.info("No GPU found: jobs run on the CPU.")
        if settings.in_container:
            log.info("To hand this container the host's GPUs, put CONTAINER_RUNTIME=nvidia in .env.")


async def start_late_gpus(
    settings: Settings,
    search: GpuSearch,
    start_worker: Callable[[Gpu], None],
    is_wanted: Callable[[], bool] = lambda: False,
) -> None:
    """After a reboot, the driver may come up later than this process. Keeps `search` current."""
    backoff = _FIRST_BACKOFF
    if search.may_appear:
        log.info("%s Julei keeps looking.", NO_DEVICE_YET)
    while (
        settings.device != "cpu" and not search.gpus and (search.problem or search.may_appear or is_wanted())
    ):
        await asyncio.sleep(backoff)
        backoff = min(2 * backoff, _MAX_BACKOFF)
        found = await find_gpus(settings)
        if found.problem and found.problem != search.problem:
            log.error("The GPU set-up is broken: %s", found.problem)
        search.gpus, search.problem, search.may_appear = found.gpus, found.problem, found.may_appear
        for gpu in found.gpus:
            log.info("GPU cuda:%d (%s) has appeared.", gpu.number, gpu.name)
            start_worker(gpu)


def _allowed(settings: Settings) -> set[int] | None:
    if settings.gpus is None:
        return None
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        # Number them as nvidia-smi does. CUDA's own order puts the fastest first.
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    return {int(number) for number in settings.gpus.split(",")}


async def find_gpus(settings: Settings) -> GpuSearch:
    """The search initialises CUDA, which must not happen in this process."""
    allowed, pool = _allowed(settings), Pool(1)
    try:
        return await pool.run(_search, allowed)
    except HelperDiedError:
        return GpuSearch(problem="The search for GPUs crashed. Check the driver with nvidia-smi.")
    except Exception as error:
        return GpuSearch(problem=f"The search for GPUs failed: {error!r}")
    finally:
        pool.close()


def _search(allowed: set[int] | None) -> GpuSearch:
    from gpu_kernels.backends import cuda

    found = cuda.find_devices(allowed)
    gpus = [Gpu(gpu.index, *(getattr(gpu, name) for name in Gpu._fields[1:])) for gpu in found.devices]
    missing = sorted((allowed or set()) - {gpu.number for gpu in gpus})
    if missing and not (found.problem or found.may_appear):
        return GpuSearch(gpus, f"JULEI_GPUS names GPUs that are not here: {listed(missing)}.")
    return GpuSearch(gpus, found.problem, found.may_appear)
