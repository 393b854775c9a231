import numpy as np
import pytest

from elbowroom import Dataset, InputError, load_data
from elbowroom._data import EMPTY, as_dataset, with_gaps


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


def test_a_frame_knows_that_its_units_differ(frame):
    assert "'b' spans 5,000" in as_dataset(frame({"a": [1, 2], "b": [0, 5000]})).unlike_units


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


RNG = np.random.default_rng(0)
UINT8 = {
    "switches": (RNG.integers(0, 2, (50, 6)), False),
    "ages and counts": (RNG.integers(0, [90, 9, 40], (50, 3)), False),
    "switches beside one wide column": (RNG.integers(0, [2, 2, 256], (50, 3)), False),
    "one-hot sequences": (np.eye(4)[RNG.integers(0, 4, (50, 9))], False),
    "flat images with an empty border": (RNG.integers(0, [1, 1, 1, 256, 256], (50, 5)), True),
    "dark images": (RNG.integers(0, 30, (50, 4, 4)), True),
}


@pytest.mark.parametrize(("values", "is_image"), UINT8.values(), ids=UINT8)
def test_uint8_is_divided_only_in_images(values, is_image):
    data = as_dataset(values.astype(np.uint8))
    assert data.is_image == is_image
    assert np.array_equal(data.read(), values.reshape(50, -1) / (255 if is_image else 1))


def test_subsets_and_pooled_files_are_read_as_the_whole_is(tmp_path):
    x = np.uint8([[0, 1], [255, 200]])
    assert as_dataset(x).take([0]).read().tolist() == [[0, 1 / 255]]
    np.savez(tmp_path / "a.npz", x_train=x[:1], x_test=x[1:])
    assert np.array_equal(load_data(tmp_path / "a.npz").read(), x / 255)
    assert Dataset(x[:1], scale=255).is_image and not Dataset(x, scale=1).is_image


@pytest.mark.parametrize("given", [lambda x: x, list], ids=["array", "list of rows"])
def test_masked_cells_are_empty_and_not_their_fill_value(given):
    x = given(np.ma.masked_equal([[1, -9999], [2, 1]], -9999))
    assert with_gaps(as_dataset(x)).read().tolist() == [[1, EMPTY], [2, 1]]
    with pytest.raises(InputError, match="nan in row 0, column 1"):
        as_dataset(x).read()


def test_masked_label_is_missing():
    with pytest.raises(InputError, match="no label in row 1"):
        as_dataset([[0.5], [1.5]], np.ma.masked_equal([0, -1], -1))
