"""Array files and publishers' formats, whole and damaged."""

import gzip
import io
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from elbowroom import InputError, load_data
from elbowroom._data import Source
from elbowroom._io import reading, splits
from elbowroom._io.arrays import containers

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
GREY = np.ascontiguousarray(IMAGES[:, :4, :3, 0])
LABELS = np.array([3, 0, 9, 1, 3])
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(5, -1)


def idx(array, code=0x08, dtype="u1"):
    return (
        struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.astype(dtype).tobytes()
    )


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def python2_batch(planes, labels):
    """Opcode for opcode as Python 2 pickled CIFAR, with str where Python 3 has bytes."""
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        + b"(K\x01" + struct.pack("<cHcH", b"M", len(planes), b"M", 3072) + b"\x86"
        + b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89"
        + b"T" + struct.pack("<I", planes.size) + planes.tobytes() + b"tb"
        + b"U\x06labels](" + b"".join(b"K" + bytes([label]) for label in labels) + b"eu."
    )  # fmt: skip


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content)
        return load_data(tmp_path / name, **options)

    return read


def test_idx_folder_is_pooled_train_first(tmp_path):
    raw = tmp_path / "raw"
    raw.mkdir()
    (raw / "t10k-images.idx3-ubyte").write_bytes(idx(GREY[3:]))
    (raw / "t10k-labels.idx1-ubyte").write_bytes(idx(LABELS[3:]))
    for name, array in (("train-images-idx3-ubyte", GREY[:3]), ("train-labels-idx1-ubyte", LABELS[:3])):
        (raw / name).write_bytes(idx(array))
        (raw / f"{name}.gz").write_bytes(gzip.compress(idx(array)))
    data = load_data(tmp_path)
    assert np.array_equal(data.features, GREY) and np.array_equal(data.labels, LABELS)
    assert (data.features.dtype, splits(tmp_path)) == (np.uint8, ("train", "test"))
    assert "5 rows of shape (4, 3); values divided by 255" in data.notes[0]
    assert load_data(tmp_path, split="test").labels.tolist() == [1, 3]
    with pytest.raises(InputError, match="has only: train, test"):
        load_data(tmp_path, split="validation")


def test_idx_of_floats_with_a_labels_file(read, tmp_path):
    (tmp_path / "kinds.txt").write_text("kind\na\nb\na\nb\nb\n")
    data = read("x.idx", idx(GREY / 4, 0x0D, ">f4"), labels_file=tmp_path / "kinds.txt")
    assert np.array_equal(data.features, GREY / 4) and "".join(data.labels) == "ababb"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test_batch.bin", np.column_stack([LABELS, PLANES]).astype("u1").tobytes()),
        ("train.bin", np.column_stack([LABELS + 7, LABELS, PLANES]).astype("u1").tobytes()),
        ("data_batch_1", python2_batch(PLANES, LABELS)),
        *[("test_batch", pickle.dumps({b"data": PLANES, b"labels": LABELS.tolist()}, p)) for p in (2, 4, 5)],
        (
            "test_32x32.mat",
            saved(savemat, {"X": IMAGES.transpose(1, 2, 3, 0), "y": [[3], [10], [9], [1], [3]]}),
        ),
        ("a.npz", saved(np.savez, IMAGES, LABELS)),
        ("a.npz", saved(np.savez_compressed, images=IMAGES, labels=np.eye(10)[LABELS], mean=IMAGES[0])),
        (
            "a.npz",
            saved(np.savez, x_test=IMAGES[3:], y_test=LABELS[3:], x_train=IMAGES[:3], y_train=LABELS[:3]),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_colour_images_come_back_channels_last(read, name, content):
    data = read(name, content)
    assert np.array_equal(data.features, IMAGES) and np.array_equal(data.labels, LABELS)


def test_python2_fixture_is_a_real_pickle():
    assert np.array_equal(pickle.loads(python2_batch(PLANES, LABELS), encoding="bytes")[b"data"], PLANES)


def test_pickles_do_not_run(read, tmp_path):
    marker = tmp_path / "made"
    with pytest.raises(InputError, match=r"would run os\.mkdir"):
        read("test_batch", b"cos\nmkdir\n(V" + str(marker).encode() + b"\ntR.")
    assert not marker.exists()
    with pytest.raises(InputError, match="pickled Python objects"):
        read("a.npy", saved(np.save, np.array([{}, {}])))


def test_several_arrays_need_a_key(read):
    content = saved(np.savez, clean=GREY, noisy=GREY + 1, kinds=LABELS)
    with pytest.raises(InputError, match=r"clean \(5, 4, 3\), noisy.*key"):
        read("a.npz", content)
    data = read("a.npz", content, key="noisy", label="kinds")
    assert np.array_equal(data.features, GREY + 1) and np.array_equal(data.labels, LABELS)


def test_non_finite_value_is_located(read):
    with pytest.raises(InputError, match="nan in row 1, column 0"):
        read("a.npy", saved(np.save, [[1, 2], [np.nan, 3]]))


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("kind", ["npy", "fortran", "h5py", "zarr"])
def test_large_arrays_stay_on_disk(tmp_path, monkeypatch, kind, on_disk):
    monkeypatch.setattr(containers, "ON_DISK_BYTES", 10 if on_disk else 10**6)
    arrays = {"x_train": GREY[:3], "y_train": LABELS[:3], "x_test": GREY[3:], "y_test": LABELS[3:]}
    path = tmp_path
    if kind == "h5py":
        with pytest.importorskip("h5py").File(path := tmp_path / "a.h5", "w") as file:
            for name, array in arrays.items():
                file[f"{name[2:]}/{name[0]}"] = array
    elif kind == "zarr":
        pytest.importorskip("zarr").save_group(path := tmp_path / "a.zarr", **arrays)
    else:
        for name, array in arrays.items():
            np.save(tmp_path / name, np.asfortranarray(array) if kind == "fortran" else array)
    data = pickle.loads(pickle.dumps(load_data(path)))
    assert isinstance(data.features, Source) == on_disk
    assert np.array_equal(data.stored([4, 0, 2, 3]), GREY.reshape(5, -1)[[4, 0, 2, 3]])
    assert np.array_equal(data.labels, LABELS) and splits(path) == ("train", "test")


def test_array_never_written_is_not_read_as_zeros(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**6, 10**6), "f4", chunks=(10, 10))
    with pytest.raises(InputError, match="claims"):
        load_data(tmp_path / "a.h5")


