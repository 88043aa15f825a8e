"""Halves in NumPy, for the interpreter. The check follows halves/guard.cuh.

A chunk's products are added exactly and truncated once, where the tensor cores truncate at each step.
"""

from typing import NamedTuple

import numpy as np

from subcuber.encodings.halves.engines import CHUNK, engine_of
from subcuber.plan.buffers import A
from subcuber.plan.check.arrays import Inputs, RoundingMachine
from subcuber.plan.ir import Block, Combine, Kind, Launch, Plan, Product, Slot

LEAST_SCALE = 2.0**-101
MOST_ALLOWANCE = 64  # in u |C|, for what small elements lose; under k = 512 it is k / 8
EXACT_LIMIT = 2.0**23  # whole numbers must be exact up to this


class SplitLines(NamedTuple):
    """The first three are by line, chunk and place in the chunk, and the rest by line."""

    high: np.ndarray
    low: np.ndarray
    scales: np.ndarray
    lost: np.ndarray
    largest: np.ndarray
    is_one_hot: np.ndarray
    has_tiny: np.ndarray


def split_lines(lines: np.ndarray, k: int, slab: int = 0) -> SplitLines:
    """`lines` are real rows of whole chunks. Presplit ones come in slabs, and only their scales tell their sizes."""
    x = lines.reshape(*lines.shape[:-1], -1, CHUNK).astype(np.float64)
    sizes = abs(x)
    largest = np.fmax.reduce(sizes, axis=-1, keepdims=True, initial=0)
    scales = _scales(_with_shared(largest, slab) if slab else largest)
    high = (x / scales).astype(np.float16).astype(np.float64)
    low = (x / scales - high).astype(np.float16).astype(np.float64)
    lost = np.where(sizes < scales / 4, np.minimum(sizes, scales * 2.0**-25), 0).sum(axis=(-2, -1))
    largest = (np.where(largest > 0, _scales(largest) * 2**15, 0) if slab else largest).max(axis=(-2, -1))
    seems_one_hot = (abs(lines).sum(axis=-1) <= largest) & (sizes < scales / 4).any(axis=-1).all(axis=-1)
    is_one_hot = np.count_nonzero(lines, axis=-1) <= 1 if slab else seems_one_hot
    has_tiny = ((sizes > 0) & (sizes < scales * (1 / 4 if k < 256 else 2 / k))).any(axis=(-2, -1))
    return SplitLines(high, low, scales, lost, largest, is_one_hot, has_tiny)


def _scales(largest: np.ndarray) -> np.ndarray:
    return np.maximum(np.ldexp(1.0, np.frexp(np.clip(largest, 2.0**-149, 2.0**128))[1] - 15), LEAST_SCALE)


def _with_shared(largest: np.ndarray, slab: int) -> np.ndarray:
    """A slab's lines all take the largest one's size in a chunk where they are alike."""
    sizes = largest.reshape(*largest.shape[:-3], -1, slab, *largest.shape[-2:])
    most = sizes.max(axis=-3, keepdims=True)
    is_alike = ((sizes == 0) | (16 * sizes >= most)).all(axis=-3, keepdims=True) & (most >= 2.0**-34) & (most < 2.0**28)
    return np.where(is_alike, most, sizes).reshape(largest.shape)


def multiply_halves(rows: SplitLines, columns: SplitLines) -> np.ndarray:
    total = np.zeros((), np.float32)
    for chunk in range(rows.high.shape[-2]):
        high, low, scale = (each[..., chunk, :] for each in rows[:3])
        other_high, other_low, other_scale = (each[..., chunk, :].mT for each in columns[:3])
        exact = high @ (other_high + other_low) + low @ other_high
        truncated = (exact.view(np.int64) >> 29 << 29).view(np.float64)
        total = (total + (truncated * other_scale).astype(np.float32) * scale).astype(np.float32)
    return total


