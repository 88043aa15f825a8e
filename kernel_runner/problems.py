"""The dense problems that the runner times."""

from subcuber.dtypes import DType
from subcuber.plan.problem import Problem, Strides

LAYOUTS = ("nn", "nt", "tn", "tt")  # for A, then B: n is row-major, and t is column-major


def dense_problem(dtype: DType, m: int, n: int, k: int, experts: int = 1, layout: str = "nn") -> Problem:
    """C is row-major."""
    problem = Problem.row_major(dtype, m, n, k, experts)
    a = Strides(1, m, problem.a.batch) if layout[0] == "t" else problem.a
    b = Strides(1, k, problem.b.batch) if layout[1] == "t" else problem.b
    return problem._replace(a=a, b=b)


def layout_name(problem: Problem) -> str:
    row_major = Problem.row_major(problem.dtype, problem.m, problem.n, problem.k, problem.batch)
    return "".join("n" if same else "t" for same in (problem.a == row_major.a, problem.b == row_major.b))
