"""The floor on MNIST, Fashion-MNIST and CIFAR-10, and its share of an audit's time.

Name the parts to run, or none for all: `table`, `unbounded`, `rival` and `audit`.
"""

import math
import sys
from functools import partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

from harness import at_least, at_most, data_folder, reference_folder, timed
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import elbowroom as er
from elbowroom._audit.limits import FloorTask

TARGETS = {"mnist": 0.68, "fashion-mnist": 0.59}  # under l2 at 1.58
THREATS = [
    ("mnist", 2, [1.58]),
    ("fashion-mnist", 2, [1.58]),
    ("mnist", math.inf, [0.1, 0.3]),
    ("fashion-mnist", math.inf, [0.1, 0.3]),
    ("cifar-10", 2, [0.5]),
]
TABLE_EFFORT = 0.1
RIVAL_ROWS = 200
ATTACKED_ROWS = {False: 50, True: 4}  # thresholds have no true gradients, so their attack is slow


def floor(name: str, **settings: object) -> tuple[er.FloorResult, er.Dataset]:
    train, test = (er.load_data(data_folder() / name, split=split) for split in ("train", "test"))
    found, seconds = timed(partial(er.accuracy_floor, train, holdout=test, **settings))
    print(f"\n{name}, bounds {found.bounds}, {seconds:.0f} s\n{found.table().text()}")
    if name in TARGETS and found.norm == 2:
        at_least("proved test accuracy", found.floor[0], TARGETS[name])
        at_most("seconds", seconds, 300)
    for k, classifier in enumerate(found.classifiers):
        threat = {
            "budget": found.budget[k],
            "norm": found.norm,
            "bounds": found.bounds or (-math.inf, math.inf),
        }
        rows = slice(ATTACKED_ROWS[classifier.encoding.thresholded])
        broken = er.robust_accuracy(classifier, test.take(rows), **threat).broken[:, 0]
        proved = found.proved[rows, k]
        print(f"Attacks broke {broken[~proved].sum()} of {(~proved).sum()} rows that are not proved.")
        at_most("proved rows broken", broken[proved].sum(), 0)
    return found, test


def table() -> None:
    for name, norm, budget in THREATS:
        _, test = floor(name, budget=budget, norm=norm, bounds=(0, 1), effort=TABLE_EFFORT)
        ceiling = er.accuracy_ceiling(test, budget=budget, norm=norm).ceiling
        estimates = er.concentration(test, risk=0.05, budget=budget, norm=norm).estimates
        added = [f"{100 * (e.upper_bound - e.target_risk):.1f}" for e in estimates]
        print(f"Ceiling {ceiling}; concentration adds at most {added} points to 5% error.", flush=True)


def unbounded() -> None:
    for name in TARGETS:
        floor(name, budget=1.58, bounds=(-math.inf, math.inf))


def rival() -> None:
    """A network that was trained to be proved, on the first test images. Its export is checked on all."""
    import onnxruntime

    train, test = (er.load_data(data_folder() / "mnist", split=split) for split in ("train", "test"))
    network = reference_folder() / "models/mnist_cnn_ibp.onnx"
    settings = {"budget": 0.3, "norm": math.inf, "effort": TABLE_EFFORT, "models": [network]}
    found, seconds = timed(
        partial(er.accuracy_floor, train, holdout=test.take(slice(RIVAL_ROWS)), **settings)
    )
    print(f"\nmnist, {seconds:.0f} s\n{found}")
    at_least("the network's lead over the trained classifier", found.shares[0, 1] - found.shares[0, 0], 1e-9)
    classifier = found.classifiers[0]
    with TemporaryDirectory() as folder:
        classifier.to_onnx(f"{folder}/floor.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/floor.onnx")
    scores = session.run(None, {"x": test.read(dtype="float32").reshape(-1, *test.sample_shape)})[0]
    at_most(
        "images on which the export differs", (scores.argmax(axis=1) != classifier.predict(test)).sum(), 0
    )


def audit() -> None:
    x, labels = load_digits(return_X_y=True)
    linear = LogisticRegression(max_iter=1000).fit(x[::2] / 16, labels[::2])
    fashion = er.load_data(data_folder() / "fashion-mnist", split="test")
    measure, spent = FloorTask.measure, []

    def watched(*arguments: object, **options: object) -> er.FloorResult:
        found, seconds = timed(partial(measure, *arguments, **options))
        spent.append(seconds)
        return found

    for name, model, data in [
        ("a logistic regression on digits", linear, er.Dataset(x[1::2] / 16, labels[1::2])),
        ("a network on Fashion-MNIST", reference_folder() / "models/fashion_cnn.onnx", fashion),
    ]:
        spent.clear()
        with patch.object(FloorTask, "measure", watched):
            found, seconds = timed(partial(er.audit, model, data))
        print(f"\n{name}, {seconds:.1f} s, {len(found.scored.rows):,} rows scored\n{found.table().text()}")
        at_most("the floor's time over the rest's", sum(spent) / (seconds - sum(spent)), 0.25)


if __name__ == "__main__":
    parts = {"table": table, "unbounded": unbounded, "rival": rival, "audit": audit}
    for part in sys.argv[1:] or parts:
        parts[part]()
