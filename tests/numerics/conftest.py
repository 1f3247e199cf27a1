import pytest

from gpu_kernels import open_cpu


@pytest.fixture(params=["cpu"])
def backend(request):
    backend = open_cpu()
    assert backend.name == "cpu"
    return backend
