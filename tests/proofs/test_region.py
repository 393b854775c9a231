"""The least of a linear function over a ball and a box, against its inverse, the least step."""

import numpy as np
import pytest

from elbowroom._norm import Norm
from elbowroom._norm.projection import least_step

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("p", [1, 1.01, 1.5, 2, 7, np.inf])
@pytest.mark.parametrize("radius", [0.05, 1, 8, 1000])
def test_the_bound_is_sound_and_tight(p, radius):
    from elbowroom._verify.network.region import Region

    rng, norm = np.random.default_rng(0), Norm(p)
    w, room = rng.standard_t(3, (20, 60)) * (rng.random((20, 60)) < 0.8), rng.random((2, 60)).round(1)
    below, above = (torch.tensor(np.minimum(side, radius)) for side in room)
    gain = -Region(norm, radius, below, above).least(torch.tensor(w))[0].numpy()

    def is_reached(share):
        steps, reached = least_step(norm, -w, share * gain, -room[0], room[1])
        return reached & (norm.length(steps) <= radius)

    assert not is_reached(1 + 1e-9).any()
    assert is_reached(0.99).all()
