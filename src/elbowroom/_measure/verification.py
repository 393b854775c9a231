"""`verify`: the driver, asked whether any input in a box gives an unsafe output."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arguments import positive
from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._data import Bounds, Dataset
from elbowroom._errors import ElbowroomWarning, InputError
from elbowroom._files import PathLike
from elbowroom._measure.driver import solve_rows
from elbowroom._measure.verification_result import VerificationResult
from elbowroom._models import Classifier, Model, bind, load_model
from elbowroom._norm import Norm
from elbowroom._parallel import Run
from elbowroom._problem import Open, working_rows
from elbowroom._results.result import distinct
from elbowroom._spec import Perturbation, Rules, Specification
from elbowroom._spec.vnnlib import Box, Property, read_property
from elbowroom._verify.network import work

# A box is an l-inf ball of radius 1 around its middle, in units of its half widths. The budget is a little
# more, so that a corner stays within it when it is rounded. The box itself limits every point.
_BUDGET = 1.01
_N_STARTS = 16  # points of a box, on which the model is probed and from which searches may start


class _Round(NamedTuple):
    effort: float  # of the attacks
    share: float  # of the time that is left, for the proofs; 0 for none


# Most properties are easy one way or the other, so both get a short try before the attacks get a long one.
_ROUNDS = (_Round(0.05, 0.05), _Round(2, 0), _Round(0.01, 1))


def verify(
    model: Any,
    property: PathLike,
    *,
    time_limit: float = 60,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    examples: bool = False,
) -> VerificationResult:
    """Prove that no input in a VNN-LIB property's boxes gives an unsafe output, or find one that does.

    As in VNN-LIB, the proof is about the network in real numbers. A counterexample is checked on the model.

    Args:
        model: An ONNX file, or any other network that `load_model` opens. Y_j are its raw outputs.
        property: A file in VNN-LIB 1.0, plain or gzipped.
        time_limit: Seconds in all, after which the outcome is unknown. It is checked between steps.
        seed, memory, device: As for `adversarial_distance`.
        examples: Whether the saved JSON may hold the counterexample.

    Returns:
        A `VerificationResult`, with the `outcome` "unsat", "sat" or "unknown", and any counterexample.

    >>> from pathlib import Path
    >>> from elbowroom import LinearModel
    >>> _ = Path("above.vnnlib").write_text(
    ...     "(declare-const X_0 Real) (declare-const Y_0 Real) (assert (<= 0 X_0 1)) (assert (>= Y_0 1))"
    ... )
    >>> result = verify(LinearModel([2.0]), "above.vnnlib")
    >>> result.outcome, bool(result.outputs[0] >= 1)
    ('sat', True)
    """
    started = work.clock()
    time_limit = positive("time_limit", time_limit)
    run = Run.of(1.0, seed, device, None, None, memory)
    stated = read_property(property)
    search = _Search(_bound(load_model(model), stated, run), run, started + time_limit, list(stated.boxes))
    for effort, share in _ROUNDS:
        search.go_round(effort, share)
    is_unknown = search.point is None and len(search.open_boxes) > 0
    return VerificationResult(
        outcome="unknown" if is_unknown else "unsat" if search.point is None else "sat",
        point=search.point,
        outputs=search.outputs,
        why_open=search.why_open if is_unknown else "",
        n_boxes=len(stated.boxes),
        n_proved=len(stated.boxes) - len(search.open_boxes),
        seconds=work.clock() - started,
        time_limit=time_limit,
        method=search.method,
        seed=run.seed,
        notes=search.notes if is_unknown else (),
        with_examples=bool(examples),
    )


class _Bound(NamedTuple):
    model: Classifier
    shape: tuple[int, ...]  # of one input


@dataclass
class _Search:
    bound: _Bound
    run: Run
    deadline: float
    open_boxes: list[Box]
    point: FloatArray | None = None
    outputs: FloatArray | None = None
    method: str = "proof"
    why_open: str = Open.TIME.value
    notes: tuple[str, ...] = ()

    def go_round(self, effort: float, share: float) -> None:
        """Give each box that is still open an equal part of the time."""
        boxes = self.open_boxes.copy()
        for k, box in enumerate(boxes):
            left = self.deadline - work.clock()
            if self.point is not None:
                return
            if left <= 0:
                self.why_open = Open.TIME.value
                return
            self._solve(box, effort, share * left / (len(boxes) - k))

    def _solve(self, box: Box, effort: float, seconds: float) -> None:
        model, shape = self.bound
        half_width = (box.upper - box.lower) / 2
        is_fixed = half_width == 0
        rules = Rules(frozen=is_fixed, step=np.zeros_like(half_width), unit=np.where(is_fixed, 1, half_width))
        starts = _points_in(box, self.run.seed)
        spec = Specification(
            perturbation=Perturbation(Norm(np.inf), Bounds(box.lower, box.upper), rules),
            criterion=box.unsafe,
            run=replace(self.run, effort=effort),
            shape=shape,
            starts=starts,
            budgets=(_BUDGET,),
            certify=seconds > 0,
            time_limit=seconds if seconds > 0 else None,
            real_valued=True,
        )
        # A warning that the attacks were weak casts no doubt on a proof or a counterexample.
        with warnings.catch_warnings(action="ignore", category=ElbowroomWarning):
            columns, notes = solve_rows(model, Dataset(starts[:1].reshape(1, *shape)), spec, "Verifying")
        outputs = np.asarray(columns["reached"], np.float64).reshape(1, -1)
        if box.unsafe.is_met(outputs)[0]:
            self.point = columns["point"][0]
            self.outputs = outputs[0]
            self.method = str(columns["found_by"][0])
        elif columns["lower"][0] >= _BUDGET:
            self.open_boxes = [other for other in self.open_boxes if other is not box]
        elif spec.certify:
            self.why_open = str(columns["why_open"][0]) or Open.ROUNDING.value  # its point was not confirmed
            self.notes = distinct(notes)


def _points_in(box: Box, seed: int) -> FloatArray:
    """Its middle, and then points at random."""
    shares = np.random.default_rng(seed).random((_N_STARTS, len(box.lower)))
    shares[0] = 0.5
    return box.lower + shares * (box.upper - box.lower)


def _bound(model: Model, stated: Property, run: Run) -> _Bound:
    """The model as a function from X to Y, in the order in which its own arrays hold them."""
    declared = model.backend.input_shape or (None,)
    shape = tuple(size for size in declared if size is not None)
    if len(shape) < len(declared):
        shape = (stated.n_inputs,)
    if np.prod(shape) != stated.n_inputs:
        raise InputError(
            f"The property declares {stated.n_inputs:,} inputs, but {model.name} takes {np.prod(shape):,}."
        )
    if model.backend.classes is not None or model.threshold is not None or model.decision is not None:
        raise InputError(
            f"A property is about raw outputs, but {model.name} predicts classes. Pass the network that "
            "gives its scores, without a threshold or a decision."
        )
    if model.backend.white == 255:
        raise InputError(
            f"A property is about real inputs, but {model.name} takes 8-bit ones. Pass its float version."
        )
    rows = _points_in(stated.boxes[0], run.seed) if stated.boxes else np.zeros((1, stated.n_inputs))
    # A tolerance has the outputs read as plain values. The property then says which of them fail.
    classifier = bind(replace(model, tolerance=1.0), Dataset(rows.reshape(-1, *shape)), run.device)
    n_outputs = to_numpy(classifier.predict(working_rows(classifier, rows[:1]))).shape[1]
    if n_outputs != stated.n_outputs:
        raise InputError(
            f"The property declares {stated.n_outputs:,} outputs, but {model.name} gives {n_outputs:,}."
        )
    return _Bound(classifier, shape)
