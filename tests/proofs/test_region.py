"""The least of a linear function over a ball and a box, against its inverse, the least step."""

import numpy as np
import pytest

from elbowroom._data import Bounds
from elbowroom._norm import Norm
from elbowroom._norm.projection import least_step
from elbowroom._spec import Perturbation
from elbowroom._spec.input_region import InputRegion

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("p", [1, 1.01, 1.5, 2, 7, np.inf])
@pytest.mark.parametrize("radius", [0.05, 1, 8, 1000])
def test_the_bound_is_sound_and_tight(p, radius):
    rng, norm = np.random.default_rng(0), Norm(p)
    w, room = rng.standard_t(3, (20, 60)) * (rng.random((20, 60)) < 0.8), rng.random((2, 60)).round(1)
    region = InputRegion.of(Perturbation(norm, Bounds(-room[0], room[1])), np.zeros(60), radius)
    gain = -region.beside(torch.tensor(w)).least(torch.tensor(w))[0].numpy()

    def is_reached(share):
        steps, reached = least_step(norm, -w, share * gain, -room[0], room[1])
        return reached & (norm.length(steps) <= radius)

    assert not is_reached(1 + 1e-9).any()
    assert is_reached(0.99).all()


@pytest.mark.parametrize("p", [1, 1.5, 2, np.inf])
def test_boxes_away_from_the_row_against_points_drawn_in_them(p):
    rng, norm = np.random.default_rng(1), Norm(p)
    lower, upper = np.sort(rng.uniform(-1, 1, (2, 40, 1, 3)), axis=0)
    points = rng.uniform(lower, upper, (40, 2000, 3))
    is_inside, w = norm.length(points) <= 1, rng.normal(size=(40, 1, 3))
    region = InputRegion.of(Perturbation(norm), np.zeros(3), 1).within(lower, upper)
    drawn = np.where(is_inside, (w * points).sum(axis=2), np.inf).min(axis=1)
    assert (region.least(w)[0][:, 0] <= drawn).all()
    assert not is_inside[region.is_empty[:, 0]].any()
