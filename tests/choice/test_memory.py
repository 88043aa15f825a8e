"""Caps on the workspace, and on what the choice itself remembers."""

import gc
import random
import sys

import pytest
from choice.cards import CUBLAS, H100, first_choice

from subcuber.choice import variants
from subcuber.choice.chooser import candidates
from subcuber.choice.variants import usual_cap
from subcuber.codegen.sizing import sizer_of
from subcuber.encodings.residues import RESIDUES
from subcuber.kernels.planner import draft_plan
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.launcher import Launcher
from subcuber.spec.dtypes import F16, F32, F64
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request


def workspace_of(kernel, panel):
    """What a launcher takes."""
    return sizer_of(draft_plan(kernel, panel.layouts), H100.multiprocessors)(panel).workspace_bytes


def test_the_usual_cap_counts_a_shared_matrix_once():
    problem = Problem.row_major(F32, 100, 200, 300, 5)
    assert usual_cap(problem) == 3 * 4 * 5 * (100 * 300 + 300 * 200 + 100 * 200) + 256e6
    assert usual_cap(problem) - usual_cap(problem._replace(b=problem.b._replace(batch=0))) == 3 * 4 * 4 * 300 * 200


@pytest.mark.parametrize(("dtype", "accuracy"), [(F32, None), (F64, None), (F64, "norm")], ids=str)
@pytest.mark.parametrize("size", [(16384, 16384, 16384), (4096, 4096, 65536), (30000, 30000, 1024)], ids=str)
def test_auto_keeps_the_usual_cap_and_steps_down_to_ever_less(dtype, accuracy, size):
    problem, request = Problem.row_major(dtype, *size), Request(max_level=3, accuracy=accuracy and Accuracy(accuracy))
    found = list(candidates(problem, H100, request))
    sizes = [workspace_of(kernel, panel) if kernel else 0 for kernel, panel, *_ in found]
    assert sizes == [each.workspace_bytes for each in found] and sizes[-1] == 0
    assert found[0].panel == problem and sizes[0] <= usual_cap(problem)
    assert sizes == sorted(set(sizes), reverse=True)


def test_stepping_down_keeps_residues_in_a_tenth_of_the_memory():
    first, *leaner = candidates(Problem.row_major(F64, 16384, 16384, 16384), H100, Request())
    assert (
        next(each for each in leaner if each.workspace_bytes < first.workspace_bytes / 10).kernel.encoding is RESIDUES
    )


def test_rounding_m_up_for_the_ranking_does_not_raise_the_usual_cap(monkeypatch):
    """The fastest kernel needs a byte more than the cap of m = 8129, and less than that of 8192."""
    problem = Problem.row_major(F64, 8129, 8192, 8200)
    fastest = first_choice(problem, H100, Request())
    extra = variants.USUAL_EXTRA_BYTES + workspace_of(fastest, problem) - usual_cap(problem) - 1
    monkeypatch.setattr(variants, "USUAL_EXTRA_BYTES", extra)
    leaner = first_choice(problem, H100, Request())
    assert leaner.encoding is RESIDUES and workspace_of(leaner, problem) <= usual_cap(problem) < workspace_of(
        fastest, problem
    )


def test_only_auto_passes_over_a_kernel_that_cannot_keep_the_usual_cap(monkeypatch):
    problem = Problem.row_major(F32, 8192, 8192, 8192)
    monkeypatch.setattr(variants, "USUAL_SHARE", 0)
    best = first_choice(problem, H100, Request())
    assert best is CUBLAS or workspace_of(best, problem) <= usual_cap(problem)
    assert workspace_of(first_choice(problem, H100, Request(level=1)), problem) > usual_cap(problem)


@pytest.mark.parametrize("cap", [0, 2**12, 2**24, 2**28, 2**32])
@pytest.mark.parametrize("dtype", [F16, F64], ids=str)
def test_every_candidate_of_auto_keeps_a_given_cap(dtype, cap):
    problem = Problem.row_major(dtype, 16384, 16384, 16384)
    found = list(candidates(problem, H100, Request(max_workspace=cap)))
    assert found and all(kernel is CUBLAS or workspace_of(kernel, panel) <= cap for kernel, panel, *_ in found)


@pytest.mark.parametrize("options", [{}, {"level": 1}, {"kernel": "hopper_f64_residue_sw_stream_128x256"}], ids=str)
def test_under_a_tight_cap_residues_take_groups_or_panels(options):
    problem, cap = Problem.row_major(F64, 16384, 16384, 16384), 2**32
    kernel, panel, *_ = next(candidates(problem, H100, Request(max_workspace=cap, **options)))
    assert kernel.encoding is RESIDUES and workspace_of(kernel, panel) <= cap < workspace_of(
        kernel.using(plane_groups=1), problem
    )


def test_a_named_residue_kernel_takes_the_fewest_groups_that_keep_the_usual_cap():
    problem = Problem.row_major(F64, 16384, 16384, 16384)
    kernel = first_choice(problem, H100, Request(kernel="hopper_f64_residue_sw_kernel_presum_level_2_128x256"))
    fewer = kernel.using(plane_groups=kernel.variant.plane_groups - 1)
    assert workspace_of(kernel, problem) <= usual_cap(problem) < workspace_of(fewer, problem)


def test_k_is_split_where_cublass_sums_would_overflow():
    problem = Problem.row_major(F32, 256, 256, 2**19)
    kernel, panel, *_ = next(candidates(problem, H100, Request(kernel="hopper_f32_residue_sw_cublas_leaf")))
    assert kernel.variant.split_k == 3 and panel == problem


@pytest.mark.parametrize("accuracy", [Accuracy.ELEMENT, Accuracy.NORM])
def test_new_shapes_leave_nothing_behind(fake_gpu, accuracy):
    rng, request, device = random.Random(0), Request(level=1, accuracy=accuracy), get_device()

    def blocks_after(shapes):
        for _ in range(shapes):
            problem = Problem.row_major(F32, 4 * rng.randrange(1000, 2000), 4096, 4096)
            Launcher(first_choice(problem, device.profile, request), problem, device)
        gc.collect()
        return sys.getallocatedblocks()

    warm = blocks_after(500)  # enough to meet every step of m
    assert blocks_after(1000) - warm < 200
