"""Which schedules exist, which of them a scheme can have, and which GPUs run them."""

import math
from typing import TYPE_CHECKING

from subcuber.errors import ScheduleError
from subcuber.spec.dtypes import BF16
from subcuber.spec.gpus import AMPERE, HOPPER, Gpu, gpu_named
from subcuber.spec.schedule import MAX_LEVEL, MAX_STREAMS, Family, Fusion, Kernel

if TYPE_CHECKING:
    from subcuber.scheme import Scheme

LARGEST_MODULUS = 256  # of a product that takes one plane of bytes
MAX_PRODUCTS = 2401  # tables and proofs grow with the number of products


def check_schedule(kernel: Kernel) -> None:
    schedule, streams = kernel.schedule, kernel.variant.streams
    if not 1 <= streams <= MAX_STREAMS:
        raise ScheduleError(f"streams must be 1 to {MAX_STREAMS}, not {streams}")
    if schedule.fusion and (schedule.family is Family.PLAIN or not schedule.family.is_chained):
        raise ScheduleError(f"{schedule.family} has no chains, so it has no {schedule.fusion}")
    if schedule.family is Family.TILE and schedule.fusion is Fusion.LOW:
        raise ScheduleError("tile keeps its slots in registers, which low_fusion's independent chains cannot share")
    kernel.engine.check()


def check_modulus(scheme: "Scheme", modulus: int | None) -> None:
    """A scheme that holds only modulo q is right only in the one plane of a product modulo q."""
    if scheme.modulus and scheme.modulus != modulus:
        raise ScheduleError(f"the scheme {scheme.label} holds only modulo {scheme.modulus}, and needs that modulus")
    if scheme.modulus and scheme.modulus > LARGEST_MODULUS:
        raise ScheduleError(
            f"the scheme {scheme.label} holds only modulo {scheme.modulus}, and kernels take such a scheme only for a "
            f"modulus up to {LARGEST_MODULUS}"
        )


def check_kernel(kernel: Kernel) -> None:
    check_schedule(kernel)
    if (kernel.schedule.family is Family.PLAIN) != (kernel.level == 0) or kernel.level > MAX_LEVEL:
        raise ScheduleError(
            f"{kernel.schedule.family} has no level {kernel.level}: plain is level 0, the others 1 to {MAX_LEVEL}"
        )
    for scheme in kernel.schemes:
        check_modulus(scheme, kernel.variant.modulus)
    if kernel.variant.modulus and not kernel.dtype.is_integer:
        raise ScheduleError(f"a modulus needs i32 or i64, and {kernel.name} multiplies {kernel.dtype}")
    if kernel.variant.gram and (kernel.dtype.is_integer or kernel.variant.packed_b):
        raise ScheduleError(f"{kernel.name} has no Gram form with integers or a packed B")
    products = math.prod(scheme.rank for scheme in kernel.schemes)
    if products > MAX_PRODUCTS:
        raise ScheduleError(f"{kernel.name} would have {products} products, and the limit is {MAX_PRODUCTS}")


def check_runs_on(kernel: Kernel, gpu: Gpu) -> None:
    """An older family's source is compiled for a newer card, but TMA and WGMMA kernels are Hopper's alone."""
    schedule = kernel.schedule
    engine, oldest = kernel.engine, gpu_named(schedule.gpu)
    if schedule.dtype is BF16 and gpu.capability < AMPERE.capability:
        reason = "bf16 needs compute capability 8.0 or later"
    elif engine.uses_tma and gpu is not HOPPER:
        reason = "it needs compute capability 9.0"
    elif gpu.capability < oldest.capability:
        reason = f"it needs compute capability {oldest.capability / 10} or later"
    elif engine.shared_bytes > gpu.shared_bytes:
        reason = f"it needs {engine.shared_bytes} bytes of shared memory, and a CTA may have {gpu.shared_bytes}"
    else:
        return
    raise ScheduleError(f"{kernel.name} does not run on {gpu.target}: {reason}")
