import os

import pytest
from api.support import BACKENDS, FAST_PATHS

# JAX would otherwise take three quarters of the card.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture
def backend(request):
    return BACKENDS[request.param]()


@pytest.fixture
def torch_cuda():
    return BACKENDS["torch_cuda"]()


@pytest.fixture
def cupy_backend():
    return BACKENDS["cupy"]()


@pytest.fixture(params=FAST_PATHS)
def fast(request):
    return FAST_PATHS[request.param]
