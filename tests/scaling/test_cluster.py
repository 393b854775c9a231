"""A real cluster of separate processes gives the result of one process."""

import os
import signal

import numpy as np
import pytest

import elbowroom as er
from elbowroom._cli.compute import Compute

pytest.importorskip("distributed")

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.standard_normal((3000, 5)), RNG.standard_normal((5, 3))
LABELS = (X @ WEIGHTS).argmax(axis=1)


@pytest.fixture(scope="module")
def client():
    with Compute(workers=2).start() as place:
        yield place["client"]


def test_the_cluster_listens_on_loopback_only(client):
    psutil = pytest.importorskip("psutil")
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}


def test_data_measurements_read_a_file_on_the_workers(client, tmp_path):
    np.save(tmp_path / "x.npy", X)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    for measure, options in [(er.concentration, {"norm": 2}), (er.accuracy_ceiling, {"labels": LABELS})]:
        options |= {"budget": [0.2, 0.4], "memory": "20MB"}
        assert measure(x, client=client, **options).to_json() == measure(x, **options).to_json()


@pytest.mark.parametrize(("measure", "rows"), [(er.adversarial_distance, 200), (er.noise_radius, 40)])
@pytest.mark.slow
def test_a_worker_killed_partway_changes_nothing(client, tmp_path, measure, rows):
    weights, here, mark = WEIGHTS, os.getpid(), tmp_path / "killed"

    def model(x):
        if os.getpid() != here and len(x) > 64 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.tanh(x) @ weights

    spread = measure(model, X[:rows], effort=0.2, client=client)
    assert mark.exists()
    assert spread.to_json() == measure(model, X[:rows], effort=0.2).to_json()


def test_each_worker_loads_the_model_once(client, tmp_path):
    weights = WEIGHTS

    class Counted:
        def __call__(self, x):
            return np.tanh(x) @ weights

        def __reduce__(self):
            return load, ()

    def load():
        with (tmp_path / "loads").open("a") as file:
            print(os.getpid(), file=file)
        return lambda x: np.tanh(x) @ weights

    er.noise_radius(Counted(), X[:80], effort=0.2, client=client)
    loads = (tmp_path / "loads").read_text().split()
    assert len(loads) == len(set(loads)) > 0


@pytest.mark.slow
def test_audit_and_an_exported_program_run_on_the_cluster(client, tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3))
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(network, (torch.zeros(4, 5),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "m.pt2")
    model = er.load_model(tmp_path / "m.pt2", trust=True)
    alone, spread = (er.audit(model, X, sample=3, effort=0.3, client=c) for c in (None, client))
    np.testing.assert_allclose(spread.distance.distance, alone.distance.distance, rtol=1e-4)
    np.testing.assert_allclose(spread.noise.radius, alone.noise.radius, rtol=1e-4)
