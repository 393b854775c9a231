import itertools
import math

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import pdist, squareform

import elbowroom as er
from elbowroom._statistics import class_weights

NORMS = [1, 1.001, 1.5, 2, 3, 1e6, math.inf]


def all_distances(x, p):
    if p == 1e6:  # SciPy's powers would overflow
        return squareform(
            pdist(x, lambda a, b: (m := abs(a - b).max()) * ((abs(a - b) / m) ** p).sum() ** (1 / p))
        )
    return squareform(pdist(x, "minkowski", p=p))


def conflict_graph(distances, y, budget):
    return (distances <= 2 * budget) & (y[:, None] != y)


def by_linear_program(graph):
    """The largest mean of q in [0, 1] with q_i + q_j <= 1 for every conflict."""
    i, j = np.nonzero(np.triu(graph))
    unit = np.eye(len(graph))
    return -linprog(-np.ones(len(graph)), unit[i] + unit[j], np.ones(len(i)), bounds=(0, 1)).fun / len(graph)


def by_plain_matching(graph):
    return 1 - np.sum(maximum_bipartite_matching(csr_array(graph)) >= 0) / (2 * len(graph))


def cloud(n, d, classes, seed=0):
    """Rows near a plane, so that distances vary enough for every bound to prune some and pass others."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)).cumsum(axis=1) / d**0.5
    return x + 0.05 * rng.normal(size=(n, d)), rng.integers(classes, size=n)


def budgets_at(distances, shares):
    """Budgets midway between two pairs' distances, so that no oracle has a tie to settle."""
    ordered = np.unique(distances)
    return [ordered[k : k + 2].mean() / 2 for k in (np.array(shares) * len(ordered)).astype(int)]


@pytest.mark.parametrize("p", NORMS)
@pytest.mark.parametrize(("d", "classes"), [(1, 2), (5, 4), (300, 3)])
def test_it_solves_the_vertex_packing_program(p, d, classes):
    x, y = cloud(50, d, classes, seed=d)
    distances = all_distances(x, p)
    budgets = budgets_at(distances, [0.1, 0.01, 0.6, 0.04])
    graphs = [conflict_graph(distances, y, budget) for budget in budgets]
    result = er.accuracy_ceiling(x, y, budget=budgets, norm=p)
    assert result.ceiling == pytest.approx([by_linear_program(graph) for graph in graphs])
    assert result.conflicts.tolist() == [graph.sum() // 2 for graph in graphs]
    assert result.pair_distance == pytest.approx(np.sort(distances[np.triu(graphs[2])])[:100])
    assert result.pair_distance == pytest.approx(distances[tuple(result.pair_rows.T)])


@pytest.mark.parametrize("seed", range(4))
def test_two_classes_attain_it(seed):
    x, y = cloud(11, 2, 2, seed)
    distances = all_distances(x, 2)
    graph = conflict_graph(distances, y, budget := budgets_at(distances, [0.25])[0])
    subsets = np.array(list(itertools.product([False, True], repeat=len(x))))
    best = max(rows.sum() for rows in subsets if not graph[rows][:, rows].any())
    assert er.accuracy_ceiling(x, y, budget=budget).ceiling[0] == pytest.approx(best / len(x))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize(("p", "levels"), [(math.inf, 16), (2, 20), (1, 28)])
def test_rows_exactly_twice_the_budget_apart_conflict(dtype, p, levels):
    base = np.random.default_rng(0).integers(0, 230, (60, 200))
    step = np.zeros(200, int)
    step[[3, 150]] = 16, 12
    beyond = step + (np.arange(200) == 3)
    pixels = np.concatenate([base, base[:30] + step, base[30:] + beyond])
    x = pixels.astype(dtype) if dtype is np.uint8 else pixels.astype(dtype) / dtype(255)
    result = er.accuracy_ceiling(x, np.repeat([0, 1], 60), budget=f"{levels // 2}/255", norm=p)
    assert (result.conflicts[0], result.ceiling[0]) == (30, 0.75)


@pytest.mark.parametrize("p", [1, 2, math.inf])
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e8), (1e-150, 0), (1e150, 0)])
def test_units_do_not_matter(p, scale, shift):
    x, y = cloud(80, 100, 3)
    distances = all_distances(x, p)
    budget = budgets_at(distances, [0.03])[0]
    result = er.accuracy_ceiling(x * scale + shift, y, budget=budget * scale, norm=p)
    assert result.conflicts[0] == conflict_graph(distances, y, budget).sum() // 2


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_an_outlier_does_not_blur_the_other_rows(p):
    x, y = cloud(80, 100, 3)
    x[0] = 1e9
    distances = all_distances(x, p)
    budget = budgets_at(distances, [0.03])[0]
    result = er.accuracy_ceiling(x, y, budget=budget, norm=p)
    assert result.conflicts[0] == conflict_graph(distances, y, budget).sum() // 2


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), (3, 1), (40, 2)])
def test_conflicts_that_outgrow_memory_give_the_same_ceiling(classes, seed):
    x, y = cloud(500, 3, classes, seed)
    y[x[:, 0] > -0.3] = 0  # so that no matching is perfect, and the cover has to be checked
    distances = all_distances(x, 2)
    budgets = budgets_at(distances, [0.02, 0.15, 0.4])
    result = er.accuracy_ceiling(x, y, budget=budgets, memory="400kB")
    assert result.conflicts[-1] * 200 > 5 * 400_000
    assert result.ceiling.tolist() == [by_plain_matching(conflict_graph(distances, y, b)) for b in budgets]


