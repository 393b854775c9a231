"""The gradient search beside the attacks of Foolbox and adv-lib, on the same torch module.

Run: python benchmarks/distance_peers.py [--networks NAME ...] [--rows 100]
Needs: pip install foolbox && pip install --no-deps adv-lib
"""

import argparse
import sys
import types
from collections.abc import Callable
from functools import partial

import foolbox
import numpy as np
import torch
from harness import at_least, at_most, timed
from networks import NETWORKS, best_known, load

import elbowroom as er

sys.modules["visdom"] = types.SimpleNamespace(Visdom=None)  # adv-lib imports it, only to draw with
from adv_lib import attacks as adv_lib  # noqa: E402

Attack = Callable[[torch.nn.Module, torch.Tensor, torch.Tensor], torch.Tensor]
TARGETS = {"1": 1.03, "2": 1.01, "inf": 1.01}


def peers(norm: str) -> dict[str, Attack]:
    def from_foolbox(attack: foolbox.Attack) -> Attack:
        return lambda network, x, own: attack.run(foolbox.PyTorchModel(network, (0, 1)), x, own)

    p, fb = float(norm), foolbox.attacks
    fmn = {"1": fb.L1FMNAttack, "2": fb.L2FMNAttack, "inf": fb.LInfFMNAttack}[norm]
    chosen = {
        "Foolbox FMN": from_foolbox(fmn(steps=500)),
        "adv-lib FMN": partial(adv_lib.fmn, norm=p, steps=500, **{"α_init": 10 if norm == "inf" else 1}),  # noqa: RUF001
        "adv-lib FAB": partial(adv_lib.fab, norm=p),
        "adv-lib PDPGD": partial(adv_lib.pdpgd, norm=p, num_steps=500),
    }
    return chosen | ({"Foolbox DDN": from_foolbox(fb.DDNAttack(steps=500))} if norm == "2" else {})


def run_peer(
    attack: Attack, network: torch.nn.Module, images: np.ndarray, norm: str
) -> tuple[np.ndarray, float]:
    """Distances, inf where the point does not flip; and backward passes an image."""
    x, passes = torch.tensor(images), []
    own = network(x).argmax(1)

    def count(module: torch.nn.Module, inputs: object, scores: torch.Tensor) -> None:
        if scores.requires_grad:
            scores.register_hook(lambda gradient: passes.append(len(gradient)))

    with network.register_forward_hook(count):
        points = attack(network, x, own).detach().clamp(0, 1)
    lengths = (points - x).flatten(1).double().norm(float(norm), dim=1)
    return torch.where(network(points).argmax(1) != own, lengths, np.inf).numpy(), sum(passes) / len(x)


def compare(name: str, norm: str, rows: int) -> None:
    network, images = load(name, rows)
    runs = {
        peer: timed(partial(run_peer, attack, network, images, norm)) for peer, attack in peers(norm).items()
    }
    best = np.min([best_known(name, norm, rows), *(distance for (distance, _), _ in runs.values())], axis=0)
    best[np.isinf(best)] = np.nan  # an image that no peer flips gives no ratio
    ours, seconds = timed(lambda: er.adversarial_distance(network, images, norm=norm, bounds=(0, 1)))
    runs["elbowroom"] = (ours.distance, ours.queries.mean()), seconds
    print(f"\n{name}, l{norm}: distance / the best of all peers, over the images that each one flips")
    print(f"{'':<15}{'found':>7}{'mean':>8}{'worst':>8}{'passes':>8}{'seconds':>9}")
    for peer, ((distance, passes), seconds) in runs.items():
        ratio, found = np.ma.masked_invalid(distance / best), np.isfinite(distance).sum()
        print(f"{peer:<15}{found:>7}{ratio.mean():>8.3f}{ratio.max():>8.2f}{passes:>8.0f}{seconds:>9.1f}")
    at_least("found", np.isfinite(ours.distance).sum(), rows)
    at_most("mean ratio", np.mean((ours.distance / best)[~np.isnan(best)]), TARGETS[norm])
    at_most("most passes for an image", ours.queries.max(), 500)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=["fashion_cnn"])
    parser.add_argument("--rows", type=int, default=100)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for network_name in arguments.networks:
        for norm_name in TARGETS:
            compare(network_name, norm_name, arguments.rows)
