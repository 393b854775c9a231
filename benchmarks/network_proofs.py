"""Proved distances of three networks against CROWN's, and the time to reach CROWN's radius.

Usage: python benchmarks/network_proofs.py [ROWS [SECONDS [NETWORK...]]]
"""

import sys
import time

import numpy as np
import torch
from harness import at_least, at_most, reference_folder, timed
from networks import load

import elbowroom as er
from elbowroom._verify.network import radii, work

TARGETS = {"inf": 1.05, "2": 1.25, "1": 1.3}
# The lower end over the upper on fashion_cnn, with 3 s a row.
BRACKET_TARGETS = {"inf": 0.75, "2": 0.30, "1": 0.12}
# The time of auto_LiRPA's CROWN with nine bisections, in batched forward passes, under l-inf, l2 and l1.
CROWN_PASSES = {
    "fashion_cnn": (25_000, 98_000, 213_000),
    "mnist_cnn_a_adv": (17_000, 88_000, 163_000),
    "mnist_fc_256x2": (19_000, 22_000, 21_000),
}


def watch_proofs() -> dict[bytes, list[tuple[float, float]]]:
    """Count `time_limit` in processor time, and record each row's proved radii with their seconds."""
    work.clock = time.process_time
    prove, history = radii.RowProof._prove, {}

    def watched(self: radii.RowProof, verifier: radii.Verifier, radius: float) -> bool:
        history.setdefault(self._x.tobytes(), []).append((radius, self._work.used))
        return prove(self, verifier, radius)

    radii.RowProof._prove = watched
    return history


def main(rows: int, limit: float, names: list[str]) -> None:
    torch.set_num_threads(1)
    reference, history = np.load(reference_folder() / "models/crown_reference.npz"), watch_proofs()
    for name in names:
        network, x = load(name, rows)
        batch = torch.tensor(np.resize(x, (256, *x.shape[1:])))
        a_pass = min(timed(lambda n=network, b=batch: n(b))[1] for _ in range(20)) / len(batch)
        model = reference_folder() / f"models/{name}.onnx"
        for (norm, target), passes in zip(TARGETS.items(), CROWN_PASSES[name], strict=True):
            history.clear()
            result = er.adversarial_distance(
                model, x, norm=norm, bounds=(0, 1), certify=True, time_limit=limit
            )
            crown, found = (reference[f"{name}_{kind}_l{norm}"][:rows] for kind in ("crown", "found"))
            steps = [history.get(row.astype(np.float64).tobytes(), []) for row in x]
            seconds = [
                min((used for radius, used in proved if radius >= goal), default=np.inf)
                for proved, goal in zip(steps, crown, strict=True)
            ]
            label = f"{name}, l{norm}"
            at_least(f"{label}: our radius over CROWN's", np.median(result.lower / crown), target)
            at_most(f"{label}: the greatest radius over a found distance", np.max(result.lower / found), 1)
            at_most(f"{label}: passes to reach CROWN's radius", np.median(seconds) / a_pass, passes / 3)
            target = BRACKET_TARGETS[norm] if name == "fashion_cnn" else 0
            at_least(f"{label}: lower end over upper end", np.median(result.lower / result.distance), target)


if __name__ == "__main__":
    rows, limit = [*sys.argv[1:3], *["20", "3"][len(sys.argv) - 1 :]]
    main(int(rows), float(limit), sys.argv[3:] or list(CROWN_PASSES))
