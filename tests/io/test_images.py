import struct
import zlib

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
    assert data.features.shape == (6, 6, 4, 3) and (data.read() == np.repeat(GREY, 3) / 255).all()
    assert (data.labels.tolist(), data.class_names) == ([0, 1, 1, 1, 1, 1], ("cat", "dog"))
    assert data.row_names[0] == "cat/deep.PNG"
    said = " ".join(data.notes)
    assert "2 stray files (.csv and .db)" in said and "1 I;16" in said


def test_grey_stays_grey_and_transparency_is_dropped(tmp_path):
    put(tmp_path / "10.png", np.stack([GREY, GREY[::-1]], axis=-1))
    put(tmp_path / "2.png", Image.fromarray(GREY).convert("P"), transparency=bytes(range(256)))
    data = load_data(tmp_path)
    assert np.array_equal(data.features, [GREY, GREY]) and data.labels is None


def test_picture_that_is_all_in_its_transparency_is_refused(tmp_path):
    put(tmp_path / "a.png", np.stack([0 * GREY, GREY], axis=-1))
    with pytest.raises(InputError, match="transparency alone"):
        load_data(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_keep_their_values(tmp_path, suffix):
    levels = 1000 + GREY.astype(np.uint16)
    put(tmp_path / f"a.{suffix}", levels)
    data = load_data(tmp_path)
    assert np.array_equal(data.read()[0], levels.ravel() / 65535) and data.is_image
    assert load_data(tmp_path, scale=4095).read().max() == levels.max() / 4095
    assert load_data(tmp_path, resize=(3, 2)).stored().mean() == pytest.approx(levels.mean(), abs=10)


def test_float_images_keep_their_values(tmp_path):
    put(tmp_path / "a.tif", values := np.float32(GREY / 7 - 3))
    assert np.array_equal(load_data(tmp_path).features[0], values)


def png_of_48_bits():
    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(7))) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "content"), [("a.png", png_of_48_bits()), ("a.ppm", b"P6 1 1 65535 " + bytes(6))]
)
def test_sixteen_bit_colour_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="channels of 16 bits"):
        load_data(tmp_path)


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_several_pages_are_refused(tmp_path, suffix):
    put(tmp_path / f"a.{suffix}", GREY, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.raises(InputError, match="2 pages or frames"):
        load_data(tmp_path)


def test_dark_image_file_is_still_an_image(tmp_path):
    put(tmp_path / "a.png", GREY % 2)
    assert load_data(tmp_path).read().max() == 1 / 255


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


def test_empty_class_folder_keeps_its_number(tmp_path):
    for name in ("ant", "cat"):
        put(tmp_path / name / "a.png", GREY)
    (tmp_path / "bee").mkdir()
    data = load_data(tmp_path)
    assert (data.labels.tolist(), data.class_names) == ([0, 2], ("ant", "bee", "cat"))


def test_numbered_class_that_a_split_lacks_is_known(tmp_path):
    for name in ("train/5", "train/20", "train/30", "test/5", "test/30"):
        put(tmp_path / name / "a.png", GREY)
    data = load_data(tmp_path, split="test")
    assert data.labels.tolist() == [5, 30]
    assert data.classes.tolist() == data.take([0]).classes.tolist() == [5, 20, 30]


def test_class_spelt_two_ways_across_splits_is_refused(tmp_path):
    for name in ("train/cat", "train/dog", "test/Cat"):
        put(tmp_path / name / "a.png", GREY)
    with pytest.raises(InputError, match=r"'Cat'.*'cat'"):
        load_data(tmp_path)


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
