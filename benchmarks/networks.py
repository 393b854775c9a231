"""The pretrained networks that the benchmarks share, as torch modules on pixels in [0, 1]."""

import contextlib
import io
import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from harness import data_folder, reference_folder
from onnx2pytorch import ConvertModel
from torch import nn
from torchvision.transforms import Normalize

import elbowroom as er

# name: data set, mean, std
NETWORKS = {
    "fashion_cnn": ("fashion-mnist", [0.0], [1.0]),
    "mnist_conv_small_nat": ("mnist", [0.1307], [0.3081]),
    "mnist_cnn_a_adv": ("mnist", [0.0], [1.0]),
    "mnist_fc_256x2": ("mnist", [0.0], [1.0]),
    "cifar10_resnet_2b_adv": ("cifar-10", [0.4914, 0.4822, 0.4465], [0.2471, 0.2435, 0.2616]),
    "mnist_cnn_ibp": ("mnist", [0.0], [1.0]),
}


def load(name: str, rows: int) -> tuple[torch.nn.Module, np.ndarray]:
    """The network, and the first test images with their channels first."""
    folder, mean, std = NETWORKS[name]
    images = er.load_data(data_folder() / folder, split="test").features[:rows]
    images = images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)
    network = (
        _fashion_cnn() if name == "fashion_cnn" else nn.Sequential(Normalize(mean, std), _converted(name))
    )
    return network.eval().requires_grad_(False), np.ascontiguousarray(images / 255, np.float32)


def labels_of(name: str, rows: int) -> np.ndarray:
    return er.load_data(data_folder() / NETWORKS[name][0], split="test").labels[:rows]


def _fashion_cnn() -> nn.Module:
    """Built by hand, since a converted graph is slower and would flatter our share of the time."""
    layers = {
        "conv1": nn.Conv2d(1, 16, 5, 2, 2),
        "relu1": nn.ReLU(),
        "conv2": nn.Conv2d(16, 32, 3, 2, 1),
        "relu2": nn.ReLU(),
        "flatten": nn.Flatten(),
        "fc1": nn.Linear(1568, 64),
        "relu3": nn.ReLU(),
        "fc2": nn.Linear(64, 10),
    }
    network, saved = (
        nn.Sequential(OrderedDict(layers)),
        np.load(reference_folder() / "models/fashion_cnn.npz"),
    )
    network.load_state_dict({key: torch.tensor(values) for key, values in saved.items()})
    return network


def _converted(name: str) -> nn.Module:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        return ConvertModel(onnx.load(reference_folder() / f"models/{name}.onnx"), experimental=True)


def best_known(name: str, norm: str, rows: int) -> np.ndarray:
    """The least distances of long runs of Foolbox, ART and adv-lib, where these are on file; else inf."""
    best = np.full(rows, np.inf)
    if name == "fashion_cnn" and norm in ("1", "2", "inf"):
        best[:100] = np.load(reference_folder() / "models/fashion_reference.npz")[f"cnn_best_l{norm}"][:rows]
    return best


def scores_only(network: torch.nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: network(torch.as_tensor(x, dtype=torch.float32)).numpy()


def labels_only(network: torch.nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: scores_only(network)(x).argmax(axis=1)


def imagenet(rows: int) -> tuple[Any, np.ndarray]:
    """ResNet-18, and photographs of 224 x 224 x 3."""
    return er.load_model("timm:resnet18.a1_in1k"), np.load(reference_folder() / "data/imagenet_animals.npz")[
        "x"
    ][:rows]
