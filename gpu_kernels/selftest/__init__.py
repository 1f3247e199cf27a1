"""Runs each family of kernels on small inputs, against plain NumPy.

A worker calls it before taking jobs: it proves the device, and compiles what a first job would wait for.
"""

from collections.abc import Callable, Sequence

from gpu_kernels.interface import Backend
from gpu_kernels.selftest import core, hierarchy, medoids, mixed, neighbors, svm, validity

_FAMILIES = core, hierarchy, neighbors, medoids, mixed, validity, svm
_CHECKS = {stage: check for family in _FAMILIES for stage, check in family.CHECKS.items()}
STAGES = tuple(_CHECKS)  # What a first job most likely needs comes first.


def self_test(
    backend: Backend, report: Callable[[str], None] | None = None, stages: Sequence[str] = STAGES
) -> None:
    """Raise `SelfTestError` if `backend` disagrees with NumPy. `report` hears each stage's name first."""
    for stage in stages:
        if report:
            report(stage)
        _CHECKS[stage](backend)
