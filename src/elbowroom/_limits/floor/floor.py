"""`accuracy_floor`: train on some rows, choose on others, and prove on the held-out ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, budget_names
from elbowroom._arrays import BoolArray, IntArray
from elbowroom._data import Bounds, BoundsLike, Dataset
from elbowroom._errors import InputError, option
from elbowroom._limits.floor.classifier import FloorClassifier, without_unread_words
from elbowroom._limits.floor.proof import proved_rows
from elbowroom._limits.floor.result import FloorResult
from elbowroom._limits.floor.rows import check_search, held_out, labelled, new_rows, split_rows
from elbowroom._limits.floor.search import Search
from elbowroom._limits.rows import check_classes
from elbowroom._measure.accuracy import measure_accuracy
from elbowroom._models import bind
from elbowroom._norm import NormLike
from elbowroom._parallel import progress
from elbowroom._results.result import distinct
from elbowroom._spec import FeaturesLike, Specification
from elbowroom._spec.allowance import Allowance
from elbowroom._specify import specify
from elbowroom._statistics import class_weights, number_copies
from elbowroom._style import count

_MEMORY = 1_200_000_000
_MOST_HELD_OUT = 10_000  # enough for an interval of one point
_CHOOSING_SHARE = 0.2  # of the search rows, kept from training to choose a family on
_MOST_CHOOSING = 2000


def accuracy_floor(
    x: Any,
    labels: Any = None,
    *,
    budget: Numbers,
    norm: NormLike = None,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    holdout: Any = None,
    models: Sequence[Any] = (),
    balanced: bool = False,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
) -> FloorResult:
    """The best robust accuracy >= the share of held-out rows on which some classifier is proved.

    At each budget it trains linear models and prototypes, on standardised and on thresholded features, for
    their worst-case margin. It chooses one on the search rows, and proves that one on the held-out rows.

    Args:
        x: (n, ...) rows, as an array, a frame or a `Dataset`.
        labels: A class for each row. A `Dataset` brings its own.
        budget: One or several, such as 0.5 or "8/255". Each gets a classifier of its own.
        norm: Any p in [1, inf].
        bounds: The range of valid inputs, inside which the floor then holds. Images get (0, 1); pass
            (-inf, inf) to lift that.
        features: What may change, as for `adversarial_distance`.
        holdout: The rows to report on, as (rows, labels) or a labelled `Dataset`. By default half of the
            distinct rows of x are held out, up to 10,000, with their copies.
        models: Classifiers that compete for the floor, in any form that `load_model` describes. They need
            a `holdout` that is new to them, on which each is proved as by `robust_accuracy(certify=True)`.
        balanced: Let each class weigh the same, in the training and in the floor.
        confidence: Of the sampling intervals.
        effort: Multiplies the training, and the work on the proofs of `models`.
        seed: Seeds the split and the training.
        memory: Working memory beside the data, in bytes or as text such as "500MB". The default is 1.2 GB.
            With less, fewer rows may be trained on, and the notes then say so.
        device: A torch device to train on. The trained classifiers are proved on the host, in float64.

    Returns:
        A `FloorResult`, with the `floor`, the rows `proved` and the `classifiers`.

    >>> x = np.linspace(1, 3, 20)
    >>> result = accuracy_floor(np.r_[-x, x], ["low"] * 20 + ["high"] * 20, budget=0.5)
    >>> result.floor.tolist(), result.classifiers[0].predict([[-3.0], [1.2]]).tolist()
    ([1.0], ['low', 'high'])
    """
    if not isinstance(models, list | tuple):
        models = [models]
    if models and holdout is None:
        raise InputError(
            f"{option('models')} may have been trained on these rows, so they cannot set a floor on them. "
            f"Give rows that are new to them as {option('holdout')}."
        )
    data, spec = specify(
        models,
        labelled(x, labels),
        budget=budget,
        norm=norm,
        bounds=bounds,
        features=features,
        certify=bool(models),
        confidence=confidence,
        effort=effort,
        seed=seed,
        memory=memory,
        device=device,
    )
    check_classes(data)
    if not spec.criterion.on_classes:
        raise InputError(f"{option('models')} must be classifiers that give each row one class.")
    if holdout is None:
        found = _on_own_split(data, spec, balanced)
    else:
        found = _on_holdout(data, held_out(holdout, labels, data, models), spec, balanced, models)
    # Its file is a model, which holds no more of the data than its classifiers read.
    return replace(found, notes=distinct(data.notes, spec.notes, found.notes), with_examples=True)


def _on_own_split(data: Dataset, spec: Specification, balanced: bool) -> FloorResult:
    copies = number_copies(data)
    sizes = np.bincount(copies)
    n_held = min(len(sizes) // 2, _MOST_HELD_OUT)
    held, search = split_rows(data, copies, n_held, np.random.default_rng(spec.run.seed))
    check_search(data, search)
    found = measure_floor(data.take(search), data.take(held), spec, balanced=balanced)
    return replace(found, rows=held, largest_cluster=int(sizes.max()))


def _on_holdout(
    data: Dataset, held: Dataset, spec: Specification, balanced: bool, models: Sequence[Any]
) -> FloorResult:
    rows, notes = np.arange(len(held)), held.notes
    if models:  # they may have been trained on all of the data, so copies must leave the holdout instead
        rows = new_rows(held, data)
    if len(rows) < len(held):
        left_out = count(len(held) - len(rows), "held-out row")
        notes += (f"The floor leaves out {left_out}, of which {data.name} has a copy.",)
        held = held.take(rows)
    rivals = [bind(model, held, spec.run.device) for model in models]
    found = measure_floor(data, held, spec, balanced=balanced)
    for rival in rivals:
        measured = measure_accuracy(rival, held, spec)
        found = with_rival(found, rival.name, measured.proved, measured.correct)
        notes += measured.notes
    return replace(found, rows=rows, notes=distinct(notes, found.notes))


def measure_floor(
    search: Dataset, held: Dataset, spec: Specification, *, balanced: bool = False
) -> FloorResult:
    """Train on the `search` rows that are no copy of a `held` one, and prove on all of those."""
    assert spec.budgets is not None and held.labels is not None
    perturbation, run = spec.perturbation, spec.run
    Bounds.of(perturbation.bounds, held)  # the proofs take it that a row starts inside them
    search_copies, held_copies = np.split(number_copies(search, held), [len(search)])
    kept = np.flatnonzero(~np.isin(search_copies, held_copies))
    check_search(search, kept)
    notes = _notes(search, held, len(search) - len(kept), balanced)
    best, more_notes = _best_classifiers(search.take(kept), search_copies[kept], spec, balanced)

    def prove(budget: float, classifier: FloorClassifier) -> BoolArray:
        allowance = Allowance.of(perturbation, budget, held.n_features)
        return proved_rows(classifier, held, allowance, (run.memory or _MEMORY) // 3)

    correct = {classifier: prove(0, classifier) for classifier in set(best.values())}
    return FloorResult(
        budget=np.array(spec.budgets),
        budget_names=spec.budget_names or budget_names(np.array(spec.budgets)),
        proved=np.stack([prove(budget, best[budget]) for budget in spec.budgets], axis=1),
        correct=np.stack([correct[best[budget]] for budget in spec.budgets], axis=1),
        classifiers=tuple(without_unread_words(best[budget]) for budget in spec.budgets),
        rows=np.arange(len(held)),
        clusters=held_copies if len(np.unique(held_copies)) < len(held) else None,
        weights=class_weights(held.labels) if balanced else None,
        n_search=len(kept),
        norm=perturbation.norm.p,
        bounds=perturbation.bounds,
        rules=perturbation.rules,
        confidence=spec.confidence,
        effort=run.effort,
        method="proved classifiers",
        seed=run.seed,
        notes=notes + more_notes,
    )


def _best_classifiers(
    data: Dataset, copies: IntArray, spec: Specification, balanced: bool
) -> tuple[dict[float, FloorClassifier], tuple[str, ...]]:
    """For each budget, the candidate that is proved on most of the rows that it was not trained on."""
    rng = np.random.default_rng([spec.run.seed, 1])
    n_choosing = min(_MOST_CHOOSING, int(_CHOOSING_SHARE * len(np.unique(copies))))
    apart, training = split_rows(data, copies, n_choosing, rng)
    choosing = data.take(apart if len(apart) else training)
    weights = class_weights(np.asarray(choosing.labels)) if balanced else np.ones(len(choosing))
    search = Search(data.take(rng.permutation(training)), spec.run, spec.run.memory or _MEMORY, balanced)
    budgets = sorted(set(spec.budgets or ()), reverse=True)
    best: dict[float, FloorClassifier] = {}
    with progress("Budgets" if len(budgets) > 1 else "", len(budgets)) as advance:
        for budget in budgets:
            allowance = Allowance.of(spec.perturbation, budget, data.n_features)
            # What served a larger budget may serve this one. It reads no column that this one can swap.
            candidates = [*list(best.values())[-1:], *search.candidates(allowance)]
            shares = [weights @ proved_rows(c, choosing, allowance, search.memory // 3) for c in candidates]
            best[budget] = candidates[int(np.argmax(shares))]
            advance(1)
    return best, search.notes()


def with_rival(floor: FloorResult, name: str, proved: BoolArray, correct: BoolArray) -> FloorResult:
    """The floor, raised at each budget where a model is proved on more of the held-out rows.

    `proved` is (rows, budgets) and `correct` is (rows,). The rows must be new to the model.
    """
    share = np.average(proved, axis=0, weights=floor.weights)
    wins = share > floor.floor
    return replace(
        floor,
        proved=np.where(wins, proved, floor.proved),
        correct=np.where(wins, correct[:, None], floor.correct),
        model_names=(*floor.model_names, name),
        shares=np.column_stack([floor.floor if floor.shares is None else floor.shares, share]),
    )


def _notes(search: Dataset, held: Dataset, n_copies: int, balanced: bool) -> tuple[str, ...]:
    notes = []
    if n_copies > 0:
        notes.append(f"Training leaves out {count(n_copies, 'row')}, of which the held-out rows have a copy.")
    missing = set(np.asarray(search.labels).tolist()) - set(np.asarray(held.labels).tolist())
    if balanced and missing:
        notes.append(f"No row is held out of {len(missing):,} of the classes, so the floor leaves them out.")
    return tuple(notes)
