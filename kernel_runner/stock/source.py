"""A stock kernel's source: the declaration that CUTLASS emits, and the launcher for its interface."""

from pathlib import Path
from typing import Any

import cutlass_library as cutlass
from cutlass_library import gemm_operation

from kernel_runner.stock.catalog import SCALAR, StockKernel, Threadblock, WarpSpecialized
from subcuber.errors import ScheduleError
from subcuber.spec import DType, Problem, Strides
from subcuber.spec.gpus import HOPPER
from subcuber.spec.problem import ALIGNMENT
from subcuber.spec.schedule import Form

FOLDER = Path(__file__).parent
MAX_BATCH = 2**16 - 1  # a threadblock kernel's batch is the third dimension of its grid
ROW, COLUMN = cutlass.LayoutType.RowMajor, cutlass.LayoutType.ColumnMajor
SCHEDULES = {
    Form.COOPERATIVE: (
        cutlass.KernelScheduleType.TmaWarpSpecializedCooperative,
        cutlass.EpilogueScheduleType.TmaWarpSpecializedCooperative,
    ),
    Form.PINGPONG: (
        cutlass.KernelScheduleType.TmaWarpSpecializedPingpong,
        cutlass.EpilogueScheduleType.TmaWarpSpecialized,
    ),
}


def stock_source(kernel: StockKernel, problem: Problem) -> str:
    """It depends on the problem's layouts and not on its sizes. Raises ScheduleError if the kernel cannot take them."""
    _check(kernel, problem)
    by_rows = is_row_major(problem.a), is_row_major(problem.b)
    if isinstance(kernel.shape, Threadblock):
        emitter, launcher = gemm_operation.EmitGemmUniversalInstance(), "threadblock.cuh"
        operation = _threadblock_operation(kernel.shape, kernel.dtype, *by_rows)
    else:
        emitter, launcher = gemm_operation.EmitGemmUniversal3xInstance(), "warp_specialized.cuh"
        operation = _warp_specialized_operation(kernel.shape, kernel.dtype, *by_rows)
    return "\n".join(
        [
            *(f"#include <{header}>" for header in emitter.includes),
            emitter.emit(operation),
            f"using Kernel = {operation.procedural_name()};",
            *((FOLDER / name).read_text() for name in ("interface.cuh", launcher)),
        ]
    )


def is_row_major(strides: Strides) -> bool:
    return strides.col == 1


def pitch(strides: Strides) -> int:
    return strides.row if is_row_major(strides) else strides.col


def _alignment(dtype: DType) -> int:
    """The alignment in elements, as in CUTLASS's own library."""
    return ALIGNMENT // dtype.size if dtype.size == 2 else 1


def _check(kernel: StockKernel, problem: Problem) -> None:
    unit = _alignment(kernel.dtype)
    m, n, k = problem.m, problem.n, problem.k
    for name, strides, rows, cols in (("A", problem.a, m, k), ("B", problem.b, k, n), ("C", problem.c, m, n)):
        lines, length = ("rows", cols) if is_row_major(strides) else ("columns", rows)
        if any(count % unit for count in (length, pitch(strides), strides.batch)):
            raise ScheduleError(f"stock CUTLASS needs {name}'s {lines} to be aligned multiples of {unit} elements")
    if isinstance(kernel.shape, Threadblock) and problem.batch > MAX_BATCH:
        raise ScheduleError(f"stock CUTLASS takes at most {MAX_BATCH} products in a batch")


def _element(dtype: DType) -> Any:
    return cutlass.DataType[dtype.name]


def _tensor(dtype: DType, by_rows: bool) -> Any:
    return cutlass.TensorDescription(_element(dtype), ROW if by_rows else COLUMN, _alignment(dtype))


def _instruction(shape: tuple[int, int, int], dtype: DType) -> Any:
    kind = cutlass.OpcodeClass.Simt if shape == SCALAR else cutlass.OpcodeClass.TensorOp
    return cutlass.MathInstruction(list(shape), _element(dtype), _element(dtype), _element(dtype.accumulator), kind)


def _threadblock_operation(shape: Threadblock, dtype: DType, a_by_rows: bool, b_by_rows: bool) -> Any:
    """This emitter declares the transpose of what it is given, so it is given C' = B' A'."""
    warps = [whole // part for whole, part in zip(shape.tile, shape.warp_tile, strict=True)]
    instruction, capability = _instruction(shape.instruction, dtype), shape.capability
    return gemm_operation.GemmOperation(
        cutlass.GemmKind.Universal,
        capability,
        cutlass.TileDescription(list(shape.tile), shape.stages, warps, instruction, capability, capability),
        *(_tensor(dtype, not by_rows) for by_rows in (b_by_rows, a_by_rows, True)),
        _element(dtype.accumulator),
        swizzling_functor=cutlass.SwizzlingFunctor.Identity8,
    )


def _warp_specialized_operation(shape: WarpSpecialized, dtype: DType, a_by_rows: bool, b_by_rows: bool) -> Any:
    instruction, capability = _instruction((64, shape.tile.n, 16), dtype), HOPPER.capability
    stages_that_fit, warps, cluster = 0, [4, 1, 1], [shape.cluster, 1, 1]
    main_loop, epilogue = SCHEDULES[shape.form]
    return gemm_operation.GemmOperation(
        cutlass.GemmKind.Universal3x,
        capability,
        cutlass.TileDescription(list(shape.tile), stages_that_fit, warps, instruction, capability, capability, cluster),
        _tensor(dtype, a_by_rows),
        _tensor(dtype, b_by_rows),
        cutlass.TensorDescription(cutlass.DataType.void, ROW, _alignment(dtype)),  # beta is 0, so nothing is read
        _element(dtype.accumulator),
        D=_tensor(dtype, True),
        kernel_schedule=main_loop,
        epilogue_schedule=epilogue,
    )
