"""The searches without gradients on fashion_cnn, against the best distances that gradient attacks found."""

import sys

import numpy as np
import torch
from harness import at_most
from networks import best_known, labels_only, load, scores_only

import elbowroom as er

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 100

if __name__ == "__main__":
    torch.set_num_threads(1)
    network, images = load("fashion_cnn", ROWS)
    for view, norm in [
        (labels_only, "2"),
        (labels_only, "inf"),
        (labels_only, "1"),
        (scores_only, "2"),
        (scores_only, "inf"),
    ]:
        found = er.adversarial_distance(view(network), images, norm=norm, bounds=(0, 1))
        ratio = found.distance / best_known("fashion_cnn", norm, ROWS)
        print(
            f"{found.method}, l{norm}: {np.isfinite(ratio).sum()} of {ROWS} found, "
            f"median ratio {np.median(ratio):.3f}, mean {ratio.mean():.3f}",
            flush=True,
        )
        if view is labels_only and norm == "2":
            at_most("  median ratio", np.median(ratio), 1.25)
            at_most("  most queries for an image", found.queries.max(), 6400)
    network, images = load("cifar10_resnet_2b_adv", max(1, ROWS // 5))
    with_gradients = er.adversarial_distance(network, images, norm="inf", bounds=(0, 1)).distance
    for view in (labels_only, scores_only):
        found = er.adversarial_distance(view(network), images, norm="inf", bounds=(0, 1))
        ratio = found.distance / with_gradients
        print(f"CIFAR-10, {found.method}, linf: median ratio {np.median(ratio):.3f}, mean {ratio.mean():.3f}")
