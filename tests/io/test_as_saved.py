"""What formats store otherwise than their users see it."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from elbowroom import InputError, load_data
from elbowroom._data import EMPTY

X = np.arange(12.0).reshape(4, 3) / 2


@pytest.mark.parametrize(
    ("matlab_class", "divisor"), [(6, 1), (7, 1), (9, 255)], ids=["double", "single", "uint8"]
)
def test_matlab_class_counts_and_not_the_storage(tmp_path, matlab_class, divisor):
    savemat(path := tmp_path / "a.mat", {"x": np.uint8(40 * X)})
    with path.open("r+b") as file:
        file.seek(128 + 16)  # past the header and two tags, to the array's flags
        file.write(bytes([matlab_class]))
    assert np.array_equal(load_data(path).read(), 40 * X / divisor)


def test_matlab_complex_values_are_refused(tmp_path):
    savemat(tmp_path / "a.mat", {"x": X + 1j})
    with pytest.raises(InputError, match="complex"):
        load_data(tmp_path / "a.mat")


@pytest.mark.parametrize(
    ("saved", "read"), [([1, 10, 9], [1, 0, 9]), ([0, 10, 9], [0, 10, 9]), ([1, 10, 11], [1, 10, 11])]
)
def test_ten_is_the_digit_zero_only_among_svhns_labels(tmp_path, saved, read):
    savemat(tmp_path / "a.mat", {"X": np.ones((32, 32, 3, 3), np.uint8), "y": np.c_[saved]})
    assert load_data(tmp_path / "a.mat").labels.tolist() == read


def test_matlab_cell_array_of_labels(tmp_path):
    savemat(tmp_path / "a.mat", {"x": X, "y": np.array([["cat"], ["bird"], ["cat"], ["emu"]], object)})
    assert load_data(tmp_path / "a.mat").labels.tolist() == ["cat", "bird", "cat", "emu"]


@pytest.mark.parametrize("kind", ["variable", "fixed", "npz"])
def test_labels_stored_as_bytes_are_utf8(tmp_path, kind):
    names = ["Köln", "東京", "Köln", "Lima"]
    stored = np.char.encode(names)
    if kind == "npz":
        np.savez(path := tmp_path / "a.npz", x=X, y=stored)
    else:
        with pytest.importorskip("h5py").File(path := tmp_path / "a.h5", "w") as file:
            file["x"], file["y"] = X, names if kind == "variable" else stored
    assert load_data(path).labels.tolist() == names


def test_zarr_array_without_chunks_is_its_fill_value(tmp_path):
    group = pytest.importorskip("zarr").open_group(tmp_path / "a.zarr")
    group["x"] = X
    group.create_array("y", shape=(4,), dtype="i4", fill_value=7)[:] = 7
    assert load_data(tmp_path / "a.zarr").labels.tolist() == [7] * 4


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize(("tag", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_orientation_tag_is_applied(tmp_path, suffix, tag, turns):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8)
    (exif := Image.Exif())[0x0112] = tag
    Image.fromarray(pixels).save(tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    Image.fromarray(np.rot90(pixels, turns)).save(tmp_path / "b.bmp")
    first, second = load_data(tmp_path).features
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    "index", [[3, 3, 0, 1], [0.5, 1.5, 2.5, 0.1], pd.MultiIndex.from_product([["p", "q"], [1, 2]])]
)
def test_index_in_parquet_without_metadata_is_no_feature(tmp_path, index):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table(pd.DataFrame(X, index, list("abc")))
    parquet.write_table(table.replace_schema_metadata(None), tmp_path / "a.parquet")
    assert load_data(tmp_path / "a.parquet").feature_names == ("a", "b", "c")


@pytest.mark.parametrize(("name", "limit"), [("a.csv", 4), ("a.csv.gz", 1)])
def test_limit_on_text_is_told_in_the_files_own_size(tmp_path, name, limit):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limit * 10**9 + 1)
    with pytest.raises(InputError, match=rf"holds {limit}\.1 GB, and the limit is {limit} GB"):
        load_data(tmp_path / name)


def workbook(path, formula, result=None):
    """Three rows and a total. `result` is what the sheet's XML has after each formula."""
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["a", "b", "label"], *([a, formula, a % 2] for a in (2, 5, 7)), ["Total", "=SUM(B2:B4)"]]:
        book.active.append(row)
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            if result is not None:
                text = re.sub(r'(<c r="B\d")><f>([^<]*)</f><v ?(/>|></v>)', rf"\1{result}", text)
            target.writestr(name, text)
    return path


@pytest.mark.parametrize("result", [None, r"><f>\2</f><v>0</v>"], ids=["openpyxl", "XlsxWriter"])
def test_formulas_without_results_are_refused(tmp_path, result):
    path = workbook(tmp_path / "a.xlsx", "=1+2", result)
    with pytest.raises(InputError, match=r"formulas .* B2"):
        load_data(path)
    assert load_data(path, drop="b").read().tolist() == [[2], [5], [7]]


@pytest.mark.parametrize(
    ("formula", "result", "value"),
    [("=1+2", r"><f>\2</f><v>3</v>", 3), ('=""', r' t="str"><f>\2</f><v></v>', EMPTY), (4, None, 4)],
)
def test_formulas_give_their_results(tmp_path, formula, result, value):
    assert load_data(workbook(tmp_path / "a.xlsx", formula, result)).read()[:, 1].tolist() == [value] * 3


def test_classes_that_only_the_training_split_has_are_known(tmp_path):
    arrays = {"x_train": X, "y_train": [1, 2, 3, 4], "x_test": X, "y_test": [1, 1, 2, 4]}
    np.savez(tmp_path / "a.npz", **arrays)
    (tmp_path / "files").mkdir()
    for name, values in arrays.items():
        np.save(tmp_path / "files" / name, values)
    for source in ("a.npz", "files"):
        assert load_data(tmp_path / source, split="test").classes.tolist() == [1, 2, 3, 4]
