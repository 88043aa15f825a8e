"""Calls of the routines with a triangular or symmetric matrix, and what BLAS defines them to do, in NumPy."""

from itertools import product
from typing import NamedTuple

import numpy as np
from blas.calls import LOWER, C, N, T
from scipy.linalg import solve_triangular

LEFT, SENTINEL = 0, 77.0
DTYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
UPDATE = "triangle op n k alpha a lda b ldb beta c ldc"
PARAMETERS = {
    "gemm": "op op_b m n k alpha a lda b ldb beta c ldc",
    "trsm": "side triangle op unit m n alpha a lda b ldb",
    "trmm": "side triangle op unit m n alpha a lda b ldb c ldc",
    **dict.fromkeys(("symm", "hemm"), "side triangle m n alpha a lda b ldb beta c ldc"),
    **dict.fromkeys(("syr2k", "her2k", "syrkx", "herkx"), UPDATE),
}


def symbol(name, letter, width=""):
    return f"cublas{letter}{name}{'' if name.endswith('kx') else '_v2'}{width}"


class Case(NamedTuple):
    name: str
    letter: str
    side: int
    triangle: int
    op: int
    unit: int
    in_place: bool

    def __str__(self):
        return "-".join(map(str, self))

    def matrices(self, size, other):
        """Their rows and columns, and the routine's other arguments."""
        alpha, beta = (0.5 - 1j, -2 + 0.25j) if self.letter in "CZ" else (0.5, -2)
        values = self._asdict() | {"alpha": alpha, "beta": beta.real if self.name.startswith("her") else beta}
        if PARAMETERS[self.name] == UPDATE:
            shape = (size, other) if self.op == N else (other, size)
            return {"a": shape, "b": shape, "c": (size, size)}, values | {"n": size, "k": other}
        m, n = (size, other) if self.side == LEFT else (other, size)
        return {"a": (size, size), "b": (m, n), "c": (m, n)}, values | {"m": m, "n": n}

    def call(self, size, other, addresses):
        """Memory by address, with sentinels around each matrix, and the arguments by name."""
        (shapes, values), random, memory = self.matrices(size, other), np.random.default_rng(size), {}
        for (name, (rows, cols)), address in zip(shapes.items(), addresses, strict=True):
            whole = np.full((cols + 2, (leading := rows + 8)), SENTINEL, dtype := DTYPES[self.letter])
            parts = random.random((cols, rows, 1 + (self.letter in "CZ")), np.float32) - 0.5
            whole[1:-1, :rows] = parts.astype(whole.real.dtype).view(dtype)[..., 0]
            if name == "a" and self.name == "trsm":
                whole[1:-1, :rows] = whole[1:-1, :rows] / size**0.5 + 2 * np.eye(size, dtype=dtype)
            memory[address] = whole.ravel()
            values |= {name: address + leading * whole.itemsize, f"ld{name}": leading}
        return memory, values | ({"c": values["b"]} if self.in_place else {})


def cases(letter):
    """Every side, triangle and transpose. Unit diagonals and products in place take turns."""
    is_complex = letter in "CZ"
    for name in list(PARAMETERS)[1:]:
        if name.startswith("he") and not is_complex:
            continue
        is_update = PARAMETERS[name] == UPDATE
        operations = {"tr": (N, T, C)[: 2 + is_complex], "sy": (N, T), "he": (N, C)}[name[:2]]
        forms = product((0,) if is_update else (0, 1), (0, 1), (N,) if name in ("symm", "hemm") else operations)
        for number, form in enumerate(forms):
            yield Case(name, letter, *form, number // 2 % 2, name == "trmm" and number % 3 != 0)


def view(memory, address, rows, cols, strides):
    start = max(each for each in memory if each <= address)
    flat = memory[start]
    offset = (address - start) // flat.itemsize
    assert offset + (rows - 1) * strides[0] + (cols - 1) * strides[1] < len(flat)
    return np.lib.stride_tricks.as_strided(flat[offset:], (rows, cols), [each * flat.itemsize for each in strides])


def apply(name, memory, values):
    def matrix(which, rows, cols, op=N):
        stored = view(memory, values[which], *((rows, cols) if op == N else (cols, rows)), (1, values[f"ld{which}"]))
        return operated(stored, op)

    def operated(x, op):
        return (x, x.T, x.conj().T)[op] if op else x

    m, n, k, op, alpha, beta = map(values.get, ("m", "n", "k", "op", "alpha", "beta"))
    is_lower, mirror = values.get("triangle") == LOWER, C if name.startswith("he") else T
    if name == "gemm":
        c = matrix("c", m, n)
        c[:] = alpha * (matrix("a", m, k, op) @ matrix("b", k, n, values["op_b"])) + beta * c
    elif PARAMETERS[name] == UPDATE:
        c, term = matrix("c", n, n), alpha * (matrix("a", n, k, op) @ operated(matrix("b", n, k, op), mirror))
        total = term + (operated(term, mirror) if name.endswith("2k") else 0) + beta * c
        if mirror == C:
            np.fill_diagonal(total, total.diagonal().real)
        np.copyto(c, total, where=np.tri(n, dtype=bool) if is_lower else np.tri(n, dtype=bool).T)
    else:
        is_left = values["side"] == LEFT
        stored, b = matrix("a", *(m if is_left else n,) * 2), matrix("b", m, n)
        a = np.tril(stored, -1) if is_lower else np.triu(stored, 1)
        is_triangular = name.startswith("tr")
        a = a if is_triangular else a + operated(a, mirror)
        diagonal = stored.diagonal().real if name == "hemm" else stored.diagonal()
        np.fill_diagonal(a, 1 if is_triangular and values["unit"] else diagonal)
        a = operated(a, op) if is_triangular else a
        if name == "trsm":
            lower = is_lower == (op == N)
            b[:] = alpha * (solve_triangular(a, b, 0, lower) if is_left else solve_triangular(a, b.T, 1, lower).T)
        else:
            c = matrix("c", m, n)
            c[:] = alpha * (a @ b if is_left else b @ a) + (0 if is_triangular else beta * c)


def assert_agrees(memory, expected, tolerance):
    """What the routine may not write has kept its bits."""
    for found, wanted in zip(memory.values(), expected.values(), strict=True):
        is_sentinel = wanted == SENTINEL
        assert (found[is_sentinel] == SENTINEL).all()
        assert abs(found - wanted).max() <= tolerance * abs(wanted[~is_sentinel]).max()
