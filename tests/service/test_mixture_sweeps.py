"""Choosing k for a mixture when a component collapses."""

import numpy as np

from tests.service.helpers import blobs, notes


def test_a_fill_value_costs_a_sweep_one_component(server):
    rows = blobs()
    rows[7, 0] = 99_999
    job = server.run(server.upload(rows), "gmm", k=[1, 2, 3, 4, 5, 6])
    assert job["result"]["sizes"] == [30, 30, 29, 1]
    assert "Component 3" in notes(job)["collapsed_component"]


def test_a_binary_column_of_noise_adds_no_component(server):
    rows = np.column_stack([blobs(), np.random.default_rng(0).integers(2, size=90)])
    job = server.run(server.upload(rows), "gmm", k=[1, 2, 3, 4, 5, 6], covariance="diag")
    assert job["result"]["sizes"] == [30, 30, 30]
