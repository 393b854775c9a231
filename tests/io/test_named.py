"""Data sets by name, from a server on the loopback address."""

import gzip
import hashlib
import io
import struct
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from scipy.io import savemat

from elbowroom import InputError, load_data
from elbowroom._io import splits
from elbowroom._io.named import PUBLISHED


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for every publisher, under the same file names."""
    state = SimpleNamespace(files={}, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(name := self.path.rpartition("/")[2])
            self.send_response(200 if name in state.files else 404)
            self.end_headers()
            self.wfile.write(state.files.get(name, b""))

        def log_message(self, *_):
            pass

    def expect(name, contents):
        sums = {file: hashlib.sha256(content).hexdigest() for file, content in contents.items()}
        monkeypatch.setitem(PUBLISHED, name, replace(PUBLISHED[name], files=sums))

    state.expect = expect
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ELBOWROOM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        for name, published in PUBLISHED.items():
            url = f"http://127.0.0.1:{http.server_port}{urlsplit(published.url).path}"
            monkeypatch.setitem(PUBLISHED, name, replace(published, url=url))
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield state
        http.shutdown()


@pytest.fixture
def fashion(server):
    images, labels = struct.pack(">4I", 0x803, 1, 1, 2) + b"\x05\x06", struct.pack(">2I", 0x801, 1) + b"\x01"
    contents = {file: images if "images" in file else labels for file in PUBLISHED["fashion-mnist"].files}
    server.expect("fashion-mnist", contents)
    server.files = {f"{file}.gz": gzip.compress(content) for file, content in contents.items()}
    return server


def test_only_what_is_needed_is_downloaded_and_only_once(fashion):
    assert splits("fashion-mnist") == ("train", "test") and not fashion.asked
    data = load_data("fashion-mnist", split="test")
    assert (data.features.tolist(), data.class_names[data.labels[0]]) == ([[[5, 6]]], "Trouser")
    assert len(fashion.asked) == 2
    assert len(load_data("Fashion_MNIST")) == 2 and len(fashion.asked) == 4


def test_damaged_cache_is_fetched_again(fashion, tmp_path):
    load_data("fashion-mnist")
    (tmp_path / "cache/fashion-mnist/t10k-labels-idx1-ubyte").write_bytes(b"")
    assert load_data("fashion-mnist").labels.tolist() == [1, 1] and len(fashion.asked) == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [(gzip.compress(b"other"), "checksum"), (b"\x1f\x8b\x08", "ended"), (None, "404")],
    ids=["other file", "cut short", "missing"],
)
def test_failed_download_names_the_file_and_leaves_nothing(fashion, tmp_path, content, cause):
    fashion.files = {} if content is None else dict.fromkeys(fashion.files, content)
    with pytest.raises(InputError, match=f"t10k-images-idx3-ubyte.gz.*{cause}.*Try again"):
        load_data("fashion-mnist", split="test")
    assert not list((tmp_path / "cache/fashion-mnist").iterdir())


def test_one_archive_serves_every_batch(server):
    contents = {file: bytes([i]) * 3073 for i, file in enumerate(PUBLISHED["cifar-10"].files)}
    server.expect("cifar-10", contents)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for file, content in contents.items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{file}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    server.files = {"cifar-10-binary.tar.gz": packed.getvalue()}
    assert load_data("cifar-10").labels.tolist() == [0, 1, 2, 3, 4, 5] and len(server.asked) == 1


def test_svhn(server):
    savemat(file := io.BytesIO(), {"X": np.zeros((32, 32, 3, 2), np.uint8), "y": [[10], [4]]})
    server.files = {"test_32x32.mat": file.getvalue()}
    assert load_data("svhn", split="test").labels.tolist() == [0, 4]


def test_folder_of_that_name_wins(server, tmp_path):
    (tmp_path / "mnist").mkdir()
    np.save(tmp_path / "mnist/x.npy", [[1.0, 2.0]])
    assert load_data("mnist").read().tolist() == [[1, 2]] and not server.asked


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist", "cifar-10"])
def test_checksums_are_those_of_the_real_files(data_folder, name):
    for file, checksum in PUBLISHED[name].files.items():
        path = data_folder / name / file
        content = (
            path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
        )
        assert hashlib.sha256(content).hexdigest() == checksum
