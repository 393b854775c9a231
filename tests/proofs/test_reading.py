"""Networks that are read give their models' scores, and what cannot be read is named."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import elbowroom as er
from elbowroom._data import as_dataset
from elbowroom._models import bind

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")


class Calls(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def in_place(x):
    x[:, 0].relu_()
    x[:, 1, :2] = x[:, 0, 2:4] * 3
    return x


LAYERS = {
    "conv": lambda: nn.Conv2d(2, 4, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
    "same conv": lambda: nn.Conv2d(2, 3, 2, padding="same", bias=False),
    "reflected conv": lambda: nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"),
    "1-D": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(2, 3, 4, 2, 1), nn.MaxPool1d(3), nn.AvgPool1d(2)),
    "batch norm": lambda: nn.Sequential(
        nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Dropout(), nn.LeakyReLU(0.2)
    ),
    "average": lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
    "padded average": lambda: nn.AvgPool2d(3, 2, 1),
    "adaptive": lambda: nn.AdaptiveAvgPool2d((3, 1)),
    "global": lambda: nn.Sequential(nn.Tanh(), nn.AdaptiveAvgPool2d(1)),
    "maximum": lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "residual": lambda: Calls(
        lambda x, a, b: F.relu(x + a(x)) - b(x), nn.Conv2d(2, 2, 3, padding=1), nn.PReLU(2)
    ),
    "arithmetic": lambda: Calls(lambda x: (1 - x * torch.arange(5.0)) / 3 + x.sigmoid() - (-x).abs()),
    "joined": lambda: Calls(lambda x: torch.cat([x.tanh(), F.relu6(9 * x)[:, :1]], 1).permute(0, 3, 1, 2)),
    "dense on an axis": lambda: nn.Sequential(
        nn.Linear(5, 4), nn.ReLU(inplace=True), nn.Linear(4, 4), nn.Linear(4, 2)
    ),
    "transposed": lambda: nn.ConvTranspose2d(2, 4, (3, 2), (2, 3), (1, 0), (1, 2), groups=2, dilation=(1, 2)),
    "transposed 1-D": lambda: nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(2, 1, 4, 2, 1)),
    "nearest": lambda: nn.Upsample(scale_factor=(2, 1.5)),
    "bilinear": lambda: nn.Upsample((9, 7), mode="bilinear"),
    "bicubic": lambda: nn.Upsample((7, 8), mode="bicubic", align_corners=True),
    "shuffled": lambda: nn.Sequential(nn.Conv2d(2, 4, 3), nn.PixelShuffle(2)),
    "3-D": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 2)), nn.Conv3d(1, 2, 2, padding=1), nn.MaxPool3d(2, 1), nn.AvgPool3d(2)
    ),
    "adaptive maximum": lambda: nn.AdaptiveMaxPool2d((3, 1)),
    "uneven adaptive": lambda: nn.Sequential(nn.AdaptiveMaxPool2d((4, 3)), nn.AdaptiveAvgPool3d((1, 3, 2))),
    "smooth": lambda: nn.Sequential(nn.GELU(), nn.SiLU(), nn.ELU(0.7), nn.Softplus(), nn.Hardswish()),
    "other smooth": lambda: nn.Sequential(nn.SELU(), nn.GELU("tanh"), nn.Softplus(2), nn.Hardsigmoid()),
    "in place": lambda: Calls(in_place),
}
ROWS = np.random.default_rng(0).normal(size=(6, 2, 6, 5)).astype(np.float32)


def network_with(layer, *last, classes=3):
    torch.manual_seed(0)
    body = nn.Sequential(layer(), nn.Flatten())
    width = body(torch.tensor(ROWS)).shape[1]  # in training mode, which gives batch norm its statistics
    return nn.Sequential(body, nn.Linear(width, classes), *last).eval()


def assert_read(model, x, scores):
    """On points that the reader's own check has not seen."""
    points = 2 * np.random.default_rng(1).normal(size=(20, *x.shape[1:])).astype(np.float32)
    ours, theirs = (
        bind(model, as_dataset(x)).network(2**30)(points.reshape(20, -1).astype(float)),
        scores(points),
    )
    np.testing.assert_allclose(ours - ours[:, :1], theirs - theirs[:, :1], atol=2e-4)


