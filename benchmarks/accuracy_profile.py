"""Where `robust_accuracy` spends its time, on an ImageNet network and on an ONNX graph of one row at a time.

Run: python benchmarks/accuracy_profile.py [--peers] [resnet18] [cifar]
Needs: pip install pyautoattack, for --peers
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import timm
import torch
from accuracy_peers import autoattack, pgd, run_peer
from harness import at_least, reference_folder, timed
from networks import NETWORKS, labels_of, load
from torchvision.transforms import Normalize

import elbowroom as er
from elbowroom._models.adapters.onnx_graph import OnnxBackend
from elbowroom._models.adapters.torch_module import TorchBackend


class Case(NamedTuple):
    model: Any  # as a user gives it
    network: torch.nn.Module  # the same for the peers
    images: np.ndarray
    labels: np.ndarray
    budget: float  # under l-inf
    batch_sizes: tuple[int, ...]  # among which the best is sought


def resnet18() -> Case:
    name = "resnet18.a1_in1k"
    network = timm.create_model(name, pretrained=True)
    config = timm.data.resolve_model_data_config(network)
    network = torch.nn.Sequential(Normalize(config["mean"], config["std"]), network)
    saved = np.load(reference_folder() / "data/imagenet_animals.npz")
    images = np.ascontiguousarray(saved["x"][:4].transpose(0, 3, 1, 2) / 255, np.float32)
    network.eval().requires_grad_(False)
    return Case(network, network, images, saved["y"][:4], 0.25 / 255, (1, 2, 4, 8))


def cifar() -> Case:
    name, rows = "cifar10_resnet_2b_adv", 100
    _, mean, std = NETWORKS[name]
    model = er.load_model(reference_folder() / f"models/{name}.onnx", mean=mean, std=std)
    return Case(model, *load(name, rows), labels_of(name, rows), 2 / 255, (16, 32, 64, 128, 256))


@contextmanager
def watching_the_model() -> Iterator[Counter]:
    """Count the seconds inside the model, and the inputs that it gets with and without a gradient."""
    seen: Counter = Counter()

    def watched(call: Callable, kind: str) -> Callable:
        def run(*arguments: Any) -> Any:
            answer, seconds = timed(lambda: call(*arguments))
            seen.update({"seconds": seconds, kind: len(arguments[-1])})
            return (answer[0], watched(answer[1], "backward")) if kind == "gradient" else answer

        return run

    with (
        mock.patch.object(OnnxBackend, "forward", watched(OnnxBackend.forward, "forward")),
        mock.patch.object(TorchBackend, "forward", watched(TorchBackend.forward, "forward")),
        mock.patch.object(TorchBackend, "pullback", watched(TorchBackend.pullback, "gradient")),
    ):
        yield seen


def best_seconds(case: Case, with_gradient: bool) -> float:
    """For one input of the bare network, at its best batch size and memory layout."""
    best = np.inf
    for size in case.batch_sizes:
        for layout in (torch.contiguous_format, torch.channels_last):
            x = torch.tensor(np.resize(case.images, (size, *case.images.shape[1:])))
            x = x.contiguous(memory_format=layout).requires_grad_(with_gradient)
            seconds = []
            for _ in range(3):
                start = time.process_time()
                scores = case.network(x)
                if with_gradient:
                    torch.autograd.grad(scores[:, 0].sum(), x)
                seconds.append(time.process_time() - start)
            best = min(best, np.median(seconds) / size)
    return best


def profile(name: str, case: Case, peers: bool) -> None:
    measure = partial(er.robust_accuracy, case.model, budget=case.budget, norm="inf", bounds=(0, 1))
    measure(case.images[:1], case.labels[:1], effort=0.05)  # so that imports are not counted
    with watching_the_model() as seen:
        ours, seconds = timed(lambda: measure(case.images, case.labels))
    bare = seen["forward"] * best_seconds(case, False) + seen["gradient"] * best_seconds(case, True)
    print(f"\n{name}: {len(case.images)} images at {255 * case.budget:g}/255")
    print(f"elbowroom: {ours.upper[0]:.1%}, {ours.queries.mean():.0f} passes a row, {seconds:.1f} s")
    at_least("share of the time inside the model", seen["seconds"] / seconds, 0.85)
    at_least("the same passes of the bare network at its best, as a share", bare / seconds, 0.85)
    attacks = {"PGD-20": pgd, "AutoAttack": autoattack} if peers else {}
    for peer, attack in attacks.items():
        rows = torch.tensor(case.images), torch.tensor(case.labels).long(), "inf", case.budget
        (accuracy, passes), seconds = timed(partial(run_peer, attack, case.network, *rows))
        print(f"{peer}: {accuracy:.1%}, {passes:.0f} passes a row, {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    cases = {"resnet18": resnet18, "cifar": cifar}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for case_name in arguments.cases:
        profile(case_name, cases[case_name](), arguments.peers)
