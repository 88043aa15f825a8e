"""GPUs to choose for, with no driver, and the chooser's answers as bare kernels."""

from subcuber.choice.chooser import candidates
from subcuber.codegen.sizing import sizer_of
from subcuber.kernels.planner import derive_plan
from subcuber.plan.panels import largest_panel
from subcuber.runtime.launcher import Launcher
from subcuber.spec.gpus import HOPPER, gpu_with_capability
from subcuber.spec.profile import profile_for

H100 = profile_for("H100", HOPPER)
CUBLAS = None  # a candidate's kernel


def card(capability):
    return profile_for("GPU", gpu_with_capability(capability), 100, 1e12)


def choose(problem, profile, request):
    return [each.kernel for each in candidates(problem, profile, request)]


def first_choice(problem, profile, request):
    return next(candidates(problem, profile, request)).kernel


def capped_launcher(kernel, problem, device, cap):
    """The very kernel, in as many panels as the cap takes."""
    sizer = sizer_of(derive_plan(kernel, problem.layouts), device.multiprocessors)

    def serves(panel):
        return sizer(panel).fits and (cap is None or sizer(panel).workspace_bytes <= cap)

    return Launcher(kernel, problem, device, largest_panel(problem, kernel.variant, serves)[0])