@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
def test_a_torch_device_agrees_with_numpy(p):
    pytest.importorskip("torch")
    x, y = cloud(120, 200, 3)
    options = {"budget": budgets_at(all_distances(x, p), [0.01, 0.5]), "norm": p}
    on_device = er.accuracy_ceiling(x, y, device="cpu", **options)
    assert on_device.to_json() == er.accuracy_ceiling(x, y, **options).to_json()


def test_a_cluster_agrees_with_one_process():
    distributed = pytest.importorskip("distributed")
    x, y = cloud(300, 3, 3)
    y[x[:, 0] > 0] = 0
    options = {"budget": budgets_at(all_distances(x, 2), [0.02, 0.3]), "memory": "600kB"}
    with distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        spread = er.accuracy_ceiling(x, y, client=client, **options)
    assert spread.to_json() == er.accuracy_ceiling(x, y, **options).to_json()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("mnist", [1, 0.9984, 0.9748, 0.87225]), ("fashion-mnist", [0.99165, 0.9291, 0.7926, 0.6571])],
)
def test_the_reference_table(data_folder, name, expected):
    data = er.load_data(data_folder / name, split="test")
    assert er.accuracy_ceiling(data, budget=[1.5, 2, 2.5, 3]).ceiling == pytest.approx(expected, abs=1e-9)


def test_duplicates_with_different_labels_conflict_at_no_budget():
    files = ("a.png", "b.png", "c.png", "d.png")
    data = er.Dataset([[1.0], [2.0], [1.0], [2.0]], [0, 1, 1, 1], class_names=("cat", "dog"), row_names=files)
    result = er.accuracy_ceiling(data, budget=0)
    assert result.ceiling.tolist() == [0.75]
    assert result.pair_table().rows == (("a.png", "cat", "c.png", "dog", "0"),)


@pytest.mark.parametrize("budget", [0.1, 5])
def test_it_loads_back_whole(tmp_path, budget):
    result = er.accuracy_ceiling([[0.5], [1.0], [5.0]], ["a", "b", "a"], budget=[budget, 0])
    result.save(tmp_path / "ceiling.json")
    loaded = er.load_result(tmp_path / "ceiling.json")
    assert (loaded.to_json(), repr(loaded)) == (result.to_json(), repr(result))
    assert loaded.pair_rows.shape == result.pair_rows.shape
    assert loaded.plot().lines[0].get_ydata().tolist() == result.to_frame().ceiling.tolist()[::-1]


def test_a_budget_below_the_step_of_unscaled_pixels_is_pointed_out():
    with pytest.warns(er.ElbowroomWarning, match="scale=255"):
        er.accuracy_ceiling([[0.0], [255.0]], [0, 1], budget=0.1)
    assert not er.accuracy_ceiling([[0.5], [255.0]], [0, 1], budget=0.1).notes


def test_one_class_is_pointed_out():
    with pytest.warns(er.ElbowroomWarning, match="same label"):
        assert er.accuracy_ceiling([[3.0]], [7], budget=1).ceiling.tolist() == [1]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [([[0.0], [1.0]], None, "no labels"), ([[0.0], [np.nan]], [0, 1], "row 1"), ([[0.0]], [0, 1], "shape")],
)
def test_bad_input_is_named(x, y, message):
    with pytest.raises(er.InputError, match=message):
        er.accuracy_ceiling(x, y, budget=1)


