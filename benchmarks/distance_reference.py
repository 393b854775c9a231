"""The gradient search against the distances in the reference files, which needs no other attack."""

import numpy as np
import torch
from harness import at_most, reference_folder
from networks import best_known, load

import elbowroom as er

TARGETS = {"1": 1.03, "2": 1.01, "inf": 1.01}
ROWS = {"fashion_cnn": 100, "mnist_cnn_a_adv": 20, "mnist_fc_256x2": 20}

if __name__ == "__main__":
    torch.set_num_threads(1)
    on_file = np.load(reference_folder() / "models/crown_reference.npz")
    for name, rows in ROWS.items():
        network, images = load(name, rows)
        for norm, target in TARGETS.items():
            found = er.adversarial_distance(network, images, norm=norm, bounds=(0, 1))
            known = (
                best_known(name, norm, rows) if name == "fashion_cnn" else on_file[f"{name}_found_l{norm}"]
            )
            ratio = found.distance / known
            print(f"{name}, l{norm}: at worst {ratio.max():.3f}, in at most {found.queries.max()} passes")
            at_most("  mean ratio", ratio.mean(), target)
