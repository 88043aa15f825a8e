import math

from subcuber.plan.check.accuracy import error_variances


def expected_error(kernel, k):
    """The relative RMS error on normal data."""
    return math.sqrt(sum(error_variances(kernel, k)))
