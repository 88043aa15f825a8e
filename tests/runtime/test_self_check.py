"""The check of a kernel on an architecture where it has never run."""

import ctypes
import io
import re
import sys
import warnings

import numpy as np
import pytest
from api.support import PretendGpuArrays, generated_kernels

import subcuber
from subcuber.blas.modules import Modules
from subcuber.blas.replies import reply_to
from subcuber.blas.wire import Card, PlanRequest
from subcuber.calls import plan_cache
from subcuber.errors import DeviceError, DeviceMemoryError
from subcuber.kernels.catalog import find_kernel
from subcuber.runtime import known_product, self_check
from subcuber.runtime.arrays.interpreted import InterpretedLauncher
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.known_product import fault_in
from subcuber.scheme import load_scheme
from subcuber.spec import F32, Layout, Layouts, Problem

ROW, COL, ANY = Layout
HALVES = find_kernel("ampere_f32_halves_plain_128x128")
RESIDUES = find_kernel("ampere_f64_residue_plain_128x128")
CASES = [
    (HALVES, Layouts(COL, ANY, ANY)),
    (HALVES.using(gram=True), Layouts(COL, ROW)),
    (HALVES.using(packed_b=True), Layouts(ROW, COL)),
    (RESIDUES, Layouts()),
    (find_kernel("ampere_c64_residue_plain_128x128").using(gram=True), Layouts(ANY, ANY)),
    (find_kernel("ampere_i32_residue_plain_128x128").using(modulus=2**31 - 1), Layouts()),
    (find_kernel("ampere_i64_residue_plain_128x128"), Layouts()),
    (find_kernel("ampere_bf16_sw_interleaved_presum_max_fusion_128x128"), Layouts()),
]
on_each_kind = pytest.mark.parametrize(("kernel", "layouts"), CASES, ids=lambda each: getattr(each, "name", ""))
LARGE = np.empty((4096, 4096), np.float32)  # never touched, so it takes no memory


@pytest.fixture(autouse=True)
def no_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path))
    start_another_program()


def start_another_program():
    for cached in (self_check._doubt, self_check._warn_once, plan_cache.plan_call):
        cached.cache_clear()


@pytest.fixture
def a100(fake_gpu):
    fake_gpu.name, fake_gpu.capability = "Fake A100", 80
    return fake_gpu


@pytest.fixture
def interpreted(a100, monkeypatch):
    """The interpreter takes the kernel's place, and `spoil` changes its result."""

    class Kernel(InterpretedLauncher):
        workspace_bytes = pack_bytes = 0
        spoil = staticmethod(lambda c: None)

        def __init__(self, kernel, problem, device):
            super().__init__(kernel, problem)
            assert problem.layouts == self.expected_layouts

        def pack(self, b, pack):
            pass

        def __call__(self, pointers, *arguments):
            super().__call__(pointers, *arguments)
            memory = (ctypes.c_char * self._problem.result_bytes).from_address(pointers.c)
            self.spoil(np.frombuffer(memory, self._problem.dtype.numpy))

    Kernel.expected_layouts = Layouts()
    monkeypatch.setattr(known_product, "Launcher", Kernel)
    return Kernel


@pytest.fixture
def checker(monkeypatch, tmp_path):
    """Sets the code of the checking process. Its result counts the checks so far."""
    log = tmp_path / "checks.txt"
    log.touch()

    def install(code):
        monkeypatch.setattr(self_check, "PROGRAM", ("-c", f"open({str(log)!r}, 'a').write('.'); {code}"))
        return lambda: len(log.read_text())

    return install


def ran(fake_gpu, **options):
    fake_gpu.work.clear()
    PretendGpuArrays().matmul(LARGE, LARGE, **options)
    return {work.name for work in fake_gpu.work}


@on_each_kind
def test_a_right_result_passes_and_one_wrong_element_does_not(interpreted, kernel, layouts):
    def spoil(c):
        c[-1] += 1 if kernel.dtype.is_integer else 1e4 * kernel.dtype.roundoff * known_product.K**0.5

    interpreted.expected_layouts = layouts
    assert fault_in(kernel, layouts, get_device()) == ""
    interpreted.spoil = staticmethod(spoil)
    assert re.fullmatch(r"1 of \d+ elements are wrong", fault_in(kernel, layouts, get_device()))


@on_each_kind
def test_a_kernel_that_stores_nothing_fails(a100, kernel, layouts):
    assert re.fullmatch(r"(\d+) of \1 elements are wrong", fault_in(kernel, layouts, get_device()))
    assert "subcuber_products" in {work.name for work in a100.work} and not a100.memory


def test_a_refused_launch_is_a_fault_and_a_full_gpu_is_none(a100, monkeypatch):
    monkeypatch.setattr(a100, "cuKernelSetAttribute", lambda *_: None)  # so the shared memory is refused
    assert fault_in(HALVES, Layouts(), get_device()).startswith("it does not run")
    a100.free_bytes = 2**21  # enough for the matrices, but not for the workspace
    with pytest.raises(DeviceMemoryError):
        fault_in(RESIDUES, Layouts(), get_device())


def test_the_checking_process_rebuilds_the_kernel_that_it_is_sent(a100, checker, tmp_path, monkeypatch, capsys):
    kernel = find_kernel("ampere_f32_residue_3x3x3r23_stream_128x128", [load_scheme("laderman")])
    kernel, sent, seen = kernel.using(plane_groups=2), tmp_path / "sent", []
    checker(f"import sys; open({str(sent)!r}, 'wb').write(sys.stdin.buffer.read())")
    self_check.may_run(kernel, Layouts(COL), get_device(1).profile, False, 1)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(sent.read_bytes())))
    monkeypatch.setattr(known_product, "fault_in", lambda *arguments: seen.append(arguments) or "")
    known_product.main()
    assert seen == [(kernel, Layouts(COL), get_device(1))] and capsys.readouterr().out == "verdict: \n"


