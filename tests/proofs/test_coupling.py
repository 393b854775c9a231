"""Bounds in which all the units face one step, against closed forms and the networks' own outputs."""

import itertools

import numpy as np
import pytest

import elbowroom as er
from elbowroom._arrays import Device
from elbowroom._data import Bounds, as_dataset
from elbowroom._models import bind
from elbowroom._norm import Norm
from elbowroom._spec import Perturbation
from elbowroom._spec.input_region import InputRegion

torch = pytest.importorskip("torch")
nn = torch.nn

from elbowroom._verify.network.corners import saved_at_corner  # noqa: E402
from elbowroom._verify.network.coupling import coupled  # noqa: E402
from elbowroom._verify.network.crown import both_ends  # noqa: E402
from elbowroom._verify.network.reduction import TensorNetwork, reduce  # noqa: E402
from elbowroom._verify.network.work import Work  # noqa: E402

D = 64


def thresholds(level):
    """Class 1 wins once the features exceed `level` by 1 in all."""
    module = nn.Sequential(nn.Linear(D, D), nn.ReLU(), nn.Linear(D, 2)).requires_grad_(False)
    module[0].weight.copy_(torch.eye(D))
    module[0].bias.fill_(-level)
    module[2].weight.copy_(torch.stack([torch.zeros(D), torch.ones(D)]))
    module[2].bias.copy_(torch.tensor([1.0, 0.0]))
    return module


@pytest.mark.parametrize(("p", "share"), [(1, 0.99), (2, 0.5)])
def test_independent_units_are_not_all_charged_for_the_whole_step(p, share):
    level = 0.02
    exact = min((level + 1 / k) * k ** (1 / p) for k in range(1, D + 1))  # k features move alike
    found = er.adversarial_distance(thresholds(level), np.zeros((1, D)), norm=p, certify=True, effort=0.2)
    # Plain chords reach 0.05 of it under l1, and 0.17 under l2.
    assert share * exact < found.lower[0] <= exact


def convolutional(seed):
    torch.manual_seed(seed)
    layers = [nn.Unflatten(1, (1, D)), nn.Conv1d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv1d(4, 4, 3, 2, 1)]
    head = [nn.ReLU(), nn.Flatten(), nn.Linear(2 * D, 8), nn.ReLU(), nn.Linear(8, 3)]
    return nn.Sequential(*layers, *head).requires_grad_(False)


def extreme_steps(region, objective, n_functions):
    """Steps in the region that make each function low, by the method of Frank and Wolfe."""
    steps = region.least(torch.randn(n_functions, D, dtype=torch.float64))[1]
    visited = [steps]
    for k in range(25):
        steps = steps.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(objective(steps).diagonal().sum(), steps)
        corner = region.least(gradient)[1]
        steps = steps.detach().lerp(corner, 2 / (k + 2))
        visited += [corner, steps]
    return torch.cat(visited)


@pytest.fixture
def any_block_suits_corners(monkeypatch):
    monkeypatch.setattr("elbowroom._verify.network.coupling.suits_corners", lambda block: True)


def bounds_before_and_after(module, x, p, radius):
    """The coupled relaxation inside [0, 1], and bounds on both ends of the outputs without and with it."""
    network = TensorNetwork.of(bind(module, as_dataset(x[None]), None).network(2**31), Device("cpu"))
    region = InputRegion.of(Perturbation(Norm(p), Bounds(0 * x, 0 * x + 1)), x, radius)
    work = Work(np.inf, False, 2**31, 1)
    plain, outputs = reduce(network, x, region, work)
    tighter = coupled(plain, work)
    values = []
    for net in (plain, tighter):
        lines = net.lines(net.low, net.high)
        bound = net.lower_bound(both_ends(outputs), lines, work)
        values.append(bound.value + saved_at_corner(net, bound, lines, work))
    return tighter, *values


@pytest.mark.parametrize("seed", range(6))
def test_concave_outputs_are_bounded_just_below_their_least_corners(seed, any_block_suits_corners):
    """Each of many outputs is a linear function less two ReLUs, which leaves the bound little slack."""
    torch.manual_seed(seed)
    d = 6
    module = nn.Sequential(nn.Linear(d, d + 2), nn.ReLU(), nn.Linear(d + 2, 200)).requires_grad_(False)
    module[0].weight[:d], module[0].bias[:d] = torch.eye(d), 1
    module[0].bias[d:] = -module[0].weight[d:] @ torch.rand(d)
    module[2].weight[:, d:] = -4 * module[2].weight[:, d:].abs()
    x = np.random.default_rng(seed).random(d)
    net, before, after = bounds_before_and_after(module, x, np.inf, 0.7)
    is_upper = torch.tensor(list(itertools.product([False, True], repeat=d)))
    corners = torch.tensor(x) + torch.where(is_upper, net.region.upper, net.region.lower)
    least = module.double()(corners).amin(dim=0)
    assert (after[:200] <= least).all()
    assert (least - after[:200]).sum() < 0.6 * (least - before[:200]).sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("p", "radius"), [(1, 0.5), (1, 2), (1.5, 0.6), (2, 0.4), (3, 0.25), (np.inf, 0.1)])
def test_shared_bounds_are_tighter_and_hold_at_extreme_steps(p, radius, seed, any_block_suits_corners):
    module = convolutional(seed)
    x = np.random.default_rng(seed).uniform(-0.3, 1.3, D).clip(0, 1)
    shared, before, after = bounds_before_and_after(module, x, p, radius)

    def ends(steps):
        scores = module.double()(torch.tensor(x) + steps)
        return torch.cat([scores, -scores], dim=1)

    steps = extreme_steps(shared.region, ends, len(after))
    least = ends(steps).amin(dim=0)
    assert (after <= least).all()
    assert (least - after).sum() < (0.8 if p <= 2 else 1) * (least - before).sum()

    # So does each step of the argument, also where one feature takes the whole length.
    steps = torch.cat([steps, torch.diag(shared.region.lower), torch.diag(shared.region.upper)])
    z = shared.forward(steps)
    assert ((shared.low <= z) & (z <= shared.high)).all()
    for block, (lines, offer) in zip(shared.blocks, shared.lines(shared.low, shared.high), strict=True):
        if block.deviation is not None:
            own = z[:, block.units]
            reach = block.deviation.g.forward(steps.abs().float())
            assert ((own - block.deviation.at_row).abs() <= reach + block.deviation.slack).all()
            above = lines.chord * own + lines.intercept - offer.saving + offer.price * reach
            assert (own.relu() <= above + 1e-15).all()
