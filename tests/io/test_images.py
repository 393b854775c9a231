import numpy as np
import pytest
from PIL import Image

from elbowroom import InputError, load_data
from elbowroom._io import splits

GREY = np.random.default_rng(0).integers(0, 256, (6, 4), np.uint8)


def put(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def test_mixed_modes_are_read_alike_and_strays_are_reported(tmp_path):
    grey = Image.fromarray(GREY)
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        put(tmp_path / "dog" / f"{mode}.png", grey.convert(mode))
    put(tmp_path / "cat" / "deep.PNG", GREY.astype(np.uint16) * 257)
    for stray in ("cat/Thumbs.db", "labels.csv", "dog/._L.png"):
        (tmp_path / stray).write_text("not an image")
    data = load_data(tmp_path)
    assert data.features.shape == (6, 6, 4, 3) and (data.features == GREY[..., None]).all()
    assert (data.labels.tolist(), data.class_names) == ([0, 1, 1, 1, 1, 1], ("cat", "dog"))
    assert data.row_names[0] == "cat/deep.PNG"
    said = " ".join(data.notes)
    assert "2 stray files: cat/Thumbs.db, labels.csv" in said and "1 I;16" in said


def test_grey_stays_grey_and_transparency_shows_white(tmp_path):
    put(tmp_path / "10.png", Image.new("LA", (4, 6), (9, 0)))
    put(tmp_path / "2.png", Image.fromarray(GREY).convert("P"))
    data = load_data(tmp_path)
    assert np.array_equal(data.features, [GREY, np.full((6, 4), 255)]) and data.labels is None


def test_mixed_sizes_need_resize_which_crops_the_centre(tmp_path):
    wide = np.zeros((4, 12), np.uint8)
    wide[:, 3:9] = 200
    put(tmp_path / "a.png", wide)
    put(tmp_path / "b.png", np.full((8, 8), 50, np.uint8))
    with pytest.raises(InputError, match=r"a\.png is 4x12 .*b\.png is 8x8.*resize"):
        load_data(tmp_path)
    assert np.array_equal(load_data(tmp_path, resize=4).features, [np.full((4, 4), 200), np.full((4, 4), 50)])
    assert load_data(tmp_path, resize="2x3").sample_shape == (2, 3)


def test_arrays_of_images_resize_too(tmp_path):
    np.save(tmp_path / "x.npy", np.full((2, 6, 6, 3), 7, np.uint8))
    assert np.array_equal(load_data(tmp_path / "x.npy", resize=3).features, np.full((2, 3, 3, 3), 7))


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".tif"])
def test_camera_orientation_is_applied(tmp_path, suffix):
    exif, stored = Image.Exif(), np.zeros((16, 32, 3), np.uint8)
    exif[0x0112], stored[:, :16] = 6, 255
    put(tmp_path / f"a{suffix}", stored, exif=exif)
    assert np.abs(load_data(tmp_path).features[0] - np.rot90(stored, -1).astype(int)).mean() < 3


def test_splits_share_their_class_numbers(tmp_path):
    for name in ("val/dog/a", "train/cat/a", "train/dog/a"):
        put(tmp_path / f"{name}.png", GREY)
    assert splits(tmp_path) == ("train", "validation")
    assert load_data(tmp_path).row_names == ("train/cat/a.png", "train/dog/a.png", "val/dog/a.png")
    assert load_data(tmp_path, split="val").labels.tolist() == [1]


def test_train_can_be_a_class(tmp_path):
    for name in ("bus", "train"):
        put(tmp_path / name / "a.png", GREY)
    assert (load_data(tmp_path).class_names, splits(tmp_path)) == (("bus", "train"), ())


def test_numbered_folders_are_the_labels(tmp_path):
    for name in ("10", "2", "281"):
        put(tmp_path / name / "a.png", GREY)
    assert load_data(tmp_path).labels.tolist() == [2, 10, 281]


def test_truncated_image_is_named(tmp_path):
    put(tmp_path / "a.png", GREY)
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:50])
    with pytest.raises(InputError, match=r"b\.png cannot be read as an image"):
        load_data(tmp_path)
