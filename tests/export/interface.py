"""The types and status codes of subcuber.h, for ctypes."""

import ctypes

OK, BAD_ARGUMENT, BAD_LAYOUT, BAD_WORKSPACE = 0, -1, -2, -3


def c_problem(problem):
    strides = (stride for matrix in (problem.a, problem.b, problem.c) for stride in matrix[:3])
    return (ctypes.c_int64 * 13)(problem.m, problem.n, problem.k, problem.batch, *strides)
