"""The commands that measure a model against the worst change: `accuracy`, `compare` and `distance`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

import elbowroom as er
from elbowroom._arguments import budget_names, budgets
from elbowroom._cli.flags import (
    SEVERAL,
    AcceptSearch,
    Balanced,
    Confidence,
    DataName,
    Flag,
    Limits,
    Memory,
    ModelName,
    NormName,
    read_array,
    read_bounds,
)
from elbowroom._cli.model_commands import Shared
from elbowroom._cli.noises import NoiseLevels
from elbowroom._cli.output import Report
from elbowroom._cli.rules import FeatureOptions
from elbowroom._cli.terminal import show
from elbowroom._errors import InputError
from elbowroom._style import percent

if TYPE_CHECKING:
    from elbowroom._data import Dataset
    from elbowroom._results.result import Result


@Parameter(name="*", group=Group("Proofs", sort_key=0))
@dataclass(frozen=True)
class ProofOptions:
    certify: Flag = False
    """Also prove a network's lower end, and give each row of a tree ensemble more work."""
    time_limit: float | None = None
    """Seconds for each row's proof. Without it, --effort fixes the work."""


def accuracy(
    model: ModelName,
    data: DataName,
    /,
    *,
    budget: Annotated[list[str] | None, SEVERAL] = None,
    norm: NormName = None,
    bounds: Limits = None,
    target: str | None = None,
    candidates: str | None = None,
    balanced: Balanced = False,
    by: str | None = None,
    save_points: Flag = False,
    confidence: Confidence = 0.95,
    memory: Memory = None,
    levels: NoiseLevels = NoiseLevels(),
    fall: float = 0.05,
    rules: FeatureOptions = FeatureOptions(),
    proof: ProofOptions = ProofOptions(),
    shared: Shared = Shared(),
) -> None:
    """Clean accuracy, robust accuracy at some budgets, and accuracy under noise.

    Args:
        budget: One or more, such as 0.5 or 8/255. Without any, no attack is made.
        bounds: The range of valid inputs: two numbers or two .npy files. 8-bit images get 0 1.
        target: The class that a change must reach. By default any other will do.
        candidates: A file of points from another attack, one for each row, to check and count as well.
        by: A column of the table. Also show the figures for each of its values.
        save_points: Put the adversarial points in what --save and --json write, as --examples does.
        fall: Under noise, say at which level accuracy has fallen by this much.
    """
    from elbowroom._results.groups import group_names, table_by
    from elbowroom._spec import clips_noise
    from elbowroom._specify import UNBOUNDED, specify

    if save_points and not (shared.output.save or shared.output.json):
        raise InputError("--save-points adds to what --save or --json writes. Pass one of them.")
    output = replace(shared.output, examples=shared.output.examples or save_points)
    with replace(shared, output=output).opened(data, model) as work:
        groups = None if by is None else group_names(work.rows.column(by), f"--by {by}")
        threat = rules.settings(bounds=read_bounds(bounds), target=target)
        threat |= {"confidence": confidence, "balanced": balanced}
        noisy = levels.settings(norm)
        if noisy and not budget and (target or candidates or save_points or proof != ProofOptions()):
            raise InputError(
                "--target, --candidates, --save-points and --certify are about attacks, and need --budget."
            )
        if noisy:
            _, spec = specify(work.models, work.rows, bounds=threat["bounds"], changes=False)
            clipped = clips_noise(levels.clipping, spec.perturbation.bounds, work.rows)
            box = threat["bounds"] if clipped else UNBOUNDED
            noisy |= {"bounds": box, "features": threat["features"], "confidence": confidence, "fall": fall}
        if budget or not noisy:
            threat |= {"candidates": _read_candidates(candidates, shared), "memory": memory}
            work.measure(er.robust_accuracy, budget=budget, norm=norm, **threat, **vars(proof))
        if noisy:
            work.measure(er.noise_accuracy, balanced=balanced, **noisy)
    if by is not None:
        results: list[Any] = work.results
        tables = [table_by(by, found._rows.by(groups), found._group_columns) for found in results]
        show([f"By {by}:", *tables], stderr=shared.output.json)


def _read_candidates(source: str | None, shared: Shared) -> Any:
    """An array holds just the points. Any other file is read as the data was, but may hold features alone."""
    if source is None:
        return None
    if source.endswith(".npy"):
        return read_array("--candidates", source)
    try:
        return shared.reading.load(source)
    except InputError:  # the columns of --label and --drop are absent from what `changed_rows` gives
        return replace(shared.reading, label=["none"], labels_file=None, drop=None).load(source)


def compare(
    old: ModelName,
    new: ModelName,
    data: DataName,
    /,
    *,
    budget: Annotated[list[str] | None, SEVERAL] = None,
    norm: NormName = None,
    bounds: Limits = None,
    balanced: Balanced = False,
    max_drop: float | None = None,
    accept_search: AcceptSearch = False,
    report: Report = None,
    confidence: Confidence = 0.95,
    memory: Memory = None,
    levels: NoiseLevels = NoiseLevels(),
    rules: FeatureOptions = FeatureOptions(),
    proof: ProofOptions = ProofOptions(),
    shared: Shared = Shared(),
) -> int:
    """Whether a new model is worse than the old one: clean, under attack and under noise.

    Args:
        budget: One or more, such as 0.5 or 8/255. Without any, no attack is made.
        bounds: The range of valid inputs: two numbers or two .npy files. 8-bit images get 0 1.
        max_drop: Exit with 1 if an interval reaches a drop of more than this, such as 0.02, or if a class is
            shown to have one.
    """
    with shared.opened(data, old, new, report=report) as work:
        settings = rules.settings(bounds=read_bounds(bounds)) | levels.settings(norm) | vars(proof)
        settings |= {"clip": levels.clipping, "confidence": confidence, "memory": memory}
        settings |= {"balanced": balanced, "accept_search": accept_search}
        found = work.measure(er.compare, budget=budget, norm=norm, max_drop=max_drop, **settings)
    return int(found.passed is False)


def distance(
    model: ModelName,
    data: DataName,
    /,
    *,
    norm: NormName = None,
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
    from elbowroom._results.result import Table
    from elbowroom._specify import norm_of

    sizes = [] if budget is None else budgets(budget)
    norm_of(norm, budget or ())  # the budgets do not reach the measurement, which would check this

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
