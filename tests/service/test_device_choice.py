"""What `device: auto` chooses, by the peak rates of three cards."""

from types import SimpleNamespace

import numpy as np
import pytest

from service.analyses import load_spec
from service.workers.common.devices import Gpu, faster_device

H100, RTX_4090, T4 = (
    Gpu(0, "", 0, "", False, rate, rate / ratio) for rate, ratio in ((33e12, 2), (41e12, 64), (4e12, 32))
)


@pytest.mark.parametrize(
    ("work", "arithmetic", "threads", "gpus", "expected"),
    [
        (1e9, "float32", 1, [H100], "cpu"),
        (1e10, "float64", 2, [H100], "gpu"),
        (1e10, "float64", 64, [H100], "cpu"),
        (1e13, "float64", 64, [H100], "gpu"),
        (1e13, "float64", 64, [RTX_4090], "cpu"),
        (1e13, "float64", 8, [RTX_4090], "gpu"),
        (1e13, "float32", 64, [RTX_4090], "gpu"),
        (1e13, "float64", 16, [T4], "cpu"),
        (1e13, "float64", 16, [T4, H100], "gpu"),
        (1e13, "serial", 1, [H100], "cpu"),
        (1e13, "serial", 0, [H100], "gpu"),  # There is no CPU worker to wait for.
        (1e13, "float64", 64, [], "gpu"),  # The GPU's host is expected back.
    ],
)
def test_auto_weighs_the_card_against_the_cores(work, arithmetic, threads, gpus, expected):
    assert faster_device(work, arithmetic, threads, gpus) == expected


@pytest.mark.parametrize(
    ("fields", "dtype", "expected"),
    [
        ({"algorithm": "distances", "metric": "euclidean"}, "float32", "float32"),
        ({"algorithm": "distances", "metric": "euclidean"}, "float64", "float64"),
        ({"algorithm": "distances", "metric": "cosine"}, "float32", "float64"),
        ({"algorithm": "gmm", "k": 2}, "float16", "float32"),
        ({"algorithm": "kmeans", "k": 2}, "float64", "float32"),
        ({"algorithm": "diana"}, "float32", "serial"),
        ({"algorithm": "lvq", "class_column": "kind"}, "float32", "serial"),
    ],
)
def test_each_job_names_its_arithmetic(fields, dtype, expected):
    spec = load_spec(fields | {"dataset": "0" * 20})
    assert spec.arithmetic(SimpleNamespace(dtype=np.dtype(dtype))) == expected
