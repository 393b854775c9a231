"""Franceschi et al.'s quantization experiment: the bits that an ImageNet network needs, with dithering."""

import math

import cyclopts
import matplotlib.pyplot as plt
import numpy as np
from imagenet import Setup, median_text, share_text

import elbowroom as er
from elbowroom import theory

EFFORT = 0.5  # the fewest draws that can show, at 95% confidence, that a depth keeps the prediction


def main(setup: Setup, *, quantized: int = 200, flip_probability: float = 0.05) -> None:
    """Set the measured depth beside the paper's formula, and beside the depth that the radius predicts.

    Args:
        quantized: How many images get a depth. The formula needs r*, and is checked on --rows of them.
        flip_probability: A depth keeps the prediction if it changes it less often than this.
    """

    def measure(x: np.ndarray) -> np.ndarray:
        options = {"flip_probability": flip_probability, "effort": EFFORT, "device": setup.device}
        found = er.quantization(setup.module, x, bounds=(0, 1), dither=True, **options)
        return np.column_stack([found.bits, found.predicted_bits])

    name = f"bits, {flip_probability:g}"
    bits, predicted = setup.saved(name, setup.order[:quantized], measure).T
    print(f"{len(bits)} images, with 95% intervals. The median depth is {median_text(bits, 0)} bits.")
    for depth in range(1, 7):
        print(f"  At most {depth}: {share_text(bits <= depth)}")
    print(f"The noise radius predicts the depth of {share_text(predicted == bits)},")
    print(f"and is within a bit for {share_text(np.abs(predicted - bits) <= 1)}.")

    rows = setup.sample
    some, distance = setup.saved(name, rows, measure)[:, 0], setup.distance(rows, math.inf)[0]
    step = 2 * theory.estimated_ratio(setup.x[0].size, math.inf, flip_probability)  # for a unit of r*
    for whose, values in (("our", distance), ("DeepFool's", setup.deepfool(rows, math.inf))):
        error = np.ceil(np.log2(1 / (step * values) + 1)) - some
        print(f"With {whose} r*, the paper's step predicts the depth of {share_text(error == 0)},")
        print(
            f"is within a bit for {share_text(abs(error) <= 1)}, and too coarse for {share_text(error < 0)}."
        )

    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 4), sharey=True)
    left.barh(*np.unique(bits, return_counts=True), color="0.5")
    left.set(xlabel="images", ylabel="bits needed")
    ordered = np.sort(distance)
    right.plot(ordered, np.log2(1 / (step * ordered) + 1), "--", color="C1", label="the paper's step")
    right.plot(distance, some, "k.", label="one image")
    right.set(xlabel="l-inf adversarial distance", xscale="log")
    right.legend(frameon=False)
    setup.save(figure, "noise-quantization.png")


if __name__ == "__main__":
    cyclopts.run(main)
