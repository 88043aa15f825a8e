"""Runs one kernel on the GPU against both oracles."""

from contextlib import closing

import pytest

from kernel_runner.bench import Bench
from kernel_runner.data import DataKernels, reference_dtype
from kernel_runner.implementations import generated
from kernel_runner.oracles import common_density, exact_fault, integer_fault, normal_fault, whole_data
from subcuber.errors import ScheduleError
from subcuber.plan.geometry import fringes
from subcuber.runtime.driver.memory import DeviceBuffer

REPEATS, LARGE_REPEATS = 20, 3
LARGE_FLOPS = 5e10  # past this, products take nearly all of a run, and more runs would show little about its sums


def check_on_gpu(kernel, problem, device, max_workspace=None):
    """The implementation is that kernel or nothing: no path from here reaches another, unless the guard marks lines."""
    try:
        gemm = generated(kernel, max_workspace).load(problem, device)
    except ScheduleError as refusal:
        pytest.skip(f"refused: {refusal}")
    gram, modulus = kernel.variant.gram, kernel.variant.modulus
    rows, cols = fringes(kernel, problem.m, problem.n)
    # A check of elements meets a few that nearly cancel.
    most_marked = (rows * problem.n + cols * problem.m) / (problem.m * problem.n) if kernel.guard else 1e-4
    with closing(Bench(problem, device, gram, modulus)) as bench:
        bench.allocate_workspace(gemm.workspace_bytes)

        def run():
            bench.workspace.fill_with_nan()
            bench.c.fill_with_nan()
            gemm.prepare(bench.pointers, 0)
            gemm(bench.pointers, 0)
            if generated(kernel).leaves_status:
                assert bench.marked_share() <= most_marked, "a classical kernel computed some of C"
            if gram:
                assert bench.count_asymmetric() == 0

        if problem.dtype.is_integer:
            for data in whole_data(problem.dtype, modulus):
                judge = bench.use_whole_data(data)
                run()
                errors = judge()
                assert errors.reference_squares > 0 and exact_fault(errors, data.name) is None
            return

        judge = bench.use_normal_data()
        run()
        assert normal_fault(judge(), kernel, problem.k) is None
        data = DataKernels(problem.dtype, device)
        with DeviceBuffer(device, bench.c.size // problem.dtype.size * reference_dtype(problem.dtype).size) as first:
            data.widen(bench.c, first)
            for _ in range((LARGE_REPEATS if problem.flops > LARGE_FLOPS else REPEATS) - 1):
                run()
                assert data.compare(bench.c, first, 1).unequal == 0, "equal calls gave unequal bits"

        judge = bench.use_integers(common_density([kernel], problem.k))
        run()
        errors = judge()
        assert errors.reference_squares > 0
        assert integer_fault(errors, kernel, problem.k) is None
