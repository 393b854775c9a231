"""The l0 search beside adv-lib's l0 attacks, with the same number of passes, on the same torch module.

Run: python benchmarks/distance_sparse.py [--rows 100]
Needs: pip install --no-deps adv-lib
"""

import argparse
import sys
import types
from functools import partial

import numpy as np
import torch
from harness import at_most, timed
from networks import load

import elbowroom as er

sys.modules["visdom"] = types.SimpleNamespace(Visdom=None)  # adv-lib imports it, only to draw with
from adv_lib import attacks as adv_lib  # noqa: E402

PASSES = 500
PEERS = {
    "sigma-zero": partial(adv_lib.sigma_zero, num_steps=PASSES),
    "FMN": partial(adv_lib.fmn, norm=0, steps=PASSES),
    "PDPGD": partial(adv_lib.pdpgd, norm=0, num_steps=PASSES),
}


def counts(network: torch.nn.Module, x: torch.Tensor, points: torch.Tensor) -> np.ndarray:
    """The features changed, and inf where the prediction does not change."""
    flipped = network(points).argmax(1) != network(x).argmax(1)
    return torch.where(flipped, (points != x).flatten(1).sum(1), np.inf).numpy()


def compare(name: str, rows: int) -> None:
    network, images = load(name, rows)
    x, runs = torch.tensor(images), {}
    for peer, attack in PEERS.items():
        points, seconds = timed(partial(attack, network, x, network(x).argmax(1)))
        runs[peer] = counts(network, x, points.detach().clamp(0, 1)), seconds
    best = min(distance[np.isfinite(distance)].mean() for distance, _ in runs.values())
    ours, seconds = timed(lambda: er.adversarial_distance(network, images, norm=0, bounds=(0, 1)))
    runs["elbowroom"] = ours.distance, seconds
    print(f"\n{name}: features changed, over the images that each attack flips")
    print(f"{'':<12}{'found':>7}{'mean':>8}{'median':>8}{'seconds':>9}")
    for attack, (distance, seconds) in runs.items():
        found = distance[np.isfinite(distance)]
        print(f"{attack:<12}{len(found):>7}{found.mean():>8.2f}{np.median(found):>8.1f}{seconds:>9.1f}")
    at_most("our mean over the best peer's", ours.distance.mean() / best, 1)
    at_most("most passes for an image", ours.queries.max(), PASSES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for network_name in ("fashion_cnn", "mnist_cnn_a_adv"):
        compare(network_name, parser.parse_args().rows)
