"""The search on a random forest, against the true optimum from a mixed-integer program.

Run: python benchmarks/distance_trees.py
"""

import time
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import dok_array
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import elbowroom as er


def optimum(forest: Any, x: np.ndarray, p: float) -> float:
    """The least lp distance at which a binary forest changes its prediction.

    There is a variable for each threshold (is the point above it?) and for each node (does it pass here?).
    """
    trees = [member.tree_ for member in forest.estimators_]
    cuts = sorted(
        {(f, t) for tree in trees for f, t in zip(tree.feature, tree.threshold, strict=True) if f >= 0}
    )
    index = {cut: k for k, cut in enumerate(cuts)}
    size = len(cuts) + sum(tree.node_count for tree in trees)
    own = int(forest.predict(x[None])[0])
    rules: list[tuple[dict[int, float], float, float]] = []
    cost, lead = np.zeros(size), {}
    for k, (feature, threshold) in enumerate(cuts):
        follows = k > 0 and cuts[k - 1][0] == feature
        precedes = k + 1 < len(cuts) and cuts[k + 1][0] == feature
        if follows:
            rules.append(({k: 1, k - 1: -1}, -np.inf, 0))
        # Each crossing costs what it adds to the one before it, on the way out from x.
        if threshold >= x[feature]:
            before = max(0, cuts[k - 1][1] - x[feature]) if follows else 0
            cost[k] = (threshold - x[feature]) ** p - before**p
        else:
            before = max(0, x[feature] - cuts[k + 1][1]) if precedes else 0
            cost[k] = before**p - (x[feature] - threshold) ** p
    root = len(cuts)
    for tree in trees:
        rules.append(({root: 1}, 1, 1))
        for node in range(tree.node_count):
            left, right = root + tree.children_left[node], root + tree.children_right[node]
            if tree.feature[node] < 0:
                lead[root + node] = tree.value[node, 0, 1 - own] - tree.value[node, 0, own]
                continue
            above = index[tree.feature[node], tree.threshold[node]]
            rules.append(({left: 1, right: 1, root + node: -1}, 0, 0))
            rules += [({left: 1, above: 1}, -np.inf, 1), ({right: 1, above: -1}, -np.inf, 0)]
        root += tree.node_count
    rules.append((lead, 1e-4, np.inf))
    matrix = dok_array((len(rules), size))
    for row, (terms, _, _) in enumerate(rules):
        matrix[row, list(terms)] = list(terms.values())
    limits = LinearConstraint(matrix, [r[1] for r in rules], [r[2] for r in rules])
    exactly = {
        "mip_rel_gap": 0
    }  # the objective holds a large constant, which a relative gap would scale with
    whole = np.arange(size) < len(cuts)
    solved = milp(cost, constraints=limits, integrality=whole, bounds=Bounds(0, 1), options=exactly)
    return float((solved.fun - cost[cost < 0].sum()) ** (1 / p))


def main() -> None:
    features, labels = load_breast_cancer(return_X_y=True)
    print("31 trees on the breast-cancer data, 15 rows: distance / the optimum")
    print(f"{'units':<13}{'norm':<6}{'model gives':<13}{'mean':>7}{'worst':>7}{'queries':>9}{'s a row':>9}")
    for units, x, p in (("standardised", scale(features), 2), ("raw", features, 1)):
        forest = RandomForestClassifier(31, random_state=0).fit(x[::2], labels[::2])
        rows = x[1::38]
        best = np.array([optimum(forest, row, p) for row in rows])
        views = {
            "trees": forest,
            "scores": lambda z, forest=forest: forest.predict_proba(z),
            "labels": lambda z, forest=forest: forest.predict(z),
        }
        for view, model in views.items():
            start = time.process_time()
            result = er.adversarial_distance(model, rows, norm=p)
            seconds, ratio = (time.process_time() - start) / len(rows), result.distance / best
            print(
                f"{units:<13}l{p:<5}{view:<13}{ratio.mean():>7.3f}{ratio.max():>7.2f}"
                f"{result.queries.mean():>9,.0f}{seconds:>9.2f}"
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
