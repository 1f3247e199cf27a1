"""Julei's numerics: arrays in, arrays out, on the CPU or a CUDA device.

    data = Matrix(rows, open_cpu())
    fit = kmeans(data, KMeansOptions(k=3))

Importing this package loads neither Numba nor CuPy.
"""

from gpu_kernels.algorithms.distances import distances, distances_layout
from gpu_kernels.algorithms.gmm import GmmFit, GmmModel, GmmOptions, GmmStart, gmm, predict_gmm
from gpu_kernels.algorithms.kmeans import KMeansFit, KMeansModel, KMeansOptions, kmeans, predict_kmeans
from gpu_kernels.algorithms.silhouette import silhouette, silhouette_score
from gpu_kernels.backends import open_cpu
from gpu_kernels.backends.interface import Backend
from gpu_kernels.common import InputError, Progress
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

__all__ = [
    "Backend",
    "GmmFit",
    "GmmModel",
    "GmmOptions",
    "GmmStart",
    "InputError",
    "KMeansFit",
    "KMeansModel",
    "KMeansOptions",
    "Matrix",
    "Metric",
    "Progress",
    "distances",
    "distances_layout",
    "gmm",
    "kmeans",
    "open_cpu",
    "predict_gmm",
    "predict_kmeans",
    "silhouette",
    "silhouette_score",
]