def test_a_kernel_that_passes_is_checked_once_for_each_card(a100, checker):
    checks = checker("print('a library speaks'); print('verdict: ')")
    for _ in range(2):
        assert "subcuber_products" in ran(a100) and checks() == 1
        start_another_program()
    a100.name = "Fake A30"
    a100.forget()
    assert "subcuber_products" in ran(a100) and checks() == 2


def test_hopper_needs_no_check(fake_gpu, checker):
    checks = checker("")
    assert "subcuber_products" in ran(fake_gpu) and checks() == 0


def test_cublas_serves_for_a_kernel_that_fails_and_an_explicit_request_raises(a100, checker):
    checks = checker("print('verdict: 3 of 9 elements are wrong')")
    for _ in range(2):
        with pytest.warns(UserWarning, match="self-check on Fake A100: 3 of 9 .* Please report") as caught:
            assert ran(a100) == ran(a100) == ran(a100, max_level=1) == {"cublas"}
        assert len(caught) == checks() == 1
        start_another_program()
    with pytest.raises(DeviceError, match="failed its self-check"):
        ran(a100, encoding="halves")
    assert not a100.work


def test_cublas_does_not_serve_for_a_kernel_that_fails_if_its_copies_would_exceed_the_cap(a100, checker):
    checker("print('verdict: it is wrong')")
    strided = LARGE[::2, ::2]  # cuBLAS needs copies of these
    with pytest.raises(DeviceError, match="failed its self-check"):
        PretendGpuArrays().matmul(strided, strided.T.copy(), max_workspace=strided.nbytes - 1)
    assert not a100.work


def test_the_first_kernel_runs_again_after_a_leaner_one_failed_while_memory_was_short(a100, checker):
    arrays, b = PretendGpuArrays(), np.empty_like(LARGE)

    def functions():
        a100.work.clear()
        arrays.matmul(LARGE, b)
        return [(work.name, work.details.get("source")) for work in a100.work]

    checker("print('verdict: ')")
    first, (workspace, _) = functions(), arrays.requests[-1]
    checker("print('verdict: it is wrong')")
    self_check._doubt.cache_clear()
    arrays.free_bytes = arrays.spare = workspace - 1
    with pytest.warns(UserWarning, match="it is wrong"):
        assert functions() == [("cublas", None)]
    arrays.free_bytes = arrays.spare = workspace
    assert functions() == first and "subcuber_products" in dict(first)


def test_a_check_that_cannot_run_is_not_remembered(a100, checker):
    checks = checker("raise SystemExit('the GPU is busy')")
    with pytest.warns(UserWarning, match="could not be checked: the GPU is busy"):
        assert ran(a100) == {"cublas"}
    assert "subcuber_products" in ran(a100, encoding="halves")
    before = checks()
    start_another_program()
    checker("print('verdict: ')")
    assert "subcuber_products" in ran(a100) and checks() == before + 1


def test_run_leaves_a_product_to_cublas_if_its_kernel_fails(a100, checker):
    checker("print('verdict: it is wrong')")
    numbers, card = Problem.row_major(F32, *[4096] * 3).numbers, Card("Fake A100", 8, 0, 108, 1_593_000, 5120, 2)
    with pytest.warns(UserWarning, match="it is wrong"):
        reply = reply_to(
            PlanRequest("f32", numbers, 0, 0, False, False, False, False, [True] * 3, False, card), None, Modules()
        )
    assert not reply.parts and "self-check" in reply.text


@pytest.mark.slow
def test_the_real_process_starts_and_says_why_it_has_no_verdict(a100):
    with pytest.warns(UserWarning, match="could not be checked: .*(no Fake A100 is visible|driver)"):
        assert ran(a100) == {"cublas"}


@pytest.mark.gpu
@on_each_kind
def test_right_kernels_pass_on_the_card(device, kernel, layouts):
    assert fault_in(kernel, layouts, device) == ""


# It changes one element of every result in the checking process.
PLANTED = """
from subcuber.runtime import known_product
from subcuber.runtime.driver.memory import fill_bytes
launch = known_product.Launcher.__call__
known_product.Launcher.__call__ = lambda self, to, *rest: (launch(self, to, *rest), fill_bytes(self.device, to.c, 4, 0))
known_product.main()
"""


@pytest.mark.gpu
@pytest.mark.parametrize("is_planted", [False, True])
def test_a_planted_fault_is_caught_on_the_card_and_the_result_is_right(monkeypatch, is_planted):
    cupy = pytest.importorskip("cupy")
    monkeypatch.setattr(self_check, "TESTED_CAPABILITIES", ())
    if is_planted:
        monkeypatch.setattr(self_check, "PROGRAM", ("-c", PLANTED))
    a = np.random.default_rng(0).integers(-3, 4, (2048, 2048)).astype(np.float32)
    with generated_kernels() as launchers, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = subcuber.matmul(cupy.asarray(a), cupy.asarray(a)).get()
    start_another_program()
    np.testing.assert_array_equal(result, a @ a)
    assert (len(launchers), sum("1 of" in str(each.message) for each in caught)) == (not is_planted, is_planted)
