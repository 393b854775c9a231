"""Image classifiers from timm and Hugging Face, with their own preprocessing inside the model."""

from pathlib import Path
from typing import Any

from elbowroom._errors import InputError, require
from elbowroom._files import remember_input
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.adapters.torch_programs import task_of
from elbowroom._models.backend import Backend

_FINE_TUNED = "Give a checkpoint that was trained to classify."


def load(library: str, name: str) -> Backend:
    """The named model, taking RGB or grey images in [0, 1] of any size."""
    require("torch", "hub", f"The model {name}")
    if (folder := Path(name.removeprefix("local-dir:"))).is_dir():
        remember_input(folder)
    backend = (_timm if library == "timm" else _transformers)(name)
    backend.name = name
    backend.channels, backend.input_shape, backend.white = "first", (None, None, None), 1
    backend.notes = (f"{name} {backend.notes[0]} Distances are in the pixels given, scaled to [0, 1].",)
    return backend


def _timm(name: str) -> Backend:
    from elbowroom._models.adapters.preprocessing import TimmModel

    timm = require("timm", "hub", f"The model timm:{name}")
    network = timm.create_model(name.removeprefix("timm/"), pretrained=True)
    if not network.num_classes:
        raise InputError(f"timm:{name} has no classifier head: it gives features. {_FINE_TUNED}")
    config = timm.data.resolve_model_data_config(network)
    model = TimmModel(network, config, timm.data.create_transform(**config))
    backend = TorchBackend(model.eval().requires_grad_(False), "float32")
    height, width = model.size
    backend.notes = (
        f"normalises its input itself, and resizes and crops images that are not {height} x {width}.",
    )
    if names := _timm_names(network):
        backend.class_names = _with_synsets(names)
    elif subset := timm.data.infer_imagenet_subset(network):
        backend.class_names = _imagenet_names(subset)
    return backend


def _timm_names(network: Any) -> list[list[str]]:
    """The names and descriptions of the classes, if the checkpoint's own configuration lists them."""
    names = network.pretrained_cfg.get("label_names") or ()
    described = network.pretrained_cfg.get("label_descriptions") or {}
    listed = names.items() if isinstance(names, dict) else enumerate(names)
    by_output = {int(output): str(name) for output, name in listed}
    if not by_output:
        return []
    names = [by_output.get(output, f"output {output}") for output in range(network.num_classes)]
    return [[*_aliases(described[name]), name] if name in described else _aliases(name) for name in names]


def _transformers(name: str) -> Backend:
    from elbowroom._models.adapters.preprocessing import HuggingFaceModel

    transformers = require("transformers", "hub", f"The model hf:{name}")
    transformers.logging.disable_progress_bar()
    network, loading = transformers.AutoModelForImageClassification.from_pretrained(
        name, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise InputError(
            f"{name} has no weights for {', '.join(missing[:3])}, so its classifier head would be random. "
            f"{_FINE_TUNED}"
        )
    # Before version 5, the processors that work on tensors must be asked for.
    options = {"use_fast": True} if transformers.__version__.startswith("4.") else {}
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False, **options)
    backend = TorchBackend(HuggingFaceModel(network, processor, name).eval().requires_grad_(False), "float32")
    backend.notes = ("resizes, crops and normalises every image with its own image processor.",)
    backend.task = task_of(network)
    labels = [label for _, label in sorted(network.config.id2label.items())]
    backend.class_names = _with_synsets([_aliases(label) for label in labels])
    return backend


def _with_synsets(names: list[list[str]]) -> list[list[str]]:
    """Add ImageNet's synsets and other names, if these are its classes in its order."""
    if len(names) != 1000:
        return names
    known = _imagenet_names("imagenet-1k")
    pairs = list(zip(names, known, strict=True))
    same = sum(own[0].lower().replace("_", " ") in map(str.lower, usual) for own, usual in pairs)
    # Publishers reword a few names.
    return [own + usual for own, usual in pairs] if same > 950 else names


def _imagenet_names(subset: Any) -> list[list[str]]:
    info = require("timm.data", "hub", "Naming ImageNet's classes").ImageNetInfo(subset)
    return [
        [*_aliases(info.index_to_description(i)), info.index_to_label_name(i)]
        for i in range(info.num_classes())
    ]


def _aliases(description: str) -> list[str]:
    return [*(part.strip() for part in description.split(",")), description]
