import numpy as np
import pytest

from tests.service.helpers import refusal, roles


def try_generate(server, *components, **fields):
    return server.http.post("/v1/datasets/generate", json={"components": components, **fields})


def draw(server, *components, **fields):
    dataset = try_generate(server, *components, **fields).raise_for_status().json()
    assert roles(dataset)["component"] == "annotation"
    return np.array(server.get(f"/v1/datasets/{dataset['id']}/rows", limit=100_000).json()["rows"])


def test_each_component_has_its_mean_and_covariance_at_any_scale(api):
    scales = np.array([1e-9, 1e6])
    covariance = np.array([[1, -0.6], [-0.6, 1]])
    first = {"mean": [0, 0], "covariance": (covariance * np.outer(scales, scales)).tolist(), "n": 30_000}
    rows = draw(api, first, {"mean": [5, -5], "covariance": [4, 1], "n": 20_000})
    assert rows[:, 2].tolist() == [0] * 30_000 + [1] * 20_000
    np.testing.assert_allclose(np.cov((rows[:30_000, :2] / scales).T), covariance, atol=0.04)
    np.testing.assert_allclose(np.cov(rows[30_000:, :2].T), np.diag([4, 1]), atol=0.15)
    np.testing.assert_allclose(rows[30_000:, :2].mean(axis=0), [5, -5], atol=0.06)


def test_a_singular_covariance_gives_rows_on_its_line(api):
    component = {"mean": [0, 0, 7], "covariance": [[1, 3, 0], [3, 9, 0], [0, 0, 0]], "n": 50}
    rows = draw(api, component, seed=3)
    np.testing.assert_allclose(rows[:, 1], 3 * rows[:, 0], atol=1e-12)
    assert rows[:, 0].std() > 0.5
    assert (rows[:, 2] == 7).all()
    assert np.array_equal(rows, draw(api, component, seed=3))
    assert not np.array_equal(rows, draw(api, component, seed=4))


@pytest.mark.parametrize(
    ("covariance", "cause"),
    [
        ([[1, 2], [2, 1]], "semi-definite"),
        ([[0, 1e-20], [1e-20, 1]], "semi-definite"),
        ([1, -1], "negative"),
        ([[1, 0.5], [0.2, 1]], "not symmetric"),
        ([[1, 0], [0]], "2×2"),
        ([], "2×2"),
    ],
)
def test_what_is_no_covariance(api, covariance, cause):
    reply = try_generate(api, {"mean": [0, 0], "covariance": covariance, "n": 5})
    assert cause in refusal(reply, "invalid_component")


def test_more_rows_than_the_disk_holds(api):
    assert refusal(try_generate(api, {"mean": [0], "covariance": 1, "n": 10**17}), "insufficient_disk")
