"""`accuracy_floor`: train on some rows, choose on others, and prove on the held-out ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, budget_names
from elbowroom._arrays import FloatArray
from elbowroom._data import Bounds, BoundsLike, Dataset
from elbowroom._limits.floor.classifier import FloorClassifier, proved_rows
from elbowroom._limits.floor.result import FloorResult
from elbowroom._limits.floor.rows import check_search, held_out, labelled
from elbowroom._limits.floor.search import Search
from elbowroom._norm import NormLike
from elbowroom._parallel import Run, progress
from elbowroom._results.result import distinct
from elbowroom._spec import FeaturesLike, Perturbation
from elbowroom._spec.allowance import Allowance
from elbowroom._spec.inferred import warn_of_whole_numbers
from elbowroom._specify import specify

_MEMORY = 1_200_000_000
_MOST_HELD_OUT = 10_000  # enough for an interval of one point
_CHOOSING_SHARE, _MOST_CHOOSING = 0.2, 2000  # of the search rows, kept from training to choose a family on


def accuracy_floor(
    x: Any,
    labels: Any = None,
    *,
    budget: Numbers,
    norm: NormLike = None,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    holdout: Any = None,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
) -> FloorResult:
    """The best robust accuracy >= the share of held-out rows on which a classifier trained here is proved.

    At each budget it trains linear models and prototypes, on standardised and on thresholded features, for
    their worst-case margin. It chooses one on the search rows, and proves that one on the held-out rows.

    Args:
        x: (n, ...) rows, as an array, a frame or a `Dataset`.
        labels: One for each row. A `Dataset` brings its own.
        budget: One or several, such as 0.5 or "8/255". Each gets a classifier of its own.
        norm: Any p in [1, inf].
        bounds: The range of valid inputs. There is none by default, even for 8-bit images. Bounds raise the
            floor, which then holds inside them only.
        features: What may change, as for `adversarial_distance`.
        holdout: The rows to report on, as (rows, labels) or a labelled `Dataset`. By default half of x is
            held out, or 10,000 rows if that is fewer.
        confidence: Of the sampling intervals.
        effort: Multiplies the training.
        seed: Seeds the split and the training.
        memory: Working memory beside the data, in bytes or as text such as "500MB". The default is 1.2 GB.
            With less, fewer rows may be trained on, and the notes then say so.
        device: A torch device to train on. The proofs run on the host, in float64.

    Returns:
        A `FloorResult`, with the `floor`, the rows `proved` and the `classifiers`.

    >>> x, labels = [[-2.5], [-1.5], [1.5], [2.5]] * 10, ["low", "low", "high", "high"] * 10
    >>> result = accuracy_floor(x, labels, budget=0.5)
    >>> result.floor.tolist(), result.classifiers[0].predict([[-3.0], [1.2]]).tolist()
    ([1.0], ['low', 'high'])
    """
    data, spec = specify(
        [],
        labelled(x, labels),
        budget=budget,
        norm=norm,
        bounds=bounds,
        features=features,
        confidence=confidence,
        effort=effort,
        seed=seed,
        memory=memory,
        device=device,
    )
    sizes, perturbation, run = np.array(spec.budgets), spec.perturbation, spec.run
    confidence = spec.confidence
    notes = (*data.notes, *spec.notes, *(warn_of_whole_numbers(data) if features is None else ()))
    if holdout is None:
        order = np.random.default_rng(run.seed).permutation(len(data))
        rows, rest = (np.sort(part) for part in np.split(order, [min(len(data) // 2, _MOST_HELD_OUT)]))
        check_search(data, rest)
        found = replace(
            measure_floor(data.take(rest), data.take(rows), perturbation, sizes, confidence, run), rows=rows
        )
    else:
        held = held_out(holdout, labels, data)
        found, notes = measure_floor(data, held, perturbation, sizes, confidence, run), notes + held.notes
    return replace(found, budget_names=spec.budget_names, notes=distinct(notes, found.notes))


def measure_floor(
    search: Dataset, held: Dataset, perturbation: Perturbation, sizes: FloatArray, confidence: float, run: Run
) -> FloorResult:
    order = np.random.default_rng([run.seed, 1]).permutation(len(search))
    check_search(search, order)
    Bounds.of(perturbation.bounds, held)  # the proofs take it that a row starts inside them
    n_choosing = min(_MOST_CHOOSING, int(_CHOOSING_SHARE * len(search)))
    # Training needs two classes, so the first row of each is not given up for choosing.
    spare = np.delete(order, np.unique(np.asarray(search.labels)[order], return_index=True)[1][:2])
    choosing = search.take(np.sort(spare[:n_choosing]))
    training = Search(search.take(order[~np.isin(order, spare[:n_choosing])]), run, run.memory or _MEMORY, [])
    memory, best, proved = training.memory // 3, dict[float, FloorClassifier](), {}
    with progress("Training classifiers", len(set(sizes))) as advance:
        for size in sorted(set(sizes), reverse=True):
            allowance = Allowance.of(perturbation, size, search.n_features)
            # What served a larger budget may serve this one. It reads no column that this one can swap.
            candidates = [*list(best.values())[-1:], *training.candidates(allowance)]
            best[size] = max(candidates, key=lambda c: proved_rows(c, choosing, allowance, memory).sum())
            proved[size] = proved_rows(best[size], held, allowance, memory)
            advance(1)
    unchanged = Allowance.of(perturbation, 0, search.n_features)
    correct = {
        classifier: proved_rows(classifier, held, unchanged, memory) for classifier in set(best.values())
    }
    return FloorResult(
        budget=sizes,
        budget_names=budget_names(sizes),
        proved=np.stack([proved[size] for size in sizes], axis=1),
        correct=np.stack([correct[best[size]] for size in sizes], axis=1),
        classifiers=tuple(best[size] for size in sizes),
        rows=np.arange(len(held)),
        n_search=len(search),
        norm=perturbation.norm.p,
        bounds=perturbation.bounds,
        rules=perturbation.rules,
        confidence=confidence,
        effort=run.effort,
        method="proved classifiers",
        seed=run.seed,
        notes=tuple(training.notes[:1]),
    )
