"""Memory, time and the fast method's error on an ImageNet ResNet, at 150,528 features."""

import sys
from functools import partial

import numpy as np
import torch
from harness import at_most, peak_gigabytes, timed
from networks import imagenet

import elbowroom as er

if __name__ == "__main__":
    torch.set_num_threads(1)
    model, images = imagenet(int(sys.argv[1]) if len(sys.argv) > 1 else 4)
    runs = {
        "distance": partial(er.adversarial_distance, model, images, bounds=(0, 1)),
        "fast radius": partial(er.noise_radius, model, images, method="fast", check_rows=0),
        "radius": partial(er.noise_radius, model, images),
    }
    found = {}
    for name, run in runs.items():
        found[name], seconds = timed(run)
        print(f"{name}: {seconds / len(images):.0f} s an image\n{found[name].to_frame()}", flush=True)
    errors = np.abs(found["fast radius"].radius / found["radius"].radius - 1)
    print(f"The fast method's median error on {len(images)} images: {np.median(errors):.1%}")
    at_most("Peak memory, GB", peak_gigabytes(), 3)
