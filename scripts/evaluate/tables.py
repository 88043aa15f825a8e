"""What the evaluation measures, in the order in which it runs."""

from collections.abc import Callable, Iterable
from functools import partial

from scripts.evaluate.compile_time import compile_steps
from scripts.evaluate.operands import STRUCTURED
from scripts.evaluate.races import Race, race_steps
from scripts.evaluate.step import Setting, Step
from scripts.evaluate.sweep import sweep_steps
from scripts.evaluate.unchanged import program_steps
from subcuber.spec.dtypes import BF16, C64, C128, F16, F32, F64, I32, I64


def cube(side: int) -> tuple[int, int, int]:
    return side, side, side


NO_SCHEME, ROW, PACKED = {"encoding": "residues", "level": 0}, {"accuracy": "row"}, {"packed": True}
Sustained, Brief = partial(Race, turn_ms=1000), partial(Race, turn_ms=150)

SIZES = [
    *(Sustained(dtype, cube(side), is_quick=True) for dtype in (F32, F64) for side in (2048, 4096)),
    *(Sustained(dtype, cube(8192), entrants=[{}, NO_SCHEME, PACKED], is_quick=True) for dtype in (F32, F64)),
    Sustained(F32, cube(16384), entrants=[{}, NO_SCHEME, {"accuracy": "norm"}], is_quick=True),
    Sustained(F64, cube(16384), entrants=[{}, NO_SCHEME, *({"max_workspace": size << 30} for size in (6, 1))]),
    *(Sustained(dtype, cube(32768), entrants=[{}, NO_SCHEME]) for dtype in (F32, F64)),
    Sustained(F64, cube(8193), entrants=[{}, NO_SCHEME]),
    Sustained(F64, (16384, 16384, 1024)),
    *(Sustained(dtype, cube(16384), entrants=[ROW], is_quick=True) for dtype in (F16, BF16)),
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
    *(Brief(dtype, cube(8192), data, is_quick="I +" in data) for dtype in (F32, F64) for data in STRUCTURED),
    *(Brief(F64, (8000, 8000, 4096), data) for data in ("squared distances", "outlier channels")),
    Brief(C128, cube(4096), "I + 0.001 normal, by another"),
    Brief(F32, (4096, 1280, 50257), "cross-entropy gradient"),
]
GUARD = [
    *(Brief(dtype, cube(4096), "chessboard", is_quick=True) for dtype in (F32, F64, C64, C128)),
    *(Brief(dtype, (1536, 1536, 65536), "chessboard") for dtype in (F32, C64, C128)),
    *(Brief(dtype, (512, 512, 10**6), "chessboard") for dtype in (F32, C64)),
    *(Brief(dtype, cube(2048), "chessboard") for dtype in (F32, C64)),
    Brief(C64, cube(1024), "chessboard"),
    Brief(F32, (512, 512, 10**6), "chessboard", is_gram=True),
    Brief(F32, (768, 768, 500000), "one hostile row"),
    Brief(F64, cube(8192), "one hostile row"),
    # These are at or under the promise.
    *(Brief(F32, cube(side), "chessboard", least_speedup=0.7) for side in (1024, 2047)),
    *(Brief(F64, sides, "chessboard", least_speedup=0.7) for sides in (cube(3072), (1536, 1536, 65536))),
    Brief(C128, cube(2048), "chessboard", least_speedup=0.7),
    Brief(F32, cube(1024), "identity by normal", least_speedup=0.6),
]
PRODUCTS = [
    *(Race(dtype, cube(8192), is_quick=True) for dtype in (C64, C128, I32, I64)),
    *(Race(dtype, (8192, 8192, 16384), is_gram=True, is_quick=True) for dtype in (F32, F64, BF16)),
    *(Race(F32, cube(side), entrants=[{"tf32": True}, {"tf32": True} | ROW]) for side in (4096, 8192, 16384)),
]
IN_FLOATING_POINT = [
    {"encoding": "native", "level": level, "accuracy": accuracy}
    for level, accuracy in ((1, "row"), (1, "norm"), (2, "norm"))
]
ERRORS = [
    Brief(dtype, cube(8192), data, IN_FLOATING_POINT)
    for dtype in (F16, BF16, F32)
    for data in ("normal", "uneven rows")
]
FAMILIES = ("interleaved_presum{}_128x256", "kernel_presum{}_128x256", "stream{}_128x256", "cublas_leaf{}")
WITH_NO_SUMS_STORED = ("fused_presum{}_128x128", "tile{}_128x128")
NAMES = [f"hopper_f32_sw_{each.format(level)}" for each in FAMILIES + WITH_NO_SUMS_STORED for level in ("", "_level_2")]
SCHEDULES = [Brief(F32, cube(8192), entrants=[{"kernel": name, "accuracy": "norm"} for name in NAMES])]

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
