"""Julei's numerics: arrays in, arrays out, on the CPU or a CUDA device.

    data = Matrix(rows, open_cpu())
    fit = kmeans(data, KMeansOptions(k=3))

Importing this package loads neither Numba nor CuPy.
"""

from gpu_kernels.algorithms.cophenetic import cophenetic
from gpu_kernels.algorithms.cuts import cut_tree
from gpu_kernels.algorithms.dbscan import DbscanOptions, dbscan, predict_dbscan
from gpu_kernels.algorithms.diana import DianaOptions, diana
from gpu_kernels.algorithms.distances import DistancesOptions, distances, distances_layout
from gpu_kernels.algorithms.gmm import GmmFit, GmmModel, GmmOptions, GmmStart, gmm, predict_gmm
from gpu_kernels.algorithms.hdbscan import HdbscanOptions, hdbscan
from gpu_kernels.algorithms.kmeans import KMeansFit, KMeansModel, KMeansOptions, kmeans, predict_kmeans
from gpu_kernels.algorithms.kmedoids import KMedoidsOptions, kmedoids, predict_kmedoids
from gpu_kernels.algorithms.knn import KnnOptions, knn, predict_knn
from gpu_kernels.algorithms.linkage import LinkageOptions, linkage
from gpu_kernels.algorithms.lvq import LvqOptions, lvq, predict_lvq
from gpu_kernels.algorithms.silhouette import (
    SilhouetteOptions,
    SilhouetteScoreOptions,
    silhouette,
    silhouette_score,
)
from gpu_kernels.algorithms.svm import SvmOptions, predict_svm, svm
from gpu_kernels.algorithms.validity import EvaluateOptions, evaluate
from gpu_kernels.backends import open_cpu
from gpu_kernels.common import InputError, Progress
from gpu_kernels.interface import Backend
from gpu_kernels.matrix import Matrix
from gpu_kernels.metrics import Metric

__all__ = [
    "Backend",
    "DbscanOptions",
    "DianaOptions",
    "DistancesOptions",
    "EvaluateOptions",
    "GmmFit",
    "GmmModel",
    "GmmOptions",
    "GmmStart",
    "HdbscanOptions",
    "InputError",
    "KMeansFit",
    "KMeansModel",
    "KMeansOptions",
    "KMedoidsOptions",
    "KnnOptions",
    "LinkageOptions",
    "LvqOptions",
    "Matrix",
    "Metric",
    "Progress",
    "SilhouetteOptions",
    "SilhouetteScoreOptions",
    "SvmOptions",
    "cophenetic",
    "cut_tree",
    "dbscan",
    "diana",
    "distances",
    "distances_layout",
    "evaluate",
    "gmm",
    "hdbscan",
    "kmeans",
    "kmedoids",
    "knn",
    "linkage",
    "lvq",
    "open_cpu",
    "predict_dbscan",
    "predict_gmm",
    "predict_kmeans",
    "predict_kmedoids",
    "predict_knn",
    "predict_lvq",
    "predict_svm",
    "silhouette",
    "silhouette_score",
    "svm",
]
