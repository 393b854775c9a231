import math
import os
import tracemalloc
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import elbowroom as er
from elbowroom._data import Source
from elbowroom._limits.concentration import METHODS


def images(n, d):
    rng = np.random.default_rng(0)
    brightness = rng.beta(0.5, 0.5, (n, 1)) * rng.uniform(0.2, 1, d)
    return (200 * brightness + 50 * rng.random((n, d), np.float32)).astype(np.uint8)


def figures(x, **settings):
    frame = er.concentration(x, **{"budget": [0.05, 0.2], "method": "half-space", **settings}).to_frame()
    return frame[["risk", "adversarial_risk", "upper_bound"]].to_numpy()


@pytest.mark.parametrize("kind", ["npy", "zarr", "h5py"])
def test_a_file_read_in_blocks_gives_the_result_of_the_array(kind, tmp_path):
    x = images(6000, 24)
    if kind == "npy":
        np.save(tmp_path / "x.npy", x)
        stored = np.load(tmp_path / "x.npy", mmap_mode="r")
    elif kind == "zarr":
        stored = pytest.importorskip("zarr").create_array(tmp_path / "x.zarr", data=x, chunks=(2000, 24))
    else:
        h5py = pytest.importorskip("h5py")
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file["x"] = x
        stored = h5py.File(tmp_path / "x.h5", "r")["x"]
    np.testing.assert_array_equal(figures(stored, memory="400kB"), figures(x))


@pytest.mark.parametrize("method", ["auto", "rectangles", "balls"])
def test_the_memory_limit_is_kept(method):
    x, limit = images(24_000, 200), 6_000_000  # 19 MB as float32
    settings = {"budget": 0.2, "norm": 2, "method": method, "memory": limit, "effort": 0.05}
    figures(x[:2000], **settings)  # imports are not working memory
    tracemalloc.start()
    figures(x, **settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * limit


def test_wide_data_gets_randomized_components_and_says_so():
    x = images(600, 400)
    result = er.concentration(x, budget=1, norm=2, method="principal-component", memory="2MB")
    assert "randomized" in result.notes[0]
    exact = er.concentration(x, budget=1, norm=2, method="principal-component")
    assert exact.notes == ()
    weights = [each.estimates[0].region.function.weights for each in (result, exact)]
    assert weights[0] @ weights[1] == pytest.approx(1, abs=1e-4)


def test_threads_change_nothing():
    x = images(9000, 150)
    with threadpool_limits(1):
        alone = figures(x)
    with threadpool_limits(2):
        np.testing.assert_array_equal(figures(x), alone)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("p", "d"), [(2, 140), (math.inf, 6)])
def test_a_torch_device_agrees_with_numpy(method, p, d):
    pytest.importorskip("torch")
    x = images(3400, d)
    settings = {"budget": 0.1, "norm": p, "method": method, "effort": 0.05}
    np.testing.assert_allclose(figures(x, device="cpu", **settings), figures(x, **settings), atol=0.006)


def test_a_torch_device_streams_wide_data_with_soft_labels():
    pytest.importorskip("torch")
    x, doubt = images(1200, 300), np.random.default_rng(0).random((1200, 2))
    settings = {"memory": "2MB", "soft_labels": doubt, "min_uncertainty": 0.6, "risk": 0.2, "budget": 0.2}
    settings |= {"method": "auto", "effort": 0.05}
    np.testing.assert_allclose(figures(x, device="cpu", **settings), figures(x, **settings), atol=0.01)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.parametrize("method", ["auto", "rectangles"])
def test_a_cluster_gives_the_single_process_result(client, method):
    run = partial(figures, images(4000, 10), budget=0.1, method=method, effort=0.05, memory="1MB")
    np.testing.assert_array_equal(run(client=client), run())


def test_a_worker_that_dies_while_reading_changes_nothing(client, tmp_path):
    x, home, marker = images(6000, 24), os.getpid(), tmp_path / "died"

    class Fatal(Source):
        shape, dtype = x.shape, x.dtype

        def span(self, start, stop):
            if os.getpid() != home and start > 2000 and not marker.exists():
                marker.touch()
                os._exit(1)
            return x[start:stop]

    np.testing.assert_array_equal(figures(Fatal(), memory="1MB", client=client), figures(x, memory="1MB"))
    assert marker.exists()
