"""What the cost model knows of a card. The measured rates are data, in h100.toml."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from subcuber.spec.dtypes import F64, DType
from subcuber.spec.gpus import Gpu, gpu_with_capability

MEASURED = tomllib.loads(Path(__file__).with_name("h100.toml").read_text())
SHIPPED = "the shipped rates of an H100"
PEAK_MARGIN = 2  # on a card that was not measured, by how much an estimate must beat its peak in native arithmetic
FAST_CLOCK = 2.5e9  # assumed of a card that was not measured: the faster it is, the more its memory traffic weighs
# The driver's ratio leaves out f64 tensor cores, which no card with so slow an f64 has. Nor is one known to be slower.
SLOW_F64_RATIO, SLOWEST_F64_RATIO = 16, 64


class Rates(NamedTuple):
    """The rates of one kind of main loop, under sustained load."""

    engine: float  # FLOP/s of one multiprocessor, with the largest tile
    small_tile: float  # its share of that with half as many outputs in a tile
    unpaired: float  # its share without a cluster of two CTAs
    load: float  # bytes a second from L2 into one multiprocessor
    idle: float  # what an idle multiprocessor costs: under 1 where the others get its power
    product: float  # seconds to start one product of a tile
    transfer: float  # seconds for each byte of a slot or result, in one CTA
    strided_result: float  # the same, in addition, for a C that is not aligned
    sums: float  # the share of the memory's rate that a launch of jobs reaches; over 1 where products get its power
    strided_sums: float  # the same where it reads or writes a matrix that is not aligned
    rereads: float  # the cost of a job's load that the cache serves, beside one from memory
    side_rate: float  # bytes a second for one multiprocessor's side warps
    strided_side_rate: float
    side_cost: float  # what side jobs take from the products, as a share of their time in a launch of their own
    strided_side_cost: float
    cublas: float  # FLOP/s of one multiprocessor
    cublas_unaligned: float  # the same where an operand or the result is not aligned
    offset_load: float  # the extra share of time to load operand rows that are not 128-byte aligned
    offset_side: float  # the extra share of time for products, beside side jobs that read such rows
    mirror: float  # seconds for each byte of a Gram matrix's upper triangle, in one CTA
    strided_operand: float  # seconds for each byte that one CTA loads of an operand that is not aligned
    crosswise_operand: float  # the same for one that is not contiguous in k, and for each line that it meets
    streaming: float  # the least time of products, as a multiple of the memory's for the caller's operands
    cublas_ramp: float  # seconds: cuBLAS takes longer by the geometric mean of this and its time on whole tiles


class Overheads(NamedTuple):
    """h100.toml describes these."""

    launch: float
    idle_launch: float
    balance: float
    line_set_rate: float
    f16_lead: float
    portable_share: float


class Peaks(NamedTuple):
    """Operations a clock in one multiprocessor, by NVIDIA's data sheets. A multiply-add counts as two."""

    int8: int  # dense, by mma.sync
    f16: int  # the same, with sums in f32, on a family's slowest cards
    f32: int
    f64: int


# By compute capability. The H20 has 9.0's slowest tensor cores, and the H100 its fastest f64.
PEAKS = {
    80: Peaks(4096, 2048, 128, 128),
    90: Peaks(2048, 1024, 256, 256),
    **dict.fromkeys((86, 89, 120, 121), Peaks(2048, 512, 256, 4)),
}

# What `subcuber calibrate` measures: some of `Rates`, each for some kinds of main loop.
CALIBRATED = {
    "cublas": ("bf16", "tf32", "f32", "f64", "int8"),
    "cublas_unaligned": ("bf16", "tf32", "f32", "f64"),
    "engine": ("bf16", "f32", "f64", "halves", "int8"),
    "sums": ("int8",),
}
Calibration = Mapping[str, Mapping[str, float]]  # with those keys
# Rates that are not measured, and change in proportion to one that is. Each is a rate's name and its kind.
FOLLOWERS = {
    ("engine", "bf16"): [("engine", "tf32")],
    ("sums", "int8"): [("strided_sums", "int8")],
    ("cublas", "f32"): [("engine", f"small_{dtype}") for dtype in ("f32", "c64", "i32", "i64")],
    ("cublas", "f64"): [("engine", f"small_{dtype}") for dtype in ("f64", "c128")],
}


