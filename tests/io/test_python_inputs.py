import numpy as np
import pytest

from elbowroom import ElbowroomWarning, InputError
from elbowroom._data import as_dataset


@pytest.fixture(params=["pandas", "polars"])
def frame(request):
    return pytest.importorskip(request.param).DataFrame


def test_frame_keeps_its_names_and_its_units(frame):
    table = frame({"a": np.uint8([0, 255]), "b": np.uint8([51, 102]), "kind": ["cat", "dog"]})
    data = as_dataset(table, "kind")
    assert data.read().tolist() == [[0, 51], [255, 102]]
    assert (data.feature_names, data.labels.tolist()) == (("a", "b"), ["cat", "dog"])
    assert as_dataset(table[["a"]], table["kind"]).labels.tolist() == ["cat", "dog"]
    assert as_dataset(table).columns[2].levels == ("cat", "dog")


def test_typo_among_numbers_is_no_category(frame):
    with pytest.raises(InputError, match="'b' is mostly numbers, but has '2O' in row 1"):
        as_dataset(frame({"a": [1, 2, 3], "b": ["10", "2O", "30"]}))


def test_frame_warns_of_labels_and_units(frame):
    with pytest.warns(ElbowroomWarning, match="'target'.* count as features"):
        as_dataset(frame({"a": [1, 2], "target": [0, 1]}))
    with pytest.warns(ElbowroomWarning, match="units differ"):
        as_dataset(frame({"a": [1, 2], "b": [0, 5000]}))


def test_torch_tensors_datasets_and_loaders():
    torch = pytest.importorskip("torch")
    x, y = torch.arange(30.0).reshape(5, 1, 2, 3), torch.tensor([0, 1, 2, 1, 0])
    pairs = torch.utils.data.TensorDataset(x, y)
    for data in (
        as_dataset(x.clone().requires_grad_(), y),
        as_dataset(pairs),
        as_dataset(torch.utils.data.DataLoader(pairs, batch_size=2)),
    ):
        assert np.array_equal(data.features, x) and data.labels.tolist() == y.tolist()
    assert as_dataset(torch.utils.data.Subset(pairs, [2])).labels.tolist() == [2]
