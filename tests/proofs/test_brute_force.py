"""Tiny random networks with every kind of layer, against the model's own answers on a dense grid."""

import numpy as np
import pytest

import elbowroom as er
from elbowroom._arrays import Device
from elbowroom._data import as_dataset
from elbowroom._measure import driver
from elbowroom._models import bind
from elbowroom._norm import Norm
from elbowroom._spec import Perturbation
from elbowroom._spec.input_region import InputRegion

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")


class Residual(nn.Sequential):
    def forward(self, x):
        return x - super().forward(x).abs()


def on_image(*layers):
    """The eight units as two channels of 2 x 2."""
    return nn.Sequential(nn.Unflatten(1, (2, 2, 2)), *layers, nn.Flatten(), nn.LazyLinear(8))


LAYERS = [
    nn.ReLU,
    nn.Tanh,
    nn.Sigmoid,
    nn.GELU,
    nn.SiLU,
    nn.ELU,
    nn.SELU,
    nn.Softplus,
    nn.Hardswish,
    nn.Hardsigmoid,
    nn.ReLU6,
    nn.LeakyReLU,
    lambda: nn.PReLU(init=1.7),
    lambda: Residual(nn.Linear(8, 8)),
    lambda: on_image(nn.Conv2d(2, 2, 2, padding=1), nn.BatchNorm2d(2), nn.MaxPool2d(2, 1)),
    lambda: on_image(nn.ConvTranspose2d(2, 1, 2), nn.ReLU(), nn.AvgPool2d(2, 1)),
    lambda: on_image(nn.Upsample(3, mode="bilinear"), nn.AdaptiveMaxPool2d((2, 1))),
    lambda: on_image(nn.Unflatten(1, (1, 2)), nn.MaxPool3d((2, 1, 1)), nn.AvgPool3d((1, 2, 1))),
]
AXIS = np.linspace(0, 1, 151)
GRID = np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2).astype(np.float32)


@pytest.fixture(autouse=True)
def no_attacks(monkeypatch):
    """An attack's distance caps the radii that are tried, which could hide a wrong proof."""
    proof = next(method for method in driver.METHODS if method.name == "proof")
    monkeypatch.setattr(driver, "_work", proof.work)


def network(seed):
    """Two of the layers, with the outputs centred so that boundaries run through the unit square."""
    torch.manual_seed(seed)
    first, second = LAYERS[seed % len(LAYERS)](), LAYERS[(7 * seed + 3) % len(LAYERS)]()
    module = nn.Sequential(nn.Linear(2, 8), first, nn.Linear(8, 8), second, nn.Linear(8, 3))
    with torch.no_grad():
        module[0].weight *= 10
        module[0].bias -= module[0].weight.sum(dim=1) / 2
        module[2].weight *= 3
        module(torch.rand(20, 2))  # which gives the lazy layers their weights, and batch norm its statistics
        outputs = module.eval()(torch.tensor(GRID))
        module[-1].weight /= outputs.std(dim=0)[:, None]
        module[-1].bias -= module(torch.tensor(GRID)).mean(dim=0)
        return module, module(torch.tensor(GRID)).numpy()


def question(seed, module, outputs, own):
    """A model, its options and the grid's failing points, under one criterion after another."""
    if seed % 4 == 0:
        return module, {}, outputs.argmax(axis=1) != own.argmax()
    if seed % 4 == 1:
        return module, {"target": own.argmin()}, outputs.argmax(axis=1) == own.argmin()
    if seed % 4 == 2:
        return er.load_model(module, tolerance=0.7), {}, (np.abs(outputs - own) > 0.7).any(axis=1)
    return er.load_model(module, decision="each"), {}, ((outputs > 0) != (own > 0)).any(axis=1)


@pytest.mark.parametrize("splits", ["activations", "input"])
@pytest.mark.parametrize("seed", range(len(LAYERS)))
def test_the_proved_end_is_below_every_failing_point_and_near_the_nearest(seed, splits, monkeypatch):
    from elbowroom._verify.network import verifier

    monkeypatch.setattr(verifier, "has_few_features", lambda net: splits == "input" and bool(net.blocks))
    module, outputs = network(seed)
    row = np.random.default_rng(seed).integers(len(GRID))
    model, options, fails = question(seed, module, outputs, outputs[row])
    p = [np.inf, 2, 1, 1.5, 4][seed % 5]
    nearest = np.linalg.norm(GRID[fails] - GRID[row], p, axis=1).min(initial=np.inf)
    found = er.adversarial_distance(
        model, GRID[[row]], norm=p, bounds=(0, 1), certify=True, effort=0.3, **options
    )
    least = 0.7 if splits == "input" else 0.3  # in two dimensions, splitting the activations is far slower
    assert least * nearest - 0.01 <= found.lower[0] <= nearest * (1 + 1e-6)


@pytest.mark.parametrize("seed", [0, 1, 3, 8, 14])
def test_a_sweep_narrows_the_intervals_and_they_hold_every_point(seed):
    from elbowroom._verify.network.reduction import TensorNetwork, reduce
    from elbowroom._verify.network.sweep import Sweep
    from elbowroom._verify.network.work import Work

    x, work = np.full(2, 0.5), Work(np.inf, False, 2**30, 1)
    read = bind(network(seed)[0], as_dataset(GRID[::999])).network(2**30)
    region = InputRegion.of(Perturbation(Norm(np.inf)), x, 0.5)
    before, _ = reduce(TensorNetwork.of(read, Device()), x, region, work)
    after = Sweep(work, least_gain=0.01).tightened(before)
    z = before.forward(torch.tensor(GRID - x))
    assert (after.low <= z).all() and (z <= after.high).all()
    reached = (z.amax(dim=0) - z.amin(dim=0)).sum()
    assert (after.high - after.low).sum() - reached < 0.7 * ((before.high - before.low).sum() - reached)
