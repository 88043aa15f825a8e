"""What the evaluation measures, in the order in which it runs."""

from collections.abc import Callable, Iterable
from functools import partial

from scripts.evaluate.compile_time import compile_steps
from scripts.evaluate.operands import STRUCTURED
from scripts.evaluate.races import Race, race_steps
from scripts.evaluate.step import Setting, Step
from scripts.evaluate.sweep import sweep_steps
from scripts.evaluate.unchanged import program_steps
from subcuber.runtime.timing import SWING_MS
from subcuber.spec.dtypes import BF16, C64, C128, F16, F32, F64, I32, I64


def cube(side: int) -> tuple[int, int, int]:
    return side, side, side


NO_SCHEME, ROW, PACKED = {"encoding": "residues", "level": 0}, {"accuracy": "row"}, {"packed": True}
NATIVE_F32_MS = 150  # these kernels stay under the power limit, so short turns do

SIZES = [
    *(Race(dtype, cube(side), is_quick=True) for dtype in (F32, F64) for side in (2048, 4096)),
    *(Race(dtype, cube(8192), entrants=[{}, NO_SCHEME, PACKED], is_quick=True) for dtype in (F32, F64)),
    Race(F32, cube(16384), entrants=[{}, NO_SCHEME, {"accuracy": "norm"}], is_quick=True),
    Race(F64, cube(16384), entrants=[{}, NO_SCHEME, *({"max_workspace": size << 30} for size in (6, 1))]),
    *(Race(dtype, cube(32768), entrants=[{}, NO_SCHEME]) for dtype in (F32, F64)),
    Race(F64, cube(8193), entrants=[{}, NO_SCHEME]),
    Race(F64, (16384, 16384, 1024)),
    *(Race(dtype, cube(16384), entrants=[ROW], is_quick=dtype is BF16) for dtype in (F16, BF16)),
]
SHAPES = [
    *(Race(F32, sides, is_quick=True) for sides in (cube(1024), (4096, 768, 768), (4096, 50257, 768))),
    *(Race(F32, (4096, 3072, 768), transposes=each) for each in ("nn", "nt", "tn")),
    *(Race(F32, (20000, 64, 20000), transposes=each) for each in ("nn", "tn")),
    Race(F32, (16384, 16384, 128)),
    Race(F32, (256, 256, 262144)),
    Race(F32, cube(512), batch=64),
    Race(C64, (4096, 4096, 256)),
    Race(C64, (64, 64, 10**6)),
    *(Race(dtype, (512, 8192, 8192), entrants=[{}, PACKED]) for dtype in (F32, F64)),
    Race(F64, cube(3072)),
    Race(F64, (12288, 2048, 2048), transposes="nt", is_quick=True),
    Race(F64, (16384, 16384, 256)),
    Race(BF16, cube(8191)),
]
STRUCTURE = [
    *(Race(dtype, cube(8192), data, is_quick="0.001" in data) for dtype in (F32, F64) for data in STRUCTURED),
    *(Race(F64, (8000, 8000, 4096), data) for data in ("squared distances", "outlier channels")),
    Race(C128, cube(4096), "I + 0.001 normal, by another"),
    Race(F32, (4096, 1280, 50257), "cross-entropy gradient"),
]
GUARD = [
    *(Race(dtype, cube(4096), "chessboard", is_quick=not dtype.is_complex) for dtype in (F32, F64, C64, C128)),
    *(Race(dtype, (1536, 1536, 65536), "chessboard") for dtype in (F32, F64, C64, C128)),
    *(Race(dtype, (512, 512, 10**6), "chessboard") for dtype in (F32, C64)),
    *(Race(dtype, cube(2048), "chessboard") for dtype in (F32, C64, C128)),
    Race(C64, cube(1024), "chessboard"),
    Race(F32, (512, 512, 10**6), "chessboard", is_gram=True),
    Race(F32, (768, 768, 500000), "one hostile row"),
    Race(F64, cube(8192), "one hostile row"),
    # These are at or under the promise.
    *(Race(F32, cube(side), "chessboard", least_speedup=0.7) for side in (1024, 2047)),
    Race(F64, cube(3072), "chessboard", least_speedup=0.7),
    Race(F32, cube(1024), "identity by normal", least_speedup=0.6),
]
PRODUCTS = [
    *(Race(dtype, cube(8192), is_quick=dtype in (C128, I32)) for dtype in (C64, C128, I32, I64)),
    *(Race(dtype, (8192, 8192, 16384), is_gram=True, is_quick=dtype is F32) for dtype in (F32, F64, BF16)),
    *(Race(F32, cube(side), entrants=[{"tf32": True}, {"tf32": True} | ROW]) for side in (4096, 8192, 16384)),
]
IN_FLOATING_POINT = [
    {"encoding": "native", "level": level, "accuracy": accuracy}
    for level, accuracy in ((1, "row"), (1, "norm"), (2, "norm"))
]
ERRORS = [
    Race(dtype, cube(8192), data, IN_FLOATING_POINT, turn_ms=NATIVE_F32_MS if dtype is F32 else SWING_MS)
    for dtype in (F16, BF16, F32)
    for data in ("normal", "uneven rows")
]
FAMILIES = ("interleaved_presum{}_128x256", "kernel_presum{}_128x256", "stream{}_128x256", "cublas_leaf{}")
WITH_NO_SUMS_STORED = ("fused_presum{}_128x128", "tile{}_128x128")
NAMES = [f"hopper_f32_sw_{each.format(level)}" for each in FAMILIES + WITH_NO_SUMS_STORED for level in ("", "_level_2")]
SCHEDULES = [
    Race(F32, cube(8192), entrants=[{"kernel": name, "accuracy": "norm"} for name in NAMES], turn_ms=NATIVE_F32_MS)
]

TABLES: dict[str, Callable[[Setting], Iterable[Step]]] = {
    "programs": program_steps,
    "sizes": partial(race_steps, SIZES),
    "shapes": partial(race_steps, SHAPES),
    "structure": partial(race_steps, STRUCTURE),
    "guard": partial(race_steps, GUARD),
    "products": partial(race_steps, PRODUCTS),
    "errors": partial(race_steps, ERRORS),
    "schedules": partial(race_steps, SCHEDULES),
    "sweep": sweep_steps,
    "compile_time": compile_steps,
}
