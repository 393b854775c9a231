import numpy as np
import pytest

import elbowroom as er

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.random((40, 6)), RNG.standard_normal((6, 3))


def network(x):
    return np.sin(5 * x) @ WEIGHTS


def test_bits_match_a_search_over_explicit_levels():
    def keeps(row, depth):
        levels = np.linspace(0, 1, 2**depth)
        nearest = levels[np.abs(row[:, None] - levels).argmin(axis=1)]
        return network(nearest).argmax() == network(row).argmax()

    kept = np.array([[keeps(row, depth) for depth in range(1, 15)] for row in X])
    expected = [min(b for b in range(1, 15) if row[b - 1 :].all()) for row in kept]
    assert any(row[: b - 1].any() for row, b in zip(kept, expected, strict=True)), "no lucky coarse depth"
    result = er.quantization(network, X, bounds=(0, 1))
    assert result.bits.tolist() == expected
    assert result.overall_bits == max(expected)


def test_dithered_bits_match_the_closed_form():
    # The dither is uniform within half a step D, so it crosses a margin m with probability 1/2 - m / D.
    margin = np.geomspace(0.002, 0.4, 25)
    exact = np.ceil(np.log2((0.5 - 0.1) / margin + 1))
    model, x = er.LinearModel([1.0], -0.5), 0.5 + margin
    result = er.quantization(model, x, bounds=(0, 1), dither=True, flip_probability=0.1, effort=20)
    np.testing.assert_array_equal(result.predicted_bits, exact)
    assert np.mean(result.bits == exact) >= 0.9
    assert ((result.lower <= exact) & (exact <= result.upper)).mean() >= 0.95


def test_the_radius_predicts_the_dithered_depth_of_a_wide_model():
    x, weights = RNG.random((20, 200)), RNG.standard_normal(200)
    result = er.quantization(er.LinearModel(weights, -weights.sum() / 2), x, dither=True)
    assert np.abs(result.bits - result.predicted_bits).max() <= 1


def test_a_table_is_quantized_column_by_column():
    units = np.geomspace(1e-8, 1e8, 6)
    plain = er.quantization(network, X, bounds=(X.min(axis=0), X.max(axis=0)))
    scaled = er.quantization(lambda x: network(x / units), X * units)
    np.testing.assert_array_equal(scaled.bits, plain.bits)
    assert "each column's range" in " ".join(scaled.notes)


def test_a_row_that_no_depth_keeps_is_not_found():
    result = er.quantization(lambda x: 1 * (x[:, 0] == 0.123456789), [[0.123456789], [0.9]], bounds=(0, 1))
    assert result.bits.tolist() == [np.inf, 1]
    assert result.overall_bits == np.inf
    assert "For 1 of 2 rows even 24 bits" in result.summary()


def test_an_open_range_is_refused():
    with pytest.raises(er.InputError, match="finite range"):
        er.quantization(network, X, bounds=(0, np.inf))


def test_a_signed_grid_is_twos_complement():
    rng = np.random.default_rng(0)
    w, x = rng.standard_normal(4), np.vstack([rng.uniform(-1, 2, (60, 4)), [2, 2, 2, 2]])
    found = er.quantization(er.LinearModel(w), x, bounds=(-1, 2), signed=True)
    needed = np.ones(len(x))
    for bits in range(1, 15):
        grid = np.arange(-(2 ** (bits - 1)), 2 ** (bits - 1)) * 4 / 2**bits
        nearest = grid[np.abs(x[..., None] - grid).argmin(axis=-1)]
        needed[(nearest @ w > 0) != (x @ w > 0)] = bits + 1
    assert found.bits.tolist() == needed.tolist() and "signed grid" in found.answer()


def test_silence_stays_silent_only_on_a_signed_grid():
    def silent(x):
        return (x == 0).all(axis=1)

    bits = [
        er.quantization(silent, np.zeros((1, 3)), bounds=(-1, 1), signed=s).bits[0] for s in (True, False)
    ]
    assert bits == [1, np.inf]
