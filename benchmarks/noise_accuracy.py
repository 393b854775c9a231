"""Noise radii on fashion_cnn against a reference from 100,000 directions, and where the time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from harness import at_least, at_most, reference_folder, timed
from networks import labels_only, load

import elbowroom as er

NOISES = {"gaussian": er.Gaussian(), "l2": er.UniformBall(2), "linf": er.UniformBall("inf")}


@contextmanager
def stopwatch(network: torch.nn.Module) -> Iterator[list[float]]:
    """Collects times that add up to the seconds of forward and backward passes."""
    marks: list[float] = []

    def start(*_: object) -> None:
        marks.append(-time.process_time())

    def stop(*_: object) -> None:
        marks.append(time.process_time())

    def finish(module: torch.nn.Module, inputs: tuple[torch.Tensor], scores: torch.Tensor) -> None:
        stop()
        if scores.requires_grad:
            scores.register_hook(start)
            inputs[0].register_hook(stop)

    with network.register_forward_pre_hook(start), network.register_forward_hook(finish):
        yield marks


def measure(name: str, model: object, network: torch.nn.Module, images: np.ndarray, most: int) -> None:
    reference = np.load(reference_folder() / "models/fashion_reference.npz")
    errors, covered, queries, shares = [], [], [], []
    for kind, noise in NOISES.items():
        for suffix, bounds in (("", None), ("_clipped", (0, 1))):
            exact = reference[f"cnn_radius_{kind}{suffix}"]
            with stopwatch(network) as marks:
                found, seconds = timed(partial(er.noise_radius, model, images, noise=noise, bounds=bounds))
            errors.append(np.abs(found.radius / exact - 1))
            covered.append((found.lower <= exact) & (exact <= found.upper))
            queries.append(found.queries)
            shares.append(sum(marks) / seconds)
            close = np.mean(errors[-1] <= 0.03)
            print(f"  {kind}{suffix}: {close:.0%} within 3%, {shares[-1]:.0%} in the model", flush=True)
    print(f"{name}: median error {np.median(errors):.2%}, {np.mean(covered):.0%} of intervals hold it")
    at_least("  within 3%, in percent", 100 * np.mean(np.array(errors) <= 0.03), 95)
    at_most(f"  mean queries for an image (at most {np.max(queries)})", np.mean(queries), most)
    at_least("  time inside the model with the default noise, in percent", 100 * shares[0], 70)
    at_least("  and with the slowest noise", 100 * min(shares), 70)


if __name__ == "__main__":
    torch.set_num_threads(1)
    cnn, first = load("fashion_cnn", 20)
    measure("With gradients", cnn, cnn, first, 3000)
    measure("Labels only", labels_only(cnn), cnn, first, 8000)
