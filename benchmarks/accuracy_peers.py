"""`robust_accuracy` beside AutoAttack and 20 steps of PGD, on the same torch module.

Run: python benchmarks/accuracy_peers.py [--networks NAME ...] [--rows 200]
Needs: pip install pyautoattack
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from harness import at_most, timed
from networks import NETWORKS, labels_of, load
from pyautoattack import AutoAttack

import elbowroom as er

# Under l-inf and l2. Each is the median distance, to two digits, so it leaves about half of the rows.
BUDGETS = {
    "fashion_cnn": (0.022, 0.38),
    "mnist_conv_small_nat": (0.15, 1.5),
    "mnist_cnn_a_adv": (0.32, 1.3),
    "mnist_fc_256x2": (0.035, 0.6),
    "cifar10_resnet_2b_adv": (0.011, 0.21),
}
PGD_STEPS = 20

Tensor = torch.Tensor
Attack = Callable[[torch.nn.Module, Tensor, Tensor, str, float], Tensor]


def autoattack(network: torch.nn.Module, x: Tensor, labels: Tensor, norm: str, budget: float) -> Tensor:
    attack = AutoAttack(network, norm=f"L{norm}", eps=budget, seed=0, version="standard", device="cpu")
    return attack.run_standard_evaluation(x, labels, batch_size=len(x))[0]


def pgd(network: torch.nn.Module, x: Tensor, labels: Tensor, norm: str, budget: float) -> Tensor:
    """Ascent on the cross entropy, with steps that together cross the ball 1.25 times."""
    point, size = x.clone(), 2.5 * budget / PGD_STEPS
    for _ in range(PGD_STEPS):
        scores = network(point.requires_grad_())
        (w,) = torch.autograd.grad(torch.nn.functional.cross_entropy(scores, labels, reduction="sum"), point)
        step, w = (point.detach() - x).flatten(1), w.flatten(1) * (scores.argmax(1) == labels)[:, None]
        if norm == "inf":
            step = (step + size * w.sign()).clamp(-budget, budget)
        else:
            step = (step + size * torch.nn.functional.normalize(w, eps=1e-30)).renorm(2, 0, budget)
        point = (x + step.view_as(x)).clamp(0, 1)
    return point


def run_peer(attack: Attack, network: torch.nn.Module, *case: object) -> tuple[float, float]:
    """Robust accuracy, and inputs given to the network for each row."""
    x, labels, passes = case[0], case[1], []
    with network.register_forward_hook(lambda module, inputs, scores: passes.append(len(scores))):
        points = attack(network, *case)
    held = (network(x).argmax(1) == labels) & (network(points).argmax(1) == labels)
    return float(held.double().mean()), sum(passes) / len(x)


def compare(name: str, norm: str, budget: float, rows: int) -> None:
    (network, images), labels = load(name, rows), labels_of(name, rows)
    measure = partial(er.robust_accuracy, network, budget=budget, norm=norm, bounds=(0, 1))
    measure(images[:2], labels[:2])  # neither side is charged for imports
    ours, seconds = timed(lambda: measure(images, labels))
    runs = {"elbowroom": ((ours.upper[0], np.mean(ours.queries)), seconds)}
    for peer, attack in {"AutoAttack": autoattack, f"PGD-{PGD_STEPS}": pgd}.items():
        case = torch.tensor(images), torch.tensor(labels), norm, budget
        runs[peer] = timed(partial(run_peer, attack, network, *case))
    print(f"\n{name}, l{norm} at {budget:g}\n{'':<12}{'accuracy':>10}{'passes':>8}{'seconds':>9}")
    for peer, ((accuracy, passes), time) in runs.items():
        print(f"{peer:<12}{accuracy:>10.1%}{passes:>8.0f}{time:>9.2f}")
    at_most("robust accuracy", ours.upper[0], runs["AutoAttack"][0][0])
    at_most("passes a row", ours.queries.mean(), 75)
    at_most("thirtieths of AutoAttack's time", 30 * seconds / runs["AutoAttack"][1], 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--rows", type=int, default=200)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for network_name in arguments.networks:
        for norm_name, size in zip(("inf", "2"), BUDGETS[network_name], strict=True):
            compare(network_name, norm_name, size, arguments.rows)
