"""`robust_accuracy` beside AutoAttack and 20 steps of PGD, and beside the best known on hardened networks.

Run: python benchmarks/accuracy_peers.py [--networks NAME ...] [--rows 200] [--no-peers]
Needs: pip install pyautoattack, unless --no-peers sets it against AutoAttack's figures on file
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from harness import at_most, reference_folder, timed
from networks import NETWORKS, labels_of, load

import elbowroom as er

# Under l-inf and l2. Each is the median distance, to two digits, so it leaves about half of the rows.
BUDGETS = {
    "fashion_cnn": (0.022, 0.38),
    "mnist_conv_small_nat": (0.15, 1.5),
    "mnist_cnn_a_adv": (0.32, 1.3),
    "mnist_fc_256x2": (0.035, 0.6),
    "cifar10_resnet_2b_adv": (0.011, 0.21),
}
# What the standard AutoAttack of pyautoattack leaves there, on the first 200 test images.
ON_FILE = {
    "fashion_cnn": (0.51, 0.51),
    "mnist_conv_small_nat": (0.515, 0.565),
    "mnist_cnn_a_adv": (0.405, 0.64),
    "mnist_fc_256x2": (0.505, 0.475),
    "cifar10_resnet_2b_adv": (0.5, 0.5),
}
# Under l2 and l1, on the rows of hardened_reference.npz.
HARDENED = {"mnist_cnn_ibp": (0.8, 2), "mnist_cnn_a_adv": (1.3, 5)}
HARDENED_ROWS = slice(1000, 1100)
PGD_STEPS = 20

Tensor = torch.Tensor
Attack = Callable[[torch.nn.Module, Tensor, Tensor, str, float], Tensor]


def autoattack(network: torch.nn.Module, x: Tensor, labels: Tensor, norm: str, budget: float) -> Tensor:
    from pyautoattack import AutoAttack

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


def compare(name: str, norm: str, budget: float, rows: int, on_file: float | None) -> float:
    """Returns our passes a row. AutoAttack is run unless its figure is `on_file`."""
    (network, images), labels = load(name, rows), labels_of(name, rows)
    measure = partial(er.robust_accuracy, network, budget=budget, norm=norm, bounds=(0, 1))
    measure(images[:20], labels[:20])  # neither side is charged for imports
    ours, seconds = timed(lambda: measure(images, labels))
    runs = {"elbowroom": ((ours.upper[0], np.mean(ours.queries)), seconds)}
    peers = {f"PGD-{PGD_STEPS}": pgd} if on_file else {f"PGD-{PGD_STEPS}": pgd, "AutoAttack": autoattack}
    for peer, attack in peers.items():
        case = torch.tensor(images), torch.tensor(labels), norm, budget
        runs[peer] = timed(partial(run_peer, attack, network, *case))
    print(f"\n{name}, l{norm} at {budget:g}\n{'':<12}{'accuracy':>10}{'passes':>8}{'seconds':>9}")
    for peer, ((accuracy, passes), time) in runs.items():
        print(f"{peer:<12}{accuracy:>10.1%}{passes:>8.0f}{time:>9.2f}")
    at_most("robust accuracy", ours.upper[0], on_file or runs["AutoAttack"][0][0])
    return float(ours.queries.mean())


def against_best_known(name: str, norm: str, budget: float) -> tuple[float, float]:
    """Returns by how much our figure exceeds the best known, and our passes a row."""
    (network, images), labels = load(name, HARDENED_ROWS.stop), labels_of(name, HARDENED_ROWS.stop)
    rows, threat = images[HARDENED_ROWS], {"labels": labels[HARDENED_ROWS], "norm": norm, "bounds": (0, 1)}
    ours = er.robust_accuracy(network, rows, budget=budget, **threat)
    by_distance = er.adversarial_distance(network, rows, **threat).robust_accuracy(budget)
    survived = np.load(reference_folder() / "models/hardened_reference.npz")[f"{name}_l{norm}"]
    print(
        f"{name}, l{norm} at {budget:g}: {ours.upper[0]:.0%} in {ours.queries.mean():.0f} passes a row, "
        f"{by_distance:.0%} by distance, {survived.mean():.0%} best known, and "
        f"{np.mean(survived & ~ours.broken[:, 0]):.0%} together"
    )
    return ours.upper[0] - survived.mean(), float(ours.queries.mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    if arguments.no_peers and arguments.rows != 200:
        parser.error("The figures on file are for 200 rows.")
    torch.set_num_threads(1)
    plain, hardened = [], []
    for network_name in filter(BUDGETS.get, arguments.networks):
        for norm_name, size, known in zip(
            ("inf", "2"), BUDGETS[network_name], ON_FILE[network_name], strict=True
        ):
            plain.append(
                compare(network_name, norm_name, size, arguments.rows, known if arguments.no_peers else None)
            )
    if plain:
        at_most("\nmean passes a row", np.mean(plain), 150)
    for network_name in filter(HARDENED.get, arguments.networks):
        for norm_name, size in zip(("2", "1"), HARDENED[network_name], strict=True):
            hardened.append(against_best_known(network_name, norm_name, size))
    if hardened:
        excess, mean_passes = np.mean(hardened, axis=0)
        at_most("mean points above the best known", 100 * excess, 2)
        at_most("mean passes a row on hardened networks", mean_passes, 300)
