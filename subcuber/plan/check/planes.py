"""Checks that every plane takes the ops that are proved for the first, and finds its own values in each buffer."""

from subcuber.errors import ProofError
from subcuber.plan.ir import Launch, Plan, Product


def check_planes(plan: Plan) -> None:
    launches = [launch for launch in (*plan.packing, *plan.launches) if launch.has_blocks]

    def ops_of(plane: int) -> list[object]:
        return [(launch.jobs, launch.programs) for launch in launches if plane in launch.planes]

    if any(launch.planes.start < 0 or launch.planes.stop > plan.kernel.planes.total for launch in launches):
        raise ProofError("a launch runs in a plane that has no modulus")
    for plane in range(1, plan.kernel.planes.total):
        if ops_of(plane) != ops_of(0):
            raise ProofError(f"plane {plane} does not take the ops of plane 0")

    held: dict[str, range] = {}  # by the buffers that groups reuse
    for launch in launches if plan.kernel.planes.total > 1 else ():
        for name in (name for name in _sources(launch) if plan.buffers[name].is_reused):
            if held.get(name) != launch.planes:
                raise ProofError(f"{name} does not hold planes {launch.planes} when they are read")
        for name in launch.targets:
            buffer = plan.buffers[name]
            needed = len(launch.planes) if buffer.is_reused else launch.planes.stop
            if needed > buffer.planes and launch is not launches[-1]:
                raise ProofError(f"{name} has no room for planes {launch.planes}")
            held[name] = launch.planes


def _sources(launch: Launch) -> set[str]:
    products = (op for program in launch.programs for op in program if isinstance(op, Product))
    sums = (*(job.sources for job in launch.jobs), *(op.a + op.b for op in products))
    return {term.source.buffer for terms in sums for term in terms}
