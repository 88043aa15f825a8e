"""The Plans of each tier, against both oracles, with no GPU."""

import numpy as np

from kernel_runner.interpreted import drawn_operands, interpreted_checks, widened
from kernel_runner.oracles import Errors, common_density, normal_fault, normal_scale
from subcuber.plan.check.interpreter import interpret_with_marks

M, N, K = 277, 531, 150  # past one tile in each direction


def interpret(plan, a, b, exact=False):
    result, marks = interpret_with_marks(plan, a, b, exact, is_hermitian=np.iscomplexobj(a))
    assert marks is None or not marks.elements.any(), "a classical product computed some of C"
    return result


def test_both_oracles(tier_plan):
    kernel, dtype = tier_plan.kernel, tier_plan.kernel.dtype
    if dtype.is_integer:
        assert interpreted_checks(tier_plan, M, N, K) == (None, [])
        return
    random, sizes = np.random.default_rng(0), (N if kernel.variant.gram else M, N, K)
    density = common_density([kernel], K)

    def sparse(shape):
        return random.choice([-1, 1], shape) * (random.random(shape) < density)

    a, b = drawn_operands(kernel, sparse, *sizes)
    reference = widened(a) @ widened(b)
    assert np.any(reference)
    assert np.array_equal(interpret(tier_plan, a, b, exact=True), reference)

    a, b = drawn_operands(kernel, random.standard_normal, *sizes)
    rows = slice(None, None, 7)  # longdouble is slow
    reference = widened(a[rows], np.longdouble) @ widened(b, np.longdouble)
    result = interpret(tier_plan, a, b).astype(dtype.numpy)[rows]
    assert normal_fault(Errors.between(result, reference, normal_scale(dtype, K)), kernel, K) is None
