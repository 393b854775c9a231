"""Keras files and Hugging Face folders, against what their own libraries make of them."""

import numpy as np
import pytest
from PIL import Image

import elbowroom as er
from elbowroom._models import Differentiable, bind

torch = pytest.importorskip("torch")
RNG = np.random.default_rng(0)


@pytest.fixture
def keras(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    return pytest.importorskip("keras")


def test_a_keras_file(keras, tmp_path):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(3, 2), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    layers += [
        keras.layers.Flatten(),
        keras.layers.Dense(3),
        keras.layers.Rescaling(1e4),
        keras.layers.Softmax(),
    ]
    model = keras.Sequential([keras.Input((4, 4, 1)), *layers])
    model.save(tmp_path / "m.keras")
    x = RNG.random((4, 4, 4))
    logits = keras.Model(model.inputs[0], layers[-3].output)(
        np.vstack([np.zeros(16), np.eye(16)]).reshape(-1, 4, 4, 1)
    )
    logits = logits.detach().numpy()
    exact = er.adversarial_distance(er.LinearModel((logits[1:] - logits[0]).T, logits[0]), x)
    found = er.adversarial_distance(tmp_path / "m.keras", x, effort=0.1)
    assert found.method == "gradients" and (found.predicted == exact.predicted).all()
    np.testing.assert_allclose(found.distance, exact.distance, rtol=0.01)


def test_a_keras_file_with_code_needs_trust(keras, tmp_path):
    keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: 2 * x, (3,))]).save(
        tmp_path / "m.keras"
    )
    with pytest.raises(er.InputError, match="trust=True"):
        er.load_model(tmp_path / "m.keras")
    assert bind(er.load_model(tmp_path / "m.keras", trust=True), er.Dataset(np.eye(3))).predict(
        np.eye(3)
    ).tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_keras_model_that_rescales_gets_8_bit_pixels(keras, dtype):
    layers = [keras.layers.Rescaling(1 / 127.5, -1), keras.layers.Flatten(), keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input((4, 4), dtype=dtype), *layers])
    data = er.Dataset(RNG.integers(0, 256, (4, 4, 4), np.uint8))
    classifier = bind(model, data)
    assert isinstance(classifier, Differentiable)
    np.testing.assert_allclose(classifier.scores(data.read()), model(data.features).detach(), atol=1e-5)


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
def test_a_timm_model_gets_its_transforms_pixels_and_has_its_label_names(crop_mode, tmp_path):
    timm = pytest.importorskip("timm")
    network = timm.create_model("test_resnet", num_classes=2, pretrained_cfg_overlay={"crop_mode": crop_mode})
    timm.models.save_for_hf(network, tmp_path, {"label_names": ["dog", "cat"]}, safe_serialization=True)
    model, seen = er.load_model(f"timm:local-dir:{tmp_path}"), []
    assert [names[0] for names in model.backend.class_names] == ["dog", "cat"]
    model.backend._module.network.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    for shape in [(201, 333, 3), (250, 171, 3)]:
        image = RNG.integers(70, 180, shape, np.uint8)
        model.backend.forward(image.transpose(2, 0, 1)[None] / 255)
        assert (seen[-1][0] - transform(Image.fromarray(image))).abs().max() < 2 / 255 / 0.224


def test_a_checkpoint_without_a_head_is_refused(tmp_path):
    saved(
        tmp_path, pytest.importorskip("transformers").ViTImageProcessor(size=SQUARE)
    ).resnet.save_pretrained(tmp_path)
    with pytest.raises(er.InputError, match="head would be random"):
        er.load_model(tmp_path)


def saved(folder, processor, **settings):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], **settings)
    network = transformers.ResNetForImageClassification(config).eval()
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network


SQUARE, EDGE = {"height": 32, "width": 32}, {"shortest_edge": 32}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("MobileViT", {"size": {"shortest_edge": 40}, "crop_size": SQUARE}),
        ("EfficientNet", {"size": SQUARE}),
        ("Levit", {"size": EDGE, "crop_size": SQUARE}),
        ("ConvNext", {"size": EDGE}),
        ("PoolFormer", {"size": EDGE, "crop_size": SQUARE}),
        ("ViT", {"size": SQUARE, "do_rescale": False}),
    ],
)
def test_a_hugging_face_model_gets_its_processors_pixels(kind, settings, tmp_path):
    processor = getattr(pytest.importorskip("transformers"), f"{kind}ImageProcessor")(**settings)
    folder = tmp_path / "C:models"  # the colon of a Windows path
    saved(folder, processor)
    model, seen = er.load_model(folder), []
    model.backend._module.network.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    for shape in [(32, 32, 3), (50, 71, 3)]:
        image = RNG.integers(70, 180, shape, np.uint8)
        expected = processor(Image.fromarray(image), return_tensors="pt")["pixel_values"].float()
        classifier = bind(model, data := er.Dataset(image[None]))
        classifier.predict(data.read())
        assert isinstance(classifier, Differentiable)
        assert (seen[-1] - expected).abs().max() < 0.02 * (expected.max() - expected.min())


def test_a_processor_that_cannot_be_followed_is_refused(tmp_path, monkeypatch):
    kind = pytest.importorskip("transformers").ViTImageProcessor
    saved(tmp_path, kind(size=SQUARE))
    call = kind.__call__

    def mirroring_files(self, images, **options):
        return call(self, images.rotate(180) if isinstance(images, Image.Image) else images, **options)

    monkeypatch.setattr(kind, "__call__", mirroring_files)
    with pytest.raises(er.InputError, match="preprocessing cannot be reproduced"):
        er.load_model(tmp_path)


def test_a_hugging_face_model_knows_its_task_and_imagenets_synsets(tmp_path):
    processor = pytest.importorskip("transformers").ViTImageProcessor(size=SQUARE)
    images = RNG.integers(0, 255, (2, 32, 32, 3), np.uint8)
    saved(tmp_path / "tags", processor, problem_type="multi_label_classification")
    with pytest.raises(er.InputError, match="multi-label"):
        bind(tmp_path / "tags", er.Dataset(images))
    names = pytest.importorskip("timm.data").ImageNetInfo().label_descriptions()
    saved(tmp_path / "imagenet", processor, id2label=dict(enumerate(names)))
    data = er.Dataset(images, [0, 1], class_names=("n02012849", "n03126707"))  # the two cranes
    with pytest.raises(er.InputError, match="pixels from 0 to 1"):
        bind(tmp_path / "imagenet", er.Dataset(images, scale=1))
    with pytest.warns(er.ElbowroomWarning, match="right on 0%"):
        classifier = bind(tmp_path / "imagenet", data)
    assert classifier.truths(np.zeros(2), data.labels).tolist() == [134, 517]
