"""torch models stay as their caller left them, run in full precision, and follow `device`."""

import copy
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import elbowroom as er
from elbowroom._arrays import Device
from elbowroom._models import Differentiable, bind
from elbowroom._models.probing.probe import find_runner

torch = pytest.importorskip("torch")

X = np.random.default_rng(0).standard_normal((12, 4))
DATA = er.Dataset(X)


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Dropout(), torch.nn.Linear(4, 3))


def same_state(module, state):
    return all(torch.equal(value, state[name]) for name, value in module.state_dict().items())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: net,
        lambda net: net.forward,
        lambda net: lambda x: net(x),
        lambda net: lambda x: net(torch.tensor(np.asarray(x)).float()).detach().numpy(),
    ],
)
def test_a_module_that_is_put_in_training_mode_later_is_not_changed(wrap):
    net = network().eval()
    expected, before = net(torch.tensor(X).float()).detach(), copy.deepcopy(net.state_dict())
    model = er.load_model(wrap(net))
    for _ in range(2):
        classifier = bind(model, DATA)
        net.train()
        np.testing.assert_allclose(classifier.scores(X), expected, atol=1e-6)
    assert same_state(net, before) and all(part.training for part in net.modules())


@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: lambda x: net(x)])
def test_buffers_that_a_model_writes_to_are_not_changed(wrap):
    observer = pytest.importorskip("torch.ao.quantization").MinMaxObserver()
    net = torch.nn.Sequential(observer, network()).eval()
    before = copy.deepcopy(net.state_dict())
    er.adversarial_distance(wrap(net), X[:2], effort=0.1)
    assert same_state(net, before)


class Spy(torch.nn.Module):
    def __init__(self, look, inner=None):
        super().__init__()
        self.look, self.inner, self.seen = look, inner or torch.nn.Linear(4, 3), set()

    def forward(self, x):
        self.seen.add(self.look())
        return self.inner(x)


PRECISION_SCRIPT = """
import os, numpy, torch, elbowroom
b = torch.backends
LEAVES = b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul, b.mkldnn.conv
torch.cuda.is_initialized = lambda: True
inside = set()

def model(x):
    inside.update(leaf.fp32_precision for leaf in LEAVES)
    return x

def observed():
    seen = [leaf.fp32_precision for leaf in LEAVES]
    for read in (torch.get_float32_matmul_precision, lambda: b.cudnn.allow_tf32):
        try:
            seen.append(read())
        except RuntimeError:
            seen.append("mixed")
    for b.fp32_precision in ("ieee", "tf32"):  # which settings inherit
        seen += [leaf.fp32_precision for leaf in LEAVES]
    return seen

backend = elbowroom.load_model(model).backend
for setting in (
    "pass",
    "torch.set_float32_matmul_precision('medium')",
    "b.fp32_precision = 'tf32'",
    "b.cuda.matmul.fp32_precision = b.cudnn.conv.fp32_precision = 'tf32'",
    "b.cudnn.allow_tf32 = True",
):
    for calls in (0, 1):
        if os.fork() == 0:  # torch's first state cannot be set again
            exec(setting)
            for _ in range(calls):
                backend.forward(numpy.eye(2))
            print(observed(), inside <= {"none", "ieee"}, flush=True)
            os._exit(0)
        os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork") or not hasattr(torch.backends.cudnn, "conv"), reason="needs both")
def test_products_are_in_full_precision_inside_and_the_settings_come_back():
    said = subprocess.run([sys.executable, "-c", PRECISION_SCRIPT], capture_output=True, text=True)
    lines = said.stdout.splitlines()
    assert len(lines) == 10, said.stderr
    assert lines[::2] == lines[1::2]


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = torch.nn.GRU(1, 3, batch_first=True)

    def forward(self, x):
        return self.cells(x[:, :, None])[0][:, -1]


def test_recurrent_layers_are_differentiated_without_cudnn():
    spy = Spy(lambda: (torch.is_grad_enabled(), torch.backends.cudnn.enabled), Recurrent())
    assert isinstance(bind(spy, DATA), Differentiable)
    assert spy.seen == {(False, True), (True, False)} and torch.backends.cudnn.enabled
    with warnings.catch_warnings(action="ignore"):
        saved = torch.jit.script(Recurrent()), torch.export.export(Recurrent(), (torch.zeros(2, 4),))
    assert all(er.load_model(model).backend._state.recurrent for model in saved)


class Shifted(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.arange(3, device=x.device)


def test_an_exported_program_moves_with_the_devices_in_its_graph():
    program = torch.export.export(Shifted(4, 3), (torch.zeros(12, 4),))
    backend = er.load_model(program).backend
    assert backend.on(Device("meta")).forward(X).device.type == "meta"
    assert backend.forward(X).device.type == "cpu"
    assert all(value.device.type == "cpu" for value in program.state_dict.values())


def test_a_function_is_given_its_input_on_the_device():
    class Seen(BaseException):
        pass

    def function(x):
        raise Seen(x.is_meta)

    with pytest.raises(Seen, match="True"):
        find_runner(er.load_model(function), DATA, Device("meta"))


@pytest.mark.parametrize("batch", [{"min": 8, "max": 10}, {"max": 4}, {"min": 3, "max": 5000}, "even"])
def test_an_exported_programs_range_of_batch_sizes_is_kept(batch):
    net, size = network().eval(), 4 if batch in ({"max": 4}, "even") else 8
    dimension = 2 * torch.export.Dim("n", max=50) if batch == "even" else torch.export.Dim("n", **batch)
    program = torch.export.export(net, (torch.zeros(size, 4),), dynamic_shapes=({0: dimension},))
    classifier = bind(program, DATA)
    assert isinstance(classifier, Differentiable)
    for x in (X[:1], X[:11], np.tile(X, (1 if batch != {"min": 3, "max": 5000} else 500, 1))):
        np.testing.assert_allclose(classifier.scores(x), net(torch.tensor(x).float()).detach(), atol=1e-6)


class Convolving(torch.nn.Conv2d):
    def __init__(self, flatten):
        super().__init__(3, 4, 2)
        self.flatten, self.channels_last = flatten, None

    def forward(self, x):
        self.channels_last = not x.is_contiguous()
        return self.flatten(super().forward(x))


@pytest.mark.parametrize(
    ("flatten", "allowed"),
    [
        (lambda z: z.flatten(1), True),
        (lambda z: z.view(len(z), -1), False),
        (lambda z: z.as_strided((len(z), 16), (16, 1)), False),  # would give other values, and no error
    ],
)
def test_images_have_channels_last_in_memory_if_the_module_allows(flatten, allowed):
    module, x = Convolving(flatten), torch.rand(6, 3, 3, 3)
    scores = bind(module, er.Dataset(x)).scores(x.flatten(1).numpy())
    assert module.channels_last == allowed and module.weight.is_contiguous()
    np.testing.assert_allclose(scores, module(x).detach(), atol=1e-6)
