"""Image classifiers from timm and Hugging Face, with their own preprocessing inside the model."""

from typing import Any

from elbowroom._errors import require
from elbowroom._models.backend import Backend


def load(library: str, name: str) -> Backend:
    """The named model, taking RGB or grey images in [0, 1] of any size."""
    require("torch", "hub", f"The model {name}")
    from elbowroom._models.adapters.preprocessing import Preprocessed
    from elbowroom._models.adapters.torch_module import TorchBackend

    network, steps, class_names = (_timm if library == "timm" else _transformers)(name)
    module = Preprocessed(network, **steps).eval().requires_grad_(False)
    backend = TorchBackend(module)
    backend.name, backend.class_names, backend.channels = name, class_names, "first"
    backend.input_shape = (None, None, None)
    height, width = steps["size"]
    backend.notes = (
        f"{name} normalises its input itself, and resizes and crops images that are not {height} x {width}. "
        "Distances are in the pixels given, scaled to [0, 1].",
    )
    return backend


def _timm(name: str) -> tuple[Any, dict[str, Any], list[list[str]] | None]:
    timm = require("timm", "hub", f"The model timm:{name}")
    network = timm.create_model(name.removeprefix("timm/"), pretrained=True)
    config = timm.data.resolve_model_data_config(network)
    steps = {
        "size": tuple(config["input_size"][1:]),
        "crop": config["crop_pct"],
        "squash": config["crop_mode"] == "squash",
        "mode": config["interpolation"],
        "mean": config["mean"],
        "std": config["std"],
    }
    subset = timm.data.infer_imagenet_subset(network)
    if subset is None:
        return network, steps, None
    info = timm.data.ImageNetInfo(subset)
    names = [
        [*_aliases(info.index_to_description(i)), info.index_to_label_name(i)]
        for i in range(info.num_classes())
    ]
    return network, steps, names


def _transformers(name: str) -> tuple[Any, dict[str, Any], list[list[str]]]:
    transformers = require("transformers", "hub", f"The model hf:{name}")
    transformers.logging.disable_progress_bar()
    network = transformers.AutoModelForImageClassification.from_pretrained(name)
    config = transformers.AutoImageProcessor.from_pretrained(name).to_dict()
    resized = _height_and_width(config["size"])
    size, crop = resized, config.get("crop_pct") or 1.0
    if config.get("do_center_crop"):
        size = _height_and_width(config["crop_size"])
        crop = size[0] / resized[0]
    normalise = config.get("do_normalize", True)
    steps = {
        "size": size,
        "crop": crop,
        "squash": not config["size"].get("shortest_edge"),
        "mode": "bicubic" if config.get("resample") == 3 else "bilinear",
        "mean": config["image_mean"] if normalise else [0.0] * 3,
        "std": config["image_std"] if normalise else [1.0] * 3,
    }
    return network, steps, [_aliases(label) for _, label in sorted(network.config.id2label.items())]


def _height_and_width(size: dict[str, int]) -> tuple[int, int]:
    edge = size.get("shortest_edge")
    return (edge, edge) if edge else (size["height"], size["width"])


def _aliases(description: str) -> list[str]:
    return [*(part.strip() for part in description.split(",")), description]
