"""Finding the GPUs, and choosing between them and the CPU."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from service.pool import HelperDiedError, Pool

DeviceKind = Literal["cpu", "gpu"]

# About a second of one core's work, were every iteration used. The true crossover has not been measured.
_GPU_MIN_WORK = 2_000_000_000


class Gpu(NamedTuple):
    number: int
    name: str
    total_memory: int


@dataclass(frozen=True)
class GpuSearch:
    gpus: list[Gpu] = field(default_factory=list)
    problem: str | None = None  # what is wrong with a set-up that should have worked


def faster_device(work: int) -> DeviceKind:
    """What `device: auto` means: the GPU once a job's arithmetic outweighs copying and launching.

    Load plays no part, so that the same job always runs on the same kind of device.
    """
    return "gpu" if work >= _GPU_MIN_WORK else "cpu"


async def find_gpus() -> GpuSearch:
    """The search initialises CUDA, which must not happen in this process."""
    pool = Pool(1)
    try:
        return await pool.run(_search)
    except HelperDiedError:
        return GpuSearch(problem="The search for GPUs crashed. Check the driver with nvidia-smi.")
    except Exception as error:
        return GpuSearch(problem=f"The search for GPUs failed: {error!r}")
    finally:
        pool.close()


def _search() -> GpuSearch:
    from gpu_kernels.backends import cuda

    found = cuda.find_devices()
    return GpuSearch([Gpu(gpu.index, gpu.name, gpu.total_memory) for gpu in found.devices], found.problem)
