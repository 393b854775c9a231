import json

import numpy as np
import pytest
from scipy import special

import elbowroom as er


def test_accuracy_at_signal_to_noise_ratios(run, margin):
    found = run("accuracy line.npz data.npz --snr-db 20 -5 --json").json
    x, y = np.load("data.npz").values()
    lead = np.where((x @ [3, -4] > -0.5) == y, margin, -margin)
    truth = [special.ndtr(lead / 5 / np.sqrt(np.mean(x**2, 1) * power)).mean() for power in (0.01, 10**0.5)]
    assert found["accuracy"] == pytest.approx(truth, abs=0.009)
    assert run("accuracy line.npz data.npz --snr-db 20 -5").out.startswith(
        "Under Gaussian noise, the model's"
    )


def test_budgets_and_noise_in_one_run_and_clipping_only_on_request(run):
    line = "accuracy line.npz data.npz --budget 0.1 --noise-sd 1/2 --bounds 0 1 --json"
    robust, plain = map(json.loads, run(line).out.splitlines())
    clipped = json.loads(run(f"{line} --clip --save-points").out.splitlines()[1])
    assert robust["budget"] == [0.1] and plain["bounds"] is None
    assert clipped["bounds"]["upper"] == [1] and clipped["accuracy"] != plain["accuracy"]


@pytest.mark.parametrize(
    ("flags", "noise"),
    [
        ("recorded --recording hum.csv", er.RecordedNoise([[0.1, -0.2], [-0.1, 0.3]])),
        ("channel --channel-sd 0.1 0.3", er.ChannelNoise([0.1, 0.3])),
        ("uniform --norm 1", er.UniformBall(1)),
    ],
)
def test_each_kind_of_noise_is_the_librarys(run, flags, noise):
    np.savetxt("hum.csv", [[0.1, -0.2], [-0.1, 0.3]], delimiter=",")
    found = er.noise_accuracy("line.npz", er.load_data("data.npz"), radius=1, noise=noise)
    assert (
        run(f"accuracy line.npz data.npz --radius 1 --noise {flags} --json").json["accuracy"]
        == found.accuracy
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--noise shot", "needs a level"),
        ("--snr-db 3 --radius 1", "--snr-db and --radius"),
        ("--snr-db 3 --clip", "Clipping needs bounds"),
        ("--snr-db 3 --certify", "need --budget"),
        ("--snr-db 3 --noise recorded", "--recording"),
        ("--snr-db 3 --channel-sd 1 2", "--noise channel"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(run, flags, message):
    finished = run(f"accuracy line.npz data.npz {flags}")
    assert finished.status == 2 and message in finished.err


def test_an_offset_needs_a_flag_that_the_refusal_names(run):
    x, y = np.load("data.npz").values()
    np.savez("raised.npz", x=x + np.array([160, 120]), y=y)  # along the boundary
    line = "accuracy line.npz raised.npz --snr-db 0 --effort 0.01 --json"
    refused = run(line)
    assert refused.status == 2 and "--no-centre" in refused.err
    centred, whole = (run(f"{line} {flag}").json["noise_sd"][0] for flag in ("--centre", "--no-centre"))
    assert centred < 1 and whole > 100
