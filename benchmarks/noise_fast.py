"""The error of the fast method, against a reference on fashion_cnn and against full runs elsewhere."""

import numpy as np
import torch
from harness import at_most, reference_folder
from networks import labels_only, load

import elbowroom as er

if __name__ == "__main__":
    torch.set_num_threads(1)
    network, images = load("fashion_cnn", 20)
    reference = np.load(reference_folder() / "models/fashion_reference.npz")
    for kind, noise in {
        "gaussian": er.Gaussian(),
        "l2": er.UniformBall(2),
        "linf": er.UniformBall("inf"),
    }.items():
        exact = reference[f"cnn_radius_{kind}"]
        found, blind = (
            er.noise_radius(model, images, noise=noise, method="fast", check_rows=0)
            for model in (network, labels_only(network))
        )
        at_most(
            f"fashion_cnn, {noise}: median error, in percent",
            100 * np.median(np.abs(found.radius / exact - 1)),
            4,
        )
        at_most("  most passes for an image", found.queries.max(), 500)
        print(f"  from labels only: {np.median(np.abs(blind.radius / exact - 1)):.1%}")
    found = er.noise_radius(*load("cifar10_resnet_2b_adv", 20), method="fast", check_rows=20)
    print(f"cifar10_resnet_2b_adv, Gaussian noise: median error {found.prediction_error:.1%} on 20 images")
