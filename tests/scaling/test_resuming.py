import errno
import io
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

import elbowroom as er
from elbowroom._cli.progress import Bars
from elbowroom._models import bind
from elbowroom._parallel import Run, map_rows

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.standard_normal((150, 5)), RNG.standard_normal((5, 3))


def network(x):
    return np.tanh(x) @ WEIGHTS


@pytest.mark.parametrize(
    ("command", "rows", "sign", "status"),
    [("distance", 150, signal.SIGKILL, -signal.SIGKILL), ("noise", 40, signal.SIGINT, 130)],
)
@pytest.mark.slow
def test_a_killed_command_resumes_to_the_uninterrupted_result(tmp_path, command, rows, sign, status):
    np.save(tmp_path / "x.npy", X[:rows])
    folder = tmp_path / "checkpoint"

    def run(*options, **variables):
        line = ["elbowroom", command, "mortal_model:scores", tmp_path / "x.npy", "--json", "--effort=0.2"]
        return subprocess.run(
            [sys.executable, "-m", *line, *options],
            cwd=Path(__file__).parent,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )

    killed = run("--checkpoint", folder, DIE_AFTER_SAVING=str(folder), DIE_BY=str(int(sign)))
    assert (killed.returncode, killed.stdout) == (status, "")
    assert "Traceback" not in killed.stderr
    (saved,) = folder.rglob("*.npz")
    written = saved.stat().st_mtime_ns
    resumed = run("--checkpoint", folder)
    assert resumed.returncode == 0
    assert resumed.stdout == run().stdout
    assert saved.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"model": lambda x: -network(x)}, "model"), ({"x": X[1:6]}, "data"), ({"norm": 1}, "settings")],
)
def test_a_checkpoint_of_another_run_is_refused(tmp_path, change, cause):
    arguments = {"model": network, "x": X[:5], "effort": 0.1, "checkpoint": tmp_path}
    er.adversarial_distance(**arguments)
    with pytest.raises(er.InputError, match=f"different {cause}"):
        er.adversarial_distance(**arguments | change)


def test_a_checkpoint_tells_covariance_functions_apart(tmp_path):
    def run(variance):
        noise = er.Gaussian(lambda x: variance)
        return er.noise_radius(er.LinearModel(WEIGHTS[:, 0]), X[:2], noise=noise, checkpoint=tmp_path).radius

    np.testing.assert_array_equal(run(1.0), run(1.0))
    with pytest.raises(er.InputError, match="different settings"):
        run(4.0)


def test_a_batch_that_runs_out_of_memory_is_retried_smaller():
    def small(x):
        if len(x) > 20:
            raise MemoryError
        return network(x)

    whole, split = (er.noise_radius(model, X[:2], effort=0.2) for model in (network, small))
    np.testing.assert_allclose(split.radius, whole.radius)


@pytest.mark.parametrize(
    ("measure", "options"),
    [
        (er.adversarial_distance, {}),
        (er.noise_radius, {}),
        (er.flip_probability, {"radius": 1}),
        (er.compare_noise_radius, {}),
        (er.quantization, {"dither": True}),
        (er.flatness, {"eta": 1}),
    ],
)
def test_a_row_on_which_the_model_fails_gets_a_status(measure, options):
    def brittle(x):
        if (x == X[2]).all(axis=1).any():
            raise RuntimeError("cannot digest this row")
        return network(x)

    with pytest.warns(er.ElbowroomWarning, match="first on row 2.*cannot digest"):
        result = measure(brittle, X[:4], **options)
    assert (result.status == "model failed").tolist() == [False, False, True, False]
    assert "model failed" in result.summary()


@pytest.mark.parametrize(
    "damage", [lambda b: b[:40], lambda b: b"", lambda b: b[:300] + b"\xff" * 9 + b[309:]]
)
@pytest.mark.parametrize("pattern", ["*.npz", "*.json"])
def test_a_damaged_piece_is_computed_again(tmp_path, pattern, damage):
    x, model = np.arange(8.0).reshape(4, 2), er.LinearModel([1.0, -2.0])
    first = er.adversarial_distance(model, x, checkpoint=tmp_path)
    for file in tmp_path.rglob(pattern):
        file.write_bytes(damage(file.read_bytes()))
    assert er.adversarial_distance(model, x, checkpoint=tmp_path).to_json() == first.to_json()


