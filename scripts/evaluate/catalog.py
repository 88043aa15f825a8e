"""The experiments, in the order in which they run."""

from scripts.evaluate.experiments import (
    breakdown,
    compile_time,
    errors,
    guard,
    layouts,
    levels,
    products,
    promises,
    random_shapes,
    schedules,
    shapes,
    sizes,
    structure,
    tf32,
    workspace,
)
from scripts.evaluate.programs import cholesky, converted, layer, training, unchanged

EXPERIMENTS = {
    module.EXPERIMENT.name: module.EXPERIMENT
    for module in (
        *(sizes, levels, promises, errors, guard, structure, workspace, products, tf32),
        *(cholesky, training, converted, layer, unchanged),
        *(layouts, shapes, random_shapes, schedules, breakdown, compile_time),
    )
}
# What the quick scale measures there when no experiment is named: all of them would take too long.
QUICK_ON_A_GPU = [
    module.EXPERIMENT for module in (sizes, levels, promises, workspace, products, tf32, cholesky, training, unchanged)
]
