"""Carries out what a Launcher has enqueued on the stand-in for the driver, on host memory.

A launch runs its source's generated C++, which stand_ins/walk.cpp turns into operations on whole blocks. They find
their memory through the launch's `Params` alone. Of the guard nothing runs, so every line's scale is 1.
"""

import ctypes
from collections import defaultdict, namedtuple
from pathlib import Path

import numpy as np

from subcuber.codegen.functions import GUARD_FUNCTIONS, REPAIR
from subcuber.codegen.source import generate_source, plan_declarations
from subcuber.runtime.compiling.toolchain import OWN_HEADERS

STAND_INS = Path(__file__).with_name("stand_ins")
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_double), ctypes.c_int)
ACCUMULATOR, REGISTER_SLOT, CTA_SLOT, TILE_SLOT, A, B, C = range(-4, 3)  # `Place`
ROW_MAJOR, COLUMN_MAJOR = 0, 1  # `Layout`
CUBLAS_TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 3: np.int8, 10: np.int32}  # by cudaDataType

Kind = namedtuple("Kind", "element_bytes layout side grid_cols is_reused is_tiled")


class Memory:
    """Allocations that are full of NaNs at first. A view that leaves its allocation raises."""

    def __init__(self):
        self._allocations = {}

    def allocate(self, size):
        address = (len(self._allocations) + 1) << 40
        self._allocations[address >> 40] = np.full(size, 0xFF, np.uint8)
        return address

    def view(self, address, dtype, shape, strides):
        size = np.dtype(dtype).itemsize
        assert address % size == 0
        return np.ndarray(shape, dtype, self._allocations[address >> 40], address % 2**40, [s * size for s in strides])


