"""The options that say how to read the data and the model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from elbowroom._arguments import number, whole
from elbowroom._cli.terminal import note
from elbowroom._errors import InputError

if TYPE_CHECKING:
    from elbowroom._data import Dataset
    from elbowroom._models import Model

SEVERAL = Parameter(consume_multiple=True)

DataName = Annotated[str, Parameter(help="A file, a folder, or mnist, fashion-mnist, cifar-10 or svhn.")]
ModelName = Annotated[str, Parameter(help="A model file, timm:NAME, hf:NAME or package.module:name.")]
Flag = Annotated[bool, Parameter(show_default=False)]
NormName = Annotated[str | None, Parameter(help="p, from 1 to inf. Where no default is shown, it is 2.")]
Budgets = Annotated[list[str], SEVERAL, Parameter(help="One or more, such as 0.5 or 8/255.")]
Limits = Annotated[tuple[str, str] | None, Parameter(allow_leading_hyphen=True)]
Confidence = Annotated[float, Parameter(help="Of every interval and bound.")]
Balanced = Annotated[Flag, Parameter(help="Let each class weigh the same, and not each row.")]
AcceptSearch = Annotated[Flag, Parameter(help="Let a gate count rows that only a weak search left unbroken.")]
Effort = Annotated[float, Parameter(help="Multiplies the work: more is slower and tighter.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Memory = Annotated[str | None, Parameter(help="Working memory, such as 2GB.")]
Checkpoint = Annotated[Path | None, Parameter(help="A folder to save finished rows in, and to resume from.")]


@Parameter(name="*", group=Group("Reading the data", sort_key=1))
@dataclass(frozen=True)
class DataOptions:
    split: Literal["train", "validation", "test", "all"] | None = None
    """By default a model is measured on the test split, and data alone on all splits pooled."""
    rows: int | None = None
    """Use only this many rows, from the first."""
    label: list[str] | None = None
    """The column or array that holds the labels, or none. Repeat it for several targets or tags."""
    labels_file: Path | None = None
    """A .npy, idx or text file with one label for each row."""
    drop: Annotated[list[str] | None, SEVERAL] = None
    """Columns to leave out."""
    text: Annotated[list[str] | None, SEVERAL] = None
    """Columns to keep as words although they look like numbers or ids, such as postal codes."""
    scale: float | None = None
    """Divide values by this. The default is 255 for 8-bit images, 65535 for 16-bit ones, else 1."""
    rescale: Literal["standard", "minmax"] | None = None
    """Put all features on one scale. The model still gets its own units."""
    resize: str | None = None
    """The size to bring images to, such as 224 or 96x128."""
    key: str | None = None
    """The array that holds the features, or the sheet of a workbook."""
    header: int | None = None
    """The line that names a table's columns, from 1; 0 if there is none."""
    delimiter: str | None = None
    """One character, tab or space."""
    decimal: Literal[".", ","] | None = None
    """A table's decimal mark."""
    encoding: str | None = None
    """A text table's encoding, if it is not UTF-8."""

    def load(self, source: str, *, for_model: bool = False) -> "Dataset":
        from dataclasses import replace

        from elbowroom._io import load_data, splits

        options = dict(vars(self))
        rows, notes = options.pop("rows"), []
        if self.split is None and for_model and len(found := splits(source)) > 1 and "test" in found:
            options["split"] = "test"
            notes.append("Choose another split with --split.")
        data = load_data(source, **options | ({"split": None} if self.split == "all" else {}))
        if rows is not None and whole("rows", rows) < len(data):
            data = data.take(slice(rows))
            notes.append(f"Using only the first {rows:,}.")
        data = replace(data, notes=(*data.notes, *notes))
        note(data.notes)
        return data


@Parameter(name="*", group=Group("Reading the model", sort_key=2))
@dataclass(frozen=True)
class ModelOptions:
    mean: Annotated[list[float] | None, SEVERAL] = None
    """The model gets (x - mean) / std. One value, or one for each channel."""
    std: Annotated[list[float] | None, SEVERAL] = None
    """See --mean. Distances stay in the data's units."""
    threshold: float | None = None
    """The probability, or else the score, above which the model predicts its second class."""
    column: str | None = None
    """The one score that --threshold cuts: its position from 0, or its class's name."""
    model_output: str | None = None
    """Which of several outputs holds the scores: its name, or its position from 0."""
    decision: Literal["max", "min", "each"] | None = None
    """Whether the highest score wins, the lowest, or each is an independent tag."""
    tolerance: Annotated[list[str] | None, SEVERAL] = None
    """For a regressor, how far an output may move, such as 5 or 5%. One value, or one for each output."""
    random: Flag = False
    """The model answers at random. Its accuracy is then an estimate of the expected one."""
    surrogate: str | None = None
    """A similar model whose gradients steer the search, such as a quantized model's float twin."""
    channels: Literal["first", "last"] | None = None
    """Where the model wants an image's channels, if probing cannot tell."""
    trust: Flag = False
    """Allow a file that can run code when loaded, such as a pickle."""

    def load(self, source: str) -> "Model":
        from elbowroom._models import load_model

        return load_model(source, **vars(self))


def read_array(option: str, path: str | Path) -> Any:
    import numpy as np

    try:
        return np.asarray(np.lib.format.open_memmap(Path(path).expanduser(), mode="r"))
    except (OSError, ValueError) as error:
        raise InputError(f"{option} needs a .npy file of numbers, but {path} is not one: {error}") from error


def read_bounds(limits: tuple[str, str] | None) -> Any:
    """Each limit is a number, or a .npy file with one for each feature."""
    if limits is None:
        return None
    return tuple(read_array("--bounds", v) if v.endswith(".npy") else number("bounds", v) for v in limits)
