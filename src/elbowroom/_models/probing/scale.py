"""The scale of a model's input: what the model itself shows of it, and the usual ones to try."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._data import Dataset, is_raw
from elbowroom._errors import InputError, option
from elbowroom._models.model import Model
from elbowroom._models.probing.layout import with_units
from elbowroom._models.probing.runner import Runner

# What the step from black to white comes to at the first layer of a model that scales its own input: 1 for
# x / 255, 2 for x / 127.5 - 1, and up to about 10 with a standard deviation. Without scaling it is 255.
_SCALED_CONTRAST = (0.5, 16.0)
# Resizing and padding may take an image's values this far outside their range.
_OVERSHOOT = 0.25
# Flat rows of fewer values are not taken for images.
_FEWEST_PIXELS = 16

# Means and standard deviations for pixels from 0 to 1.
_ANY_PIXELS = {
    "from 0 to 1": ((0.0,), (1.0,)),
    "from 0 to 255": ((0.0,), (1 / 255,)),
    "from -1 to 1": ((0.5,), (0.5,)),
}
_GREY_PIXELS = {"normalised as for MNIST": ((0.1307,), (0.3081,))}
_COLOUR_PIXELS = {
    "normalised as for ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "normalised as for CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)),
    "from 0 to 255, less ImageNet's mean": ((0.485, 0.456, 0.406), (1 / 255,)),
}


@dataclass(frozen=True)
class Scale:
    """A way to feed a model, (x - mean) / std, with the words for the values that it gives."""

    name: str
    mean: FloatArray
    std: FloatArray

    def applied(self, runner: Runner, data: Dataset) -> Runner:
        return replace(runner, layout=with_units(runner.layout, data, self.mean, self.std))

    def options(self) -> str:
        """The options that ask for it."""
        if max(self.mean.size, self.std.size) > 3:
            return f"the training rows' {option('mean')} and {option('std')}"
        return f"{option('mean', _typed(self.mean))} and {option('std', _typed(self.std))}"


def _typed(values: FloatArray) -> object:
    numbers = tuple(int(v) if v.is_integer() else float(f"{v:.6g}") for v in values.tolist())
    return numbers[0] if len(numbers) == 1 else numbers


def at_own_scale(model: Model, runner: Runner, data: Dataset, rows: FloatArray) -> tuple[Runner, str]:
    """The runner that feeds the model pixels at the scale that it shows it expects; and a note."""
    factor, note = 1.0, ""
    if model.mean is None and model.std is None and data.spread is None:
        if runner.backend.white == 255 and _are_fractions(data, rows):
            factor, note = 255.0, "The model takes 8-bit input"
        elif runner.backend.white is None and data.divisor > _SCALED_CONTRAST[1] and _divides(runner, data):
            factor, note = data.divisor, "The model scales its input itself"
    if note:
        runner = Scale("as stored", np.zeros(1), np.array([1 / factor])).applied(runner, data)
        note += f", so it is given values from 0 to {factor:g}. Distances are in values from 0 to 1."
    _check_pixels(runner, rows)
    return runner, note


def _are_fractions(data: Dataset, rows: FloatArray) -> bool:
    return data.divisor == 255 or bool(rows.min() >= 0 and rows.max() <= 1 and (rows % 1).any())


def _divides(runner: Runner, data: Dataset) -> bool:
    """Whether the model shrinks its input, before any weight sees it, about as the data's divisor does."""
    with suppress(Exception):  # a model that cannot be looked into is left to the check of its accuracy
        black, white = (
            runner.backend.layer_inputs(runner.batches(np.full((1, data.n_features), value))[0])
            for value in (0.0, data.divisor)
        )
        for dark, bright in zip(black, white, strict=True):
            contrast = np.abs(to_numpy(bright).astype(np.float64) - to_numpy(dark))
            if contrast.any():
                # A low quantile, as a fitted scaler magnifies the pixels that hardly vary.
                typical = np.quantile(contrast[contrast > 0], 0.25)
                return bool(_SCALED_CONTRAST[0] <= typical <= _SCALED_CONTRAST[1])
    return False


def _check_pixels(runner: Runner, rows: FloatArray) -> None:
    """Refuse rows that are not what a model has declared that it takes."""
    white, name = runner.backend.white, runner.backend.name
    if white is None:
        return
    values = to_numpy(runner.layout.to_model(rows))
    found = f"the data's values run from {values.min():.3g} to {values.max():.3g}"
    if white == 255 and np.abs(values - np.clip(np.rint(values), 0, 255)).max() > 1e-2:
        raise InputError(
            f"{name} takes uint8, whole numbers from 0 to 255, but {found}, and not all are such. Give "
            "8-bit data that has not been normalised or resized as floats."
        )
    if white == 1 and (values.min() < -_OVERSHOOT or values.max() > 1 + _OVERSHOOT):
        raise InputError(
            f"{name} normalises images itself and takes pixels from 0 to 1, but {found}. For pixels up to "
            f"255 load the data with {option('scale', 255)}, and leave out any normalisation."
        )


def usual_scales(data: Dataset, rows: FloatArray) -> list[Scale]:
    """The ways in which rows like these are commonly fed to a model."""
    if is_raw(data.columns):
        return []
    values = data.unscaled(rows)
    scales = [Scale("as they are", np.zeros(1), np.ones(1))]
    is_flat = len(data.sample_shape) == 1
    if values.min() >= 0 and values.max() <= 255 and (not is_flat or data.n_features >= _FEWEST_PIXELS):
        scales += _pixel_scales(values, data.sample_shape, 0, 1 if values.max() <= 1 else 255)
    elif not is_flat and values.min() < values.max():  # images that were normalised once too often
        scales += _pixel_scales(values, data.sample_shape, values.min(), values.max())
    mean, std = values.mean(axis=0), values.std(axis=0)
    # Columns that are nearly standard would only be nudged, which can mend a model that is merely biased.
    if is_flat and np.any((std > 0) & ((np.abs(mean) > 2) | (std > 3) | (std < 1 / 5))):
        scales.append(Scale("standardised by column", mean, np.where(std > 0, std, 1)))
    return scales


def _pixel_scales(values: FloatArray, shape: tuple[int, ...], black: float, white: float) -> list[Scale]:
    in_colour = len(shape) == 3 and 3 in (shape[0], shape[2])
    usual = _ANY_PIXELS | (_COLOUR_PIXELS if in_colour else _GREY_PIXELS)
    scales = [
        Scale(name, black + (white - black) * np.array(mean), (white - black) * np.array(std))
        for name, (mean, std) in usual.items()
    ]
    if values.std() > 0:
        scales.append(Scale("standardised", np.array([values.mean()]), np.array([values.std()])))
    return scales
