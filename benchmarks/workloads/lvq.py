"""LVQ1, from the first rows and in file order. No maintained library has it, so the peer is plain NumPy."""

from functools import partial

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from benchmarks.contenders import on_cpu, on_host
from benchmarks.data import overlapping_clusters
from benchmarks.harness import OURS, Workload
from gpu_kernels import LvqOptions, lvq

K, EPOCHS, RATE = 24, 5, 0.03


def classes_of(rows):
    return rows[:, :4].argmax(axis=1)


def ours(data):
    options = LvqOptions(
        classes_of(data.rows), init=np.arange(K), learning_rate=RATE, epochs=EPOCHS, order="file"
    )
    return lvq(data, options).predictions


def numpy_loop(rows):
    classes, prototypes = classes_of(rows), rows[:K].copy()
    for _ in range(EPOCHS):
        for row, its_class in zip(rows, classes, strict=True):
            gaps = row - prototypes
            nearest = np.einsum("ij,ij->i", gaps, gaps).argmin()
            prototypes[nearest] += (RATE if classes[nearest] == its_class else -RATE) * gaps[nearest]
    return classes[pairwise_distances_argmin(rows, prototypes)]


CPU = [
    Workload(
        "lvq",
        f"50,000 × 16 f64, {K} prototypes, {EPOCHS} epochs",
        partial(overlapping_clusters, 50_000, 16, K),
        {OURS: on_cpu(ours), "a NumPy loop": on_host(numpy_loop)},
        lambda rows, predictions: {"accuracy": float(np.mean(predictions == classes_of(rows)))},
    )
]
GPU = []  # An epoch is serial, and runs on the host.
