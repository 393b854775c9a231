"""DeepFool (Moosavi-Dezfooli, Fawzi and Frossard, 2016), with which Franceschi et al. measured r*."""

import math
from collections.abc import Callable

import torch

CLASSES, OVERSHOOT, STEPS = 10, 0.02, 50  # the authors' settings for ImageNet


def deepfool(network: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor, p: float) -> float:
    """The lp length, for p > 1, of a step that changes the class of the one image x; inf if none is found."""
    q, total = 1 / (1 - 1 / p), torch.zeros_like(x)
    own, *rivals = network(x)[0].argsort(descending=True)[:CLASSES]
    for _ in range(STEPS):
        point = (x + (1 + OVERSHOOT) * total).requires_grad_()
        scores = network(point)[0]
        if scores.argmax() != own:
            return float((point.detach() - x).norm(p))
        planes = []
        for rival in rivals:
            gap = scores[own] - scores[rival]
            w = -torch.autograd.grad(gap, point, retain_graph=True)[0]
            # The small extra gap stops steps from shrinking for ever just short of the boundary.
            planes.append((float((gap.detach() + 1e-4) / w.norm(q)), w / w.norm(q)))
        distance, w = min(planes, key=lambda plane: plane[0])
        total += distance * w.sign() * w.abs() ** (q - 1)
    return math.inf
