import os

import pytest
from api.support import BACKENDS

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