def test_a_checkpoint_knows_noise_by_what_it_does(tmp_path):
    settings = {"power": 1}
    noise = er.Gaussian(lambda row: row ** settings["power"])
    for _ in range(2):
        er.noise_radius(er.LinearModel([1.0, -1.0]), [[9.0, 4.0]], noise=noise, checkpoint=tmp_path)
    settings["power"] = 2
    with pytest.raises(er.InputError, match="different settings"):
        er.noise_radius(er.LinearModel([1.0, -1.0]), [[9.0, 4.0]], noise=noise, checkpoint=tmp_path)


class Service:
    """A remote model, of which nothing can be read. It fails on the points for which `down` holds."""

    def __init__(self):
        self.calls, self.remote = 0, SimpleNamespace(down=nowhere, flipped=nowhere)

    def __call__(self, x):
        self.calls += 1
        scores = network(x) * np.where(self.remote.flipped(x), -1, 1)[:, None]
        return np.where(self.remote.down(x)[:, None], np.nan, scores)


def nowhere(x):
    return np.zeros(len(x), bool)


def test_a_model_that_changed_on_one_unprobed_row_is_refused(tmp_path):
    service, labels = Service(), network(X).argmax(axis=1)
    er.robust_accuracy(service, X, labels, checkpoint=tmp_path)
    service.remote.flipped = lambda x: (x == X[1]).all(axis=1)
    with pytest.raises(er.InputError, match="answers have changed"):
        er.robust_accuracy(service, X, labels, checkpoint=tmp_path)


@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
def test_rows_that_were_searched_during_an_outage_are_searched_again(tmp_path):
    service = Service()
    healthy = er.adversarial_distance(service, X[:3], effort=0.1)
    service.remote.down = lambda x: np.linalg.norm(x - healthy.point[0], axis=1) < healthy.distance[0] / 2
    assert (
        er.adversarial_distance(service, X[:3], effort=0.1, checkpoint=tmp_path).to_json()
        != healthy.to_json()
    )
    service.remote.down = nowhere
    assert (
        er.adversarial_distance(service, X[:3], effort=0.1, checkpoint=tmp_path).to_json()
        == healthy.to_json()
    )


def mapped(model, rows, folder):
    """The columns, and the number of rows in each call."""
    calls = []

    def doubled(model, x, settings):
        calls.append(len(x))
        return {"class": model.predict(x), "double": 2 * x[:, 0]}

    columns, _ = map_rows(
        doubled,
        bind(model, er.Dataset(X)),
        er.Dataset(X[rows]),
        None,
        Run(checkpoint=folder),
        failed=lambda model, x, _: {"class": np.array([-1]), "double": np.array([np.nan])},
        piece=8,
        label="Doubling",
    )
    return columns, calls


def test_only_the_failed_row_is_measured_again_wherever_the_others_have_moved(tmp_path):
    service = Service()
    service.remote.down = lambda x: (x == X[1]).all(axis=1)
    with pytest.warns(er.ElbowroomWarning, match="failed on 1 row"):
        mapped(service, np.arange(1, 20), tmp_path)
    service.remote.down = nowhere
    columns, calls = mapped(service, np.arange(20), tmp_path)
    assert calls == [2] and (columns["double"] == 2 * X[:20, 0]).all()


def test_a_slow_piece_is_saved_in_parts(tmp_path, monkeypatch):
    now = [0.0]

    def slow(x):
        now[0] += 10 * len(x)
        return network(x)

    monkeypatch.setattr("elbowroom._parallel.rows.time", SimpleNamespace(perf_counter=lambda: now[0]))
    columns, calls = mapped(slow, np.arange(12), tmp_path)
    assert calls[0] == 1 < max(calls) <= 6 and len(list(tmp_path.rglob("*.npz"))) == len(calls)
    assert (columns["double"] == 2 * X[:12, 0]).all()


def test_a_full_disk_does_not_cost_the_result(tmp_path, monkeypatch):
    def full(*arguments, **arrays):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(er.ElbowroomWarning, match="No space left") as caught:
        columns, _ = mapped(network, np.arange(20), tmp_path)
    assert len(caught) == 1 and (columns["double"] == 2 * X[:20, 0]).all()


def test_a_log_gets_a_few_lines_with_the_time_that_is_left():
    now, log = [0.0], io.StringIO()
    bars = Bars(Console(file=log, get_time=lambda: now[0]))
    task = bars.add_task("Distance", total=1000, unit="rows")
    for _ in range(100):
        now[0] += 2
        bars.advance(task, 10)
    lines = log.getvalue().splitlines()
    assert lines[0] == "Distance: 50 of 1,000 rows in 10 s, about 3 min left" and len(lines) == 4
