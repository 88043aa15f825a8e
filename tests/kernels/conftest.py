import pytest
from kernels.cases import parameters

from subcuber.errors import ScheduleError
from subcuber.plan.derive import derive_plan


def pytest_generate_tests(metafunc):
    """`case` runs at every size; `tier_plan` is one for each Plan among those cases."""
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", parameters(metafunc.config))
    elif "tier_plan" in metafunc.fixturenames:
        cases = parameters(metafunc.config, lambda case: (case.kernel, case.problem.layouts))
        metafunc.parametrize("tier_plan", cases, indirect=True)


@pytest.fixture
def tier_plan(request):
    try:
        return derive_plan(request.param.kernel, request.param.problem.layouts)
    except ScheduleError as refusal:
        pytest.skip(f"refused: {refusal}")
