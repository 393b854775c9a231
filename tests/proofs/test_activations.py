"""Each activation against torch's own function, and its lines against a dense grid."""

import pytest

from elbowroom._models.graph.activations import BY_NAME, ELU, GELU, Softplus

torch = pytest.importorskip("torch")
F = torch.nn.functional

CASES = {name: (kind(), getattr(F, name)) for name, kind in BY_NAME.items()}
CASES |= {
    "gelu by tanh": (GELU("tanh"), lambda z: F.gelu(z, approximate="tanh")),
    "selu": (ELU(1.6732632423543772, 1.0507009873554805), F.selu),
    "shallow elu": (ELU(0.3), lambda z: F.elu(z, 0.3)),
    "celu": (ELU(2, input_scale=0.5), lambda z: F.celu(z, 2)),
    "softplus": (Softplus(1, 20), F.softplus),
    "sharp softplus": (Softplus(5, 20), lambda z: F.softplus(z, 5)),
}
each_activation = pytest.mark.parametrize(("activation", "theirs"), CASES.values(), ids=CASES)


def intervals():
    """Of every width, with ends on the kinks too, and a grid across each."""
    random = torch.Generator().manual_seed(0)
    low = 4 * torch.randn(150, generator=random, dtype=torch.float64)
    low[::5] = low[::5].round()
    high = low + torch.logspace(-6, 2, 150, dtype=torch.float64)[torch.randperm(150, generator=random)]
    high[::7] = high[::7].ceil()
    high[0] = low[0]
    grid = torch.lerp(low, high, torch.linspace(0, 1, 1001, dtype=torch.float64)[:, None])
    kinks = torch.tensor([[-3.0], [0.0], [3.0]], dtype=torch.float64).clamp(low, high)
    return low, high, torch.cat([grid, kinks])


@each_activation
def test_torch_stays_within_the_stated_error(activation, theirs):
    z = torch.cat([torch.linspace(-30, 30, 20_001), torch.tensor([-1e4, 1e4])])
    for dtype in (torch.float32, torch.float64):
        error = activation.error(z.abs().double(), torch.finfo(dtype).eps / 2)
        assert ((theirs(z.to(dtype)) - activation(z.double())).abs() <= error).all()


@each_activation
@pytest.mark.parametrize("side", [1.0, -1.0])
def test_every_line_lies_on_its_side_and_touches(activation, theirs, side):
    low, high, grid = intervals()
    lines = activation.lines(low, high)
    for share in (0, 0.3, 0.8, 1):
        slope = torch.lerp(lines.least_slope, lines.most_slope, share)
        line = activation.line(lines, slope, torch.full_like(low, side))
        gap = (side * (activation(grid) - line.slope * grid - line.offset)).amin(dim=0)
        assert gap.min() >= -1e-13 and (gap <= 3e-4 * (high - low) + 1e-13).all()


@each_activation
def test_the_image_and_the_linear_part(activation, theirs):
    low, high, grid = intervals()
    values = activation(grid)
    least, most = activation.image(low, high)
    assert (least - 1e-13 <= values).all() and (values <= most + 1e-13).all()
    assert (most - least <= values.amax(dim=0) - values.amin(dim=0) + 0.02).all()
    is_linear, slope = activation.linear_part(low, high)
    assert torch.equal(values[:, is_linear], (slope * grid)[:, is_linear])


@pytest.mark.parametrize("operator", ["Tanh", "Sigmoid", "Gelu", "Elu", "Softplus", "HardSwish"])
def test_onnxruntime_stays_within_the_stated_error(operator):
    helper, runtime = pytest.importorskip("onnx").helper, pytest.importorskip("onnxruntime")
    ends = [[helper.make_tensor_value_info(name, 1, [None])] for name in "za"]
    graph = helper.make_graph([helper.make_node(operator, ["z"], ["a"])], "one", *ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    z, activation = torch.linspace(-30, 30, 200_001), BY_NAME[operator.lower()]()
    (theirs,) = runtime.InferenceSession(model.SerializeToString()).run(None, {"z": z.numpy()})
    error = activation.error(z.abs().double(), 2.0**-24)
    assert ((torch.tensor(theirs) - activation(z.double())).abs() <= error / 2).all()
