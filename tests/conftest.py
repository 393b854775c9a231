"""Fixtures for real data and pretrained models, and the seeding of property tests."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data_folder():
    """Holds fashion-mnist/, mnist/ and cifar-10/."""
    return _folder("ELBOWROOM_DATA")


@pytest.fixture(scope="session")
def reference_folder():
    """Holds models/ (pretrained classifiers, reference values) and data/ (CIFAR-10H, ImageNet samples)."""
    return _folder("ELBOWROOM_REFERENCE")
