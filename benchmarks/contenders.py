"""Turns a function of the data into a contender."""

from functools import partial

import numpy as np

from gpu_kernels import Matrix, open_cpu


def on_host(function, **options):
    """A peer that takes a NumPy array."""
    return lambda rows: partial(function, rows, **options)


def on_cpu(function, **options):
    """Ours. Nothing is kept between calls, so checks and working copies are all timed."""

    def set_up(rows):
        backend = open_cpu()
        return lambda: function(Matrix(rows, backend), **options)

    return set_up


def on_gpu(function, *, resident=True, **options):
    """Ours, with the rows already on the device, or else from host memory each time."""

    def set_up(rows):
        from gpu_kernels.backends.cuda import open_cuda

        backend = open_cuda()
        kept = Matrix(rows, backend)

        def call():
            result = function(kept if resident else Matrix(rows, backend), **options)
            backend.synchronize()
            return result

        return call

    return set_up


def on_torch(function, **options):
    """A peer that takes a tensor which is already on the device."""

    def set_up(rows):
        import torch

        tensor = torch.from_numpy(rows).cuda()

        def call():
            result = function(tensor, **options)
            torch.cuda.synchronize()
            return result

        return call

    return set_up


def to_numpy(array):
    """From NumPy, PyTorch or CuPy."""
    if hasattr(array, "cpu"):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)
