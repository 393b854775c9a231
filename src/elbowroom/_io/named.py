"""The data sets that work by name, downloaded once into a cache."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from elbowroom._errors import InputError
from elbowroom._io.names import chosen_splits, split_of, splits_among


@dataclass(frozen=True)
class Published:
    """Where a data set is. Checksums are SHA-256 of the unpacked files, as mirrors pack them differently."""

    url: str  # {} stands for a file's name; without it, one archive holds all
    files: dict[str, str | None]
    classes: tuple[str, ...] | None = None


PUBLISHED = {
    "mnist": Published(
        "https://ossci-datasets.s3.amazonaws.com/mnist/{}.gz",
        {
            "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
            "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        },
    ),
    "fashion-mnist": Published(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/{}.gz",
        {
            "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
            "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        },
        (
            "T-shirt/top",
            "Trouser",
            "Pullover",
            "Dress",
            "Coat",
            "Sandal",
            "Shirt",
            "Sneaker",
            "Bag",
            "Ankle boot",
        ),
    ),
    "cifar-10": Published(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        {
            "data_batch_1.bin": "cee916563c9f80d84e3cc88e17fdc0941787f1244f00a67874d45b261883ada5",
            "data_batch_2.bin": "a591ca11fa1708a91ee40f54b3da4784ccd871ecf2137de63f51ada8b3fa57ed",
            "data_batch_3.bin": "bbe8596564c0f86427f876058170b84dac6670ddf06d79402899d93ceea26f67",
            "data_batch_4.bin": "014e562d6e23c72197cc727519169a60359f5eccd8945ad5a09d710285ff4e48",
            "data_batch_5.bin": "755304fc0b379caeae8c14f0dac912fbc7d6cd469eb67a1029a08a39453a9add",
            "test_batch.bin": "8e2eb146ae340b09e24670f29cabc6326dba54da8789dab6768acf480273f65b",
        },
        ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
    ),
    "svhn": Published(
        "http://ufldl.stanford.edu/housenumbers/{}", {"train_32x32.mat": None, "test_32x32.mat": None}
    ),
}


def fetch(name: str, split: str | None) -> list[Path]:
    """The files of a split, or of all. Only those not yet in the cache are downloaded."""
    import pooch

    published = PUBLISHED[name]
    folder = Path(os.environ.get("ELBOWROOM_CACHE") or pooch.os_cache("elbowroom")).expanduser() / name
    chosen = chosen_splits(name, splits_among(published.files), split)
    paths = [folder / file for file in published.files if split_of(file) in chosen]
    for path in paths:
        checksum = published.files[path.name]
        if not path.is_file() or (checksum and pooch.file_hash(path) != checksum):
            _download(published, published.url.format(path.name), path)
    return paths


def _download(published: Published, url: str, wanted: Path) -> None:
    import pooch

    folder, file = wanted.parent, url.rpartition("/")[2]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as draft:
            pooch.get_logger().info("Downloading %s into %s", url, folder)
            # Not pooch.retrieve, which would advise the user to pin the archive's checksum.
            pooch.HTTPDownloader(timeout=60)(url, str(Path(draft, file)), None)
            if file.endswith(".gz"):
                unpack = pooch.Untar() if file.endswith(".tar.gz") else pooch.Decompress(name=wanted.name)
                unpack(str(Path(draft, file)), "download", None)
            found = {path.name: path for path in Path(draft).rglob("*") if path.name in published.files}
            if wanted.name not in found:
                raise ValueError(f"it does not hold {wanted.name}")
            for name, path in found.items():
                if published.files[name] not in (None, pooch.file_hash(path)):
                    raise ValueError(f"{name} does not match its checksum")
                path.replace(folder / name)
    except Exception as error:  # from the network, the archive or the disk
        raise InputError(
            f"Could not download {url} into {folder}: {str(error)[:200]}. Try again, or fetch and unpack it "
            "yourself and pass its folder. ELBOWROOM_CACHE moves the cache."
        ) from error
