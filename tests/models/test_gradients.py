"""Models whose own gradients vanish or mislead, against the plain network that they wrap."""

import warnings

import numpy as np
import pytest

import elbowroom as er
from elbowroom._models import Differentiable, bind
from elbowroom._spec import OtherClass

torch = pytest.importorskip("torch")
F = torch.nn.functional

X = np.random.default_rng(0).random((6, 64))
OWN, RIVAL = np.zeros(6, np.int64), np.ones(6, np.int64)


def network(seed=0):
    torch.manual_seed(seed)
    net = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4))
    net[0].bias.data -= net[0](torch.full((64,), 0.5)).detach()
    return net.eval()


class Wrapped(torch.nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.net, self.wrap = network(), wrap

    def forward(self, x):
        return self.wrap(self.net, x)


def probed(model, x=X, **options):
    with warnings.catch_warnings(action="ignore"):
        return bind(er.load_model(model, **options), er.Dataset(x))


def likeness(model, reference, x=X):
    """The median cosine between two models' gradients."""
    a, b = (m.gradient(x, OtherClass(OWN).cotangent(RIVAL))[1] for m in (model, reference))
    return np.median(np.vecdot(a, b) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1) + 1e-30))


def scripted(model):
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.trace(model, torch.rand(3, 64))


def exported(model):
    return torch.export.export(model, (torch.rand(3, 64),))


def as_onnx(model, path, shape=(64,)):
    pytest.importorskip("onnx2pytorch")
    with warnings.catch_warnings(action="ignore"):
        axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
        torch.onnx.export(model, (torch.rand(2, *shape),), path, dynamo=False, **axes)
    return path


ROUNDINGS = {
    "round": lambda x: (x * 32).round() / 32,
    "in place": lambda x: x.mul(32).round_().div_(32),
    "floor": lambda x: torch.floor(x * 32) / 32,
    "floor division": lambda x: x // 0.03 * 0.03,
    "rounding mode": lambda x: torch.div(x, 0.03, rounding_mode="floor") * 0.03,
    "remainder": lambda x: x - x % 0.03,
    "cast": lambda x: (x * 255).to(torch.uint8).float() / 255,
    "cast and bits": lambda x: ((x * 255).long().clamp(0, 255) >> 3 << 3) / 255,
    "own scale": lambda x: (x / x.amax(1, True) * 32).round() * x.amax(1, True) / 32,
    "quantize": lambda x: torch.quantize_per_tensor(x, 1 / 64, 64, torch.quint8).dequantize(),
    "detached": lambda x: (x.detach() * 32).round() / 32,
    "no_grad": torch.no_grad()(lambda x: (x * 32).round() / 32),
    "inference mode": torch.inference_mode()(lambda x: x.clamp(0, 1)),
    "sign": lambda x: 0.5 + 0.25 * (x - 0.5).sign(),
    "comparison": lambda x: 0.25 + 0.5 * (x > 0.5).float(),
    "where": lambda x: torch.where(x < 0.5, 0.25, 0.75),
}


@pytest.mark.parametrize("case", ROUNDINGS)
def test_gradients_pass_through_rounding_and_scores_stay_the_models(case):
    model = Wrapped(lambda net, x: net(ROUNDINGS[case](x)))
    found = probed(model)
    assert likeness(found, probed(network())) > (0.6 if case in ("sign", "comparison", "where") else 0.9)
    with torch.no_grad():
        np.testing.assert_array_equal(
            found.gradient(X, OtherClass(OWN).cotangent())[0], model(torch.tensor(X).float())
        )


@pytest.mark.parametrize("form", [scripted, exported, as_onnx])
def test_rounding_and_saturation_in_saved_models(form, tmp_path):
    def saved(wrap):
        return probed(form(Wrapped(wrap), tmp_path / "m.onnx") if form is as_onnx else form(Wrapped(wrap)))

    plain = probed(network())
    assert likeness(saved(lambda net, x: net((x * 32).round() / 32)), plain) > 0.9
    (softened,) = saved(lambda net, x: ((1e4 * net(x)).softmax(1) + 1e-12).log()).surrogates
    assert likeness(softened, plain) > 0.999


def test_true_gradients_are_kept_where_steps_make_a_continuous_function():
    def by_hand(net, x):
        h = net[0](x)
        return net[2](h * (h > 0))

    found = probed(Wrapped(by_hand))
    assert max(likeness(m, probed(network())) for m in (found, *found.surrogates)) > 0.9999