@dataclass(frozen=True, eq=False)
class Profile:
    name: str | None  # the card's; None for the interpreter, which has no cuBLAS, tunings or limits on memory
    gpu: Gpu
    multiprocessors: int
    memory_rate: float  # bytes a second, by the data sheet
    rates: dict[str, Rates]
    overheads: Overheads
    source: str | None  # where its measurements are; with none, the rates are an H100's, and only the peaks its own
    peaks: Peaks | None = None

    @property
    def is_measured(self) -> bool:
        return self.source is not None

    @property
    def f64_rate(self) -> float:
        """The f64 instructions that the whole card runs in a second, at the most."""
        return (self.native_peak(F64) or self.rates["f64"].cublas) / 2 * self.multiprocessors

    def skeleton_share(self, uses_tma: bool) -> float:
        """Of `Rates.engine`, what a kernel in Hopper's skeleton or in the portable one reaches."""
        return 1 if uses_tma else self.overheads.portable_share

    def native_peak(self, dtype: DType) -> float | None:
        """FLOP/s of one multiprocessor, where the data sheet must stand in for measurements."""
        if not self.peaks or dtype.size == 2 or dtype.is_integer:
            return None
        return (self.peaks.f32 if dtype.real.size == 4 else self.peaks.f64) * FAST_CLOCK

    def native_rates(self, dtype: DType) -> Rates:
        return self.rates["bf16" if dtype.size == 2 else dtype.real.name]


@cache
def profile_for(
    name: str | None,
    gpu: Gpu,
    multiprocessors: int = MEASURED["multiprocessors"],
    memory_rate: float = MEASURED["memory_rate"],
    f64_ratio: int = 1,
) -> Profile:
    """The shipped profile of a card that has one, and otherwise its peaks.

    `f64_ratio` is how many times slower than f32 the driver says that f64 is. Equal cards get one object, since
    profiles key the chooser's caches.
    """
    table = MEASURED["rates"]
    rates = {kind: Rates._make(table[rate][kind] for rate in Rates._fields) for kind in table["engine"]}
    for kind, own in MEASURED["derived"].items():
        rates[kind] = rates[own["like"]]._replace(**{rate: value for rate, value in own.items() if rate != "like"})
    profile = Profile(name, gpu, multiprocessors, memory_rate, rates, Overheads(**MEASURED["overheads"]), SHIPPED)
    words = re.findall(r"[A-Z0-9]+", (name or MEASURED["name"]).upper())
    if gpu.capability == MEASURED["capability"] and not set(words).isdisjoint(MEASURED["cards"]):
        return profile
    if (peaks := PEAKS.get(gpu.capability)) and f64_ratio >= SLOW_F64_RATIO:
        peaks = peaks._replace(f64=peaks.f32 // min(f64_ratio, SLOWEST_F64_RATIO))
    return replace(profile, source=None, peaks=peaks)


def calibrated(card: Profile, calibration: Calibration, source: str) -> Profile:
    """The card with these rates, and an H100's for the rest."""
    rates = dict(H100.rates)

    def scale(rate: str, kind: str, factor: float) -> None:
        rates[kind] = rates[kind]._replace(**{rate: getattr(rates[kind], rate) * factor})

    factors = {
        (rate, kind): value / getattr(H100.rates[kind], rate)
        for rate, values in calibration.items()
        for kind, value in values.items()
    }
    for measured, factor in factors.items():
        for rate, kind in (measured, *FOLLOWERS.get(measured, ())):
            scale(rate, kind, factor)
            if measured[0] == "engine" and factor > 1:  # a faster main loop must have been fed faster
                scale("load", kind, factor)
    overheads = card.overheads
    if card.gpu.family != H100.gpu.family:  # the portable skeleton is then what was measured
        overheads = overheads._replace(portable_share=1)
    return replace(card, rates=rates, overheads=overheads, source=source, peaks=None)


H100 = profile_for(MEASURED["name"], gpu_with_capability(MEASURED["capability"]))
INTERPRETER = profile_for(None, H100.gpu)
