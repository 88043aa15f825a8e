"""The best kernel of one level and encoding."""

from subcuber.choice.chooser import candidates
from subcuber.encodings.native import NATIVE
from subcuber.encodings.residues import RESIDUES
from subcuber.errors import ScheduleError
from subcuber.runtime.driver.device import Device
from subcuber.scheme import Scheme
from subcuber.spec import Accuracy, Kernel, Problem, Request
from subcuber.spec.profile import H100


def floating_kernel(problem: Problem, device: Device | None, level: int, scheme: Scheme | None = None) -> Kernel:
    """It has no guard."""
    request = Request(level, scheme=scheme, accuracy=Accuracy.NORM, encoding=NATIVE.name)
    kernel = next(candidates(problem, device.profile if device else H100, request)).kernel
    assert kernel
    return kernel


def residue_kernels(problem: Problem, device: Device, level: int) -> list[Kernel]:
    """Returns one, or none if the dtype or the card has none."""
    try:
        kernel = next(candidates(problem, device.profile, Request(level, encoding=RESIDUES.name))).kernel
    except ScheduleError:
        return []
    return [kernel] if kernel else []
