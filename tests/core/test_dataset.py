import pickle

import numpy as np
import pytest

import elbowroom as er
from elbowroom._data import Bounds

PIXELS = np.random.default_rng(0).integers(256, size=(50, 4, 3), dtype=np.uint8)


def in_memory(path):
    return PIXELS


def mapped(path):
    np.save(path / "x.npy", PIXELS)
    return np.load(path / "x.npy", mmap_mode="r")


def hdf5(path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path / "x.h5", "w") as file:
        file["x"] = PIXELS
    return h5py.File(path / "x.h5")["x"]


def zarr(path):
    return pytest.importorskip("zarr").create_array(path / "x.zarr", data=PIXELS, chunks=(7, 4, 3))


@pytest.mark.parametrize("store", [in_memory, mapped, hdf5, zarr])
def test_every_store_reads_alike_and_travels(store, tmp_path):
    data, expected = er.Dataset(store(tmp_path), np.arange(50)), PIXELS.reshape(50, -1) / 255
    np.testing.assert_array_equal(np.concatenate([block for _, block in data.blocks(1000)]), expected)
    picked = pickle.loads(pickle.dumps(data.take([40, 3, 17, 3]).take([2, 0, 1])))
    np.testing.assert_array_equal(picked.read(), expected[[17, 40, 3]])
    assert picked.labels.tolist() == [17, 40, 3]
    assert data.fingerprint() == er.Dataset(PIXELS, np.arange(50)).fingerprint()


def test_a_slice_of_a_memory_map_keeps_its_offset(tmp_path):
    np.testing.assert_array_equal(er.Dataset(mapped(tmp_path)[10:]).stored(), PIXELS[10:].reshape(40, -1))


def test_nan_is_named_by_its_place_in_the_whole_data():
    x = np.zeros((9, 2))
    x[7, 1] = np.nan
    with pytest.raises(er.InputError, match="row 7, column 'width'"):
        er.Dataset(x, feature_names=("height", "width")).take([2, 7]).read()


@pytest.mark.parametrize(
    ("features", "labels", "cause"),
    [
        ([[1, 2], [3]], None, "rows of one shape"),
        ([["a"]], None, "numbers are needed"),
        (np.zeros((0, 3)), None, "a row and a feature"),
        (np.zeros((3, 2)), np.eye(2), r"labels have shape \(2, 2\)"),
        (np.zeros((3, 2)), ["a", None, "b"], "no label in row 1"),
    ],
)
def test_bad_data_is_named(features, labels, cause):
    with pytest.raises(er.InputError, match=cause):
        er.Dataset(features, labels)


def test_data_outside_the_bounds_is_refused_with_the_remedy():
    with pytest.raises(er.InputError, match="scale=255"):
        Bounds.of((0, 1), er.Dataset(PIXELS.astype(float)))
    assert Bounds.of((0, 0.1), er.Dataset(np.float32([[0.1]]))).upper == 0.1
