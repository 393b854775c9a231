"""Time and accuracy on an ImageNet ResNet, with and without the early stops that wide rows get."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import cyclopts
import numpy as np
import torch
from harness import at_most, peak_gigabytes, timed
from networks import imagenet

import elbowroom as er
from elbowroom._attacks import gradient
from elbowroom._measure.noise.sampling import sampled


def without_early_stops(work: Callable[[], Any]) -> Any:
    with mock.patch.object(gradient, "WIDE", math.inf), mock.patch.object(sampled, "WIDE", math.inf):
        return work()


def main(rows: int = 4, *, reference_effort: float = 0.5) -> None:
    """The fast radii are set against a full run at `reference_effort`."""
    model, images = imagenet(rows)
    distance = partial(er.adversarial_distance, model, images, bounds=(0, 1))
    fast = partial(er.noise_radius, model, images, method="fast", check_rows=0)
    runs = {
        "distance": distance,
        "long distance": partial(without_early_stops, distance),
        "fast radius": fast,
        "long fast radius": partial(without_early_stops, fast),
        "radius": partial(er.noise_radius, model, images, effort=reference_effort),
    }
    found, seconds = {}, {}
    for name, run in runs.items():
        found[name], seconds[name] = timed(run)
        print(
            f"{name}: {seconds[name] / rows:.1f} s an image\n{found[name].to_frame().to_string()}", flush=True
        )
    for name in ("distance", "fast radius"):
        at_most(f"Time of the {name} over the long one's", seconds[name] / seconds[f"long {name}"], 1 / 3)
    excess = 100 * (found["distance"].distance / found["long distance"].distance - 1)
    at_most(f"The distance's mean excess in percent (at worst {excess.max():.1f})", excess.mean(), 2)
    for name in ("fast radius", "long fast radius"):
        errors = 100 * np.abs(found[name].radius / found["radius"].radius - 1)
        at_most(f"The {name}'s median error in percent (at worst {errors.max():.1f})", np.median(errors), 4)
    at_most("Peak memory, GB", peak_gigabytes(), 3)


if __name__ == "__main__":
    torch.set_num_threads(1)
    cyclopts.run(main)
