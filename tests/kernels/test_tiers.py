"""The tiers cover what they say, and the strict switch lets nothing be skipped."""

import subprocess
import sys
from pathlib import Path

import pytest
from kernels.cases import GRAM_KERNELS, MODULI, SIZES, SMOKE_OTHERS, all_kernels, tier_cases

from subcuber.encodings.residues import RESIDUES
from subcuber.runtime.driver.device import present_device
from subcuber.spec.dtypes import C128, DTYPES, FLOATS


def test_each_tier_covers_the_one_below():
    kernels = all_kernels()
    smoke, extended, full = (set(tier_cases(tier, kernels)) for tier in ("smoke", "extended", "full"))
    assert smoke < extended < full
    others = {case for case in extended if case.kernel.variant.gram or case.kernel.variant.modulus}
    assert {case.kernel.name for case in others} == {*GRAM_KERNELS, *MODULI}
    assert {case.kernel for case in extended - others} == set(kernels)
    assert {kernel.dtype for kernel in kernels} == set(DTYPES)
    assert {case.size for case in extended} >= set(SIZES)
    layouts = sum(4 if kernel.dtype is C128 else 5 for kernel in kernels)  # c128 is aligned at any size
    assert len({(case.kernel, case.problem.layouts) for case in full - others}) == layouts

    def kinds(cases):
        floats = [case for case in cases if case.problem.dtype in FLOATS]
        return {(c.kernel.schedule.gpu, field) for c in floats for field in (c.kernel.schedule.family, c.problem.dtype)}

    assert kinds(smoke) == kinds(full)
    assert {case.kernel.name for case in smoke if case.problem.dtype not in FLOATS} == set(SMOKE_OTHERS)


def test_the_smoke_tier_has_one_kernel_for_each_residue_engine():
    kernels = (case.kernel for case in tier_cases("smoke", all_kernels()) if case.problem.dtype in FLOATS)
    residues = [kernel for kernel in kernels if kernel.encoding is RESIDUES]
    assert sorted(each.engine.name for each in residues) == ["cublas", "residue_mma", "residue_wgmma"]
    assert {each.dtype.name for each in residues} == {"f32", "f64"}


@pytest.mark.skipif(present_device() is not None, reason="with a GPU, nothing is skipped")
@pytest.mark.parametrize(("switch", "outcome"), [([], "1 skipped"), (["--strict-kernels"], "1 error")])
@pytest.mark.slow
def test_the_strict_switch_fails_a_skipped_case(switch, outcome):
    test = f"{Path(__file__).with_name('test_on_gpu.py')}::test_both_oracles"
    command = [sys.executable, "-m", "pytest", "-q", test, "--kernel-regex=^hopper_f32_plain_128x256$", *switch]
    run = subprocess.run(command, capture_output=True, text=True)
    assert outcome in run.stdout and run.returncode == len(switch)
