"""An encoding is one module: this file adds one, and nothing else knows of it."""

import shutil

import numpy as np
import pytest
from api.support import generated_kernels

import subcuber
from subcuber.calls.plan_cache import plan_call
from subcuber.choice import chooser
from subcuber.cli import main
from subcuber.codegen.code import Code
from subcuber.encodings import ENCODINGS
from subcuber.encodings.native.hopper import Dmma
from subcuber.kernels import catalog
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.kernels.planner import draft_plan
from subcuber.plan.check.arrays import RoundingMachine
from subcuber.plan.derive.chained import derive_chained
from subcuber.spec.dtypes import DTYPES, F64
from subcuber.spec.encoding import Encoding, Planes, Priority
from subcuber.spec.gpus import GPUS
from subcuber.spec.precision import Accuracy, Precision
from subcuber.spec.problem import Layouts
from subcuber.spec.rules import check_runs_on

SCHEDULE = """
[[kernel]]
encoding = "wide"
gpu = "hopper"
dtype = "f32"
family = "plain"
level = 0
tile = [128, 128, 16]
stages = 4
"""
NAME = "hopper_f32_wide_plain_128x128"


class WideMachine(RoundingMachine):
    def encoded(self, name):
        return super().encoded(name).astype(np.float64)


class Wide(Encoding):
    """f32 multiplied in f64, at a rate that no card has."""

    def precision(self, dtype):
        return Precision(dtype, F64, F64, dtype)

    def accuracies(self, kernel):
        return (Accuracy.ELEMENT,)

    def error_variances(self, kernel, k):
        return kernel.dtype.roundoff**2, 0

    def guard(self, kernel):
        return None

    def engine(self, kernel):
        return Dmma(kernel)

    def planes(self, kernel):
        return Planes()

    def priority(self, dtype, request, profile):
        return Priority.UNUSED if request.is_classical else Priority.USUAL

    def rates(self, kernel, profile):
        return profile.rates["f64"]._replace(engine=1e15, load=1e15, product=0, transfer=0, sums=100)

    def lower(self, kernel, layouts):
        return derive_chained(kernel, layouts)

    def machine(self, plan, inputs, plane):
        return WideMachine(plan, inputs)

    def code(self, plan):
        return Code(plan)

    def describe(self, kernel):
        return "f32 widened to f64"


@pytest.fixture
def schedules(tmp_path, monkeypatch):
    """A copy of the built-in files, which the catalog reads anew."""

    def forget():
        for cached in (
            catalog.built_in_entries,
            catalog.fallback_kernel,
            chooser._ranking,
            chooser._admitted,
            plan_call,
        ):
            cached.cache_clear()

    monkeypatch.setattr(catalog, "SCHEDULES", shutil.copytree(catalog.SCHEDULES, tmp_path / "schedules"))
    forget()
    yield catalog.SCHEDULES
    forget()


@pytest.fixture
def wide(schedules, monkeypatch):
    monkeypatch.setitem(ENCODINGS, "wide", Wide("wide", "wide"))
    (schedules / "wide.toml").write_text(SCHEDULE)


@pytest.mark.parametrize("options", [{}, {"encoding": "wide"}], ids=["chosen", "named"])
def test_it_is_chosen_and_interpreted(wide, options):
    a, b = np.random.default_rng(0).standard_normal((2, 512, 512), np.float32)
    with generated_kernels() as launchers:
        result = subcuber.matmul(a, b, **options)
    assert [each.name for each in launchers] == [NAME]
    assert np.mean(result == (a.astype(np.float64) @ b).astype(np.float32)) > 0.999 > np.mean(result == a @ b)


def test_it_is_printed(wide, run_main):
    out = run_main(main, "explain", "--m=4096", "--gpu_arch=hopper").out
    assert f"runs {NAME}" in out and "it multiplies f32 widened to f64" in out
    assert "launch 0: encode operands from f32 as f64" in out and "launch 1: multiply in f64" in out


@pytest.mark.parametrize("part", sorted(Encoding.__abstractmethods__))
def test_one_that_omits_a_part_fails_at_once(part):
    parts = {name: getattr(Wide, name) for name in Encoding.__abstractmethods__ - {part}}
    with pytest.raises(TypeError, match=part):
        type("Partial", (Encoding,), parts)("partial", "partial")


def test_the_names_of_the_schedule_files_change_nothing(schedules):
    before = [list_kernels(gpu, dtype, [0]) for gpu in GPUS for dtype in DTYPES]
    for old, new in (("residues", "bytes"), ("small_tiles", "a"), ("vendor", "b")):
        (schedules / f"{old}.toml").rename(schedules / f"{new}.toml")
    catalog.built_in_entries.cache_clear()
    assert [list_kernels(gpu, dtype, [0]) for gpu in GPUS for dtype in DTYPES] == before
    plan = draft_plan.__wrapped__(find_kernel("ampere_f32_residue_plain_128x128"), Layouts())
    assert plan.fallback.kernel.name == "ampere_f32_plain_256x128"


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.name)
def test_the_fallback_runs_wherever_a_guarded_kernel_does(gpu):
    for dtype in DTYPES:
        is_guarded = any(kernel.giving(Accuracy.ROW).guard for kernel in list_kernels(gpu, dtype, [1]))
        if is_guarded and (fallback := catalog.fallback_kernel(gpu.family, dtype)):
            check_runs_on(fallback, gpu)
            assert fallback.is_classical
