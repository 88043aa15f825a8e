from collections import defaultdict

import pytest
from kernels.cases import Case, parameters
from kernels.sass import target_of

from subcuber.errors import ScheduleError
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.driver.device import present_device


def pytest_generate_tests(metafunc):
    """`case` runs at every size; `tier_plan` is one for each Plan among those cases."""
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", parameters(metafunc.config))
    elif "tier_plan" in metafunc.fixturenames:
        cases = parameters(metafunc.config, lambda case: (case.kernel, case.problem.layouts))
        metafunc.parametrize("tier_plan", cases, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def compiled_ahead(request):
    """Compiles the kernels of all selected cases on every core. Under xdist, each worker compiles as it goes."""
    if hasattr(request.config, "workerinput"):
        return
    device, builds = present_device(), defaultdict(list)
    for item in request.session.items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        for case in (value for value in values if isinstance(value, Case)):
            build = Build(case.kernel, case.problem.layouts)
            if item.get_closest_marker("machine_code"):
                builds[target_of(case.kernel)].append(build)
            elif item.get_closest_marker("gpu") and device:
                builds[device.target].append(build)
    for target, wanted in builds.items():
        compile_many(wanted, target)  # a kernel's own test reports its failure


@pytest.fixture
def tier_plan(request):
    try:
        return derive_plan(request.param.kernel, request.param.problem.layouts)
    except ScheduleError as refusal:
        pytest.skip(f"refused: {refusal}")
