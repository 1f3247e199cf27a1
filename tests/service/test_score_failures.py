"""A silhouette that fails never changes a job's answer in silence."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpu_kernels import Matrix, Metric, open_cpu
from gpu_kernels.common import no_progress
from service.analyses import labels, load_spec, sweep
from service.analyses.base import Outcome, Run
from tests.service.helpers import blobs


@pytest.fixture
def fit(monkeypatch):
    """Returns `fit(k, criterion)`, over three blobs, whose silhouette runs out of memory at k = 3."""
    score = labels.silhouette_score

    def failing(data, options, progress):
        if options.labels.max() == 2:
            raise MemoryError
        return score(data, options, progress)

    def fit_one(k, run):
        found = np.arange(90) % k
        return Outcome({"bic": abs(k - 6), "sizes": np.bincount(found).tolist()}, {"labels": found})

    monkeypatch.setattr(labels, "silhouette_score", failing)
    prepared = SimpleNamespace(selection=SimpleNamespace(gather=lambda values: values))
    run = Run(None, prepared, Matrix(blobs(), open_cpu()), Metric(), None, no_progress)
    spec = load_spec({"algorithm": "kmeans", "dataset": "0" * 32, "k": 3})
    return lambda k, criterion="silhouette": sweep.fit(spec, run, k, fit_one, criterion)


def messages(outcome):
    return {note["code"]: note["message"] for note in outcome.notes}


def test_a_sweep_that_chooses_by_the_silhouette_fails(fit):
    with pytest.raises(MemoryError):
        fit([1, 2, 3, 4])


def test_a_sweep_that_chooses_by_bic_names_the_values_without_one(fit):
    outcome = fit([1, 3, 6], "bic")
    assert outcome.result["k"] == 6
    assert messages(outcome)["k_unscored"].startswith("For k = 3: There is no silhouette. The server ran out")


def test_a_single_fit_keeps_its_labels_and_says_why_it_has_no_score(fit):
    outcome = fit(3)
    assert outcome.result["silhouette"] is None
    assert "out of memory" in messages(outcome)["no_silhouette"]
