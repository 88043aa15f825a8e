"""What a card is expected to gain, for `subcuber doctor` and `subcuber calibrate`."""

from subcuber.choice.chooser import candidates, cublas_seconds
from subcuber.spec import Problem, Profile, Request
from subcuber.spec.dtypes import DTYPES
from subcuber.spec.profile import PEAK_MARGIN

SIDE = 8192


def gains_text(profile: Profile) -> str:
    problems = (Problem.row_major(dtype, SIDE, SIDE, SIDE) for dtype in DTYPES if not dtype.is_integer)
    gains = ", ".join(f"{problem.dtype} {_gain(problem, profile)}" for problem in problems)
    return f"Predicted speed over cuBLAS, with sides of {SIDE}: {gains}"


def _gain(problem: Problem, profile: Profile) -> str:
    chosen = next(candidates(problem, profile, Request()))
    if not chosen.kernel:
        return "1"
    if not profile.is_measured:
        return f"{PEAK_MARGIN} or more"
    return f"{cublas_seconds(problem, profile, Request()) / chosen.seconds:.1f}"
