"""What `import subcuber` gives, and what it costs."""

import subprocess
import sys

import pytest

import subcuber


def modules_after(statements):
    script = f"import sys; {statements}; print(*sys.modules)"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()


def test_import_loads_nothing_slow():
    assert not {"cuda", "cupy", "numpy", "nvmath", "sympy", "torch"} & set(modules_after("import subcuber"))


def test_a_host_product_loads_no_other_array_library_and_no_cublas():
    loaded = modules_after("import numpy, subcuber; subcuber.matmul(numpy.eye(2), numpy.eye(2))")
    assert not {"cupy", "jax", "nvmath", "torch"} & set(loaded)


def test_public_names():
    assert sorted(subcuber.__all__) == ["Scheme", "SubcuberError", "load_scheme", "matmul", "pack"]
    assert all(callable(getattr(subcuber, name)) and name in dir(subcuber) for name in subcuber.__all__)
    with pytest.raises(AttributeError, match="matmull"):
        _ = subcuber.matmull


def test_torch_is_an_attribute():
    pytest.importorskip("torch")
    assert "subcuber.torch" in modules_after("import subcuber; subcuber.torch.Linear")
