"""The arguments of cuBLAS's routines, and what a call led to."""

import struct
from typing import NamedTuple

from blas.stand_ins.driver import CUBLAS_STATUS
from blas.stand_ins.program import HANDLE

N, T, C = range(3)
LOWER, UPPER = range(2)
A_AT, B_AT, C_AT, BIAS_AT = (number << 40 for number in range(1, 5))
STREAM = 0x5710
TYPES = {"S": 0, "D": 1, "C": 4, "Z": 5}
COMPUTE_TYPES = {"S": 68, "D": 70, "C": 68, "Z": 70}
ROUTINES = [
    f"cublas{name}{width}"
    for width in ("", "_64")
    for name in (
        *(letter + kind for letter in "SDCZ" for kind in ("gemm_v2", "gemmStridedBatched", "gemmBatched", "syrk_v2")),
        *("Cherk_v2", "Zherk_v2", "GemmEx", "GemmStridedBatchedEx", "GemmBatchedEx"),
    )
]
LEVEL3 = [
    f"cublas{letter}{name}{width}"
    for width in ("", "_64")
    for letter in "SDCZ"
    for name in ("trsm_v2", "trmm_v2", "symm_v2", "syr2k_v2", "syrkx", "hemm_v2", "her2k_v2", "herkx")
]


class Result(NamedTuple):
    status: int
    events: list
    words: list  # the arguments, as they were passed

    def of_kind(self, kind):
        return [event[1:] for event in self.events if event[0] == kind]

    @property
    def params(self):
        """Of the first launch."""
        return self.of_kind("launch")[0][2]["params"]

    @property
    def was_taken(self):
        return self.status == 0 and bool(self.of_kind("launch")) and not self.of_kind("cublas")

    def was_passed_to(self, routine):
        """Once, with the same arguments. The upper half of a word that holds a 32-bit argument means nothing."""
        ((name, words),) = self.of_kind("cublas")
        are_same = (
            got == word or (abs(word) < 2**31 and (got - word) % 2**32 == 0)
            for word, got in zip(self.words, words, strict=False)
        )
        return name == routine and all(are_same) and self.status == CUBLAS_STATUS


def handle(stream=STREAM, pointer_mode=0, math=0, multiprocessors=0):
    return HANDLE.pack(stream, pointer_mode, math, multiprocessors)


def scalar(value, letter):
    """One of the host's, or None for a null pointer."""
    if value is None:
        return 0
    parts = (value.real, value.imag) if letter in "CZ" else (value,)
    return struct.pack(("f" if letter in "SC" else "d") * len(parts), *parts)


def arguments(routine, letter=None, **changes):
    """Of a large product of dense matrices. `letter` gives the type to the Ex routines."""
    is_ex, is_batched, is_update = "Ex" in routine, "Batched" in routine, "rk_" in routine
    letter = (letter or "S") if is_ex else routine[6]
    values = {"handle": handle(), "op_a": N, "op_b": N, "triangle": LOWER, "m": 4096, "n": 4608, "k": 5120, "batch": 2}
    values |= {
        "alpha": 1,
        "beta": 0,
        "a": A_AT,
        "b": B_AT,
        "c": C_AT,
        "compute": COMPUTE_TYPES[letter],
        "algorithm": -1,
    }
    values |= changes
    m, n, k = values["n" if is_update else "m"], values["n"], values["k"]
    leading = {"lda": k if values["op_a"] else m, "ldb": n if values["op_b"] else k, "ldc": m}
    steps = {"step_a": m * k, "step_b": k * n, "step_c": m * n}
    values = leading | steps | dict.fromkeys(("type_a", "type_b", "type_c"), TYPES[letter]) | values
    scalar_letter = {"C": "S", "Z": "D"}[letter] if "herk" in routine else letter
    values |= {name: values.get(f"{name}_at") or scalar(values[name], scalar_letter) for name in ("alpha", "beta")}

    def matrix(name):
        return [name, *[f"type_{name}"] * is_ex, f"ld{name}", *[f"step_{name}"] * ("Strided" in routine)]

    if is_update:
        names = ["triangle", "op_a", "n", "k", "alpha", *matrix("a"), "beta", *matrix("c")]
    else:
        names = ["op_a", "op_b", "m", "n", "k", "alpha", *matrix("a"), *matrix("b"), "beta", *matrix("c")]
    return [values[name] for name in ("handle", *names, *["batch"] * is_batched, *["compute", "algorithm"] * is_ex)]
