"""What a signal-to-noise ratio compares the noise with, and where noise is clipped."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import elbowroom as er

RNG = np.random.default_rng(0)
CLOSE = 0.009  # three times the most that the draws' standard error may be
TRACES = RNG.standard_normal((120, 2, 24)).cumsum(axis=2) * [[1], [4]]
TRACES -= TRACES.mean(axis=2, keepdims=True)
OFFSETS = np.array([[1013], [-200]]) + RNG.standard_normal((120, 2, 1))  # which drift from row to row
WEIGHTS = RNG.standard_normal((2, 24))
WEIGHTS -= WEIGHTS.mean(axis=1, keepdims=True)  # so that the model ignores the offsets
SCORES = np.sum(TRACES * WEIGHTS, axis=(1, 2))
MODEL = er.LinearModel(WEIGHTS.ravel())


def rms(x):
    return np.sqrt(np.mean(x.reshape(len(x), -1) ** 2, axis=1))


def accuracy(scores, sd):
    return special.ndtr(np.abs(scores) / sd).mean()


@pytest.mark.parametrize("centre", [True, False])
def test_centre_says_whether_each_channels_offset_is_signal(centre):
    found = er.noise_accuracy(MODEL, TRACES + OFFSETS, SCORES > 0, snr_db=3, centre=centre)
    sd = rms(TRACES if centre else TRACES + OFFSETS) * 10 ** (-3 / 20)
    assert found.accuracy == pytest.approx(accuracy(SCORES, sd * np.linalg.norm(WEIGHTS)), abs=CLOSE)
    assert found.centre is centre


def test_noise_by_channel_follows_each_centred_channel():
    found = er.noise_accuracy(
        MODEL, TRACES + OFFSETS, SCORES > 0, snr_db=0, centre=True, noise=er.ChannelNoise()
    )
    sd = np.linalg.norm(TRACES.std(axis=2, keepdims=True) * WEIGHTS, axis=(1, 2))
    assert found.accuracy == pytest.approx(accuracy(SCORES, sd), abs=CLOSE)


def test_an_offset_that_decides_the_answer_is_refused_only_where_it_sets_the_level():
    x, labels = TRACES + OFFSETS, SCORES > 0
    with pytest.raises(er.InputError, match=r"centre=True.*centre=False"):
        er.noise_accuracy(MODEL, x, labels, snr_db=20)
    with pytest.raises(er.InputError, match="centre=True"):
        er.compare(MODEL, MODEL, x, labels, snr_db=20)
    assert er.compare(MODEL, MODEL, x, labels, snr_db=20, centre=True, effort=0.05).old_noise.centre
    by_sd = er.noise_accuracy(MODEL, x, labels, noise_sd=1, effort=0.05)
    assert by_sd.snr_db == pytest.approx(20 * np.log10(np.median(rms(TRACES))), abs=0.1)
    radius = er.noise_radius(MODEL, x)
    assert radius.snr_db == pytest.approx(20 * np.log10(rms(TRACES) / radius.feature_sd))
    assert "centred" in radius.answer()
    audit = er.audit(MODEL, x, labels=labels, budget=1, sample=10, effort=0.05)
    assert audit.noise_accuracy.centre and any("were centred" in note for note in audit.notes)


@pytest.mark.parametrize("width", [3, 40])
def test_an_unnamed_tables_offset_is_each_columns_mean(width):
    x = np.random.default_rng(width).standard_normal((100, width))
    x -= x.mean(axis=0)
    means = np.random.default_rng(1).uniform(-500, 500, width)
    found = er.noise_accuracy(
        er.LinearModel(np.eye(width)[0], -means[0]), x + means, x[:, 0] > 0, snr_db=0, centre=True
    )
    assert found.accuracy == pytest.approx(accuracy(x[:, 0], rms(x)), abs=CLOSE)


def test_a_table_in_spreads_is_centred_with_no_option():
    z = np.random.default_rng(2).standard_normal((150, 3))
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    frame = pd.DataFrame((z + 1) * [1, 1000, 0.1], columns=["rate", "income", "share"])
    model = er.LinearModel([0, 1.0, 0], -1000)
    found = er.noise_accuracy(model, frame, z[:, 1] > 0, snr_db=0, features=er.Features(unit="spread"))
    assert found.accuracy == pytest.approx(accuracy(z[:, 1], rms(z)), abs=CLOSE)


def test_the_brightness_of_images_is_signal():
    x = np.random.default_rng(3).integers(200, 210, (20, 8, 8), np.uint8)
    for images in (x, x / 255):
        found = er.noise_accuracy(er.LinearModel(np.ones(64)), images, [1] * 20, snr_db=20, effort=0.01)
        assert found.noise_sd == pytest.approx(0.1 * np.median(rms(x / 255)), rel=1e-3)


def test_compare_and_audit_clip_images_but_not_the_radius_beside_the_theory():
    x = np.random.default_rng(4).integers(250, 256, (30, 2, 2), np.uint8)
    model, labels = er.LinearModel([1.0, 0, 0, 0], -1.2), [0] * 30  # only a value above 1.2 is misread

    def compared(x, **options):
        return er.compare(model, model, x, labels, noise_sd=0.5, effort=0.1, **options).new_noise.accuracy[0]

    assert compared(x) == compared(x / 255, bounds=(0, 1), clip=True) == 1
    unclipped = [
        compared(x, clip=False),
        compared(x, bounds=(-np.inf, np.inf)),
        compared(x / 255, bounds=(0, 1)),
    ]
    assert unclipped == pytest.approx([special.ndtr((1.2 - x[:, 0, 0] / 255) / 0.5).mean()] * 3, abs=0.03)
    audit = er.audit(model, x, labels=labels, budget=0.1, snr_db=0, sample=5, effort=0.1)
    assert audit.noise_accuracy.accuracy == 1 and np.isfinite(audit.noise.bound_upper).all()
    assert any("unclipped noise" in note for note in audit.notes)
