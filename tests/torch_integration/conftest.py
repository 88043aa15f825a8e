import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["*.py"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def tensor(request):
    """Makes tensors of small integers, on which products and their gradients are exact."""
    from api.support import TorchBackend, integers

    backend, made = TorchBackend(request.param), []

    def tensor(*shape, requires_grad=False):
        made.append(shape)
        return backend.put(integers(shape, 512, seed=len(made))).requires_grad_(requires_grad)

    return tensor
