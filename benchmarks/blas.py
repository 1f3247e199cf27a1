"""Which BLAS kernels a process runs, and whether this processor allows newer ones.

An OpenBLAS that is older than the processor does not recognise it, and falls back to SSE kernels.
"""

from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_info

CORETYPE = "OPENBLAS_CORETYPE"


class _InstructionSet(NamedTuple):
    flags: str
    kernels: tuple[str, ...]  # OpenBLAS's names. Every build knows the first.


# Newest first. faiss's OpenBLAS takes a request for Cooperlake, which it lacks, for one for Prescott.
_INSTRUCTION_SETS = (
    _InstructionSet(
        "avx512f avx512cd avx512bw avx512dq avx512vl", ("SkylakeX", "Cooperlake", "SapphireRapids")
    ),
    _InstructionSet("avx2 fma", ("Haswell", "Zen", "Excavator")),
    _InstructionSet("avx", ("Sandybridge", "Bulldozer", "Piledriver", "Steamroller")),
)


def processor_flags():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((set(line.split()) for line in lines if line.startswith("flags")), set())


def best_kernels():
    """The kernels of this processor's newest instruction set. None are known without AVX, as on Arm."""
    flags = processor_flags()
    return next((each.kernels for each in _INSTRUCTION_SETS if flags.issuperset(each.flags.split())), ())


def loaded_libraries():
    """Each BLAS in this process. One that is linked statically, as oneDAL's is, cannot be seen."""
    libraries = [
        {
            "owner": Path(library["filepath"]).parent.name.removesuffix(".libs"),
            "library": library["internal_api"],
            "version": library["version"],
            "kernel": library.get("architecture"),
        }
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    return sorted(libraries, key=lambda library: library["owner"])


def outdated(libraries):
    """Those that run an older kernel than this processor allows."""
    best = {kernel.lower() for kernel in best_kernels()}
    with_kernel = [each for each in libraries if each["library"] == "openblas" and each["kernel"]]
    return [each for each in with_kernel if best and each["kernel"].lower() not in best]


def describe(libraries):
    return ", ".join(f"{each['owner']} {each['kernel'] or each['library']}" for each in libraries)
