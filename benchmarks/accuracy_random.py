"""Expected accuracy of networks that answer at random, at our worst points and at AutoAttack's.

Run: python benchmarks/accuracy_random.py [--rows 50]
Needs: pip install pyautoattack

AutoAttack's `rand` version returns a point for each image. Both sets of points are judged on fresh draws.
"""

import argparse

import torch
from harness import at_most, timed
from networks import labels_of, load
from pyautoattack import AutoAttack

import elbowroom as er

BUDGETS = {"inf": 0.022, "2": 0.38}
DRAWS = 200


class InputNoise(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + 0.1 * torch.randn_like(x)


def defences(network: torch.nn.Sequential) -> dict[str, torch.nn.Module]:
    return {
        "input noise": torch.nn.Sequential(InputNoise(), network),
        "dropout": torch.nn.Sequential(network[:-1], torch.nn.Dropout(0.2), network[-1]),
    }


def expected_accuracy(network: torch.nn.Module, points: torch.Tensor, labels: torch.Tensor) -> float:
    return sum(float((network(points).argmax(1) == labels).double().mean()) for _ in range(DRAWS)) / DRAWS


def compare(name: str, network: torch.nn.Module, x: torch.Tensor, labels: torch.Tensor, norm: str) -> None:
    budget, model = BUDGETS[norm], er.load_model(network, random=True)
    peer = AutoAttack(network, norm=f"L{norm}", eps=budget, seed=0, version="rand", device="cpu")
    points, their_seconds = timed(lambda: peer.run_standard_evaluation(x, labels, batch_size=len(x))[0])
    ours, seconds = timed(
        lambda: er.robust_accuracy(model, x, labels, budget=budget, norm=norm, bounds=(0, 1))
    )
    theirs = expected_accuracy(network, points, labels)
    print(f"\n{name}, l{norm} {budget}: AutoAttack leaves {theirs:.1%} in {their_seconds:.0f} s")
    print(
        f"elbowroom leaves {ours.upper[0]:.1%} in {seconds:.0f} s and {ours.queries.mean():.0f} passes a row"
    )
    at_most("our expected accuracy", ours.upper[0], theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50)
    rows = parser.parse_args().rows
    torch.set_num_threads(1)
    plain, images = load("fashion_cnn", rows)
    for defence, random_network in defences(plain).items():
        for norm_name in BUDGETS:
            compare(
                defence,
                random_network,
                torch.tensor(images),
                torch.tensor(labels_of("fashion_cnn", rows)),
                norm_name,
            )
