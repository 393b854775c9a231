"""The report's pictures, taken from the page and fed back to the model."""

import base64
import html
import io
import re

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

FIGURE = re.compile(r'<img src="data:image/png;base64,([^"]+)".*?<small>(.*?)</small>(.*?)</figcaption>')
QUICK = {"sample": 12, "effort": 0.1, "budget": 0.1, "examples": True}


@pytest.fixture
def cards(tmp_path):
    """For each fragile input: its pixels and caption by their title, and the card's text."""

    def cards(audit):
        er.write_report(audit, tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        section = page.partition('id="fragile"')[2].partition("</details>")[0]
        found = [
            ({title: (pixels(png), html.unescape(said)) for png, title, said in FIGURE.findall(card)}, card)
            for card in section.split("<article>")[1:]
        ]
        assert len(found) == 6
        return found

    return cards


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))))


@pytest.mark.parametrize("norm", [1, 2, "inf"])
@pytest.mark.parametrize("clip", [False, True])
def test_digits_are_called_what_their_captions_say(cards, norm, clip):
    digits = load_digits()
    images, labels = (digits.images[:400] * 255 / 16).astype(np.uint8), digits.target[:400]
    model = LogisticRegression(max_iter=200).fit(images[200:].reshape(200, -1) / 255, labels[200:])
    audit = er.audit(model, images[:200], labels=labels[:200], norm=norm, clip=clip, **QUICK)
    flipped = 0
    for example, (shown, text) in zip(audit.examples, cards(audit), strict=True):
        called = {title: str(model.predict(p.reshape(1, -1) / 255)[0]) for title, (p, _) in shown.items()}
        assert all(called[title] == shown[title][1] for title in ("Input", "Adversarial", "Noisy"))
        assert np.array_equal(shown["Input"][0], images[example.row])
        assert called["Adversarial"] != called["Input"]
        assert ("measured unclipped, but a picture is clipped" in text) == (not clip)
        assert ("draws changed the answer" in text) == (called["Noisy"] == called["Input"])
        flipped += called["Noisy"] != called["Input"]
    assert flipped == 6 or not clip


def test_colour_pictures_flip_when_the_least_change_is_far_below_one_level(cards):
    images = np.random.default_rng(0).integers(60, 200, (200, 3, 12, 16)).astype(np.uint8)
    edge = images.sum(axis=(1, 2, 3)).mean()
    audit = er.audit(er.LinearModel(np.ones(576), -edge / 255), images, **QUICK | {"sample": 100})
    for example, (shown, _) in zip(audit.examples, cards(audit), strict=True):
        assert np.abs(example.adversarial - example.original).max() < 0.5 / 255
        assert np.array_equal(shown["Input"][0], images[example.row].transpose(1, 2, 0))
        for title in ("Input", "Adversarial", "Noisy"):
            assert shown[title][1] == str(int(shown[title][0].sum() > edge))
        assert shown["Adversarial"][1] != shown["Input"][1]


def test_noise_that_flips_only_below_black_is_said_not_to_flip_its_picture(cards):
    images = np.zeros((20, 4, 4), np.uint8)
    images[:, 0, 0] = np.arange(20)
    audit = er.audit(er.LinearModel(np.arange(16) > 0, 0.1), images, bounds=(-1, 1), **QUICK)
    for example, (shown, text) in zip(audit.examples, cards(audit), strict=True):
        assert (example.predicted, example.reached, example.noisy_predicted) == ("1", "0", "0")
        assert shown["Adversarial"][1] == shown["Noisy"][1] == "1"
        assert "is lost when it is made a picture" in text
        assert re.search(r"Clipped and rounded, none of \d+ draws changed the answer", text)


def test_rescaled_images_are_pictured_in_their_own_levels(cards):
    images = np.random.default_rng(0).integers(0, 256, (40, 5, 5))
    data = er.Dataset((images - 128) / 64, offset=np.full((5, 5), 128.0), spread=np.full((5, 5), 64.0))
    audit = er.audit(er.LinearModel(np.ones(25), -3200.5), data, **QUICK)
    for example, (shown, _) in zip(audit.examples, cards(audit), strict=True):
        assert np.array_equal(shown["Input"][0], images[example.row])
        assert (
            shown["Adversarial"][1] == str(int(shown["Adversarial"][0].sum() > 3200.5)) != shown["Input"][1]
        )