def logits_of(module):
    return lambda x: module(torch.tensor(x)).detach().numpy()


def as_onnx(module, path, **options):
    pytest.importorskip("onnxruntime")
    torch.onnx.export(module, (torch.tensor(ROWS[:2]),), path, dynamo=False, input_names=["x"], **options)
    return path


@pytest.mark.parametrize("name", LAYERS)
def test_torch_layers(name):
    module = network_with(LAYERS[name], nn.Softmax(1))
    assert_read(module, ROWS, logits_of(module[:-1]))


@pytest.mark.parametrize("name", sorted(set(LAYERS) - {"in place", "uneven adaptive"}))
def test_onnx_layers(name, tmp_path):
    module = network_with(LAYERS[name], nn.LogSoftmax(1))
    path = as_onnx(module, tmp_path / "m.onnx", do_constant_folding=False)  # with a fixed batch of two
    assert_read(path, ROWS, logits_of(module))


def test_a_gelu_that_an_older_opset_spells_out(tmp_path):
    module = network_with(nn.GELU)
    assert_read(as_onnx(module, tmp_path / "m.onnx", opset_version=13), ROWS, logits_of(module))


@pytest.mark.parametrize("form", ["exported", "traced"])
def test_exported_and_scripted_modules(form):
    module, example = network_with(LAYERS["batch norm"]), (torch.tensor(ROWS[:3]),)
    saved = torch.export.export(module, example) if form == "exported" else torch.jit.trace(module, example)
    assert_read(saved, ROWS, logits_of(module))


def test_normalisation_and_channel_order_are_part_of_the_network():
    module, mean, std = network_with(LAYERS["conv"]), np.float32([0.5, -1]), np.float32([2, 0.5])
    model = er.load_model(module, mean=mean, std=std, channels="first")
    assert_read(
        model,
        ROWS.transpose(0, 2, 3, 1),
        lambda x: logits_of(module)(((x - mean) / std).transpose(0, 3, 1, 2)),
    )


def test_a_last_sigmoid_becomes_a_cut_on_its_logit():
    module = network_with(LAYERS["joined"], nn.Sigmoid(), classes=1)
    model, logits = er.load_model(module, threshold=0.8), logits_of(module[:-1])
    assert_read(model, ROWS, lambda x: (logits(x) - np.log(4)) * [0, 1])


def test_a_chosen_column_and_the_least_score_decide():
    module = network_with(LAYERS["global"])
    logits = logits_of(module)
    assert_read(er.load_model(module, decision="min"), ROWS, lambda x: -logits(x))
    assert_read(
        er.load_model(module, column=2, threshold=0.1), ROWS, lambda x: (logits(x)[:, 2:] - 0.1) * [0, 1]
    )


@pytest.mark.parametrize(
    ("activation", "classes"), [("relu", 2), ("tanh", 3), ("logistic", 3), ("identity", 2)]
)
@pytest.mark.parametrize("form", ["fitted", "onnx"])
def test_perceptrons_behind_affine_steps(activation, classes, form):
    x = np.random.default_rng(0).normal(1, 2, (60, 5))
    perceptron = MLPClassifier((6, 4), activation, max_iter=5, random_state=0)
    model = source = make_pipeline(StandardScaler(), PCA(4), perceptron).fit(x, np.arange(60) % classes)
    if form == "onnx":
        source = pytest.importorskip("skl2onnx").to_onnx(model, x[:1].astype(np.float32))
    assert_read(source, x, lambda points: model.predict_log_proba(points.astype(float)))


def by_way_of_numpy(x):
    return x if x.detach().numpy().max() < 1e6 else -x


def through_shared_memory(x):
    seen = np.zeros(x.shape, np.float32)
    torch.from_numpy(seen).copy_(x.detach())
    return x if seen.max() < 1e6 else -x