class Blocks:
    """One compiled source. Its public methods, but for `launch`, are what walk.cpp asks for."""

    def __init__(self, library, memory):
        self._library, self._memory, self._kinds, self._errors = library, memory, [], []
        self._values, self._slots, self._remainders = [None], {}, defaultdict(int)
        self._plane = self._modulus = self._weight = 0
        self._callback = CALLBACK(self._dispatch)
        library.start(self._callback)

    def launch(self, name, params, work):
        self._params, self._work = params, work
        for self._entry in range(params.batch):
            self._library[name]((ctypes.c_int * len(work))(*work))
            del self._values[1:]
            if self._errors:
                raise self._errors[0]

    def _dispatch(self, method, arguments, count):
        try:
            value = getattr(self, method.decode())(*(int(x) if x.is_integer() else x for x in arguments[:count]))
        except Exception as error:  # ctypes would only print it
            self._errors.append(error)
            return 0
        self._values.append(value % self._modulus if self._modulus and value is not None else value)
        return len(self._values) - 1

    def declare(self, *kind):
        self._kinds.append(Kind(*kind))

    def declare_plan(self, planes, is_fallback, *slot_counts):
        self._has_planes, self.is_fallback = planes > 1, is_fallback
        self._slot_counts = dict(zip((ACCUMULATOR, REGISTER_SLOT, CTA_SLOT, TILE_SLOT), (1, *slot_counts), strict=True))

    def enter_plane(self, plane, modulus, *weight):
        self._plane, self._modulus, self._weight = plane, modulus, sum(weight)

    def end_program(self):
        self._slots = {key: value for key, value in self._slots.items() if key[0] == TILE_SLOT}

    def zero(self):
        return 0

    def add(self, x, y):
        return self._values[x] + self._values[y]

    def scale(self, factor, x):
        return factor * self._values[x]

    def multiply(self, x, y):
        product = self._values[x].astype(float) @ self._values[y].astype(float)
        return product.astype(np.int32) if self._has_planes else product

    def read(self, place, row, col):
        if place < A:
            return self._slots[place, row, self._entry]
        stored, block = (
            self._block(place, row, col),
            np.zeros(self._shape(place), np.int32 if self._has_planes else float),
        )
        block[: stored.shape[0], : stored.shape[1]] = stored
        return block

    def write(self, place, row, col, handle):
        value = self._values[handle]
        if place < A:
            assert row < self._slot_counts[place]
            self._slots[place, row, self._entry] = value
            return
        stored = self._block(place, row, col)
        value = value[: stored.shape[0], : stored.shape[1]]
        if place != C:
            is_signed = stored.dtype == np.int8
            stored[...] = np.where(value < 128, value, value - self._modulus) if is_signed else value
        elif self._has_planes:
            self._remainders[row, col] += value.astype(object) * self._weight
        else:
            self._store_result(row, col, value)

    def decode(self, *limbs):
        product = sum(limbs)
        while self._remainders:
            at, total = self._remainders.popitem()
            self._store_result(*at, ((total + product // 2) % product - product // 2).astype(float))

    def _store_result(self, row, col, value):
        params = self._params
        addend = params.beta * self._block(C, row, col, params.addend).astype(float) if params.beta else 0
        self._block(C, row, col)[...] = params.alpha * value + addend

    def _shape(self, place):
        m, n, k = self._params.block_m, self._params.block_n, self._params.block_k
        return {A: (m, k), B: (k, n), C: (m, n)}[self._kinds[place].side]

    def _block(self, place, row, col, addend=None):
        """As much of it as lies within its matrix."""
        kind, matrix, (rows, cols) = self._kinds[place], addend or self._params.matrices[place], self._shape(place)
        start = matrix.data + self._entry * matrix.batch_stride * kind.element_bytes
        if self._has_planes and place > C:  # as residues/storage.cuh has it
            plane = self._plane - self._work.first_plane * kind.is_reused
            start += (
                plane * matrix.rows * matrix.cols + (row * kind.grid_cols + col) * rows * cols
            ) * kind.element_bytes
            strides = (1, rows) if kind.side == B else (cols, 1)
            block = self._memory.view(start, f"i{kind.element_bytes}", (rows, cols), strides)
            return block[::-1] if kind.is_tiled else block  # any order that cuBLAS would misread stands for the tiles'
        strides = (
            1 if kind.layout == COLUMN_MAJOR else matrix.row_stride,
            1 if kind.layout == ROW_MAJOR else matrix.col_stride,
        )
        whole = self._memory.view(start, f"f{kind.element_bytes}", (matrix.rows, matrix.cols), strides)
        return whole[row * rows :, col * cols :][:rows, :cols]


class CpuDevice:
    def __init__(self, fake_gpu, folder, tool):
        self.memory, self._fake_gpu, self._folder, self._tool, self._sources = Memory(), fake_gpu, folder, tool, {}

    def compile(self, plan):
        for part in plan.parts:
            (folder := self._folder / str(len(self._sources))).mkdir()
            (folder / "plan.inc").write_text(plan_declarations(part))
            flags = ("-std=c++17", "-shared", "-fPIC", *(f"-I{path}" for path in (folder, STAND_INS, OWN_HEADERS)))
            self._tool("g++", *flags, STAND_INS / "walk.cpp", "-o", folder / "plan.so")
            self._sources[generate_source(part)] = Blocks(ctypes.CDLL(str(folder / "plan.so")), self.memory)

    def run(self, falls_back=False):
        """Of the launches that may start, always takes the last. With `falls_back`, only a guard's fallback runs."""
        pending = self._fake_gpu.work
        while pending:
            pending.remove(work := next(each for each in reversed(pending) if each.after.isdisjoint(pending)))
            if work.name == "cublas":
                self._gemm(**work.details)
            elif work.name not in {function.name for function in (*GUARD_FUNCTIONS.values(), REPAIR)}:
                blocks = self._sources[work.details["source"]]
                if blocks.is_fallback == falls_back:
                    blocks.launch(work.name, work.details["params"], work.details["work"])

    def _gemm(self, m, n, k, transa, transb, batch=1, **call):
        """cuBLAS's matrices are column-major. A launcher's own calls have alpha = 1 and beta = 0."""

        def matrix(name, shape, is_transposed):
            pitch, dtype = call[f"ld{name}"], CUBLAS_TYPES[call[f"{name}_type"]]
            strides = (call.get(f"stride_{name}", 0), *((pitch, 1) if is_transposed else (1, pitch)))
            return self.memory.view(call[name], dtype, (batch, *shape), strides)

        self.memory.view(call["workspace"][0], np.uint8, call["workspace"][1:], (1,))[...] = 0xFF
        a, b = matrix("a", (m, k), transa).astype(float), matrix("b", (k, n), transb).astype(float)
        matrix("c", (m, n), False)[...] = a @ b
