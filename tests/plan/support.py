import math


def expected_error(kernel, k):
    """The relative RMS error on normal data."""
    return math.sqrt(sum(kernel.encoding.error_variances(kernel, k)))
