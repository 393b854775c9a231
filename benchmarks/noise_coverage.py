"""Intervals and rare flips, on a linear model that is passed as an opaque torch module."""

import numpy as np
import torch
from harness import at_least, data_folder, reference_folder
from scipy import stats

import elbowroom as er

if __name__ == "__main__":
    torch.set_num_threads(1)
    saved = np.load(reference_folder() / "models/fashion_linear.npz")
    linear, layer = er.LinearModel(saved["coef"], saved["intercept"]), torch.nn.Linear(784, 10)
    layer.load_state_dict({"weight": torch.tensor(saved["coef"]), "bias": torch.tensor(saved["intercept"])})
    opaque = torch.nn.Sequential(layer, torch.nn.LeakyReLU(0.5))  # the same labels, but not seen as linear
    images = er.load_data(data_folder() / "fashion-mnist", split="test").read(slice(400))
    for level, x in ((0.015, images), (1e-6, images[:100])):
        exact = er.noise_radius(linear, x, flip_probability=level, effort=8).radius
        found = er.noise_radius(opaque, x, flip_probability=level)
        print(f"Flip probability {level:g}, {len(x)} images")
        # What true 95% intervals reach in 99 of 100 runs.
        least = stats.binom.ppf(0.01, len(x), 0.95)
        at_least(
            "  intervals that hold the radius", np.sum((found.lower <= exact) & (exact <= found.upper)), least
        )
        errors = 100 * np.abs(found.radius / exact - 1)
        print(f"  median error: {np.median(errors):.2f}%, and at worst {errors.max():.2f}%")
        at_least("  within 3%, in percent", 100 * np.mean(errors <= 3), 95)
