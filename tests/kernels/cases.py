"""Which kernels, layouts and sizes each tier tests."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import pytest

from subcuber.cli.products import GRAM_LAYOUT, ProductKind
from subcuber.encodings.native import NATIVE
from subcuber.encodings.residues import RESIDUES
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.plan.ir import Product
from subcuber.spec.dtypes import BF16, DTYPES, F32, F64, FLOATS
from subcuber.spec.gpus import GPUS, HOPPER
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import TRANSPOSES, Problem
from subcuber.spec.schedule import Family, Kernel, Variant

# More tiles than multiprocessors, no side a multiple of a tile, and a short k, so that presums are busy throughout.
RAGGED = (4360, 4104, 520)
UNALIGNED = (1025, 2051, 515)
SIZES = [(512, 512, 512), (2048, 2048, 2048), (8192, 8192, 8192), (6144, 2560, 2048), (2048, 4096, 6144)]
GRAM_SIZES = [(4360, 4360, 520), (1025, 1025, 515)]
# One for each way that an element reaches C. The extended tier has them, beside every kernel's usual product.
GRAM_KERNELS = {
    "hopper_f32_plain_128x256": None,
    "hopper_bf16_plain_cooperative_128x256": None,
    "hopper_c64_plain_32x128": None,
    "ampere_f64_sw_stream_128x128": None,
    "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256": None,
    "hopper_f32_sw_interleaved_presum_128x256": Accuracy.ROW,
    "hopper_f32_halves_plain_128x192": None,
    "hopper_f64_residue_plain_128x256": None,
    "hopper_c64_residue_sw_kernel_presum_128x256": None,
}
MODULI = {"hopper_i32_residue_sw_kernel_presum_128x256": 251, "ampere_i64_residue_plain_128x128": 2**31 - 1}
SMOKE_OTHERS = (
    "hopper_c64_plain_32x128",
    "hopper_i32_residue_plain_128x256",
    "hopper_i64_plain_64x64",
    "hopper_c64_halves_plain_presplit_a_128x128",
)  # none has a fallback to compile
SMOKE_HALVES = ("hopper_f32_halves_plain_128x256", "ampere_f32_halves_plain_128x128")


class Case(NamedTuple):
    kernel: Kernel
    size: tuple[int, int, int] = RAGGED
    transposes: str = "nn"
    batch: int = 1

    @property
    def problem(self):
        dtype, product = self.kernel.dtype, ProductKind(self.kernel.variant.gram)
        return product.problem(Problem.dense(dtype, *self.size, self.batch, self.transposes), dtype)

    def __str__(self):
        variant = self.kernel.variant
        product = "-gram" * variant.gram + (f"-modulo_{variant.modulus}" if variant.modulus else "")
        return f"{self.kernel.name}-{'x'.join(map(str, self.size))}-{self.transposes}{product}"


def named_case(name, size, transposes="nn", batch=1, **options):
    """A test's parameter, for a kernel with some options of a call."""
    case = Case(find_kernel(name).using(**options), size, transposes, batch)
    return marked(case, *(f"{option}={value}" for option, value in options.items() if option not in Product._fields))


def marked(case, *notes):
    """With its GPU family."""
    return pytest.param(case, id="-".join([str(case), *notes]), marks=getattr(pytest.mark, case.kernel.schedule.gpu))


def all_kernels():
    families = [gpu for gpu in GPUS if gpu.name == gpu.family]
    usual = [kernel for gpu in families for dtype in DTYPES for kernel in list_kernels(gpu, dtype)]
    return [*usual, *list_kernels(HOPPER, F32, tf32=True)]


def residue_representatives(kernels):
    """One for each engine, in f64 and f32 by turns. Each is slow to compile, and so is its fallback."""
    by_engine = defaultdict(list)
    for kernel in kernels:
        by_engine[kernel.engine.name].append(kernel)
    pairs = zip(by_engine.values(), cycle((F64, F32)))
    return [min(own, key=lambda kernel: (kernel.level != 1, kernel.dtype != dtype)) for own, dtype in pairs]


def rounding_representatives(kernels):
    """For each GPU family and dtype, every form of main loop once, and between them every schedule family."""
    chosen, seen = [], set()
    for kernel in sorted(kernels, key=lambda kernel: kernel.level != 1):
        schedule = kernel.schedule
        loop = (schedule.gpu, schedule.dtype, schedule.family.sums_while_loading)
        traits = {(schedule.gpu, schedule.family), (schedule.gpu, kernel.level)}
        if schedule.family is not Family.CUBLAS_LEAF:
            traits.add(loop)
        if schedule.dtype is not BF16:
            traits |= {(schedule.gpu, schedule.form), (schedule.gpu, schedule.fusion)}
        if traits - seen:
            chosen.append(kernel)
            seen |= traits
    return chosen


def gram_and_modular_cases(kernels):
    grams = [each.using(gram=True, accuracy=GRAM_KERNELS[each.name]) for each in kernels if each.name in GRAM_KERNELS]
    return [
        *(Case(kernel, size, GRAM_LAYOUT) for kernel in grams for size in GRAM_SIZES),
        *(Case(kernel.using(modulus=MODULI[kernel.name])) for kernel in kernels if kernel.name in MODULI),
    ]


def tier_cases(tier, kernels):
    floats = [kernel for kernel in kernels if kernel.dtype in FLOATS and not kernel.precision.is_coarse]
    few = [
        *rounding_representatives([kernel for kernel in floats if kernel.encoding is NATIVE]),
        *residue_representatives([kernel for kernel in floats if kernel.encoding is RESIDUES]),
        *(kernel for kernel in kernels if kernel.name in SMOKE_OTHERS + SMOKE_HALVES),
    ]
    ragged, varied = {"smoke": (few, []), "extended": (kernels, few), "full": (kernels, kernels)}[tier]
    return [
        *(Case(kernel) for kernel in ragged),
        *(Case(kernel, transposes=transposes) for kernel in varied for transposes in TRANSPOSES[1:]),
        *(Case(kernel, size) for kernel in varied for size in (UNALIGNED, *SIZES)),
        *(gram_and_modular_cases(kernels) if tier != "smoke" else ()),
    ]


def parameters(config, distinct=lambda case: case):
    """Cases that `distinct` maps to one value are tested once."""
    kernels = [kernel for kernel in all_kernels() if re.search(config.getoption("kernel_regex"), kernel.name)]
    cases = {}
    for case in tier_cases(config.getoption("tier"), kernels):
        cases.setdefault(distinct(case), case)
    return list(map(marked, cases.values()))


def changed(kernel, **fields):
    """With fields of its schedule, or of its variant."""
    own = {name: fields.pop(name) for name in list(fields) if name not in Variant._fields}
    return replace(kernel, schedule=replace(kernel.schedule, **own)).using(**fields)
