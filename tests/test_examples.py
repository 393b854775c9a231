"""The parts of the papers' scripts that compute something of their own."""

import runpy
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
winograd = runpy.run_path(Path(__file__).parents[1] / "examples/winograd.py")


@pytest.mark.parametrize("shape", [(3, 5, 14, 14), (1, 4, 9, 230), (2, 4, 70, 66)])
def test_winograd_convolution_and_its_gradient_are_those_of_torch(shape):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(shape[1], 6, 3, padding=1).requires_grad_(False)
    x = torch.randn(shape, requires_grad=True)
    outputs = [module(x) for module in (layer, winograd["Winograd"](layer))]
    weights = torch.randn_like(outputs[0])
    gradients = [torch.autograd.grad(y, x, weights)[0] for y in outputs]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
