import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elbowroom as er
from elbowroom._norm import Norm

EXPONENTS = st.sampled_from([1, 1.001, 1.5, 2, 3, 10, 1e6, math.inf])


@given(EXPONENTS, st.integers(0, 1000), st.sampled_from([1e-200, 1e-8, 1, 1e8, 1e200]))
def test_steepest_direction_attains_holders_inequality(p, seed, scale):
    rng, norm = np.random.default_rng(seed), Norm(p)
    w, others = scale * rng.standard_normal(7), rng.standard_normal((200, 7))
    u = norm.steepest(w)
    assert norm.length(u) == pytest.approx(1)
    assert w @ u == pytest.approx(norm.dual.length(w), rel=1e-9, abs=0)
    assert (others @ w / norm.length(others) <= w @ u * (1 + 1e-9)).all()


@pytest.mark.parametrize("p", [1, 1.5, 2, 7, math.inf])
def test_length_agrees_with_numpy(p):
    x = np.random.default_rng(0).standard_normal((5, 9))
    np.testing.assert_allclose(Norm(p).length(x), np.linalg.norm(x, p, axis=1))


def test_spellings():
    assert [Norm.of(v).p for v in (2, "2", "l2", "L1", "3/2")] == [2, 2, 2, 1, 1.5]
    assert {Norm.of(v).p for v in (math.inf, "inf", "linf", "l-inf", "l_inf")} == {math.inf}


@pytest.mark.parametrize("value", [0, 0.5, -math.inf, math.nan, "euclid", None])
def test_other_values_are_refused(value):
    with pytest.raises(er.InputError, match="p >= 1"):
        Norm.of(value)
