import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom import InputError, Region
from elbowroom._limits.concentration.regions.scores import Balls, HalfSpace, HalfSpaces, Rectangles
from elbowroom._limits.concentration.searches.candidates import signed_power
from elbowroom._limits.concentration.searches.descent import Shape
from elbowroom._limits.concentration.searches.units import Cones, Planes, Spheres, orthonormal
from elbowroom._norm import Norm


def families(rng, p, d):
    centres, sizes = rng.standard_normal((3, d)), rng.random(3)
    weights = centres / Norm(p).dual.length(centres)[:, None]
    yield HalfSpace.along(centres[0], Norm(p))
    yield Rectangles(centres, centres + rng.random((3, d)))
    for intersection in (False, True):
        yield HalfSpaces(weights, sizes, intersection)
        yield Balls(centres, sizes, np.array([1.0, -1, 1]), intersection)
        if p == 2 and d > 1:
            free = orthonormal(rng.standard_normal((d // 2, d)))
            for tilts in (None, rng.standard_normal((3, d // 2))):
                yield Balls(centres, sizes, np.ones(3), intersection, free, tilts)


@given(st.integers(0, 2**31), st.sampled_from([1, 1.001, 1.5, 2, 3, 1e6, math.inf]), st.integers(1, 9))
def test_every_family_is_1_lipschitz(seed, p, d):
    rng = np.random.default_rng(seed)
    x = 2 * rng.standard_normal((200, d))
    step = rng.standard_normal((200, d)) * 10.0 ** rng.integers(-3, 2, (200, 1))
    step[::2] = Norm(p).steepest(step[::2])  # the corners of the ball, where a wrong norm shows
    for function in families(rng, p, d):
        change = np.abs(function(x + step, Norm(p)) - function(x, Norm(p)))
        assert (change <= Norm(p).length(step) * (1 + 1e-9) + 1e-9).all(), function


@pytest.mark.parametrize(
    ("p", "point", "distance"),
    [(3, (0.68745771, 0.51559329), 1.7907507), (1, (2, 1.5), 2.5), (math.inf, (4 / 7, 3 / 7), 10 / 7)],
)
def test_lemma_4_1(p, point, distance):
    region, x = Region.half_space([0.6, -0.8], 0, norm=p), [[2, -1], [-1, 1]]
    np.testing.assert_allclose(region.nearest(x), [point, (-1, 1)], rtol=1e-6)
    np.testing.assert_allclose(region.distance(x), [distance, 0], rtol=1e-6)
    assert region.contains(x).tolist() == [False, True]


def test_signed_power():
    w = signed_power(np.array([0.6, -0.8]), 2)
    np.testing.assert_allclose(w / np.linalg.norm(w), [0.49026124, -0.87157554], rtol=1e-6)
    assert signed_power(np.full(3072, 3072**-0.5, np.float32), 64).min() == 1


def test_ball_scores_are_distances_far_from_the_origin():
    rng = np.random.default_rng(0)
    x, centres = 1e8 + rng.standard_normal((50, 4)), 1e8 + rng.standard_normal((3, 4))
    expected = (np.linalg.norm(x[:, None] - centres, axis=2) - [1, 2, 1.5]).min(axis=1)
    found = Balls(centres, np.array([1, 2, 1.5]), np.ones(3))(x, Norm(2))
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("kind", ["planes", "spheres", "cones"])
@pytest.mark.parametrize("p", [1.5, 2, 4])
def test_gradients_match_finite_differences(kind, p):
    rng = np.random.default_rng(0)
    x, outer, first, nudge = (rng.standard_normal(shape) for shape in [(30, 6), (3, 30), (3, 6), (3, 6)])
    first /= Norm(p).dual.length(first)[:, None]
    free, turn = orthonormal(rng.standard_normal((2, 6))), rng.standard_normal((2, 6))

    def units(h):
        if kind == "planes":
            return Planes(Norm(p), first + h * nudge)
        if kind == "cones":
            return Cones(Norm(2), first + h * nudge, orthonormal(free + h * turn))
        return Spheres(Norm(p), first + h * nudge, np.array([1.0, -1, 1]))

    slope = np.sum(outer * (units(1e-6)(x)[0] - units(-1e-6)(x)[0])) / 2e-6
    gradients = units(0)(x)[1](outer)
    assert sum(np.sum(g * v) for g, v in zip(gradients, (nudge, turn), strict=False)) == pytest.approx(
        slope, 1e-4
    )


@pytest.mark.parametrize("intersection", [False, True])
def test_a_learned_shape_and_its_saved_score_agree(intersection):
    rng = np.random.default_rng(1)
    x, points, offsets, origin = (rng.standard_normal(shape) for shape in [(40, 6), (3, 6), 3, 6])
    free = orthonormal(rng.standard_normal((2, 6)))
    signs = np.array([1.0, -1, 1])
    for units in (Planes(Norm(3), points), Spheres(Norm(2), points, signs), Cones(Norm(2), points, free)):
        saved = units.score(offsets, intersection, origin, 7.0)(origin + 7 * x, units.norm)
        np.testing.assert_allclose(saved, 7 * Shape(units, offsets, intersection)(x)[0][0], atol=1e-4)
        moved = units(x + 1e-6 * units.norm.steepest(units.slope(x)))[0] - units(x)[0]
        np.testing.assert_allclose(moved[0], 1e-6, rtol=1e-3)


def test_every_family_is_saved_and_loaded(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20, 2, 3))
    for function in families(rng, 2, 6):
        region = Region(function=function, threshold=0.25, norm=2, sample_shape=(2, 3))
        region.save(tmp_path / "region.json")
        loaded = Region.load(tmp_path / "region.json")
        assert repr(loaded) == repr(region)
        np.testing.assert_array_equal(loaded.score(x), region.score(x))


@pytest.mark.parametrize("shape", [(5,), (4, 4), (4, 4, 3), (3, 4, 4), (1, 4, 4)])
def test_a_plot_shows_weights_and_rows_inside(shape):
    rng = np.random.default_rng(0)
    region = Region.half_space(rng.standard_normal(shape), 0, norm=2)
    figure = region.plot(rng.standard_normal((30, *shape)), examples=2)
    assert [ax.get_title() for ax in figure.axes if ax.has_data()] == ["weights", "inside", "inside"]
    plt.close(figure)


def test_misuse_is_explained():
    with pytest.raises(InputError, match=r"shape \(2,\).*shape \(3,\)"):
        Region.half_space([1, 2], 0, norm=2).score(np.zeros((4, 3)))
    with pytest.raises(InputError, match="not all of them 0"):
        Region.half_space([0, 0], 0, norm=2)
    ball = Balls(np.zeros((1, 2)), np.ones(1), np.ones(1))
    with pytest.raises(InputError, match="half space"):
        Region(function=ball, threshold=0, norm=2, sample_shape=(2,)).nearest([[1, 1]])