HUGE_IDX = struct.pack(">HBB3I", 0, 8, 3, 10**7, 28, 28) + bytes(784)
HUGE_NPY = saved(
    np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
)


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a-ubyte", HUGE_IDX),
        ("a-ubyte.gz", gzip.compress(HUGE_IDX)),
        ("a.npy", HUGE_NPY),
        ("a.npz", zipped(HUGE_NPY)),
        ("test_batch", b"\x80\x02}r\xff\xff\xff\x0f."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_header_that_claims_too_much_is_refused_before_allocating(read, name, content):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{name}.* claims"):
            read(name, content)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 50)
    for name, content in (("a-ubyte", idx(GREY)), ("a.npz", saved(np.savez, GREY)), ("a.csv", b"1,2\n" * 9)):
        with pytest.raises(InputError, match="the limit is"):
            read(name, content)


def test_missing_and_unknown_files(tmp_path, read):
    with pytest.raises(InputError, match=r"no file or folder .*gone\.npy"):
        load_data(tmp_path / "gone.npy")
    with pytest.raises(InputError, match="no images or data files"):
        load_data(tmp_path)
    with pytest.raises(InputError, match="Unpack an archive"):
        read("a.tar.gz", b"")


FUZZED = {
    "a-ubyte": idx(GREY),
    "a-ubyte.gz": gzip.compress(idx(GREY), mtime=0),
    "test_batch.bin": bytes([3]) + PLANES[0].tobytes(),
    "test_batch": python2_batch(PLANES[:1], LABELS[:1]),
    "a.npy": saved(np.save, GREY),
    "a.npz": saved(np.savez_compressed, x=GREY, y=LABELS),
    "a.csv": b'Title\nid;a;b;kind\n1;1,5;2;"x"\n2;2,5;3;y\n3;0,5;4;x\n',
}


@pytest.mark.parametrize("name", FUZZED)
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_data_or_a_message_naming_the_file(read, name):
    random, whole, refused = np.random.default_rng(1), FUZZED[name], 0
    for _ in range(150):
        content = bytearray(whole)
        for at in random.integers(-40, min(len(whole), 200), random.integers(1, 4)):
            content[at] = random.choice([0, 0x7F, 0xFF, random.integers(256), whole[at - 1]])
        try:
            data = read(name, content[: random.integers(len(whole))] if random.random() < 0.3 else content)
            assert np.isfinite(data.read()).all()
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("name", [name for name in FUZZED if name != "a.csv"])
def test_truncated_file_is_refused(read, name):
    for length in (0, 3, len(FUZZED[name]) // 2, len(FUZZED[name]) - 1):
        with pytest.raises(InputError, match=name):
            read(name, FUZZED[name][:length])


def test_published_files(data_folder):
    fashion, cifar = (load_data(data_folder / name, split="test") for name in ("fashion-mnist", "cifar-10"))
    assert (fashion.features.shape, cifar.features.shape) == ((10_000, 28, 28), (10_000, 32, 32, 3))
    assert (fashion.class_names[fashion.labels[0]], cifar.class_names[cifar.labels[0]]) == (
        "Ankle boot",
        "cat",
    )
    assert cifar.features.mean(axis=(0, 1, 2)) / 255 == pytest.approx([0.494, 0.485, 0.450], abs=1e-3)