@pytest.mark.parametrize(
    "last", [lambda z: z, lambda z: (1e4 * z).softmax(1), lambda z: z.log_softmax(1).exp()]
)
def test_an_ordinary_model_has_no_guides(last):
    assert probed(Wrapped(lambda net, x: last(net(x)))).surrogates == ()


@pytest.mark.parametrize("form", [lambda model, path: model, lambda model, path: scripted(model), as_onnx])
def test_an_ensembles_last_softmax_is_not_taken_for_its_own(form, tmp_path):
    def vote(net, x):  # the members differ only far from the data
        first = net(x)
        return (2 * (1e6 * first).softmax(1) + (1e6 * net(x.clamp(0, 1))).softmax(1)) / 3

    found, outside = (
        probed(form(Wrapped(vote), tmp_path / "m.onnx")),
        np.random.default_rng(1).normal(0, 3, (200, 64)),
    )
    expected = network()(torch.tensor(outside).float()).argmax(1).numpy()
    assert (found.scores(outside).argmax(axis=1) == expected).all()


SATURATIONS = {
    "log of softmax": lambda z: ((1e4 * z).softmax(1) + 1e-12).log(),
    "percent": lambda z: 100 * F.softmax(1e4 * z, dim=1),
    "twice": lambda z: (1e4 * z).softmax(1).softmax(1),
    "by hand": lambda z: (1e4 * (z - z.amax(1, True))).exp().clamp(min=1e-9).log(),
    "tanh": lambda z: torch.tanh(1e4 * (z - z.amax(1, True).detach())),
    "one-hot": lambda z: F.one_hot(z.argmax(1), 4).float(),
    "rounded": lambda z: (1e3 * z).softmax(1).round(decimals=2),
    "ensemble": lambda z: ((1e4 * z).softmax(1) + 0.001 * (1e4 * z.flip(1)).softmax(1)) / 1.001,
}


@pytest.mark.parametrize("case", SATURATIONS)
def test_saturation_anywhere_gives_the_plain_networks_distances(case):
    model = Wrapped(lambda net, x: SATURATIONS[case](net(x)))
    with warnings.catch_warnings(action="ignore"):
        plain, found = (er.adversarial_distance(m, X, norm="inf") for m in (network(), model))
    assert (found.distance / plain.distance).max() < 1.03


@pytest.mark.parametrize(
    "last", [torch.tanh, lambda z: z.clamp(-10, 10), lambda z: (z.sigmoid() + (2 * z).sigmoid()) / 2]
)
def test_one_saturated_score_is_not_taken_for_a_label(last):
    weights = np.random.default_rng(5).standard_normal(64)
    found = er.adversarial_distance(
        lambda x: last(1e4 * torch.matmul(x - 0.5, torch.tensor(weights))), X, effort=0.1
    )
    np.testing.assert_allclose(
        found.distance, np.abs((X - 0.5) @ weights) / np.linalg.norm(weights), rtol=0.01
    )


def test_jax_models_are_smoothed_and_softened():
    jax = pytest.importorskip("jax")
    w1, b1, w2, b2 = (p.detach().numpy() for p in network().parameters())

    def logits(x):
        return jax.nn.relu(x @ w1.T + b1) @ w2.T + b2

    plain = probed(network())
    assert likeness(probed(lambda x: logits(jax.numpy.round(32 * x) / 32)), plain) > 0.9
    voting = probed(
        lambda x: (jax.nn.softmax(1e4 * logits(x)) + 1e-4 * jax.nn.softmax(-1e4 * logits(x))) / 1.0001
    )
    assert (voting.scores(X).argmax(axis=1) == plain.predict(X)).all()
    assert likeness(voting.surrogates[0], plain) > 0.99


