"""Image classifiers from timm and Hugging Face, with their own preprocessing inside the model."""

from typing import Any

from elbowroom._errors import require
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.adapters.torch_programs import task_of
from elbowroom._models.backend import Backend


def load(library: str, name: str) -> Backend:
    """The named model, taking RGB or grey images in [0, 1] of any size."""
    require("torch", "hub", f"The model {name}")
    backend = (_timm if library == "timm" else _transformers)(name)
    backend.name, backend.channels, backend.input_shape = name, "first", (None, None, None)
    backend.notes = (f"{name} {backend.notes[0]} Distances are in the pixels given, scaled to [0, 1].",)
    return backend


def _timm(name: str) -> Backend:
    from elbowroom._models.adapters.preprocessing import Preprocessed

    timm = require("timm", "hub", f"The model timm:{name}")
    network = timm.create_model(name.removeprefix("timm/"), pretrained=True)
    config = timm.data.resolve_model_data_config(network)
    height, width = config["input_size"][1:]
    squash = config["crop_mode"] == "squash"
    steps = (config["crop_pct"], squash, config["interpolation"], config["mean"], config["std"])
    backend = TorchBackend(Preprocessed(network, (height, width), *steps).eval().requires_grad_(False))
    backend.notes = (
        f"normalises its input itself, and resizes and crops images that are not {height} x {width}.",
    )
    if subset := timm.data.infer_imagenet_subset(network):
        backend.class_names = _imagenet_names(subset)
    return backend


def _transformers(name: str) -> Backend:
    from elbowroom._models.adapters.preprocessing import Processed

    transformers = require("transformers", "hub", f"The model hf:{name}")
    transformers.logging.disable_progress_bar()
    network = transformers.AutoModelForImageClassification.from_pretrained(name)
    # Before version 5, the processors that work on tensors must be asked for.
    options = {"use_fast": True} if transformers.__version__.startswith("4.") else {}
    processor = transformers.AutoImageProcessor.from_pretrained(name, **options)
    backend = TorchBackend(Processed(network, processor, name).eval().requires_grad_(False), "float32")
    backend.notes = ("resizes, crops and normalises every image with its own image processor.",)
    backend.task = task_of(network)
    backend.class_names = _with_synsets(
        [_aliases(label) for _, label in sorted(network.config.id2label.items())]
    )
    return backend


def _with_synsets(names: list[list[str]]) -> list[list[str]]:
    """Add ImageNet's synsets and other names, if these are its classes in its order."""
    if len(names) != 1000:
        return names
    known = _imagenet_names("imagenet-1k")
    same = sum(
        own[0].lower().replace("_", " ") in map(str.lower, all_)
        for own, all_ in zip(names, known, strict=True)
    )
    # Publishers reword a few names.
    return [own + all_ for own, all_ in zip(names, known, strict=True)] if same > 950 else names


def _imagenet_names(subset: Any) -> list[list[str]]:
    info = require("timm.data", "hub", "Naming ImageNet's classes").ImageNetInfo(subset)
    return [
        [*_aliases(info.index_to_description(i)), info.index_to_label_name(i)]
        for i in range(info.num_classes())
    ]


def _aliases(description: str) -> list[str]:
    return [*(part.strip() for part in description.split(",")), description]
