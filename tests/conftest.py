"""The `device` fixture, and what the `gpu` marker means."""

import pytest

from subcuber.errors import DeviceError
from subcuber.runtime.device import get_device


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            get_device()
        except DeviceError as error:
            pytest.skip(f"needs a GPU: {error}")


@pytest.fixture
def device():
    return get_device()