def clipped_without_a_result(x):
    y = x.clone()
    torch._foreach_clamp_max_([y], 1e6)
    return y


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (nn.Mish, "the layer mish"),
        (lambda: nn.LayerNorm(5), "layer_norm"),
        (lambda: Calls(lambda x: torch.round(x * 1e6) / 1e6), "the layer round"),
        (lambda: Calls(lambda x: x.half().float()), "float16"),
        (lambda: Calls(lambda x: x * x.sigmoid()), "multiplies two values"),
        (lambda: nn.Softmax(1), "softmax"),
        (lambda: Calls(lambda x: x if x.max() < 1e6 else -x), "as an `if` does"),
        (lambda: Calls(by_way_of_numpy), "as an `if` does"),
        (lambda: Calls(through_shared_memory), "as an `if` does"),
        (lambda: Calls(lambda x: x if "e+09" not in str(x) else -x), "as an `if` does"),
        (lambda: Calls(lambda x: x + len(torch.nonzero(x > 1e6))), "shapes in it depend on its input"),
        (lambda: Calls(lambda x: x + x[x > 1e6].numel()), "shapes in it depend on its input"),
        (lambda: Calls(lambda x: x * min(2, x.unique().shape[0])), "shapes in it depend on its input"),
        (lambda: Calls(clipped_without_a_result), "foreach_clamp_max"),
    ],
)
def test_what_is_not_supported_is_named_and_the_attack_stands(layer, reason):
    module = network_with(layer)
    result = er.adversarial_distance(module, ROWS[:1], certify=True, effort=0.05)
    assert any("Nothing is proved" in note and reason in note for note in result.notes), result.notes
    assert result.lower[0] == 0 < result.distance[0]


def test_other_models_are_refused_with_their_reason(tmp_path):
    x = np.random.default_rng(0).normal(size=(30, 2))
    curved = make_pipeline(PolynomialFeatures(), MLPClassifier(3, max_iter=5, random_state=0)).fit(
        x, x[:, 0] > 0
    )
    for model, rows, options, reason in [
        (curved, x, {}, "PolynomialFeatures"),
        (lambda v: v, x, {}, "not a torch module"),
        (as_onnx(network_with(nn.Softsign), tmp_path / "m.onnx"), ROWS, {}, "divides by a value"),
        (network_with(LAYERS["conv"]), ROWS, {"memory": 10_000}, "too large"),
        (network_with(LAYERS["batch norm"]), ROWS, {"time_limit": 1e-9}, "times the time_limit"),
    ]:
        result = er.adversarial_distance(model, rows[:1], certify=True, effort=0.05, **options)
        assert reason in " ".join(result.notes) and result.lower[0] == 0


def test_a_misread_network_is_refused(monkeypatch):
    from elbowroom._models.graph import torch_layers

    monkeypatch.setitem(torch_layers._RULES, "leaky_relu", lambda x, slope: x.leaky(0.19))
    result = er.adversarial_distance(network_with(LAYERS["batch norm"]), ROWS[:1], certify=True, effort=0.05)
    assert "do not give the model's scores" in " ".join(result.notes) and result.lower[0] == 0


@pytest.mark.slow
def test_an_exported_branch_is_declined():
    layer = nn.Linear(2, 2)
    module = Calls(lambda x, f: torch.cond(x.sum() > 50, lambda v: -f(v), lambda v: f(v), (x,)), layer)
    program = torch.export.export(module, (torch.zeros(1, 2),))
    result = er.adversarial_distance(program, np.float32([[0.1, 0.2]]), certify=True, effort=0.05)
    assert "branches or loops on its input" in " ".join(result.notes) and result.lower[0] == 0


def test_an_unused_result_does_not_stop_the_reading():
    module = network_with(lambda: Calls(lambda x: (x.round().argmax(), x)[1]))
    assert_read(module, ROWS, logits_of(module))


def test_a_predict_that_differs_only_near_the_boundary_is_noticed():
    class Cautious(MLPClassifier):
        def predict(self, x):
            return (self.predict_proba(x)[:, 1] > 0.45).astype(int)

    x = np.random.default_rng(0).normal(size=(20, 2)) + np.repeat([[-4], [4]], 10, axis=0)
    model = Cautious(4, solver="lbfgs", random_state=0).fit(x, np.arange(20) // 10)
    assert (model.predict(x) == model.predict_proba(x).argmax(axis=1)).all()
    result = er.adversarial_distance(model, x[8:12], certify=True, effort=0.1)
    assert "do not decide the model's labels" in " ".join(result.notes) and not result.lower.any()