@pytest.mark.parametrize("seed", range(6))
def test_the_balanced_ceiling_against_every_set_of_rows(seed):
    x, y = cloud(11, 2, 2 + seed % 2, seed)
    y[:5] = 0
    distances, weights = all_distances(x, 2), class_weights(y) / len(y)
    graph = conflict_graph(distances, y, budget := budgets_at(distances, [0.2])[0])
    subsets = np.array(list(itertools.product([False, True], repeat=len(x))))
    best = max(weights @ rows for rows in subsets if not graph[rows][:, rows].any())
    result = er.accuracy_ceiling(x, y, budget=budget, balanced=True)
    assert result.ceiling[0] >= best - 1e-12 and "balanced" in result.answer()
    assert result.n_classes > 2 or result.ceiling[0] == pytest.approx(best)


@pytest.mark.parametrize(("classes", "memory"), [(2, "300kB"), (3, None), (25, "300kB")])
def test_the_balanced_ceiling_solves_the_weighted_program(classes, memory):
    x, y = cloud(300, 3, classes, classes)
    y[x[:, 0] > -0.3] = 0
    distances, weights = all_distances(x, 2), class_weights(y) / len(y)
    budgets = budgets_at(distances, [0.01, 0.3])
    result = er.accuracy_ceiling(x, y, budget=budgets, balanced=True, memory=memory)
    for budget, ceiling in zip(budgets, result.ceiling, strict=True):
        ends = np.argwhere(np.triu(conflict_graph(distances, y, budget)))
        pairs = csr_array((np.ones(ends.size), (np.arange(ends.size) // 2, ends.ravel())), (len(ends), 300))
        best = -linprog(-weights, pairs, np.ones(len(ends)), bounds=(0, 1)).fun
        assert best - 1e-9 <= ceiling <= best + 1e-6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "step", "ceiling"),
    [([1e6, 1e6 + 0.25], 1, 1), ([3e4, 3e4 + 0.01], 1, 1), ([70.1, 70.3], 0.1, 0.5)],
)
def test_rows_meet_only_on_their_steps(dtype, rows, step, ceiling):
    result = er.accuracy_ceiling(np.array(rows, dtype), [0, 1], budget=1, features=er.Features(step=step))
    assert result.ceiling[0] == ceiling


def test_measurements_are_no_classes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    for measure in (er.accuracy_ceiling, er.accuracy_floor):
        for labels in (x[:, 0], np.rint(200 + 40 * x[:, 0]), np.rint(1e5 * np.exp(x[:, 0]))):
            with pytest.raises(er.InputError, match="look like measurements"):
                measure(x, labels, budget=0.1)
    for labels in (rng.integers(1000, size=300), rng.integers(10, size=300) / 2, x[:, 0].astype(str)):
        assert er.accuracy_ceiling(x, labels, budget=0.1).n_classes == len(set(labels))


def test_rows_are_saved_by_name_only_if_asked():
    data = er.Dataset([[1.0], [1.5]], [0, 1], row_names=("ann.png", "bob.png"))
    assert "ann" not in er.accuracy_ceiling(data, budget=1).to_json()
    assert "ann" in er.accuracy_ceiling(data, budget=1, examples=True).to_json()


@pytest.mark.parametrize(("d", "classes", "memory"), [(6, 2, None), (40, 3, "300kB")])
def test_under_l0_rows_conflict_if_each_can_change_half_of_their_differences(d, classes, memory):
    rng = np.random.default_rng(d)
    x, y = rng.normal(size=d) * (rng.random((150, d)) < 3 / d), rng.integers(classes, size=150)
    differences = (x[:, None] != x).sum(axis=2)
    graphs = [conflict_graph(differences, y, budget) for budget in (0, 1, 1, 2)]
    result = er.accuracy_ceiling(x, y, budget=[0.5, 1, 1.5, 2], norm=0, memory=memory)
    assert result.conflicts.tolist() == [graph.sum() // 2 for graph in graphs]
    assert result.ceiling.tolist() == [by_plain_matching(graph) for graph in graphs]
    assert result.pair_distance.tolist() == differences[tuple(result.pair_rows.T)].tolist()


@pytest.mark.parametrize(
    ("other", "conflicts"),
    [
        ([9, 0, 0, 0, 1], 1),
        ([9, 7, 0, 0, 1], 0),
        ([9, 7, 0, 1, 0], 1),
        ([0.5, 0, 0, 1, 0], 0),
        ([0, 0, 1, 1, 0], 0),
    ],
)
def test_under_l0_a_swap_is_one_feature_and_the_rules_hold(other, conflicts):
    rules = er.Features(step={0: 1}, frozen=[2], one_hot=[[3, 4]], swap=5.0)
    x = np.array([[0, 0, 0, 1, 0], other], float)
    assert er.accuracy_ceiling(x, [0, 1], budget=1, norm=0, features=rules).conflicts[0] == conflicts