class Residual(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = torch.nn.Conv2d(1, 4, 3, padding=1), torch.nn.Conv2d(4, 4, 3, padding=1)
        self.last = torch.nn.Linear(128, 3)

    def forward(self, x):
        h = self.first(x).relu()
        return self.last(F.avg_pool2d(torch.cat([h + self.second(h).sigmoid(), h], 1), 2).flatten(1))


@pytest.mark.parametrize(("form", "per_channel"), [("dynamic", False), ("QDQ", True), ("QOperator", True)])
def test_int8_onnx_models_get_their_float_twins_gradients(form, per_channel, tmp_path):
    tools = pytest.importorskip("onnxruntime.quantization")
    images = X.reshape(-1, 1, 8, 8)
    paths = as_onnx(Residual(), tmp_path / "float.onnx", (1, 8, 8)), tmp_path / "int8.onnx"
    if form == "dynamic":
        tools.quantize_dynamic(*paths, weight_type=tools.QuantType.QUInt8)
    else:
        batches = iter([{"x": images.astype(np.float32)}])
        reader = type("Reader", (tools.CalibrationDataReader,), {"get_next": lambda _: next(batches, None)})()
        options = {"per_channel": per_channel, "activation_type": tools.QuantType.QUInt8}
        tools.quantize_static(*paths, reader, quant_format=tools.QuantFormat[form], **options)
    found = probed(paths[1], images)
    assert likeness(found, probed(Residual(), images)) > 0.98
    session = pytest.importorskip("onnxruntime").InferenceSession(paths[1])
    own = [session.run(None, {"x": image[None].astype(np.float32)})[0][0] for image in images]
    np.testing.assert_array_equal(found.gradient(X, OtherClass(OWN).cotangent())[0], own)


@pytest.mark.parametrize("form", ["dynamic", "static"])
def test_int8_torch_models_have_gradients(form):
    tools = pytest.importorskip("torch.ao.quantization")
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(1, 4, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(2), torch.nn.Flatten()]
    net, images = torch.nn.Sequential(*layers, torch.nn.Linear(36, 3)).eval(), X.reshape(-1, 1, 8, 8)
    with warnings.catch_warnings(action="ignore"):
        if form == "dynamic":
            int8 = tools.quantize_dynamic(net)
        else:
            int8 = tools.QuantWrapper(tools.fuse_modules(net, ["0", "1"]))
            int8.qconfig = tools.get_default_qconfig()
            int8 = tools.prepare(int8)
            int8(torch.tensor(images).float())
            int8 = tools.convert(int8)
    assert likeness(probed(int8, images), probed(net, images)) > 0.9


@pytest.mark.parametrize("names", [np.arange(4), np.array(["d", "b", "a", "c"])])
def test_a_surrogate_steers_a_model_that_gives_labels_alone(names):
    net, x = network(), np.random.default_rng(2).random((60, 64))

    def labels(x):
        return names[net(torch.tensor(np.asarray(x)).float()).argmax(1).numpy()]

    (guide,) = (model := bind(er.load_model(labels, surrogate=net), er.Dataset(x))).surrogates
    assert (guide.predict(x) == model.predict(x)).all()
    plain, found = (er.adversarial_distance(m, x[:12], effort=0.2).distance for m in (net, model))
    assert (found / plain).max() < 1.05


def test_a_surrogate_decides_nothing():
    weights = np.random.default_rng(3).standard_normal((2, 64))
    model = er.load_model(
        lambda x: (x - 0.5) @ weights.T, surrogate=er.LinearModel(weights + 0.3 * weights[::-1, ::-1])
    )
    with warnings.catch_warnings(action="ignore"):
        found = er.adversarial_distance(model, X, effort=0.2)
    assert (((found.point - 0.5) @ weights.T).argmax(axis=1) != ((X - 0.5) @ weights.T).argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("surrogate", "message"),
    [
        (lambda x: np.asarray(x)[:, :4], "no gradients"),
        (er.LinearModel(np.eye(64)[:3]), "3 classes"),
        (er.LinearModel(np.eye(4)), "surrogate cannot be used.*shape"),
    ],
)
def test_an_unfit_surrogate_is_refused(surrogate, message):
    with pytest.raises(er.InputError, match=message):
        probed(network(), surrogate=surrogate)


def test_a_surrogates_classes_are_matched_by_name():
    weights, names = np.random.default_rng(4).standard_normal((3, 64)), np.array(["a", "b", "c"])
    model = probed(
        er.LinearModel(weights, classes=names),
        surrogate=er.LinearModel(weights[[1, 2, 0]], classes=names[[1, 2, 0]]),
    )
    assert isinstance(model.surrogates[0], Differentiable)
    for own, guided in zip(
        model.gradient(X, OtherClass(OWN).cotangent(RIVAL)),
        model.surrogates[0].gradient(X, OtherClass(OWN).cotangent(RIVAL)),
        strict=True,
    ):
        np.testing.assert_allclose(guided, own)
