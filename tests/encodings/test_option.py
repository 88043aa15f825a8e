"""`encoding=` and `--encoding`: a named encoding runs, or the call raises."""

import numpy as np
import pytest
from api.support import generated_kernels

import kernel_runner.cli
import subcuber
import subcuber.cli
from subcuber.choice.chooser import candidates
from subcuber.encodings.native import NATIVE
from subcuber.encodings.residues import RESIDUES
from subcuber.spec.dtypes import F32
from subcuber.spec.problem import Problem
from subcuber.spec.profile import H100
from subcuber.spec.request import Request

A = np.random.default_rng(0).standard_normal((96, 96), np.float32)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"encoding": "residues"}, (RESIDUES, 0)),
        ({"encoding": "residues", "level": 0}, (RESIDUES, 0)),
        ({"encoding": "residues", "max_level": 0}, (RESIDUES, 0)),
        ({"encoding": "native", "level": 1}, (NATIVE, 1)),
        ({"encoding": "native", "tf32": True}, (NATIVE, 0)),
        ({"level": 1}, (RESIDUES, 1)),
        ({"level": 0}, (NATIVE, 0)),
    ],
    ids=str,
)
@pytest.mark.parametrize("packs", [False, True])
def test_it_is_independent_of_the_level(options, expected, packs):
    with generated_kernels() as launchers:
        result = subcuber.matmul(A, subcuber.pack(A, **options)) if packs else subcuber.matmul(A, A, **options)
    assert [(each.plan.kernel.encoding, each.plan.kernel.level) for each in launchers] == [expected]
    assert np.allclose(result, A @ A, atol=1e-3)


@pytest.mark.parametrize("encoding", [NATIVE, RESIDUES])
def test_cublas_never_takes_its_place(encoding):
    found = candidates(Problem.row_major(F32, 64, 64, 64), H100, Request(encoding=encoding.name))
    assert {each.kernel.encoding for each in found} == {encoding}


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: subcuber.matmul(A, A, encoding="residue"), "encoding must be None or one of native, .*residues"),
        (lambda: subcuber.matmul(*[A.astype(np.float16)] * 2, encoding="residues"), "no generated f16 kernel in the"),
        (lambda: subcuber.matmul(A, A, encoding="tf32"), "no generated f32 kernel in the encoding tf32"),
        (lambda: subcuber.matmul(A, A, encoding="residues", level=3), "in the encoding residues at level 3"),
        (lambda: subcuber.matmul(A, A, encoding="residues", kernel="hopper_f32_plain_128x256"), "has encoding native"),
        (lambda: subcuber.matmul(A, subcuber.pack(A, level=0), encoding="residues"), "encoding='residues' rules out"),
    ],
)
def test_one_that_cannot_run_raises(call, complaint):
    with pytest.raises(subcuber.SubcuberError, match=complaint):
        call()


def test_a_converted_layer_takes_it_into_its_gradients_too():
    torch = pytest.importorskip("torch")
    model = subcuber.torch.convert(torch.nn.Linear(64, 48), min_features=1, encoding="residues")
    with generated_kernels() as launchers:
        model(torch.randn(32, 64, requires_grad=True)).sum().backward()
    assert [each.plan.kernel.encoding for each in launchers] == [RESIDUES] * 3 and "encoding='residues'" in repr(model)


def test_the_commands_take_it(run_main):
    def run(*arguments, main=subcuber.cli.main):
        return run_main(main, *arguments, "--gpu_arch=hopper")

    out = run("--encoding=residues", "--list", main=kernel_runner.cli.main).out
    assert {"_residue_" in name for name in out.split()} == {True}
    assert "runs hopper_f32_residue_plain_128x256" in run("explain", "--encoding=Residues", "--m=64", "--level=0").out
    out = run("compile", "--encoding=residues", "--dtype=f64", "--level=0", "-o-").out
    assert "// hopper_f64_residue_plain_128x256," in out
    status, _, err = run("explain", "--encoding=residues", "--kernel=hopper_f32_plain_128x256")
    assert status == 2 and "--encoding=residues contradicts" in err


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("f32", "encode multiply compute"),
        ("f64", "measure even measure sample multiply mark encode multiply decode add compute fall"),
    ],
)
def test_explain_says_what_each_launch_of_a_default_call_does(run_main, dtype, expected):
    out = run_main(subcuber.cli.main, "explain", "--m=4096", f"--dtype={dtype}", "--gpu_arch=hopper").out
    assert [
        line.split(": ")[1].split()[0] for line in out.splitlines() if line.startswith("launch")
    ] == expected.split()
    assert "0 additions" not in out
