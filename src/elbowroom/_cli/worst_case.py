"""The commands that measure a model against the worst change: `accuracy` and `distance`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

import elbowroom as er
from elbowroom._arguments import budget_names, budgets
from elbowroom._cli.flags import (
    SEVERAL,
    Confidence,
    DataName,
    Flag,
    Limits,
    Memory,
    ModelName,
    NormName,
    read_bounds,
)
from elbowroom._cli.model_commands import Shared
from elbowroom._cli.rules import FeatureOptions
from elbowroom._cli.terminal import show
from elbowroom._errors import InputError
from elbowroom._style import percent

if TYPE_CHECKING:
    from elbowroom._dataset import Dataset
    from elbowroom._result import Result


@Parameter(name="*", group=Group("Proofs", sort_key=0))
@dataclass(frozen=True)
class ProofOptions:
    certify: Flag = False
    """Also prove the lower end, for a network or a tree ensemble."""
    time_limit: float | None = None
    """Seconds for each row's proof. Without it, --effort fixes the work."""


def accuracy(
    model: ModelName,
    data: DataName,
    /,
    *,
    budget: Annotated[list[str] | None, SEVERAL] = None,
    norm: NormName = "2",
    bounds: Limits = None,
    target: str | None = None,
    save_points: Flag = False,
    confidence: Confidence = 0.95,
    memory: Memory = None,
    rules: FeatureOptions = FeatureOptions(),
    proof: ProofOptions = ProofOptions(),
    shared: Shared = Shared(),
) -> None:
    """Clean accuracy, and robust accuracy at some budgets.

    Args:
        budget: One or more, such as 0.5 or 8/255. Without any, only clean accuracy is measured.
        bounds: The range of valid inputs: two numbers or two .npy files. 8-bit images get 0 1.
        target: The class that a change must reach. By default any other will do.
        save_points: Put the adversarial points in what --save and --json write. They take much room.
    """
    if save_points and not (shared.output.save or shared.output.json):
        raise InputError("--save-points adds to what --save or --json writes. Pass one of them.")
    settings = {"budget": budget, "norm": norm, **rules.settings(bounds=read_bounds(bounds), target=target)}
    settings |= {"confidence": confidence, "memory": memory, **vars(proof)}
    output = replace(shared.output, json_options={"points": save_points})
    replace(shared, output=output).run(er.robust_accuracy, model, data, **settings)


def distance(
    model: ModelName,
    data: DataName,
    /,
    *,
    norm: NormName = "2",
    bounds: Limits = None,
    budget: Annotated[list[str] | None, SEVERAL] = None,
    target: str | None = None,
    memory: Memory = None,
    rules: FeatureOptions = FeatureOptions(),
    proof: ProofOptions = ProofOptions(),
    shared: Shared = Shared(),
) -> None:
    """How far each input is from a change of prediction.

    Args:
        bounds: Keep points between two numbers, such as 0 1, or two .npy files of per-feature limits.
        budget: Also show robust accuracy at these, such as 0.5 or 8/255.
        target: The class that a change must reach. By default any other will do.
    """
    from elbowroom._result import Table

    sizes = [] if budget is None else budgets(budget)

    def measure(classifier: Any, rows: "Dataset", **settings: Any) -> "Result":
        if sizes and rows.labels is None:
            raise InputError(f"--budget asks for robust accuracy, but {rows.name} has no labels.")
        return er.adversarial_distance(classifier, rows, memory=memory, **vars(proof), **settings)

    found = shared.run(
        measure, model, data, norm=norm, **rules.settings(bounds=read_bounds(bounds), target=target)
    )
    if sizes:
        columns = {
            "budget": budget_names(budget),
            "robust accuracy": map(percent, found.robust_accuracy(sizes)),
        }
        kind = "exact" if (found.status == "exact").all() else "an upper bound"
        if found.bracketed:
            columns["proved"] = map(percent, found.proved_accuracy(sizes))
            kind += ", and the proved share a lower bound"
        table = Table.of_columns(columns)
        show([table, f"On these rows, robust accuracy is {kind}."], stderr=shared.output.json)
