"""What it costs to keep adversarial images on the 256 levels that a PNG file holds.

Run: python benchmarks/distance_levels.py [ROWS]
"""

import sys

import numpy as np
import torch
from harness import at_least, at_most
from networks import load

import elbowroom as er

torch.set_num_threads(1)
for name in ("fashion_cnn", "cifar10_resnet_2b_adv"):
    network, images = load(name, int(sys.argv[1]) if sys.argv[1:] else 30)
    images = np.rint(255 * images).astype(np.uint8)
    for norm in ("2", "inf"):
        free, whole = (
            er.adversarial_distance(network, images, norm=norm, bounds=(0, 1), features=rules)
            for rules in (None, er.Features(step=1 / 255))
        )
        least = free.distance if norm == "2" else np.ceil(255 * free.distance) / 255
        saved = torch.tensor(np.rint(255 * whole.point).astype(np.uint8)) / 255
        print(f"\n{name}, l{norm}: the mean of the rows' ratios is {np.mean(whole.distance / least):.3f}")
        at_most("mean distance over the continuous one", whole.distance.mean() / least.mean(), 1.05)
        at_least(
            "share that flips once saved", np.mean(network(saved).argmax(1).numpy() != whole.predicted), 1
        )
