"""The experiments, in the order in which they run."""

from scripts.evaluate.experiments import (
    breakdown,
    compile_time,
    errors,
    layer,
    layouts,
    random_shapes,
    schedules,
    shapes,
    sizes,
)

EXPERIMENTS = {
    module.EXPERIMENT.name: module.EXPERIMENT
    for module in (sizes, schedules, breakdown, shapes, layer, errors, compile_time, layouts, random_shapes)
}