class HalvesMachine(RoundingMachine):
    """An element that fails the check is a NaN until it is repaired, and so is one whose line has a NaN."""

    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        self._engine, self._k = engine_of(plan.kernel), inputs.matrices[A].shape[-1]
        self._dtype = plan.kernel.dtype.numpy

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if self._engine.is_transposed:
            return self._multiply_lines(b.mT, a).mT
        return self._multiply_lines(a, b.mT)

    def stored(self, value: np.ndarray, place: Block | Slot) -> np.ndarray:
        """A presplit block is kept as it was summed, and split where it is multiplied."""
        return value

    def run(self, launch: Launch) -> None:
        programs = [program for each in self.plan.launches for program in each.programs]
        for product, store in programs if launch.kind is Kind.REPAIR else ():
            assert isinstance(product, Product) and isinstance(store, Combine)
            if (failed := np.isnan(stored := self.read(store.target))).any():
                classical = self.operand(product.a) @ self.operand(product.b)
                self.memory[store.target] = np.where(failed, classical, stored)
        super().run(launch)

    def _multiply_lines(self, streamed: np.ndarray, presplit: np.ndarray) -> np.ndarray:
        def reals(lines: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(lines).view(np.float32)

        conjugate = reals(presplit.conj())
        columns, fails = split_lines(conjugate, self._k, self._engine.width), np.zeros((), bool)
        parts = []
        rotated = (streamed, np.stack([streamed.imag, -streamed.real], axis=-1).reshape(*streamed.shape[:-1], -1))
        for lines in map(reals, rotated[: self.plan.kernel.dtype.parts]):
            parts.append(multiply_halves(rows := split_lines(lines, self._k), columns))
            if not self.plan.kernel.level:
                is_short = abs(parts[-1]) < self._needed(rows, columns, conjugate, parts[-1] == 0)
                fails = fails | (is_short & self._has_terms(lines, conjugate)) | ~self._stays_finite(rows, columns)
        product = np.stack(parts, axis=-1).view(self._dtype)[..., 0]
        return np.where(self._patch_maxima(fails), np.nan, product) if fails.any() else product

    def _needed(self, rows: SplitLines, columns: SplitLines, presplit: np.ndarray, is_zero: np.ndarray) -> np.ndarray:
        """The least |C| with which each element passes."""
        weight = 2.0**24 / min(max(self._k, 1) / 8, MOST_ALLOWANCE)
        row_loss, column_loss = (np.where(x.is_one_hot, 4 * x.largest, weight * x.lost) for x in (rows, columns))
        whole = np.where((presplit == np.rint(presplit)).all(axis=-1), columns.largest, 0)
        sizes = self._patch_maxima(_outer(rows.largest, np.ones_like(whole)))
        wholes = self._patch_maxima(_outer(np.ones_like(rows.largest), whole))
        may_round = np.minimum(sizes, wholes) >= np.where(np.maximum(sizes, wholes) > 2**28, 1, 2049)
        floor = np.inf if self._k < self._engine.shortest_k else may_round * EXACT_LIMIT * (1 + 2**-6)
        for_losses = _outer(row_loss, columns.largest) + _outer(rows.largest, column_loss)
        return np.where(is_zero & _outer(~rows.has_tiny, ~columns.has_tiny), 0, for_losses) + floor

    def _stays_finite(self, rows: SplitLines, columns: SplitLines) -> np.ndarray:
        reach = np.maximum(rows.largest * (self._k * self.plan.kernel.dtype.parts), 2.0**21)
        return _outer(reach, columns.largest) < 2.0**127

    def _has_terms(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A part of a complex element may have none, as in real data that is stored as complex."""
        if self._dtype.kind != "c":
            return np.ones((), bool)
        first, second = (_outer(*((x[..., part::2] != 0).any(axis=-1) for x in (rows, columns))) for part in (0, 1))
        return first | second

    def _patch_maxima(self, values: np.ndarray) -> np.ndarray:
        """Gives each element the largest value of its patch. halves/tiling.cuh has the patches' columns."""
        *batch, rows, _ = values.shape
        in_square, axes = ((2, 4, 2), (-5, -3, -1)) if self._dtype.kind == "c" else ((4, 4), (-4, -1))
        patches = values.reshape(*batch, rows // 2, 2, -1, *in_square)
        return np.broadcast_to(patches.max(axis=axes, keepdims=True), patches.shape).reshape(values.shape)


def _outer(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return rows[..., :, None] * columns[..., None, :]
